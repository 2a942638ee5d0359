"""`prime-lsp demo`: a scratch project with a failing test, and replies that fix it."""
