import base64
import io
import os
import signal

import psutil
import pytest
from PIL import Image

from support.logs import build, install, rounds
from support.model import Failure, Hold, Reply, Tokens, cell
from support.neovim import BOTH_VERSIONS
from support.waiting import PATIENCE, wait_for

PROMPT = "prime://prompt"
VIEW = "vim.api.nvim_win_call(vim.fn.bufwinid('prime://chat'), vim.fn.winsaveview)"


@pytest.fixture
def nvim(neovim):
    nvim = neovim("app.py", files={"app.py": "first = 1\nsecond = 'é' + 2\nthird = 3\n"})
    nvim.command("Prime")
    nvim.sees("Say what you want done.")
    return nvim


def test_reply_streams_in_and_the_winbars_show_the_session(nvim, model):
    reply = Reply("The start. And the end.", usage=Tokens(20_000, 500))
    model.script(hold := Hold(reply, after=2))
    nvim.keys("Line one<C-j>line two<CR>")
    assert "the end" not in nvim.sees("> Line one", "> line two", "The start.", "Ctrl-c stops")
    assert nvim.lines(PROMPT) == [""]
    assert nvim.value("require('prime').statusline()") == "Prime: Writing"
    hold.release()
    nvim.sees("And the end.", "idle", "scripted · workspace · 10% ctx · 20.5k tokens")
    assert "Line one\nline two" in model.requests[0].last


@BOTH_VERSIONS
def test_cell_is_one_line_until_it_is_opened(nvim, model):
    code = "# Count the sheep\nprint('baa' * 2)\nawait write('flock.txt', '')"
    model.script(cell(code, reasoning="A private musing."), cell("1 / 0"), "Counted.")
    nvim.keys("Go<CR>")
    screen = nvim.sees("✓ Count the sheep · flock.txt", "✗ 1 / 0 · failed", "Counted.")
    assert "baabaa" not in screen and "musing" not in screen
    nvim.keys("<Esc><C-w>k")
    nvim.go_to("✓ Count")
    nvim.keys("<CR>")
    nvim.sees("baabaa", "print('baa' * 2)")
    nvim.go_to("- flock.txt")
    nvim.keys("$gf")
    nvim.until("vim.fn.bufname() == 'flock.txt'")
    nvim.command("Prime toggle")
    nvim.stops_seeing("Counted.")
    nvim.command("Prime toggle")
    assert "baabaa" not in nvim.sees("✓ Count the sheep", "Counted.")


def test_open_cell_stays_open_while_it_prints(nvim, model, warm):
    code = (
        "# Wait\nimport os, time\nprint('ear' + 'ly', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.05)\nprint('la' + 'te')"
    )
    model.script(cell(code), "Finished.")
    nvim.keys("Go<CR><Esc><C-w>k")
    nvim.go_to("early")
    nvim.keys("zo")
    nvim.sees("early")
    (warm.project / "go").touch()
    nvim.sees("early", "late", "Finished.")
    nvim.keys("zc")
    nvim.stops_seeing("early")


@BOTH_VERSIONS
def test_streaming_follows_the_end_but_never_moves_a_reader(nvim, model):
    def numbered(word):
        return "\n".join(f"{word} {n}" for n in range(100))

    model.script(numbered("old"), hold := Hold(Reply(numbered("new"), pieces=20), after=5))
    nvim.keys("One<CR>")
    nvim.sees("old 99", "idle")
    nvim.keys("Two<CR>")
    nvim.sees("new 10")
    nvim.keys("<Esc><C-w>k50Gzz4l")
    before = nvim.value(VIEW)
    assert before["lnum"] == 50
    hold.release()
    nvim.chat_has("new 99")
    assert nvim.value(VIEW) == before
    model.script("The newest.")
    nvim.keys("iThree<CR>")
    nvim.sees("The newest.")


def test_long_reply_of_wrapped_lines_is_followed_to_its_end(nvim, model):
    section = "## Heading\n\n" + "Prose that is long enough to wrap. " * 3 + "\n\n- a point\n\n"
    model.script(Reply(section * 60 + "The end.", pieces=200, pause=0.01))
    nvim.keys("Go<CR>")
    nvim.sees("The end.", "idle")


