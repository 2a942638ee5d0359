"""Sessions, prompts, cells and approvals over ACP."""

import base64
import os
import signal

import anyio
import pytest

from acp import RequestError, schema
from support.acp_client import connected, diffs, prose, until
from support.harness import listing, plan, retry_skill
from support.logs import install, rounds, user
from support.model import Failure, Hold, Reply, cell
from support.waiting import wait_for

pytestmark = pytest.mark.anyio


async def test_a_session_with_a_permission_request_and_an_edit(warm, model):
    old, new = warm.project / "a.py", warm.project / "b.py"
    old.write_text("a = 1\nb = 2\n")
    code = "# Raise b\nawait edit('a.py', '2', '3')\n!echo new > b.py\nprint('raised')"
    model.script(cell(code, reasoning="It is b."), Reply("All done.", pieces=5, pause=0.02))
    async with connected(warm) as client:
        modes = (await client.begin()).modes
        assert [mode.id for mode in modes.available_modes] == ["plan", "ask", "workspace", "full"]
        assert modes.current_mode_id == "workspace"
        await client.agent.set_session_mode(session_id=client.session, mode_id="ask")
        client.choices = ["allow_once"]
        assert await client.prompt("Raise b.") == "end_turn"

    assert old.read_text() == "a = 1\nb = 3\n"
    [question], [call] = client.questions, client.calls()
    assert question.tool_call_id == call.tool_call_id
    assert code in prose(question)
    assert (call.title, call.kind, call.status) == ("Raise b", "edit", "completed")
    assert "```text\nraised" in prose(call)
    assert diffs(call) == [(str(old), "b = 2\n", "b = 3\n"), (str(new), None, "new\n")]
    assert [(place.path, place.line) for place in call.locations] == [(str(old), 2), (str(new), 1)]
    assert (client.text(), client.text("agent_thought_chunk")) == ("All done.", "It is b.")
    assert not client.of("user_message_chunk")
    assert client.of("current_mode_update")[-1].current_mode_id == "ask"
    assert client.of("usage_update")[-1].size == 200_000
    assert client.of("session_info_update")[-1].title == "Raise b."


async def test_choices_hold_through_commands_and_a_restart_before_the_first_prompt(prime, model):
    model.script(cell("!touch made"), Failure(400, "Enough"))
    async with connected(prime) as client:
        await client.begin()
        await client.agent.set_session_mode(session_id=client.session, mode_id="ask")
        for command in ("/help", "/model lab/other", "/thinking high", "/name Mine"):
            await client.prompt(command)
        with pytest.raises(RequestError, match="There is no command"):
            await client.prompt("/nonsense")
        assert "from your history" not in client.text()
        session = client.session
    prime.run("shutdown")
    async with connected(prime) as client:
        assert (await client.load(session)).modes.current_mode_id == "ask"
        client.choices = ["reject_once"]
        with pytest.raises(RequestError, match="Enough"):
            await client.prompt("/goal Make it")
    sent = model.requests[0].body
    assert (sent["model"], sent["reasoning_effort"]) == ("other", "high")
    assert len(client.questions) == 1 and not (prime.project / "made").exists()


async def test_a_session_is_loaded_with_the_mode_in_which_it_will_run(warm, model):
    model.respond("Done.")
    warm.configure(permissions="ask")
    session = warm.client.ask("Hello")["sessionId"]
    warm.client("prime.stop", sessionId=session)
    wait_for(lambda: warm.worker(session) is None, "the worker to leave")
    warm.configure(permissions="workspace")
    async with connected(warm) as client:
        shown = (await client.load(session)).modes.current_mode_id
        await client.prompt("Again")
    assert shown == warm.client.agent(session)["permissions"] == "workspace"


async def test_anything_on_standard_error_fails_the_test(warm, tmp_path):
    noisy = tmp_path / "noisy"
    noisy.write_text(f'#!/bin/sh\necho Traceback >&2\nexec {warm.command} "$@"\n')
    noisy.chmod(0o700)
    with pytest.raises(AssertionError, match="Traceback"):
        async with connected(warm, str(noisy)):
            pass


