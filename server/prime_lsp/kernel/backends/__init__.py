"""Starting a kernel's process, and the channels to it."""
