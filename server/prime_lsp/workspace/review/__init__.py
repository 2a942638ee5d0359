"""Listing, keeping, undoing and rewinding changes."""
