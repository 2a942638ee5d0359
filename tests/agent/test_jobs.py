import json
import os
import socket

import pytest

from support.cells import more, printed, unload
from support.environments import make_venv
from support.model import Hold, cell
from support.waiting import is_alive, wait_for

SERVER = """\
const fs = require("fs");
const server = require("http").createServer((request, response) => {
  console.log("GET " + request.url);
  response.end(fs.readFileSync("index.html"));
});
server.listen(0, "127.0.0.1", () => {
  console.log("\\x1b[32mready\\x1b[0m on " + server.address().port);
});
fs.watch("index.html", () => console.log("rebuilt"));
"""
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
SLEEPER = "job = await jobs.start('echo pid $$; exec sleep 999', name='nap')"
ITS_PID = "print((await job.wait('pid .+')).split()[1])"


def start_sleeper(prime, **options):
    return int(prime.cells(f"{SLEEPER}\n{ITS_PID}", **options)[0])


def states(prime, session=None):
    listed = prime.client("prime.jobs", sessionId=session or prime.session)["jobs"]
    return [(job["name"], job["state"], job["exitCode"]) for job in listed]


def test_a_node_dev_server_is_started_fetched_from_edited_read_and_stopped(warm):
    (warm.project / "server.js").write_text(SERVER)
    (warm.project / "index.html").write_text("old page")
    (warm.project / "package.json").write_text(json.dumps({"scripts": {"dev": "node server.js"}}))
    port, first, _, second, log, stopped = warm.cells(
        "job = await jobs.start('npm run dev', name='dev')\n"
        "port = (await job.wait(r'ready on \\d+')).split()[-1]\nprint(port)",
        "!curl -s localhost:{port}/a",
        "await edit('index.html', 'old', 'new')\nawait job.wait('rebuilt')",
        "!curl -s localhost:{port}/b",
        "await job.wait('GET /b')\nprint(await job.output())",
        "await job.stop()\nprint(job.state, await jobs.list())",
    )
    assert first.endswith("old page") and second.endswith("new page")
    assert f"ready on {port}\nGET /a\nrebuilt" in log and "\x1b" not in log
    assert stopped.startswith("stopped [Job(name='dev', command='npm run dev', state='stopped'")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(port)))


def test_a_job_outlives_a_restart_and_an_unload_and_its_end_wakes_the_agent(prime, model):
    prime.configure(idle_unload_seconds=0.5)
    start = f"job = await jobs.start('{UNTIL_GO}; echo loss 0.1 > out; cat out; exit 3', 'train')"
    *_, listed = prime.cells(start, "exit()", "print(await job.output(), job.name)")
    assert listed.endswith("train")
    client, session = prime.client, prime.session
    wait_for(lambda: client.agent(session)["state"] == "inactive", "the unload")
    assert client.agent(session)["status"][0].startswith("Job train: until")
    model.script("It failed.")
    (prime.project / "go").touch()
    wait_for(lambda: client.entries(session, "assistant")[-1]["text"] == "It failed.", "a reply")
    assert model.requests[-1].last.endswith("[Job train exited with status 3]\nloss 0.1")
    assert client.agent(session)["status"] == []
    client("prime.changes.undo", sessionId=session)
    assert not (prime.project / "out").exists()
    wait_for(lambda: prime.worker(session) is None, "the worker to retire")
    assert client("prime.jobs.output", sessionId=session, job="train")["text"] == "loss 0.1\n"


def test_a_job_of_an_unloaded_agent_can_ask_the_user(prime, model):
    prime.configure(idle_unload_seconds=0.3)
    prime.cells(f"await jobs.start('{UNTIL_GO}; echo hi > ~/note; sleep 999')")
    client, session = prime.client, prime.session
    wait_for(lambda: client.agent(session)["state"] == "inactive", "the unload")
    (prime.project / "go").touch()
    approval = wait_for(lambda: client.agent(session)["approval"], "the request")
    client("prime.approve", sessionId=session, approvalId=approval["id"], decision="once")
    wait_for((prime.user_home / "note").exists, "the write")


