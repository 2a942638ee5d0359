"""An agent that waits: for an answer, for a plan's approval, for its model, or for the daemon."""

import json
import os
import re
import signal
import subprocess

from support.mcp import needing_a_password
from support.model import Failure, Hold, cell
from support.neovim import BOTH_VERSIONS
from support.waiting import PATIENCE, wait_for

PROMPT = "prime://prompt"
ASK = "print(repr(await ask_user('Which **database**?', options=['Postgres', 'SQLite'])))"


def outputs(prime, session):
    return [entry["text"] for entry in prime.client.entries(session, "toolResult")]


def test_question_is_answered_by_number_choice_or_text_and_outlasts_the_editor(neovim, model, warm):
    model.script(*(cell(f"# Round {n}\n{ASK}".replace("?", f" {n}?")) for n in range(4)), "Set up.")
    first = neovim()
    first.command("Prime")
    first.keys("Set it up<CR>")
    first.sees("has a question", "database** 0?", "2. SQLite", "Type an answer")
    first.keys("2<CR>")
    first.sees("database** 1?", "> SQLite")
    first.keys("<CR>")
    first.answer("1: Postgres", "1")
    first.sees("database** 2?", "Type an answer")
    session = first.session
    first.kill()

    nvim = neovim()
    nvim.command("Prime waiting")
    nvim.sees("database** 2?", "Type an answer")
    nvim.command("Prime answer DuckDB, please")
    nvim.sees("database** 3?")
    nvim.command("Prime answer")
    nvim.answer("4: Decline", "4")
    assert "Type an answer," not in nvim.sees("Set up.", "idle")
    assert outputs(warm, session) == ["'SQLite'", "'Postgres'", "'DuckDB, please'", "None"]
    nvim.command("Prime waiting")
    nvim.sees("No agent needs you.")


def test_password_is_hidden_and_kept_out_of_the_history(neovim, model, warm):
    model.script(cell(needing_a_password(warm)), "Connected.")
    nvim = neovim()
    nvim.command("Prime")
    nvim.keys("Connect<CR>")
    nvim.sees("Shop key", "answers the request above")
    nvim.keys("<CR>")
    nvim.answer("1: Type an answer", "1")
    nvim.sees("Answer:")
    nvim.keys("hunter2-hunter2")
    assert "hunter2" not in nvim.sees("*" * 15)
    nvim.keys("<CR>")
    nvim.sees("Connected.")
    assert "[redacted]" in model.requests[1].last
    assert "hunter2" not in nvim.lua("return vim.fn.execute('history all')")


def test_subagents_question_takes_only_text_that_was_begun_after_it(neovim, model, warm):
    model.script(hold := Hold(cell(ASK)), cell(ASK.replace("Which", "What")), "Ok.", when="LEAF")
    model.script(cell("await rlm('LEAF task', name='leaf')"), "Delegated.", "Noted.", "All done.")
    nvim = neovim()
    nvim.command("Prime")
    nvim.keys("Lead<CR>")
    nvim.sees("Delegated.")
    nvim.keys("For the root")
    nvim.sees("For the root")
    hold.release()
    nvim.sees("Question from “leaf”", "1 needs you", "? leaf  has a question")
    nvim.keys("<CR>")
    nvim.sees("Noted.", "Type an answer")
    nvim.keys("MySQL")
    nvim.sees("↳ answers leaf")
    nvim.keys("<CR>")
    nvim.sees("What **database**?")
    nvim.keys("<Esc>]a")
    nvim.sees("Lead › leaf")
    leaf = nvim.session
    nvim.keys("1<CR>")
    nvim.sees("Ok.")
    assert outputs(warm, leaf) == ["'MySQL'", "'Postgres'"]


@BOTH_VERSIONS
def test_plan_is_commented_on_edited_as_a_document_and_approved(neovim, model, warm):
    def propose(step):
        return cell(f"# Propose\nawait plan.propose('# Export\\n\\n1. {step}\\n2. Test it.')")

    model.script(propose("Add CSV."), propose("Add TSV."), cell("open('made', 'w')"), "Built.")
    nvim = neovim()
    nvim.command("Prime plan Add an export")
    nvim.sees("1. Add CSV.", "Go ahead with this plan?", "· plan", "Type comments")
    nvim.command("Prime plan")
    nvim.until("vim.bo.filetype == 'markdown' and vim.fn.getline(3) == '1. Add CSV.'")
    nvim.command("Prime")
    nvim.keys("Use tabs.<CR>")
    nvim.until("vim.fn.getbufoneline(vim.fn.winbufnr(1), 3) == '1. Add TSV.'")
    assert "Use tabs." in model.requests[1].last
    nvim.keys("<Esc><C-w>hGo3. Unsaved step.<Esc>")
    nvim.command("Prime approve")
    nvim.answer("2: Approve, with comments", "2")
    nvim.answer("Comments:", "Keep it small.")
    nvim.sees("Built.", "· workspace")
    assert "3. Unsaved step." in model.requests[2].last and "it small." in model.requests[2].last
    assert (warm.project / "made").exists()


