import random

import pytest

from prime_lsp.workspace.history.hunks import Patch

pytestmark = pytest.mark.quick


def altered(rng, lines, new_line):
    lines = list(lines)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randint(0, 2)] = [new_line() for _ in range(rng.randint(0, 2))]
    return lines


def cases():
    """Texts full of repeated lines, which is where a diff can go astray."""
    for seed in range(2000):
        rng = random.Random(seed)

        def line(rng=rng):
            return rng.choice(["", "}", "pass", f"line {rng.randrange(1000)}"]) + "\n"

        before = [line() for _ in range(rng.randint(0, 12))]
        yield rng, before, altered(rng, before, line)


def test_undoing_and_redoing_all_gives_each_text_exactly():
    for rng, *sides in cases():
        before, after = ("".join(side).removesuffix(rng.choice(["", "\n"])) for side in sides)
        patch = Patch(before, after)
        every = range(len(patch.spans))
        assert patch.flip(after, [], every, apply=False).text == before
        assert patch.flip(before, every, every, apply=True).text == after


def test_hunks_undone_one_by_one_in_any_order_give_the_old_text():
    for rng, before, after in cases():
        text, undone = "".join(after), []
        patch = Patch("".join(before), text)
        for index in rng.sample(range(len(patch.spans)), len(patch.spans)):
            text = patch.flip(text, undone, [index], apply=False).text
            undone.append(index)
        assert text == "".join(before)


def test_undo_never_takes_a_line_that_was_added_later():
    for rng, before, after in cases():
        present = altered(rng, after, lambda rng=rng: f"mine {rng.random()}\n")
        patch = Patch("".join(before), "".join(after))
        text = patch.flip("".join(present), [], range(len(patch.spans)), apply=False).text
        kept = [line for line in text.splitlines(True) if line.startswith("mine")]
        assert kept == [line for line in present if line.startswith("mine")]


def test_undo_is_exact_when_later_lines_were_added_only_at_the_ends():
    for _, before, after in cases():
        old, new = ("".join(["first\n", *side, "last\n"]) for side in (before, after))
        patch = Patch(old, new)
        flipped = patch.flip(f"mine\n{new}mine\n", [], range(len(patch.spans)), apply=False)
        assert flipped.text == f"mine\n{old}mine\n"
