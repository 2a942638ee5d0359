"""The project's own Python: finding it, and making it able to run a kernel."""