async def test_a_cell_is_refused_or_allowed_for_the_turn_or_answered_elsewhere(warm, model):
    warm.configure(permissions="ask")
    model.script(*(cell(f"!touch {name}") for name in "abc"), "Done.", cell("!touch d"), "Done.")
    async with connected(warm) as client, anyio.create_task_group() as tasks:
        assert (await client.begin()).modes.current_mode_id == "ask"
        client.choices = ["reject_once", "allow_always"]
        await client.prompt("Touch them.")
        tasks.start_soon(client.prompt, "Once more.")
        [question] = await until(lambda: client.questions[2:])
        answer = {"approvalId": question.tool_call_id, "decision": "once"}
        warm.client("prime.approve", sessionId=client.session, **answer)
    assert sorted(os.listdir(warm.project)) == ["b", "c", "d"]
    assert [call.status for call in client.calls()] == ["failed", *["completed"] * 3]


async def test_cancel_interrupts_a_cell_whose_output_has_been_streaming(warm, model):
    model.script(cell("import time\nprint('under', 'way')\ntime.sleep(600)"), Hold())
    async with connected(warm) as client, anyio.create_task_group() as tasks:

        async def cancel_after(condition):
            await until(condition)
            await client.agent.cancel(session_id=client.session)

        await client.begin()
        tasks.start_soon(cancel_after, lambda: any("under way" in prose(c) for c in client.calls()))
        assert await client.prompt("Wait.") == "cancelled"
        assert [call.status for call in client.calls()] == ["failed"]
        assert await client.prompt("/usage") == "end_turn"

        tasks.start_soon(client.agent.cancel, client.session)
        assert await client.prompt("Cancelled as soon as it is sent.") == "cancelled"


async def test_a_prompt_that_follows_a_cancel_at_once_leaves_the_first_cancelled(warm, model):
    hold, stops = Hold(), {}
    model.script(hold, "Second.")
    async with connected(warm) as client, anyio.create_task_group() as tasks:

        async def prompt(text):
            stops[text] = await client.prompt(text)

        await client.begin()
        tasks.start_soon(prompt, "One.")
        await until(hold.reached.is_set)
        tasks.start_soon(client.agent.cancel, client.session)
        tasks.start_soon(prompt, "Two.")
    assert stops == {"One.": "cancelled", "Two.": "end_turn"}
    assert client.text() == "Second."


async def test_a_cancelled_command_is_not_an_error(warm, model):
    session, hold = install(warm, rounds(300)), Hold()
    model.script(hold, purpose="compaction")
    async with connected(warm) as client, anyio.create_task_group() as tasks:

        async def cancel():
            await until(hold.reached.is_set)
            await client.agent.cancel(session_id=session)

        await client.load(session)
        tasks.start_soon(cancel)
        assert await client.prompt("/compact") == "cancelled"


async def test_a_command_does_not_repeat_the_failure_of_the_turn_before(warm, model):
    model.script("Hello.", Failure(400, "No such model"), Failure(400, "Still none"))
    async with connected(warm) as client:
        await client.begin()
        await client.prompt("Hello")
        with pytest.raises(RequestError, match="No such model"):
            await client.prompt("Again")
        assert await client.prompt("/model lab/other") == "end_turn"
        with pytest.raises(RequestError, match="Still none"):
            await client.prompt("/goal Go on")


async def test_each_load_asks_for_an_approval_that_waits_at_any_depth(warm, model):
    model.script(cell("!touch deep"), "Touched.", when="Touch it")
    model.script(cell("await (await rlm('Touch it', name='low')).result()"), when="Pass it on")
    model.script(cell("await (await rlm('Pass it on', name='middle')).result()"))
    model.respond("Done.")
    session = warm.client.chat("Delegate.", permissions="ask")
    for name in ("Delegate.", "middle", "low"):
        agent = warm.client.event(
            lambda e, name=name: (
                e["type"] == "agent" and e["agent"]["name"] == name and e["agent"].get("approval")
            )
        )["agent"]
        if name != "low":
            answer = {"approvalId": agent["approval"]["id"], "decision": "once"}
            warm.client("prime.approve", sessionId=agent["sessionId"], **answer)
    async with connected(warm) as client:
        await client.load(session)
        await until(lambda: client.questions)
        client.choices = ["allow_once"]
        await client.load(session)
        await until((warm.project / "deep").exists)


async def test_a_cell_whose_worker_died_does_not_run_for_ever(prime, model):
    prime.expect_in_log("died")
    model.script(cell("import time\nprint('under', 'way')\ntime.sleep(600)"), "Done.")
    async with connected(prime) as client, anyio.create_task_group() as tasks:

        async def crash():
            await until(lambda: any("under way" in prose(call) for call in client.calls()))
            os.kill(prime.worker(client.session), signal.SIGKILL)

        await client.begin()
        tasks.start_soon(crash)
        assert await client.prompt("Go.") == "end_turn"
    assert {call.status for call in client.calls()} == {"failed"}


