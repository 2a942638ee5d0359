"""Questions to the editor's language servers."""
