"""Random work by an agent and a user on one open file, checked at each step."""

import itertools
import os
import random
from contextlib import suppress

import pytest

from support.ageing import grow_old
from support.changes import lay_out, pending, review
from support.editor import Editor
from support.lsp import LspError

STEPS = 30


def patched(lines, hunks, old, new):
    """`lines` with each hunk's `new` side in place of its `old` one."""
    lines, shift = list(lines), 0
    for hunk in hunks:
        at = hunk["line"] + (shift if old == "added" else 0)
        assert lines[at : at + len(hunk[old])] == hunk[old]
        lines[at : at + len(hunk[old])] = hunk[new]
        shift += len(hunk[new]) - len(hunk[old])
    return lines


class World:
    def __init__(self, prime, seed):
        self.prime, self.random, self.numbers = prime, random.Random(seed), itertools.count()
        self.types_in_hunks = seed % 2 == 1
        self.baseline = self.first = [f"line {n}" for n in range(20)]
        self.typed, self.leaves = [], []
        lay_out(prime.project, {"a.txt": "".join(f"{line}\n" for line in self.baseline)})
        prime.cells("1")
        self.connect()

    def connect(self):
        self.editor = Editor(self.prime)
        self.buffer = self.editor.open("a.txt")

    @property
    def lines(self):
        return self.buffer.text.splitlines()

    @property
    def hunks(self):
        return pending(self.prime).get("a.txt", {"hunks": []})["hunks"]

    def step(self):
        agent, user = [self.edit] * 4 + [self.rewrite], [self.type] * 3 + [self.buffer.save]
        reviews = [self.keep, self.undo, self.undo, self.undo_all, self.rewind]
        act = self.random.choice([*agent, *user, *reviews, self.restart, self.expire])
        was_edited = any(hunk["overlapped"] for hunk in self.hunks)
        print(act.__name__, self.lines, [(h["id"], h["removed"], h["added"]) for h in self.hunks])
        act()
        hunks, original = self.hunks, review(self.prime, "original", "a.txt")["text"].splitlines()
        assert patched(original, hunks, "removed", "added") == self.lines
        assert all(hunk["removed"] != hunk["added"] for hunk in hunks)
        assert sorted(line for line in self.lines if "mine" in line) == sorted(self.typed)
        # An agent that writes over an edited hunk takes the user's version for its baseline.
        if not (was_edited or any(hunk["overlapped"] for hunk in hunks)):
            assert sorted(original) == sorted(self.baseline)
            assert self.in_order(original) == self.in_order(self.baseline)
        self.baseline = original

    def in_order(self, lines):
        return [line for line in lines if line in self.first]

    def run(self, *codes):
        self.leaves.append(self.leaf())
        self.prime.cells(*codes, session=self.prime.session)

    def leaf(self):
        return self.prime.client("prime.tree", sessionId=self.prime.session)["leafId"]

    def changed(self):
        """The text with a few lines replaced, none of them the user's."""
        lines, at = self.lines, self.random.randrange(len(self.lines) + 1)
        end = at + self.random.randint(0, 2)
        new = [f"agent {next(self.numbers)}" for _ in range(self.random.randint(0, 3))]
        lines[at:end] = new + [line for line in lines[at:end] if "mine" in line]
        return "".join(f"{line}\n" for line in lines)

    def edit(self):
        text = self.changed()
        if self.buffer.dirty or text == self.buffer.text or self.random.random() < 0.5:
            self.run(f"await read('a.txt'); await write('a.txt', {text!r})")
        else:
            self.run(f"open('a.txt', 'w').write({text!r})")

    def rewrite(self):
        self.buffer.save()
        if not any(hunk["overlapped"] for hunk in self.hunks):
            text = self.changed()
            self.run("!echo stub > a.txt", f"open('a.txt', 'w').write({text!r})")

    def type(self):
        inside = {h["line"] + n for h in self.hunks for n in range(h["lineCount"] + 1)}
        rows = [n for n in range(len(self.lines) + 1) if self.types_in_hunks or n not in inside]
        row, line = self.random.choice(rows), f"mine {next(self.numbers)}"
        offset = sum(len(text) + 1 for text in self.lines[:row])
        below = next((text for text in self.lines[row:] if text in self.baseline), None)
        self.buffer.type(f"{line}\n", at=offset)
        self.typed.append(line)
        at = self.baseline.index(below) if below else len(self.baseline)
        self.baseline = [*self.baseline[:at], line, *self.baseline[at:]]

    def keep(self):
        if hunks := self.hunks:
            lines, hunk = self.lines, self.random.choice(hunks)
            review(self.prime, "keep", hunkId=hunk["id"])
            self.baseline = patched(lines, [h for h in hunks if h != hunk], "added", "removed")
            assert self.lines == lines

    def undo(self):
        if hunks := self.hunks:
            lines, hunk = self.lines, self.random.choice(hunks)
            review(self.prime, "undo", hunkId=hunk["id"])
            assert self.lines == patched(lines, [hunk], "added", "removed")
            if hunk["overlapped"] or self.random.random() < 0.5:
                review(self.prime, "redo")
                assert self.lines == lines

    def undo_all(self):
        lines, hunks = self.lines, [hunk for hunk in self.hunks if not hunk["overlapped"]]
        if hunks:
            review(self.prime, "undo")
            assert self.types_in_hunks or self.lines == self.baseline
            review(self.prime, "redo")
            assert self.lines == lines

    def rewind(self):
        lines, here, there = self.lines, self.leaf(), self.random.choice(self.leaves or [None])
        for entry in (there, here) if there else ():
            params = {"sessionId": self.prime.session, "entryId": entry, "restoreFiles": True}
            print(self.prime.client("prime.tree.goto", **params)["reply"])
            assert sorted(line for line in self.lines if "mine" in line) == sorted(self.typed)
        assert self.lines == lines

    def expire(self):
        self.buffer.save()
        self.editor.close()
        grow_old(self.prime)
        self.connect()

    def restart(self):
        hunks = self.hunks
        self.buffer.save()
        self.editor.close()
        self.prime.run("shutdown")
        self.connect()
        assert self.hunks == hunks


@pytest.mark.parametrize("seed", range(int(os.environ.get("PRIME_LSP_SEEDS", 4))))
def test_the_baseline_plus_the_hunks_is_the_text_and_nothing_typed_is_lost(prime, seed):
    world = World(prime, seed)
    world.edit()
    for _ in range(STEPS):
        world.step()
    with suppress(LspError):
        review(prime, "undo")
    assert all(hunk["overlapped"] for hunk in world.hunks)
    assert world.types_in_hunks or world.lines == world.baseline
    assert sorted(line for line in world.lines if "mine" in line) == sorted(world.typed)