def test_steer_queue_take_back_and_stop(nvim, model):
    model.script(first := Hold(cell("1")), "Steered.", last := Hold())
    nvim.keys("Start<CR>")
    assert first.reached.wait(PATIENCE)
    nvim.keys("afterwards<C-q>turn left<CR><CR>a mistake<C-q>")
    nvim.sees("↳ queued afterwards", "↳ steer turn left", "↳ queued a mistake")
    nvim.keys("<Up>")
    nvim.has_lines(["a mistake"], PROMPT)
    nvim.stops_seeing("↳ queued a mistake")
    first.release()
    assert last.reached.wait(PATIENCE)
    _, steered, queued = model.of("turn")
    assert "turn left" in steered.text and "afterwards" not in steered.text
    assert "afterwards" in queued.last and "mistake" not in queued.text
    nvim.keys("<C-u>commit and push<C-q>")
    nvim.sees("↳ queued commit and push")
    nvim.keys("do not<C-c>")
    nvim.sees("stopped")
    nvim.has_lines(["commit and push", "do not"], PROMPT)


def test_two_quick_prompts_share_one_new_session(nvim, model, warm):
    model.respond("Heard.")
    nvim.keys("one<CR>two<CR>")
    nvim.sees("> one", "> two")
    assert len(warm.client("prime.agents", cwd=str(warm.project))["agents"]) == 1


@BOTH_VERSIONS
def test_slash_commands_and_files_are_completed_while_a_reply_streams(nvim, model):
    model.script(hold := Hold(Reply("The start. And the end."), after=2), "Read it.")
    nvim.keys("Go<CR>")
    nvim.sees("The start.")
    nvim.keys("/na")
    nvim.sees("/name NAME")
    hold.release()
    nvim.sees("And the end.", "idle", "/name NAME")
    nvim.keys("<Tab> Chosen<CR>")
    nvim.until("require('prime').session().name == 'Chosen'")
    nvim.keys("See @apy")
    nvim.sees("@app.py")
    nvim.keys("<Tab><CR>")
    nvim.has_lines(["See @app.py"], PROMPT)
    nvim.keys("<CR>")
    nvim.sees("Read it.")
    assert "third = 3" in model.requests[-1].last
    model.script("Sent as typed.")
    nvim.keys("Make it an @ap")
    nvim.sees("@app.py")
    nvim.keys("<CR>")
    nvim.sees("Sent as typed.", "> Make it an @ap")


def test_selection_goes_with_the_prompt_and_can_be_dropped(nvim, model):
    model.respond("Seen.")
    nvim.keys("<Esc><C-w>h2Gf'v2l:Prime chat<CR>")
    nvim.sees("+ app.py:2")
    nvim.keys("What is this?<CR>")
    nvim.sees("Seen.", "idle")
    sent = model.requests[0].last
    assert "'é'" in sent and "app.py" in sent and "second" not in sent
    nvim.keys("<Esc><C-w>h:1,3Prime chat<CR>")
    nvim.sees("+ app.py:1-3")
    nvim.keys("<BS>")
    nvim.stops_seeing("+ app.py")


def test_selection_from_a_buffer_that_is_no_file_is_sent_as_text(nvim, model):
    model.respond("Seen.")
    nvim.command("new | call setline(1, 'a stack trace') | .Prime chat Why?")
    nvim.sees("Seen.")
    assert "a stack trace" in model.requests[0].last


def test_fix_sends_the_diagnostics_of_the_line(nvim, model):
    model.respond("Mended.")
    nvim.lua(
        """vim.diagnostic.set(vim.api.nvim_create_namespace("lint"), vim.fn.bufnr("app.py"), {
          { lnum = 1, col = 9, message = "cannot add these" },
          { lnum = 2, col = 0, message = "other" },
        })"""
    )
    nvim.keys("<Esc><C-w>h1G:Prime fix<CR>")
    nvim.sees("There is no diagnostic here")
    nvim.keys("2G:Prime fix<CR>")
    nvim.sees("Mended.")
    assert "cannot add these" in model.requests[0].last and "other" not in model.requests[0].last


def test_cell_waits_in_full_for_approval_and_a_refusal_carries_its_reason(nvim, model, warm):
    model.script(cell("# Tidy\nopen('one', 'w')"), cell("open('two', 'w')"), "Understood.")
    nvim.command("Prime permissions")
    nvim.answer("2: ask", "2")
    nvim.sees("· ask")
    nvim.command("Prime")
    nvim.keys("Go<CR>")
    nvim.sees("Run this cell?", "open('one', 'w')", "Enter answers")
    assert not (warm.project / "one").exists()
    nvim.keys("<CR>")
    nvim.answer("1: Run it", "1")
    nvim.sees("Run this cell?", "open('two', 'w')", "✓ Tidy")
    nvim.command("Prime refuse not that one")
    assert "Run this cell?" not in nvim.sees("not run", "Understood.")
    assert [(warm.project / name).exists() for name in ("one", "two")] == [True, False]
    assert "not that one" in model.requests[-1].last


