"""What can fill the screen: one module for each view."""
