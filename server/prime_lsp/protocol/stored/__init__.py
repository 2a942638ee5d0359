"""What is written to a session log. A format boundary: old logs must still open."""