def test_delay_shows_its_cause_and_a_clock_and_is_ended_from_the_prompt(neovim, model, warm):
    warm.configure(retry={"longest_wait_seconds": 600, "silence_seconds": 2})
    cause = "Rate limit reached for this organisation on tokens per minute; upgrade your plan"
    model.pages["/v1/models"] = {"data": [{"id": "larger"}]}
    model.script(Failure(429, cause, headers={"retry-after": "500"}), Hold(), "Through.")
    nvim = neovim()
    nvim.command("Prime")
    nvim.keys("Go<CR>")
    nvim.sees("◷ Retrying in", "your plan", "Enter retries or switches model")

    def clock():
        return re.search("◷ Retrying in .*", nvim.chat())[0]

    before = clock()
    wait_for(lambda: clock() != before, "the countdown to move")
    nvim.keys("<CR>")
    nvim.answer("1: Retry now", "1")
    assert "Retrying in" not in nvim.sees("◷ Silent for", "lab/scripted has sent no reply")
    nvim.keys("<CR>")
    nvim.answer("2: Switch model", "2")
    number = re.search(r"(\d+): lab/larger", nvim.sees("lab/larger"))[1]
    nvim.keys(f"{number}<CR>")
    assert "◷" not in nvim.sees("Through.", "idle")
    assert model.requests[-1].body["model"] == "larger"


def test_wrong_key_is_asked_for_unseen_and_a_prompt_outlasts_a_hung_daemon(neovim, prime, model):
    key = "sk-0123456789abcdef"
    model.script(Failure(401, "Bad key"), "In.", "Heard once.")
    state = prime.project.with_name("state")
    first = neovim("a.txt", files={"a.txt": "alpha\n"}, prime=prime, state=state)
    first.command("Prime")
    first.keys("Hello<CR>")
    first.sees("Enter asks for the key")
    first.keys("<CR>")
    first.answer("1: Enter the key", "1")
    first.sees("API key for lab:")
    first.keys(key)
    assert key not in first.sees("*" * len(key))
    first.keys("<CR>")
    first.sees("In.", "idle")
    assert model.requests[1].headers["Authorization"] == f"Bearer {key}"
    assert key not in first.value("vim.fn.execute('history all')")

    daemon = prime.status()["daemon"]["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        first.keys("<Esc><C-w>h:1Prime chat My long thought<CR>")
        first.sees("No answer from the daemon for", "↳ unsent My long thought")
        first.kill()
        nvim = neovim(prime=prime, state=state)
        nvim.command("Prime")
        nvim.sees("No answer from the daemon for", "↳ unsent My long thought")
    finally:
        os.kill(daemon, signal.SIGKILL)
    nvim.sees("In.", "+ a.txt:1", "back in the prompt")
    assert nvim.lines(PROMPT) == ["My long thought"]
    nvim.keys("<CR>")
    assert "No answer" not in nvim.sees("Heard once.")
    assert "alpha" in model.requests[-1].last and len(model.requests) == 3
    assert not list(state.glob("nvim/prime/outbox/*"))


def test_unsent_prompt_comes_back_unless_a_neovim_still_has_its_owners_id(neovim, warm):
    state = warm.project.with_name("state")
    outbox = state / "nvim/prime/outbox"
    outbox.mkdir(parents=True)
    other, nvim = neovim(), neovim(state=state)
    with subprocess.Popen(["true"]) as ended:
        os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
        for text, pid in {"unreaped": ended.pid, "reused": os.getpid(), "live": other.pid}.items():
            message = {"id": text, "text": text, "cwd": str(warm.project)}
            (outbox / f"{pid}-{text}.json").write_text(json.dumps(message))
        nvim.command("Prime")
        nvim.sees("back in the prompt", "unreaped", "reused")
    assert [file.name for file in outbox.iterdir()] == [f"{other.pid}-live.json"]


def test_notice_of_a_request_goes_when_it_is_answered_elsewhere(neovim, model, warm):
    model.script(hold := Hold(cell(ASK)), Hold())
    nvim = neovim()
    nvim.command("Prime chat Job")
    assert hold.reached.wait(PATIENCE)
    session = nvim.session
    nvim.command("Prime toggle")
    nvim.stops_seeing("> Job")
    hold.release()
    nvim.sees("“Job” waits for :Prime answer")
    warm.client("prime.answer", sessionId=session, answer="SQLite")
    nvim.stops_seeing("waits for :Prime answer")
