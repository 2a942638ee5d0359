"""Summarising a long conversation, and freeing kernel memory afterwards."""
