"""`write()` does not replace what someone else has changed since the agent read it."""

from itertools import pairwise

import pytest

from support.cells import more, unload
from support.changes import Paused, commit, review
from support.editor import Editor
from support.model import cell

pytestmark = pytest.mark.quick

READ = "text = await read('a.txt')"
WRITE = "await write('a.txt', text + 'agent\\n')"
REFUSED = "has changed since you last read or wrote it"
NOTICE = "[Changed since you read them: a.txt."


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "project" / "a.txt"
    path.parent.mkdir(exist_ok=True)
    path.write_text("one\n\ntwo\n")
    return path


def append(file):
    file.write_text(file.read_text() + "user\n")


def test_a_save_is_told_once_and_holds_until_the_file_is_read_again(warm, file):
    warm.cells(READ)
    append(file)
    assert REFUSED in more(warm, WRITE)[0]
    more(warm, READ, WRITE)
    assert file.read_text() == "one\n\ntwo\nuser\nagent\n"
    requests = warm.model.requests
    assert NOTICE in requests[2].last
    assert requests[-1].text.count(NOTICE) == 1
    for earlier, later in pairwise(requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages


@pytest.mark.parametrize("plugin", [True, False])
def test_unsaved_typing_counts_and_saving_what_was_read_does_not(warm, file, plugin):
    buffer = Editor(warm, plugin=plugin).open("a.txt")
    warm.cells(READ)
    buffer.type("user\n")
    assert REFUSED in more(warm, WRITE, READ)[0]
    assert NOTICE in warm.model.requests[-1].text
    buffer.save()
    more(warm, WRITE)
    assert file.read_text() == "one\n\ntwo\nuser\nagent\n"


OWN = [
    "await edit('a.txt', 'one', 'one!')",
    "await write('a.txt', text + 'more\\n')",
    "!sed -i s/one/one?/ a.txt",
    "%%bash\necho more >> a.txt",
    "with open('a' + '.txt', 'a') as f: f.write('more\\n')",
    "!sed -i 's|one|1;|' a.txt && cat a.txt",
    "!echo three >> ./a.txt",
    "!rm a.txt",
]


@pytest.mark.parametrize("ignored", ["", "a.txt"])
def test_the_agents_own_changes_refuse_nothing(warm, file, ignored):
    commit(warm, {".gitignore": ignored})
    apart = [code for own in OWN for code in (own, WRITE)]
    together = [f"{own}\n{WRITE}" for own in OWN if not own.startswith("%%")]
    assert "Error" not in "".join(warm.cells(READ, *apart, *together))
    assert NOTICE not in warm.model.requests[-1].text


def test_its_own_shell_write_beside_unsaved_text_refuses_nothing(warm, file):
    Editor(warm).open("a.txt").type("user\n")
    warm.cells(READ, "!sed -i s/one/1/ *.txt", WRITE)
    assert file.read_text() == "one\n\ntwo\nuser\nagent\n"


def test_its_own_changes_do_not_make_an_old_read_good(warm, file):
    warm.cells(READ)
    append(file)
    outputs = more(warm, f"{OWN[0]}\n{WRITE}", f"{OWN[2]}\n{WRITE}", WRITE)
    assert all(REFUSED in output for output in outputs)
    assert file.read_text() == "one?!\n\ntwo\nuser\n"


@pytest.mark.parametrize("how", ["on disk", "typed", "saved"])
def test_a_change_during_the_cell_counts(warm, file, how):
    if how == "on disk":
        warm.cells(READ)
        paused = Paused(warm, "!true", session=warm.session)
        append(file)
        paused.finish()
        assert REFUSED in more(warm, WRITE)[0]
        return
    buffer = Editor(warm).open("a.txt")
    paused = Paused(warm, f"{READ}\n!cat a.txt", f"{OWN[0]}\n{WRITE}")
    buffer.type("user\n")
    if how == "saved":
        buffer.save()
    assert REFUSED in paused.finish()


@pytest.mark.parametrize("change", [OWN[0], OWN[2]])
def test_another_agents_change_counts(warm, file, change):
    paused = Paused(warm, f"{READ}\n!cat a.txt", WRITE)
    warm.cells(change)
    assert REFUSED in paused.finish()


def test_a_deleted_file_is_not_brought_back_unread(warm, file):
    warm.cells(READ)
    file.unlink()
    refused, missing, _ = more(warm, WRITE, READ, WRITE)
    assert "has been deleted since" in refused
    assert "does not exist" in missing
    assert file.exists()


@pytest.mark.parametrize("first", [READ, "text = 'new\\n'"])
def test_what_the_user_undid_is_not_written_again_unread(warm, file, first):
    warm.cells(first, WRITE)
    review(warm, "undo")
    assert REFUSED in more(warm, WRITE)[0]
    assert file.read_text() == "one\n\ntwo\n"


def test_a_mention_is_a_first_read_and_renews_none(warm, file):
    warm.model.script("Seen.", cell("await write('a.txt', 'agent')"), "Done.")
    session = warm.client.ask("Look at @a.txt")["sessionId"]
    append(file)
    warm.client.ask("Change @a.txt", session)
    assert REFUSED in warm.model.requests[-1].last


def test_reads_outlast_an_unload_and_the_daemon(prime, file):
    prime.cells(READ, "other = await read('a.txt')\nawait write('b.txt', other)\n!echo >> b.txt")
    unload(prime)
    append(file)
    assert REFUSED in more(prime, WRITE)[0]
    prime.run("shutdown")
    refused, own = more(prime, f"{OWN[2]}\n{WRITE}", "await write('b.txt', other)")
    assert REFUSED in refused
    assert "Error" not in own
    assert prime.model.requests[-1].text.count(NOTICE) == 1


@pytest.mark.parametrize("command", ["!grep -c one a.txt > count.txt", "!rm -f b.txt; cat a.txt"])
def test_a_save_while_a_command_only_reads_the_file_is_kept(warm, file, command):
    warm.cells(READ)
    paused = Paused(warm, command, session=warm.session)
    append(file)
    paused.finish()
    assert REFUSED in more(warm, WRITE)[0]
    assert file.read_text().endswith("user\n")