def test_stopping_ends_every_process_and_lets_them_clean_up(warm):
    (warm.project / "run.sh").write_text(
        "(setsid sh -c 'trap \"\" TERM; echo stubborn $$; exec sleep 999' &)\n"
        "sh -c 'trap \"sleep 0.2; echo tidied; exit\" TERM; echo tidy; sleep 999 & wait' &\nwait\n"
    )
    pid, log = warm.cells(
        "job = await jobs.start('sh run.sh')\nawait job.wait('tidy')\n"
        "print((await job.wait('stubborn .+')).split()[1])",
        "await job.stop()\nprint(await job.output(1))",
    )
    assert log == "tidied"
    assert not is_alive(int(pid))


def test_the_user_lists_reads_and_stops_jobs(warm, model):
    pid = start_sleeper(warm)

    def reply(text):
        return warm.client("prime.chat", sessionId=warm.session, text=text)["reply"]

    assert reply("/jobs") == "- `nap`, running: `echo pid $$; exec sleep 999`"
    assert f"pid {pid}" in reply("/jobs nap")
    assert reply("/jobs stop nap") == "Stopped the job nap."
    assert not is_alive(pid) and len(model.requests) == 2
    assert reply("/jobs stop nap") == "The job nap is not running."
    more(warm, "1")
    assert "Because the user stopped it." in model.requests[-1].text


@pytest.mark.parametrize("ending", ["narrowing", "stop", "archive"])
def test_what_ends_a_job(warm, ending):
    pid = start_sleeper(warm)
    warm.client("prime.abort", sessionId=warm.session)
    warm.client("prime.permissions", sessionId=warm.session, permissions="full")
    assert states(warm) == [("nap", "running", None)]
    if ending == "narrowing":
        warm.client("prime.permissions", sessionId=warm.session, permissions="plan")
    else:
        warm.client(f"prime.{ending}", sessionId=warm.session)
    wait_for(lambda: states(warm) == [("nap", "stopped", None)], "the job's end")
    assert not is_alive(pid)


def test_print_mode_ends_its_own_jobs_and_no_others(warm, model):
    earlier = start_sleeper(warm)
    model.script(cell(f"{SLEEPER.replace('nap', 'own')}\n{ITS_PID}"), "Started.")
    warm.ask("-r", warm.session, "Start another.")
    assert "Jobs: stopped when the run ends" in model.requests[-1].situations[-1]
    assert not is_alive(int(model.requests[-1].last)) and is_alive(earlier)


def test_jobs_that_died_with_their_worker_are_shown_and_told_so(prime, model):
    pid = start_sleeper(prime)
    prime.expect_in_log("died")
    os.kill(prime.worker(prime.session), 9)
    wait_for(lambda: not is_alive(pid), "the job's end")
    wait_for(lambda: prime.client.agent(prime.session)["status"] == [], "its line to go")
    more(prime, "1")
    assert "[Job nap has ended]" in model.requests[-1].text
    assert states(prime) == [("nap", "lost", None)]


def test_output_is_bounded_and_redacted(prime):
    prime.env["SHOP_TOKEN"] = "s3cr3t-0123456789abcdef"
    (output,) = prime.cells(
        "job = await jobs.start('seq 2000000; echo $SHOP_TOKEN')\nawait job.wait()\n"
        "text = await job.output()\nprint(len(text) // 10_000, text.split()[1], text.split()[-2:])"
    )
    assert output == "100 earlier ['2000000', '[redacted]']"


def test_waiting_has_its_own_ends_and_is_not_on_the_cells_clock(warm, model):
    warm.configure(kernel={"timeout_seconds": 1})
    waited, ended, timed_out, again, stopped = warm.cells(
        "job = await jobs.start('sleep 2; exit 4')\nawait job.wait()",
        "await (await jobs.start('echo oops; exit 1')).wait('ready')",
        f"{SLEEPER}\nawait job.wait('pid')\nawait job.wait('pid', timeout=0.1)",
        SLEEPER,
        "import asyncio\ntask = asyncio.create_task(job.wait())\nawait asyncio.sleep(0.2)",
    )
    assert (waited, stopped) == ("4", "")
    assert ended.endswith("JobEnded: echo has ended (exit status 1). Its last output:\noops")
    assert "TimeoutError: nap has not printed 'pid', and goes on." in timed_out
    assert "The job nap is running" in again
    assert "exited with status" not in model.requests[-1].text
    assert "time limit" in more(warm, "await asyncio.sleep(999)")[0]


