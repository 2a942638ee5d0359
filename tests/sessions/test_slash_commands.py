import random
import re

import pytest

from support.harness import plan, put
from support.logs import assert_valid, install, next_request, notices, rounds
from support.lsp import LspError
from support.model import Reply, Tokens


def slash(prime, session, text):
    return prime.client("prime.chat", sessionId=session, text=text, cwd=str(prime.project))


def test_model_switches_in_mid_session_and_follows_the_branch(warm):
    session = install(warm, rounds(1))
    next_request(warm, session)
    slash(warm, session, "/label before")
    slash(warm, session, "/model lab/other")
    assert warm.log(session)[-1]["modelId"] == "other"
    warm.client("prime.stop", sessionId=session)
    request = next_request(warm, session)
    assert request.body["model"] == "other" and "answer 0" in request.text
    assert "Switched to lab/other" in notices(warm, session)
    assert "model on this branch is lab/scripted" in slash(warm, session, "/goto before")["reply"]
    assert next_request(warm, session).body["model"] == "scripted"


def test_an_unknown_model_changes_nothing(warm):
    session = install(warm, rounds(1))
    with pytest.raises(LspError, match="nowhere"):
        slash(warm, session, "/model nowhere/none")
    assert next_request(warm, session).body["model"] == "scripted"


def test_new_starts_an_empty_session_and_leaves_the_old_one(warm):
    old = install(warm, rounds(1))
    new = slash(warm, old, "/new")["sessionId"]
    assert new != old and len(warm.client.entries(old)) == 3
    assert len(next_request(warm, new).messages) == 1


def test_a_name_outlasts_a_move_and_an_unload(warm):
    session = install(warm, rounds(2))
    for text in ("/name parser fix", "/goto e4", "/stop"):
        slash(warm, session, text)
    next_request(warm, session)
    assert warm.client.agent(session)["name"] == "parser fix"


def test_usage_counts_replies_and_summaries(warm):
    warm.model.script(Reply("Hello.", usage=Tokens(1_000, 200, cache_read=34)))
    warm.model.script(Reply("THE GIST", usage=Tokens(700, 66)), purpose="compaction")
    session = warm.client.ask("Hello.")["sessionId"]
    assert "1,234 tokens (34 from cache)" in slash(warm, session, "/usage")["reply"]
    slash(warm, session, "/compact")
    assert "2,000 tokens" in slash(warm, session, "/usage")["reply"]


def test_help_lists_the_commands_without_calling_a_model(warm):
    listed = set(re.findall(r"`/(\w+)", slash(warm, None, "/help")["reply"]))
    wanted = "tree goto fork clone label compact export model new name usage help"
    assert listed >= set(wanted.split())
    assert not warm.model.requests


def test_a_model_chosen_before_a_fork_from_the_first_prompt_outlasts_an_unload(warm):
    session = install(warm, rounds(1))
    for text in ("/model lab/other", "/fork", "/stop"):
        slash(warm, session, text)
    assert next_request(warm, session).body["model"] == "other"


def test_a_label_given_twice_means_the_later_entry_until_the_earlier_is_cloned(warm):
    session = install(warm, rounds(2))
    for text in ("/goto e8", "/label good", "/goto e4", "/label Good"):
        slash(warm, session, text)
    assert slash(warm, session, "/goto good")["reply"] == "Already at e4."
    slash(warm, session, "/goto e8")
    assert "`/goto good`" in slash(warm, session, "/clone")["reply"]
    assert slash(warm, session, "/goto good")["reply"] == "Already at e8."


def test_export_finds_an_unused_name_and_takes_one_in_quotes(warm):
    session = install(warm, rounds(1))
    for text in ("/export", "/export", '/export "my notes.html"'):
        slash(warm, session, text)
    pages = {path.name: path.read_text()[:9] for path in warm.project.iterdir()}
    names = [f"prime-{session[:8]}.html", f"prime-{session[:8]}-2.html", "my notes.html"]
    assert pages == dict.fromkeys(names, "<!doctype")


def test_any_words_after_a_command_for_logs_or_the_harness_get_an_answer_or_a_remedy(warm):
    put(warm.project / ".agents/commands/fix.md", "Fix $1, $2 and $9: $ARGUMENTS")
    put(warm.project / ".agents/skills/tidy/SKILL.md", "Tidy up.")
    for purpose in ("turn", "compaction"):
        warm.model.respond("Fine.", purpose=purpose)
    warm.model.respond(plan(), purpose="refine")
    rng, session = random.Random(3), install(warm, rounds(3))
    names = "compact export model clone goto label refine refinements harness-share fix skill:tidy"
    words = ["", "all", "--global", "--session", "--", '"', "'", "\\", "$1", "\\1", "e4", "lab/"]
    words += [
        "\0",
        "\n",
        "\u2028",
        "😀",
        "a/b",
        "memory/x",
        "x.gguf",
        "x.md",
        "x" * 5000,
        "{}",
        "İ",
    ]
    for _ in range(200):
        line = " ".join([f"/{rng.choice(names.split())}", *rng.choices(words, k=rng.randrange(4))])
        try:
            slash(warm, session, line)
        except LspError as refusal:
            assert "daemon.log" not in str(refusal), line
    warm.client.wait(session)
    for request in warm.model.of("turn"):
        assert_valid(request)
