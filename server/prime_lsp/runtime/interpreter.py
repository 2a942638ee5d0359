"""What `process/boot.py` was given. Both are empty in a kernel on prime-lsp's own Python."""

overlay = ""
bytecode = ""