def test_waiting_for_a_subagent_is_not_on_the_cells_clock(warm, model):
    warm.configure(kernel={"timeout_seconds": 1})
    model.script(cell("import time; time.sleep(2)", timeout=60), "Rested.", when="Rest")
    assert warm.cells("await (await rlm('Rest')).result()") == ["'Rested.'"]


def test_a_steer_ends_a_wait(warm, model):
    model.script(cell(f"{SLEEPER}\nopen('ready', 'w').close()\nawait job.wait()"), "Heard.")
    session = warm.client.chat("Wait.")
    wait_for((warm.project / "ready").exists, "the cell")
    assert warm.client.ask("Leave it.", session)["answer"] == "Heard."
    assert "MessagePending" in model.requests[-1].text


def test_a_job_has_the_cells_directory_and_variables_and_no_more_rights(warm):
    (warm.project / "web").mkdir()
    output = warm.cells(
        "import os\nos.chdir('web')\nos.environ['PORT'] = '81'\n"
        "job = await jobs.start('echo $PORT; pwd; touch ../x')\n"
        "await job.wait()\nprint(await job.output())",
        permissions="plan",
    )[0]
    assert output.startswith(f"81\n{warm.project}/web\n") and "Permission denied" in output


SLOW = f"echo pid $$; {UNTIL_GO}; echo finished; exit 5"


@pytest.mark.parametrize("form", ["!{}", "%%bash\n{}", "lines = !{}"])
def test_a_command_past_the_time_limit_becomes_a_job(warm, form):
    limited, between, waited = warm.cells(
        cell(form.format(SLOW), timeout=1),
        "print('mine')",
        "job = await jobs.get('echo')\nopen('go', 'w').close()\n"
        "print(await job.wait(), (await job.output()).split()[::2])",
    )
    assert 'goes on as a job: after `job = await jobs.get("echo")`' in limited
    assert (between, printed(waited)) == ("mine", "5 ['pid', 'finished']")


def test_such_a_job_ends_with_the_turn(warm, model):
    command = "!(setsid sleep 999 & echo $!); echo $$; sleep 999"
    model.script(cell(command, timeout=1), held := Hold("Done."))
    session = warm.client.chat("Run it.")
    pids = wait_for(lambda: len(model.requests) == 2 and model.requests[1].last.split()[:2])
    assert all(is_alive(int(pid)) for pid in pids)
    held.release()
    warm.client("prime.wait", sessionId=session)
    assert not any(is_alive(int(pid)) for pid in pids)


@pytest.mark.parametrize("has_environment", [False, True])
def test_a_kept_one_outlives_its_turn_and_its_kernel(prime, model, has_environment):
    if has_environment:
        make_venv(prime)
    other, *_ = prime.cells(
        "!sleep 999 & echo $!",
        cell(f"!{SLOW.replace('finished', 'finished | tee out')}", timeout=1),
        "job = await jobs.get('echo')\nawait job.keep()",
        "exit()",
    )
    assert not is_alive(int(other))
    assert states(prime) == [("echo", "running", None)]
    (status,) = more(prime, "open('go', 'w').close()\nprint(await job.wait(), await job.output(1))")
    assert printed(status) == "5 finished"
    unload(prime)
    prime.client("prime.changes.undo", sessionId=prime.session)
    assert not (prime.project / "out").exists()


def test_the_user_reaches_a_subagents_job_from_the_root(warm, model):
    model.script(cell(f"{SLEEPER}\n{ITS_PID}"), "Started.", when="Serve")
    warm.cells("await (await rlm('Serve')).result()")
    assert states(warm) == [("nap", "running", None)]
    warm.client("prime.jobs.stop", sessionId=warm.session, job="nap")
    assert states(warm) == [("nap", "stopped", None)]
    assert warm.client("prime.jobs.output", sessionId=warm.session, job="nap")["text"][:4] == "pid "
