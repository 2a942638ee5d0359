"""Noticing what cells do to files, and what others do to files that an agent has read."""
