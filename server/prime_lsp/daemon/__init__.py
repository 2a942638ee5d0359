"""The process that routes commands, supervises workers and owns the files' history."""
