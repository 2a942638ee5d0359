"""Asking the user for what a mode does not allow, and remembering the answers."""
