"""The process that runs one root session and its descendants. `app.py` wires its features."""
