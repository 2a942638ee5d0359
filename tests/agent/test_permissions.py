"""Approvals, the rights of subagents, and a repository's own settings."""

import sys

import pytest

from support import approvals, without
from support.cells import last_result, more
from support.lsp import LspClient, LspError
from support.model import cell, cells
from support.waiting import wait_for


def touch(name):
    return f"open({name!r}, 'w').close()"


def asked(client, session, name):
    """The request for approval of the cell that touches this file."""

    def waiting():
        approval = client.agent(session).get("approval")
        return approval and approval["code"] == touch(name) and approval

    return wait_for(waiting, "a request for approval")


def answer(client, session, name, decision, **more):
    approval = asked(client, session, name)["id"]
    client("prime.approve", sessionId=session, approvalId=approval, decision=decision, **more)
    return approval


def made(prime):
    return sorted(file.name for file in prime.project.iterdir())


@pytest.mark.quick
def test_each_cell_waits_for_its_approval_and_a_refusal_reaches_the_model(warm):
    warm.model.script(cells(touch("a"), touch("b"), touch("../c")), "Done.")
    session = warm.client.chat("Go.", permissions="ask")
    asked(warm.client, session, "a")
    assert made(warm) == []
    first = answer(warm.client, session, "a", "once")
    asked(warm.client, session, "b")
    with pytest.raises(LspError, match="no longer waiting"):
        warm.client("prime.approve", sessionId=session, approvalId=first, decision="once")
    answer(warm.client, session, "b", "refuse", reason="wrong file")
    third = answer(warm.client, session, "../c", "once")
    warm.session = session
    approvals.answer(warm, approvals.next_request(warm, [{"id": third}]), "refuse")
    warm.client.wait(session)
    assert made(warm) == ["a"]
    assert "the user refused this cell. Their reason: wrong file" in warm.model.requests[-1].text
    assert "PermissionError" in last_result(warm, session)["text"]


def test_approval_for_a_turn_ends_with_the_turn(warm):
    warm.model.script(cell(touch("a")), cell(touch("b")), "Done.", cell(touch("c")))
    session = warm.client.chat("Go.", permissions="ask")
    answer(warm.client, session, "a", "turn")
    warm.client.wait(session)
    warm.client.chat("Again.", session)
    asked(warm.client, session, "c")
    warm.client("prime.abort", sessionId=session)
    assert made(warm) == ["a", "b"]
    assert not warm.client.agent(session).get("approval")


def test_with_no_client_the_cell_waits_for_the_next_one(warm):
    warm.model.script(cell(touch("a")), "Done.")
    editor = warm.lsp()
    session = editor.chat("Go.", permissions="ask")
    editor.close()
    answer(warm.client, session, "a", "once")
    assert warm.client.wait(session)["outcome"] == "done"
    assert made(warm) == ["a"]


def test_a_wider_mode_releases_the_waiting_cell_and_a_narrower_one_confines_it(warm):
    for mode, expected in (("plan", []), ("workspace", ["a"])):
        warm.model.script(cell(touch("a")), "Done.")
        session = warm.client.chat("Go.", permissions="ask")
        asked(warm.client, session, "a")
        warm.client("prime.permissions", sessionId=session, permissions=mode)
        warm.client.wait(session)
        assert made(warm) == expected


def test_under_print_mode_a_cell_that_needs_approval_is_an_error(warm):
    warm.model.script(cell(touch("a")))
    done = warm.run("-p", "--permissions", "ask", "Go.")
    assert done.returncode == 1
    assert "A cell needs approval" in done.stderr
    assert made(warm) == []


def test_without_a_sandbox_the_user_is_told_and_asked(prime):
    command = [sys.executable, without.__file__, "landlock", prime.command, "serve"]
    editor = LspClient(command, prime.project, prime.env)
    try:
        prime.model.script(cell(touch("a")), "Done.")
        session = editor.chat("Go.")
        answer(editor, session, "a", "once")
        editor.wait(session)
        assert made(prime) == ["a"]
        assert editor.agent(session)["permissions"] == "ask"
        assert any("has no Landlock" in entry["text"] for entry in editor.entries(session))
        assert "has no Landlock" in prime.run("doctor").stdout
    finally:
        editor.close()


def child_of(prime, *codes, **options):
    """Start a subagent that runs these cells, and give its id."""
    prime.model.script(*map(cell, codes), "Finished.", when="the child's task")
    prime.model.respond("Noted.")
    prime.cells("child = await rlm('the child\\'s task')\n_ = await child.result()", **options)
    return prime.client("prime.agents", parentId=prime.session)["agents"][0]["sessionId"]


@pytest.mark.quick
def test_a_child_never_has_more_rights_than_its_parent(warm):
    warm.configure(permissions="full")
    child = child_of(warm, touch("a"), permissions="plan")
    assert "PermissionError" in last_result(warm, child)["text"]
    reply = warm.client("prime.permissions", sessionId=child, permissions="full")["reply"]
    assert reply == "Permissions are `plan`. A subagent has no more rights than its parent."
    assert "PermissionError" in warm.cells(touch("a"), session=child)[0]
    assert made(warm) == []


@pytest.mark.parametrize("unloaded", [False, True])
def test_narrowing_a_parent_narrows_its_child(warm, unloaded):
    child = child_of(warm, touch("a"))
    if unloaded:
        warm.client("prime.stop", sessionId=child)
    warm.client("prime.permissions", sessionId=warm.session, permissions="plan")
    assert "PermissionError" in warm.cells(touch("b"), session=child)[0]
    assert made(warm) == ["a"]


def repository_sets(prime, text):
    (prime.project / ".prime-lsp").mkdir()
    (prime.project / ".prime-lsp" / "config.toml").write_text(text)


def test_a_repositorys_settings_hold_only_while_it_is_trusted(warm):
    repository_sets(warm, "[kernel]\nmax_output_chars = 10\n")
    assert "left out" not in warm.cells("'x' * 50")[0]
    warm.client("prime.trust", cwd=str(warm.project))
    assert "left out" in more(warm, "'x' * 50")[0]
    warm.client("prime.trust", cwd=str(warm.project), trusted=False)
    assert "left out" not in more(warm, "'x' * 50")[0]


@pytest.mark.parametrize(
    "text",
    [
        'permissions = "full"',
        '[providers.lab]\nbase_url = "http://127.0.0.1:1/v1"',
        '[kernel]\nwritable = ["/"]',
        '[kernel]\npass_env = ["LAB_KEY"]',
        '[local]\nserver = "./mine"',
        '[mcp.mine]\ncommand = "./mine"',
    ],
)
def test_even_a_trusted_repository_cannot_widen_rights_or_move_a_key(warm, text):
    repository_sets(warm, text)
    warm.client("prime.trust", cwd=str(warm.project))
    with pytest.raises(LspError, match="cannot be set by a repository"):
        warm.client.chat("Go.")
