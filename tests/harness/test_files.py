"""Entries as people write them."""

import os

import pytest

from prime_lsp.harness.edits import Edit, draw_up
from prime_lsp.harness.sharing import share
from prime_lsp.protocol.errors import PrimeError
from support.harness import put

pytestmark = pytest.mark.quick

SKILL = "---\nname: release\ndescription: Cut a release\n---\n\n# Steps\n\nTag it.\n"


def skill_from(harness, content, name="SKILL.md"):
    put(harness.root / ".agents/skills/release" / name, content)
    return harness.find("skill", "release")


@pytest.mark.parametrize(
    "saved",
    [
        SKILL.replace("\n", "\r\n"),
        SKILL.replace("\n", "\r"),
        "\ufeff" + SKILL.replace("\n", "\r\n"),
        "\n\n" + SKILL + "\n\n",
        SKILL.replace("---\n", "---  \n").rstrip(),
        SKILL.replace("description:", "Description :"),
        SKILL.replace("name:", "# A comment\nallowed-tools: [Bash(git:*)\nname:"),
        SKILL.replace("description: ", "description:\t"),
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(harness, saved):
    skill = skill_from(harness, saved, "skill.MD")
    assert (skill.title, skill.summary) == ("release", "Cut a release")
    assert skill.content == "# Steps\n\nTag it."


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: the user says: ship", "Use when: the user says: ship"),
        ("Close issue #12 first", "Close issue #12 first"),
        ("[beta] {draft} *new*", "[beta] {draft} *new*"),
        ('"Ship" means: tag', '"Ship" means: tag'),
        ('"Ship" means "tag"', '"Ship" means "tag"'),
        ('"Quoted: \\"yes\\""', 'Quoted: "yes"'),
        ("'It''s quoted' # why", "It's quoted"),
        (">-\n  Folded: over\n  two lines", "Folded: over two lines"),
        ("|\n  Kept\n\n  lines", "Kept lines"),
        ("Plain: over\n  two lines", "Plain: over two lines"),
        ("no", "no"),
    ],
)
def test_a_description_is_the_text_that_its_author_meant(harness, written, meant):
    assert skill_from(harness, SKILL.replace("Cut a release", written)).summary == meant


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SKILL.encode("utf-16"), "is not UTF-8 text"),
        (SKILL.encode("utf-16-le"), "is not UTF-8 text"),
        (SKILL.replace("Cut", "Caf\xe9").encode("latin-1"), "is not UTF-8 text"),
        ("---\nname: release\nTag it.\n", "has no `---` line to end its front matter"),
        (SKILL.replace("name:", "<<<<<<< HEAD\nname:"), "line 2 is not `key: value`"),
        (SKILL.replace("name: release", "description: Other"), "second value on line 3"),
        (SKILL.replace("Cut", '"Cut'), "`description` that is not valid YAML"),
        (SKILL.replace("name:", "metadata: [a\nname:"), "`metadata` that is not valid YAML"),
        (SKILL.replace("name:", "prime-format: 2\nname:"), "format of a newer prime-lsp"),
        ("", "is empty"),
        ("x" * 1_000_001, "is larger than 1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_corrupt_file_is_named_with_its_cause_and_never_overwritten(harness, content, cause):
    file = put(harness.own["project"].path / "skills/release/SKILL.md", content)
    put(harness.own["project"].path / "memories/sound.md", "Still loads.")
    listing = harness.listing()
    assert [entry.id for entry in listing.entries] == ["sound"]
    [problem] = listing.problems
    assert problem.startswith(str(file)) and cause in problem
    for action in ("create", "update", "delete"):
        with pytest.raises(PrimeError, match="fix or remove it"):
            draw_up(
                harness, "project", Edit(action=action, kind="skill", id="release", content="x")
            )


def test_yaml_aliases_cannot_make_a_small_file_vast(harness):
    levels = [f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)]
    bomb = (
        f"metadata:\n  a0: &a0 x\n{''.join(levels)}  title: *a20\n  reference: {{import: *a20}}\n"
    )
    skill = skill_from(harness, SKILL.replace("name:", bomb + "name:"))
    assert (skill.title, skill.import_name) == ("release", "release")


def test_two_files_with_one_id_are_reported(harness):
    for name in ("Test-Ports.md", "test_ports.md"):
        put(harness.shared.path / "memories" / name, name)
    listing = harness.listing()
    assert [entry.id for entry in listing.entries] == ["test_ports"]
    assert "has the same id, `test_ports`, as" in listing.problems[0]


def test_an_update_keeps_the_fields_that_other_programs_wrote(harness):
    theirs = "license: MIT  # ours\nallowed-tools: Bash(git:*) Read\n"
    put(
        harness.own["project"].path / "skills/release/SKILL.md",
        SKILL.replace("name", theirs + "name"),
    )
    edit = Edit(action="update", kind="skill", id="release", content="Sign it.")
    [file] = draw_up(harness, "project", edit).after.values()
    assert theirs in file.data.decode()
    assert "description: Cut a release\n" in file.data.decode()


def test_a_repository_cannot_link_to_files_outside_it(harness, tmp_path):
    notes = harness.shared.path / "notes"
    put(harness.root / "docs/style.md", "Inside.")
    notes.mkdir(parents=True)
    (notes / "inside.md").symlink_to(harness.root / "docs/style.md")
    (notes / "outside.md").symlink_to(put(tmp_path / "elsewhere.md", "Outside."))
    (notes / "keys.md").symlink_to(put(tmp_path / "home/private/keys", "A key."))
    os.mkfifo(notes / "pipe.md")
    listing = harness.listing()
    assert [entry.summary for entry in listing.entries] == ["Inside."]
    assert [problem.partition(".md ")[2].partition(";")[0] for problem in listing.problems] == [
        "is a link to prime-lsp's private files",
        "is a link that leaves the repository",
        "is not an ordinary file",
    ]


def test_skills_are_found_in_every_folder_and_the_nearest_wins(harness, tmp_path):
    folders = [harness.root / ".agents", harness.root / ".claude"]
    folders += [tmp_path / "user/.agents", tmp_path / "user/.claude"]
    for number, folder in enumerate(folders):
        put(folder / f"skills/only-{number}/SKILL.md", SKILL)
        put(folder / "skills/everywhere/SKILL.md", f"Number {number}.")
    everywhere, *others = harness.listing().entries
    assert [entry.place for entry in others] == ["repository", "repository", "home", "home"]
    assert everywhere.summary == "Number 0."
    assert everywhere.hides == str(folders[1] / "skills/everywhere/SKILL.md")


def test_a_colon_in_another_programs_metadata_is_just_text(harness):
    metadata = 'metadata:\n  short-description: Use when: asked\n  title: "Ship: it"\n'
    skill = skill_from(harness, SKILL.replace("name:", metadata + "name:"))
    assert (skill.title, skill.summary) == ("Ship: it", "Cut a release")


def test_a_skill_is_shared_by_the_name_of_its_folder(harness):
    put(harness.own["project"].path / "skills/cut-release/SKILL.md", SKILL)
    share(harness, ["cut-release"])
    assert (harness.shared.path / "skills/cut-release/SKILL.md").read_text() == SKILL