async def test_a_name_that_is_not_utf8_is_sent_as_valid_text(warm, model):
    model.script(cell("open(b'\\xff.txt', 'w').close()"), "Done.")
    async with connected(warm) as client:
        await client.begin()
        await client.prompt("Go.")
    [call] = client.calls()
    assert [place.path for place in call.locations] == [str(warm.project / "\ufffd.txt")]


async def test_cancel_ends_a_refinement_and_so_does_cancelling_its_request(warm, model):
    warm.configure(permissions="ask")
    hold = Hold(plan(retry_skill()))
    model.script("Hello.")
    model.script(hold, plan(retry_skill()), purpose="refine")
    async with connected(warm) as client, anyio.create_task_group() as tasks:

        async def cancel():
            await until(hold.reached.is_set)
            await client.agent.cancel(session_id=client.session)

        await client.begin()
        await client.prompt("Hello")
        tasks.start_soon(cancel)
        assert await client.prompt("/refine") == "cancelled"
        client.choices = ["cancelled"]
        await until(lambda: not warm.client.agent(client.session)["canStop"])
        await client.prompt("/refine")
    [question], [call] = client.questions, client.calls()
    assert (call.tool_call_id, call.status) == (question.tool_call_id, "completed")
    assert call.title.startswith("Test the skill")
    assert not listing(warm)["entries"]


async def test_a_session_from_an_editor_is_listed_replayed_and_followed(warm, model):
    warm.cells("await write('a', 'x\\n')")
    async with connected(warm) as client:
        assert client.server.agent_capabilities.load_session
        [listed] = (await client.agent.list_sessions(cwd=client.cwd)).sessions
        assert (listed.session_id, listed.title) == (warm.session, "Run the cells.")
        for _ in range(2):
            await client.load(warm.session)
            assert (client.text("user_message_chunk"), client.text()) == ("Run the cells.", "Done.")
            assert diffs(*client.calls()) == [(str(warm.project / "a"), None, "x\n")]

        model.script("Two.", "Three.")
        warm.client.ask("From the editor.", warm.session)
        await client.prompt("From here.")
    assert client.text("user_message_chunk") == "Run the cells.From the editor."
    assert client.text() == "Done.Two.Three."


async def test_a_long_session_is_replayed_whole_and_in_order(warm):
    session = install(warm, rounds(300))
    cells = [entry["id"] for entry in warm.client.entries(session, "toolResult")]
    async with connected(warm) as client:
        await client.load(session)
    assert [call.tool_call_id for call in client.calls()] == cells
    assert len(client.of("user_message_chunk")) == len(cells) == 300


async def test_slash_commands_are_announced_and_run(warm, model):
    async with connected(warm) as client:
        await client.begin()
        [announced] = await until(lambda: client.of("available_commands_update"))
        commands = {command.name: command for command in announced.available_commands}
        assert commands["name"].input.root.hint == "NAME"
        assert await client.prompt("/permissions plan") == "end_turn"
        await client.prompt("/new")
    assert client.of("current_mode_update")[-1].current_mode_id == "plan"
    for said in ("Permissions are `plan`", "from your history"):
        assert said in client.text()
    assert not model.requests


async def test_a_prompt_carries_links_embedded_text_and_pictures(warm, model):
    linked = warm.project / "a b.py"
    linked.write_text("linked text")
    picture = base64.b64encode(b"\x89PNG\r\n").decode()
    selected = schema.TextResourceContents(uri=f"{linked.as_uri()}#L1:2", text="unsaved text")
    model.script("Seen.")
    async with connected(warm) as client:
        await client.begin()
        await client.prompt(
            "Compare ",
            schema.ResourceContentBlock(name="a b.py", uri=linked.as_uri()),
            "with",
            schema.EmbeddedResourceContentBlock(resource=selected),
            schema.ImageContentBlock(data=picture, mime_type="image/png"),
        )
    [request] = model.requests
    for part in (f"Compare {linked} with {linked}#L1:2", "linked text", "unsaved text"):
        assert part in request.last
    assert picture.encode() in request.raw


