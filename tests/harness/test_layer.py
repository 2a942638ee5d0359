import random
from pathlib import Path

import pytest

from prime_lsp.harness.entry import HarnessEntry
from prime_lsp.harness.layer import render

pytestmark = pytest.mark.quick

KINDS = ("prompt", "memory", "skill", "subagent")


def entry(kind, number, size=40, description=""):
    content = f"Opening {number}. {'x' * size} End of {kind} {number}."
    name, path = f"{kind}_{number}", Path("/nowhere/SKILL.md")
    return HarnessEntry(
        kind, name, f"Title {number}", description, content, "project", "own", path, number
    )


def test_an_empty_harness_adds_nothing():
    assert render([], 8000).text == ""


def test_a_few_entries_are_given_in_full_unless_they_have_a_description():
    entries = [entry(kind, 1, 300) for kind in KINDS]
    text = render([*entries, entry("skill", 2, description="For releases")], 8000).text
    assert all(one.content in text for one in entries)
    assert "For releases" in text and "Opening 2" not in text
    assert "not listed" not in text


def test_beyond_the_budget_notes_stay_whole_and_the_rest_give_way():
    notes = [entry("prompt", number, 600) for number in range(5)]
    others = [entry(kind, number, 600) for kind in KINDS[1:] for number in range(400)]
    layer = render(notes + others, 8000)
    assert all(note.content in layer.text for note in notes)
    for kind in KINDS[1:]:
        assert f"`{kind}_399` Title 399: Opening 399." in layer.text
        assert f"End of {kind}" not in layer.text and f"`{kind}_0`" not in layer.text
    assert f"{1205 - len(layer.keys):,} more are not listed" in layer.text


def test_many_notes_leave_room_for_a_skill():
    notes = [entry("prompt", number) for number in range(1000)]
    assert "skill/skill_0" in render([*notes, entry("skill", 0)], 8000).keys


def test_no_harness_passes_its_budget():
    rng = random.Random(3)
    for _ in range(200):
        count, budget = rng.choice([1, 5, 40, 300]), rng.randint(1, 12_000)
        sizes = [rng.choice([0, 50, 900, 20_000]) for _ in range(count)]
        entries = [entry(rng.choice(KINDS), number, size) for number, size in enumerate(sizes)]
        text = render(entries, budget).text
        assert len(text) <= budget
        assert text or budget < 1000
