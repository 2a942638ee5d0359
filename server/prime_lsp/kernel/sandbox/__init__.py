"""What each permission mode allows, and how each system enforces it."""
