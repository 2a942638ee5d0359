import os
import random
import shutil
from contextlib import suppress

import pytest

from prime_lsp.protocol.internal.capture import Limits
from prime_lsp.workspace.capture.file_index import FileIndex
from prime_lsp.workspace.capture.watcher import Watcher
from prime_lsp.workspace.history.store import Store
from support.changes import contents


def disturb(rng, root):
    path, other = (root.joinpath(*rng.choices("abc", k=rng.randint(1, 3))) for _ in "12")
    actions = [
        lambda: path.write_text(str(rng.randrange(10))),
        lambda: path.write_text(str(rng.randrange(10))),
        lambda: path.mkdir(parents=True),
        lambda: path.chmod(rng.choice([0o700, 0o755])),
        lambda: path.rename(other),
        lambda: path.symlink_to("/nowhere/at/all"),
        lambda: shutil.rmtree(path),
        path.unlink,
    ]
    with suppress(OSError):
        rng.choice(actions)()


@pytest.mark.quick
@pytest.mark.parametrize("is_watched", [True, False], ids=["watched", "scanned"])
def test_transitions_lead_from_each_state_of_a_tree_to_the_next(tmp_path, is_watched):
    rng, root, store = random.Random(1), tmp_path / "project", Store(tmp_path / "store")
    root.mkdir()
    watcher = Watcher(str(root))
    if not is_watched:
        watcher.close()
    index = FileIndex(root, store, watcher, Limits(max_files=100, max_file_bytes=100), 10**6)
    index.survey()
    told = {}
    for _ in range(500):
        for _ in range(rng.randint(1, 8)):
            disturb(rng, root)
        for path, *entries in index.update(watcher.take()):
            before, after = (entry and (entry.mode, store.get(entry.digest)) for entry in entries)
            name = os.path.relpath(path, root)
            assert told.pop(name, None) == before
            told |= {name: after} if after else {}
        present = contents(root).items()
        assert told == {n: (mode, os.fsencode(data)) for n, (mode, data) in present if data}
    watcher.close()
