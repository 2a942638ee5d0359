"""The mode, model and thinking level that come with a prompt, and prompts that are refused."""

import pytest

from support.lsp import LspError
from support.model import cell
from support.waiting import wait_for

pytestmark = pytest.mark.quick

CHOICES = {"permissions": "plan", "model": "lab/other", "thinking": "high"}
WIDER = {"permissions": "full", "model": "lab/other", "thinking": "high"}


def chosen(prime, session):
    agent = prime.client.agent(session)
    return {name: agent[name] for name in CHOICES}


@pytest.mark.parametrize("first", ["/name x", "/usage", "/new", "/heartbeat every 2h Look"])
def test_choices_hold_when_the_first_message_is_a_slash_command(warm, model, first):
    session = warm.client.chat(first, **CHOICES)
    warm.client("prime.stop", sessionId=session)
    warm.cells("open('a.txt', 'w')", session=session)
    assert chosen(warm, session) == CHOICES and model.requests[0].body["model"] == "other"
    assert not (warm.project / "a.txt").exists()


def test_an_empty_session_takes_choices(warm):
    session = warm.client("prime.new", cwd=str(warm.project), **CHOICES)["sessionId"]
    assert chosen(warm, session) == CHOICES


def test_a_goal_as_the_first_message_asks_before_its_first_cell(warm, model):
    model.script(cell("open('a.txt', 'w')"))
    session = warm.client.chat("/goal Write a.txt", permissions="ask")
    wait_for(lambda: warm.client.agent(session)["approval"] or (warm.project / "a.txt").exists())
    assert not (warm.project / "a.txt").exists()


def test_a_goal_with_nobody_to_ask_ends_instead_of_waiting(warm, model):
    model.script(cell("open('a.txt', 'w')"))
    done = warm.run("-p", "--permissions", "ask", "/goal Write a.txt")
    assert done.returncode == 1 and "nobody can give it" in done.stderr
    assert not (warm.project / "a.txt").exists()


def test_a_slash_command_does_not_drop_gates_in_silence(warm):
    done = warm.run("-p", "--autonomous-gate", "true", "/goal Finish")
    assert done.returncode == 1 and "takes no goal or gates" in done.stderr


@pytest.mark.parametrize(
    "refused",
    [
        {"text": "Go", "model": "nowhere/model"},
        {"text": "Go", "context": {"images": [{"data": "!", "mimeType": "image/png"}]}},
        {"text": "Go", "goal": {"objective": " "}, "autonomous": {"gates": ["true"]}},
        {
            "text": "Go",
            "context": {"input": "x" * 50_000},
            "autonomous": {"gates": ["no-such-program"]},
        },
        {"text": "/goal --budget"},
        {"text": "/goto nowhere"},
    ],
    ids=["model", "image", "goal", "gate", "slash-usage", "slash-target"],
)
def test_a_refused_prompt_changes_nothing(warm, model, refused):
    warm.configure(permissions="plan")
    warm.cells("1")
    session = warm.session
    before = warm.client.agent(session)
    with pytest.raises(LspError):
        warm.client("prime.chat", sessionId=session, interactive=False, **WIDER | refused)
    assert warm.client.agent(session) == before
    warm.client("prime.stop", sessionId=session)
    [names] = warm.cells("[name for name in dir() if 'attachment' in name]", session=session)
    assert names.endswith("[]")
    assert chosen(warm, session) == {name: before[name] for name in CHOICES}
