"""Which harness holds in a directory."""

from pathlib import Path

from prime_lsp.harness.catalog import Harness
from prime_lsp.kernel.sandbox.places import main_tree
from prime_lsp.settings.paths import Paths, project_root


def open_harness(paths: Paths, cwd: Path, root_id: str | None) -> Harness:
    """A session and its subagents have one, and a linked work tree has its repository's."""
    root = project_root(cwd)
    return Harness(paths, root, main_tree(root), root_id)