def test_choices_hold_through_commands_a_refusal_and_a_restart_before_the_first_prompt(
    neovim, prime, model
):
    nvim = neovim(prime=prime)
    model.script(cell("open('made', 'w')"))
    nvim.command("Prime")
    nvim.keys("/help<CR>/permissions ask<CR>/model lab/other<CR>/thinking high<CR>/help<CR>")
    nvim.keys("/name Mine<CR>/nonsense<CR>")
    nvim.sees("other · high · ask", "There is no command /nonsense")
    prime.run("shutdown")
    nvim.lua("vim.lsp.get_clients({ name = 'prime' })[1]:stop()")
    nvim.sees("server stopped")
    nvim.keys("<C-u>/goal Make it<CR>")
    nvim.sees("Run this cell?", "other · high · ask")
    sent = model.requests[0].body
    assert (sent["model"], sent["reasoning_effort"]) == ("other", "high")
    assert not (prime.project / "made").exists()


def test_closed_panel_still_tells_of_an_approval_and_of_the_end(nvim, model, warm):
    warm.configure(permissions="ask")
    model.script(hold := Hold(cell("1")), cell("2"), "Finished.")
    nvim.keys("Job<CR>")
    assert hold.reached.wait(PATIENCE)
    nvim.command("Prime toggle")
    nvim.stops_seeing("> Job")
    hold.release()
    nvim.sees("“Job” waits for :Prime approve")
    assert nvim.value("require('prime').statusline()") == "Prime: needs approval"
    nvim.command("Prime approve turn")
    nvim.sees("“Job” has finished")


def test_prompt_that_fails_comes_back_with_the_reason(nvim, warm):
    nvim.keys("/nonsense here<CR>")
    nvim.sees("There is no command /nonsense")
    assert nvim.lines(PROMPT) == ["/nonsense here"]
    (warm.home / "config.toml").write_text("model = \n")
    nvim.keys("<Esc>ccMy long thought<CR>")
    nvim.chat_has("config.toml")
    assert nvim.lines(PROMPT) == ["My long thought"]
    assert "/nonsense" not in nvim.chat()
    warm.configure()
    warm.model.script("Heard.")
    nvim.keys("<CR>")
    assert "config.toml" not in nvim.sees("Heard.")


def test_model_failure_is_shown_in_the_chat(nvim, model):
    model.script(Failure(400, "the model is on holiday"))
    nvim.keys("Go<CR>")
    nvim.chat_has("the model is on holiday")
    nvim.sees("failed")


def test_model_is_picked_through_vim_ui_select(nvim, model):
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "larger"}]}
    nvim.lua(
        """vim.ui.select = function(items, options, choose)
          choose(vim.iter(items):find(function(item)
            return options.format_item(item):find("larger")
          end))
        end"""
    )
    nvim.keys("/models<CR>")
    nvim.until("(require('prime').session() or {}).model == 'lab/larger'")


def test_text_from_the_model_stays_text(nvim, model):
    name = "%{setenv('RAN',1)}"
    code = "# Odd \x00 title\nprint('```', '\\x00\\x1b[2J')"
    model.script(cell(code, text="```python\nunclosed"), "vim: set ft=lua:\n\nThe end.")
    nvim.keys(f"{name}<CR>")
    screen = nvim.sees("The end.", "✗ Odd title")
    assert name in screen.splitlines()[0]
    assert nvim.value("vim.env.RAN") is None
    assert "unclosed\n```\n" in nvim.chat() and "\n````python\n" in nvim.chat()


def test_long_session_opens_at_its_end_and_loads_earlier_pages(neovim, warm):
    session = install(warm, rounds(500))
    nvim = neovim()
    nvim.command(f"Prime attach {session[:8]}")
    nvim.sees("answer 499")
    assert "prompt 450" not in nvim.chat()
    nvim.keys("<Esc><C-w>kgg")
    nvim.sees("earlier messages")
    first = nvim.lines()[2]
    nvim.keys("<CR>")
    nvim.chat_has("prompt 450")
    assert nvim.value("vim.fn.getline('.')") == first
    nvim.go_to("prompt 450")
    assert "output-450" not in nvim.sees("✓ step(450)", "answer 450")