async def test_a_subagent_is_a_tool_call_with_its_approvals_and_its_diffs(warm, model):
    warm.configure(permissions="ask")
    model.script(cell("await write('c', 'x\\n')"), "Written.", when="Write c")
    model.script(cell("await (await rlm('Write c', name='writer')).result()"))
    model.respond("Done.")
    async with connected(warm) as client:
        await client.begin()
        client.choices = ["allow_once"] * 2
        assert await client.prompt("Delegate.") == "end_turn"
    [child] = [call for call in client.calls() if call.title == "Subagent writer"]
    assert client.questions[1].tool_call_id == child.tool_call_id
    assert (child.status, diffs(child)) == ("completed", [(str(warm.project / "c"), None, "x\n")])


async def test_a_failure_is_an_error_with_its_sentence(warm, model):
    model.script(Failure(400, "No such model"))
    sound = schema.AudioContentBlock(data="", mime_type="audio/wav")
    async with connected(warm) as client:
        await client.begin()
        agent = client.agent
        for request, message in [
            (lambda: client.prompt("Hello"), "No such model"),
            (lambda: client.prompt("/nothing"), "There is no command /nothing"),
            (lambda: client.prompt(sound), "text, files and pictures"),
            (lambda: client.begin(cwd="/missing"), "is not a directory"),
            (lambda: agent.set_session_mode(client.session, "wild"), "'plan', 'ask'"),
            (lambda: agent.load_session(client.cwd, "nobody", []), "There is no session nobody"),
        ]:
            with pytest.raises(RequestError, match=message):
                await request()


async def test_leaving_stops_nothing(warm, model):
    hold = Hold("Finished alone.")
    model.script(hold)
    async with connected(warm) as client, anyio.create_task_group() as tasks:
        await client.begin()
        tasks.start_soon(client.prompt, "Go.")
        await until(hold.reached.is_set)
        tasks.cancel_scope.cancel()
    hold.release()
    assert warm.client.wait(client.session)["answer"] == "Finished alone."


async def test_a_prompt_outlives_its_daemon_and_nothing_is_told_twice(prime, model):
    hold = Hold("Second.")
    model.script(cell("1", text="First."), hold)
    async with connected(prime) as client, anyio.create_task_group() as tasks:

        async def crash():
            await until(hold.reached.is_set)
            prime.kill_daemon()
            hold.release()

        await client.begin()
        tasks.start_soon(crash)
        assert await client.prompt("Go.") == "end_turn"
    assert client.text() == "First.Second."
    assert len(client.calls()) == 1


@pytest.mark.parametrize("arguments", [["serve"], ["--help"], ["-p", "Hello"]])
def test_no_other_command_imports_it(warm, model, arguments):
    model.script("Hello.")
    done = warm.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "prime_lsp.frontends.cli.main" in modules
    assert not modules & {"acp", "prime_lsp.frontends.acp"}


async def test_a_request_for_access_is_a_permission_request(warm, model):
    model.script(*[cell("!touch ../outside")] * 2, "Done.")
    async with connected(warm) as client:
        await client.begin()
        client.choices = ["allow_always"]
        assert await client.prompt("Go.") == "end_turn"
    [question] = client.questions
    assert f"touch wants to write {warm.project.parent / 'outside'}" in prose(question)
    assert question.tool_call_id in [call.tool_call_id for call in client.calls()]
    assert (warm.project.parent / "outside").exists()


async def test_jobs_are_listed_read_and_stopped_by_a_command(warm, model):
    start = "dev = await jobs.start('echo port $((4000 * 2)); sleep 600', name='dev')"
    model.script(cell(f"{start}\nawait dev.wait('8000')"), "Started.")
    model.respond(lambda _: "Noted.")
    async with connected(warm) as client:
        await client.begin()
        assert await client.prompt("Start") == "end_turn"
        answers = {"/jobs": "running", "/jobs dev": "port 8000", "/jobs stop dev": "Stopped"}
        for line, answer in answers.items():
            client.updates.clear()
            assert await client.prompt(line) == "end_turn"
            await until(lambda answer=answer: answer in client.text())


async def test_pages_of_sessions_have_each_once_and_the_first_has_all_that_need_the_user(prime):
    prime.model.script(cell("1"))
    asking = prime.client.chat("Work", permissions="ask")
    wait_for(lambda: prime.client.agent(asking)["approval"])
    newer = [install(prime, [user("Later")]) for _ in range(230)]
    async with connected(prime) as client:
        pages = [await client.agent.list_sessions(cwd=client.cwd)]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.agent.list_sessions(cwd=client.cwd, cursor=cursor))
    assert [len(page.sessions) for page in pages] == [101, 100, 30]
    assert pages[0].sessions[-1].session_id == asking
    listed = [session.session_id for page in pages for session in page.sessions]
    assert sorted(listed) == sorted([asking, *newer])
