import random

import pytest

from prime_lsp.text.diff import hunks
from prime_lsp.workspace.history.hunks import Edit, Hunks, Piece, taken_back

pytestmark = pytest.mark.quick

AGENT = Piece([], [], (), "agent")


def altered(rng, lines, new_line):
    lines = list(lines)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randint(0, 2)] = [new_line() for _ in range(rng.randint(0, 2))]
    return lines


def written(net, before, after):
    spans = hunks(before, after)
    edits = [Edit(s.old_start, s.old_end, after[s.new_start : s.new_end], "part") for s in spans]
    return net.after(before, edits, AGENT).hunks


def cases():
    """Texts full of repeated lines, which is where a diff can go astray, after several edits."""
    for seed in range(1000):
        rng = random.Random(seed)

        def line(rng=rng):
            return rng.choice(["", "}", "pass", f"line {rng.randrange(1000)}"]) + "\n"

        before = after = [line() for _ in range(rng.randint(0, 12))]
        net = Hunks(before)
        for _ in range(rng.randint(1, 4)):
            net = written(net, after, after := altered(rng, after, line))
        yield rng, before, after, net


def undone(net, present):
    return taken_back(present, [seen for seen in net.locate(present) if seen.state == "made"])


def test_undoing_and_redoing_all_gives_each_text_exactly():
    for _, before, after, net in cases():
        assert undone(net, after) == before
        assert undone(net.inverse(), before) == after


def test_no_piece_is_without_a_difference():
    assert all(piece.old != piece.new for *_, net in cases() for piece in net.pieces)


def test_undo_never_takes_a_line_that_was_added_later():
    for rng, _, after, net in cases():
        present = altered(rng, after, lambda rng=rng: f"mine {rng.random()}\n")
        mine = [line for line in present if line.startswith("mine")]
        assert [line for line in undone(net, present) if line.startswith("mine")] == mine


def test_what_is_located_never_overlaps_and_survives_an_edit_elsewhere():
    for rng, _, after, net in cases():
        present = [*altered(rng, after, lambda rng=rng: f"mine {rng.random()}\n"), "end\n", "0\n"]
        located = net.locate(present)
        bounds = [bound for seen in located for bound in (seen.start, seen.end)]
        assert bounds == sorted(bounds)
        assert sum(len(seen.pieces) for seen in located) == len(net.pieces)
        later = [*present[:-1], "1\n"]
        mine = [line for line in present if line.startswith("mine")]
        left = undone(written(net, present, later), later)
        assert [line for line in left if line.startswith("mine")] == mine


def test_undo_is_exact_when_later_lines_were_added_only_at_the_ends():
    for _, before, after, _ in cases():
        old, new = (["first\n", *side, "last\n"] for side in (before, after))
        net = written(Hunks(old), old, new)
        assert undone(net, ["mine\n", *new, "mine\n"]) == ["mine\n", *old, "mine\n"]


@pytest.mark.parametrize(
    ("present", "state"),
    [
        ('f(a, "b")\n', "made"),
        ("f(\n    a,\n    'b',\n);\n", "made"),
        ("f(a, 'b c')\n", "edited"),
        ("f(-a,'b')\n", "edited"),
        ("f(a,'b',)\n", "edited"),
        ("f(a,'b ')\n", "edited"),
        ("    f(a,'b')\n", "edited"),
        ("(\n  f(a,\n  'b')\n)\n", "made"),
        ("g()\n", "absent"),
        ("mine\ng()\n", "absent"),
    ],
)
def test_a_formatters_work_is_no_edit(present, state):
    net = written(Hunks(old := ["top\n", "g()\n"]), old, ["top\n", "f(a,'b')\n"])
    assert [seen.state for seen in net.locate(["top\n", *present.splitlines(True)])] == [state]


def test_an_old_line_that_a_formatter_happens_to_make_does_not_hide_the_hunk():
    old, new = ["def g():\n", "    pass\n"], ["def g():\n", "    return 1\n", "def h(): pass\n"]
    present = [*new[:2], "\n", "\n", "def h():\n", "    pass\n"]
    assert undone(written(Hunks(old), old, new), present) == old