def test_a_cell_that_changed_thousands_of_files_counts_them_all(neovim, warm):
    session = install(warm, build(2500))
    nvim = neovim()
    nvim.command(f"Prime attach {session}")
    nvim.sees("It is built.", "2500 files")
    assert "- /out/999.js\n- and 1500 more files" in nvim.chat()


def test_long_run_keeps_the_buffer_short_and_loses_nothing(nvim, model):
    model.script(*(cell(f"step_{n} = 1", text=f"Step {n}.") for n in range(110)), "Finished.")
    nvim.keys("The very first<CR>")
    nvim.sees("Finished.")
    assert "> The very first" not in nvim.chat()
    nvim.keys("<Esc><C-w>kgg<CR>")
    nvim.chat_has("> The very first")
    said = [line for line in nvim.lines() if line.startswith("Step ")]
    assert said == [f"Step {n}." for n in range(110)]


def test_killed_editor_leaves_the_agent_to_finish_and_a_new_one_sees_it_all(neovim, model, warm):
    first = neovim("a.txt", files={"a.txt": "old\n"})
    hold = Hold(cell("# Renew\nawait edit('a.txt', 'old', 'new')"))
    model.script(cell("# Look\n1", text="Looking."), hold, "All finished.")
    first.command("Prime chat Renew it.")
    assert hold.reached.wait(PATIENCE)
    session = first.session
    first.kill()
    hold.release()
    assert warm.client.wait(session)["outcome"] == "done"
    second = neovim("a.txt")
    second.command("Prime attach")
    second.answer("1: Renew it.", "1")
    second.sees("> Renew it.", "Looking.", "✓ Look", "✓ Renew · a.txt", "All finished.", "▎ new")


def test_server_that_dies_is_started_again_and_the_chat_catches_up(nvim, model, warm):
    model.script(hold := Hold("While away."), "Back again.")
    nvim.keys("Go<CR>")
    assert hold.reached.wait(PATIENCE)
    session = nvim.session
    [server] = [p for p in psutil.Process(nvim.pid).children() if "serve" in p.cmdline()]
    os.kill(server.pid, signal.SIGKILL)
    nvim.sees("server stopped")
    hold.release()
    warm.client.wait(session)
    nvim.keys("Again<CR>")
    nvim.sees("While away.", "Back again.")
    nvim.keys("<Esc><C-w>hA # mine<Esc>")
    assert "# mine" in nvim.cells("print(await read('app.py'))")[0]


def test_panel_keeps_its_share_of_a_resized_screen_and_wrapped_lines_hang(nvim, model):
    model.script("- " + "word " * 12)
    nvim.keys("Go<CR>")
    nvim.sees("│ - word word", "│   word word")
    nvim.resize(200, 36)
    nvim.until("vim.fn.winwidth(0) == 84")
    nvim.resize(80, 24)
    nvim.until("vim.fn.winwidth(0) == 44")
    nvim.sees("│ - word word", "│   word word")


def test_panel_survives_being_closed_in_every_way(nvim, model):
    model.script(cell("# Folded\nprint('in' + 'side')"), "Hello.")
    nvim.keys("Hi<CR>a draft")
    nvim.sees("Hello.")
    for closing in ("quit", "wincmd k | close", "wincmd h | only", "bwipeout prime://chat"):
        nvim.command(closing)
        wait_for(lambda: nvim.value("vim.fn.winnr('$')") == 1, f"one window after {closing}")
        nvim.command("Prime")
        assert "inside" not in nvim.sees("Hello.", "✓ Folded", "a draft")
    nvim.command("tabnew | Prime")
    assert "inside" not in nvim.sees("Hello.", "✓ Folded", "a draft")


def test_a_request_for_access_names_the_program_and_can_hold_for_good(nvim, model, warm):
    model.script(*[cell("!touch ../outside")] * 2, "Understood.")
    nvim.command("Prime")
    nvim.keys("Go<CR>")
    nvim.sees("Allow this?", "touch wants to write", "Enter answers")
    nvim.keys("<CR>")
    nvim.answer("2: Always for this project", "2")
    nvim.sees("Understood.")
    assert (warm.project.parent / "outside").exists()


def test_command_and_side_question_run_beside_a_reply(nvim, model):
    model.script(hold := Hold(Reply("The start. And the end."), after=2), cell("!exit 1"), "Seen.")
    model.script("It is a *number*.", purpose="aside")
    nvim.keys("Go<CR>")
    nvim.sees("The start.")
    nvim.keys("/btw What is first?<CR>!seq 101 125; exit 3<CR>")
    screen = nvim.sees("/btw What is first?", "It is a *number*.", "exit 3 · 5 lines more", "125")
    assert " 105" not in screen and " 106" in screen
    hold.release()
    nvim.sees("idle")
    assert "The start. And the end." in nvim.chat()
    nvim.keys("Again<CR>")
    nvim.sees("✗ !exit 1 · exit 1", "Seen.")
    nvim.keys("!echo $((6 * 7)); sleep 600<CR>")
    nvim.sees(" 42", "Running your command", "Ctrl-c stops")
    nvim.keys("<C-c>")
    nvim.sees("sleep 600 · stopped")
    nvim.keys("/context<CR>")
    nvim.chat_has("| ")


def test_queued_or_sent_prompt_comes_back_with_all_that_was_attached(nvim, model, warm):
    model.script(hold := Hold("First."), "Second.", "Third.")
    nvim.keys("Start<CR>")
    assert hold.reached.wait(PATIENCE)
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(picture, "PNG")
    image = {"data": base64.b64encode(picture.getvalue()).decode(), "mimeType": "image/png"}
    warm.client.chat("See this", nvim.session, mode="follow_up", context={"images": [image]})
    nvim.keys("<Esc><C-w>h:3Prime chat<CR>And this<C-q>")
    nvim.sees("↳ queued See this", "↳ queued And this")
    nvim.keys("<Up>")
    nvim.has_lines(["And this"], PROMPT)
    nvim.keys("<C-c>")
    nvim.has_lines(["See this", "And this"], PROMPT)
    nvim.sees("+ 1 image", "+ app.py")
    session = nvim.session
    nvim.command("Prime new")
    nvim.stops_seeing("+ 1 image")
    nvim.command(f"Prime attach {session}")
    nvim.sees("+ 1 image")
    nvim.keys("<CR>")
    nvim.sees("Second.", "idle")
    nvim.command("Prime tree")
    nvim.go_to("> See this")
    nvim.keys("e")
    nvim.sees("+ 1 image", "+ app.py")
    nvim.keys("<CR>")
    nvim.sees("Third.")
    for request in model.requests[1:]:
        assert request.text.count("third = 3") == 1 and "image_url" in str(request.body)


def test_every_usual_way_to_name_a_place_opens_it(nvim, model, warm):
    (warm.project / "my docs").mkdir()
    (warm.project / "my docs" / "a (1).md").write_text("one\ntwo\n")
    (warm.project / "plot.png").write_bytes(b"\x89PNG")
    uri = (warm.project / "app.py").as_uri()
    places = {
        "A (app.py:2).": ["app.py", 2, 1],
        "B `app.py:3:7`,": ["app.py", 3, 7],
        f"C {uri}#L2": ["app.py", 2, 1],
        "D [here](app.py#L2C13)": ["app.py", 2, 13],
        "E **app.py:1-3**": ["app.py", 1, 1],
        "F `my docs/a (1).md:2`": ["a (1).md", 2, 1],
        "G [it](my%20docs/a%20(1).md#L1)": ["a (1).md", 1, 1],
        'H "app.py", line 3, in f': ["app.py", 3, 1],
        "I app.py:99999:": ["app.py", 3, 1],
    }
    model.script("\n\n".join([*places, "J `my docs/`", "K plot.png", "L gone.py:3"]))
    nvim.lua("vim.ui.open = function(path) vim.g.opened = path end")
    nvim.keys("Go<CR><Esc>")
    nvim.chat_has("L gone")

    def follow(line, key="gf"):
        nvim.lua("vim.fn.win_gotoid(vim.fn.bufwinid('prime://chat'))")
        nvim.go_to(line)
        nvim.keys(f"4l{key}")

    for number, (line, place) in enumerate(places.items()):
        follow(line, "gf" if number % 2 else "<CR>")
        nvim.until("vim.bo.buftype == ''")
        here = nvim.value("{ vim.fn.expand('%:t'), vim.fn.line('.'), vim.fn.charcol('.') }")
        assert here == place, line
    follow("J `my")
    nvim.until("vim.bo.filetype == 'netrw'")
    follow("K plot")
    assert nvim.until("vim.g.opened") == str(warm.project / "plot.png")
    follow("L gone")
    nvim.sees("There is no file gone.py")
