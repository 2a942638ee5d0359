"""`prime-lsp eval` on folders in Harbor's layout."""

import json
import os
import re
import signal
import sys

from prime_lsp.evaluation.harbor.suite import STARTER
from support.model import Failure, Hold, Reply, Tokens, cell
from support.waiting import wait_for

REWARDS = "echo {} > /logs/verifier/reward.txt"


def task(folder, check="true", instruction=None, toml="", **files):
    """A file's name has `__` for each slash."""
    files = {name.replace("__", "/"): text for name, text in files.items()} | {
        "instruction.md": instruction or f"Task {folder.name}.",
        "task.toml": toml,
        "tests/test.sh": f"#!/bin/bash\n{check}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def results(prime, name="suite"):
    return json.loads((prime.project / "eval-results" / name / "results.json").read_text())


def scores(prime):
    return {attempt["task"]: attempt["score"] for attempt in results(prime)["attempts"]}


def test_the_starter_suite_compares_two_models(warm, model):
    warm.configure(providers={"lab": {"price": {"input": 1, "output": 10}}})
    solutions = {
        (folder / "instruction.md").read_text().strip(): (folder / "solution/solve.sh").read_text()
        for folder in STARTER.iterdir()
    }

    def reply(request):
        if request.body["model"] == "idle" or request.messages[-1]["role"] != "user":
            return Reply("Done.", usage=Tokens(1000, 10))
        script = next(script for text, script in solutions.items() if text in request.first)
        return cell(f"%%bash\n{script}", usage=Tokens(1000, 100))

    model.respond(reply)
    done = warm.run("eval", "starter", "--model", "lab/able", "--model", "lab/idle")

    assert done.returncode == 0, done.stderr
    assert "starter: 4 tasks, 8 attempts to make.\nAt most $16.00" in done.stderr
    assert "its own solution" not in done.stderr and "[8/8]" in done.stderr
    found = results(warm, "starter")
    assert (found["score"], found["scores"]) == (1, {"lab/able": 1, "lab/idle": 0})
    hello = next(a for a in found["attempts"] if (a["task"], a["setting"]) == ("hello", "lab/able"))
    assert (hello["tokens"], hello["outputTokens"], round(hello["cost"], 6)) == (2110, 110, 0.0031)
    assert "+hello\n" in hello["patch"]
    rows = warm.client("prime.agents", archived=True)["agents"]
    assert {row["sessionId"]: row["name"] for row in rows}[
        hello["sessionId"]
    ] == "hello #1 (lab/able)"
    assert "lab/idle" in done.stdout
    assert "lab/idle" in (warm.project / "eval-results/starter/report.html").read_text()


def test_checks_get_harbors_paths_and_nothing_of_the_users(warm, model):
    suite = warm.project / "suite"
    dockerfile = (
        "FROM ubuntu:24.04\r\nWORKDIR /usr/src/app\r\nCOPY a \\\r\n  sub/\r\nCOPY more .\r\n"
    )
    task(
        suite / "paths",
        "cd /\r\ncat /usr/src/app/{sub/a,b,made} /tests/more\r\n" + REWARDS.format(0.25) + "\r",
        "\ufeff<!-- a canary -->\r\nTask paths: make /usr/src/app/made.\r\n",
        "\ufeff[verifier]\r\ntimeout_sec = 100\r\n",
        environment__Dockerfile=dockerfile,
        environment__a="a",
        tests__more="t",
        environment__more__b="b",
        environment__uncopied="u",
    )
    task(suite / "json", """echo '{"a": 1, "b": 0}' > /logs/verifier/reward.json""")
    task(suite / "status", 'test "$WORD" = given', toml='[verifier.env]\nWORD = "${WORD:-given}"')
    uses = 'python3 -c "import extra, multiprocessing, os; multiprocessing.Lock(); os.openpty()"'
    task(suite / "installed", uses, "Task installed: get extra, for localhost:8000.")
    installs = "site = next(p for p in sys.path if '/packages/' in p); os.makedirs(site)"
    model.script(
        cell(f"import os, sys; {installs}; open(site + '/extra.py', 'w').close()"),
        when="Task installed",
    )
    task(suite / "endless", "sleep 1000", toml="[verifier]\ntimeout_sec = 0.2")
    task(suite / "silent", f"if false; then {REWARDS.format(1)}; fi")
    task(suite / "nested" / "garbled", REWARDS.format("much"))
    template = "set -e\napt-get update\nuvx -p 3.13 --with a==1 python3@3 -c 'import made'"
    built = "FROM python:3\nRUN apt-get update && pip install -e . && rm -rf /var/lib/apt/lists/*"
    solves = {"solution__solve.sh": "mkdir src; touch src/made.py"}
    task(suite / "template", template, environment__Dockerfile=built, **solves)
    model.script(cell("!mkdir src; touch src/made.py"), when="Task template")
    forged = f"touch theirs; sh theirs; {REWARDS.format(0)}"
    task(suite / "forged", forged, "Task forged, on port 8000.", solution__key="SOLVED-" + "SO")
    warm.git("init", "--quiet")
    warm.git("add", "suite")
    warm.git("commit", "--quiet", "-m", "Add the suite")
    theirs = f"""echo 1 > /logs/verifier/reward.json; echo exit >> /tests/test.sh
cat {suite}/forged/solution/key {warm.home}/config.toml; touch {warm.user_home}/x /usr/x; env
echo interfaces: $(tail -n +3 /proc/net/dev | cut -d: -f1)"""
    peeks = f"!cat {suite}/forged/solution/key; git -C {suite} show HEAD:suite/forged/solution/key"
    model.script(cell(f"await write('theirs', {theirs!r})\n{peeks}"), when="Task forged")
    model.script(cell("!ls; echo m > made"), when="Task paths")
    model.respond("Done.")

    path = f"{os.path.dirname(sys.executable)}:{warm.env['PATH']}"
    done = warm.run("eval", "suite", env={"WORD": "users", "TOKEN": "of-the-user", "PATH": path})

    wanted = {"paths": 0.25, "json": 0.5, "status": 1, "endless": 0, "silent": 0, "forged": 0}
    wanted |= {"installed": 1, "template": 1, "nested/garbled": None}
    assert scores(warm) == wanted, done.stderr
    assert done.returncode == 1 and "reward.txt holds no reward: 'much" in done.stdout
    assert results(warm)["score"] == 3.75 / 8
    made = {attempt["task"]: attempt for attempt in results(warm)["attempts"]}
    assert (made["paths"]["output"], made["json"]["details"]) == ("abm\nt", {"a": 1, "b": 0})
    output = made["forged"]["output"]
    assert "/tests/test.sh: Read-only" in output and "interfaces: lo" in output
    assert not re.search("SOLVED|base_url|of-the-user", output)
    assert not (warm.user_home / "x").exists()
    sent = b"".join(request.raw for request in model.requests).decode()
    assert "key: Permission denied" in sent and not re.search("SOLVED|canary|uncopied", sent)
    first, second, *_ = (r.session_id for r in model.of("turn") if "8000." in r.first)
    assert first == second, "Tasks that name a port take turns."
    assert "/usr/src/app stands for your working directory" in sent


def test_tasks_that_cannot_run_are_skipped_with_the_reason(warm, model):
    def image(text, **more):
        return {"environment__Dockerfile": text, **more}

    def solved(check):
        return {"check": check, "solution__solve.sh": "true"}

    cases = {
        "its Dockerfile has RUN make": image("FROM python:3\nRUN make"),
        "the image example.com/own": image("FROM example.com/own"),
        "has COPY --from": image("FROM debian\nCOPY --from=other /a /app/"),
        "/etc/a, which is outside /app": image("FROM debian\nCOPY a /etc/", environment__a=""),
        "copies absent": image("FROM debian\nCOPY absent /app/"),
        "sets the variable PATH": image("FROM debian\nENV PATH=/x"),
        "works in /usr": image("FROM debian\nWORKDIR /usr"),
        "Compose file": {"environment__docker-compose.yaml": ""},
        "run.py names /app": {"environment__run.py": "open('/app/data')"},
        "not valid TOML": {"toml": "[agent"},
        "agent.timeout_sec: Input should be": {"toml": "[agent]\ntimeout_sec = -1"},
        "several steps": {"toml": "[[steps]]\nname = 'a'"},
        "your variable KEY": {"toml": "[verifier.env]\nA = '${KEY}'"},
        "instruction.md is empty": {"instruction": " "},
        "downloads (`apt-get`)": {"check": "apt-get install jq"},
        "looks at /tmp/out": {"instruction": "Write /tmp/out.", "check": "cat /tmp/out"},
        "needs rare-program, which this machine lacks": {"check": "rare-program"},
        "tests/test.sh cannot be read": {},
        "link that leaves the task": {},
        "only 0 here. The check printed: KeyError": solved("echo KeyError; echo 1 failed; false"),
        "passes here before any work": solved("true"),
        "RUN pip install a, and no solve.sh": image("FROM python:3\nRUN pip install a"),
        "has RUN pip install a && make": image("FROM python:3\nRUN pip install a && make"),
        "0.5 here, where nothing is installed": solved(f"apt-get update; {REWARDS.format(0.5)}"),
    }
    suite = warm.project / "suite"
    for number, options in enumerate(cases.values()):
        task(suite / f"{number:02}", **options)
    (suite / "17/tests/test.sh").unlink()
    (suite / "18/tests/link").symlink_to(warm.user_home)

    done = warm.run("eval", "suite")

    assert done.returncode == 1 and "No task of this suite can run here" in done.stderr
    for skipped, words in zip(results(warm)["skipped"], cases, strict=True):
        assert words in skipped["reason"]
    task(suite / "stale", **solved(REWARDS.format(0.5)))
    planned = warm.run("eval", "suite", "--task", "st*", "--attempts", "3", "--dry-run")
    assert "stale: its own solution scores only 0.5 here" in planned.stderr
    assert "At most 6,000,000 tokens of no known price" in planned.stderr
    unpriced = warm.run("eval", "suite", "--task", "st*", "--max-cost", "1")
    assert unpriced.returncode == 1 and "price of lab/scripted is not known" in unpriced.stderr
    (warm.project / "report.html").write_text("mine")
    assert "has a report.html of its own" in warm.run("eval", "suite/stale", "--out", ".").stderr
    assert (warm.project / "report.html").read_text() == "mine" and not model.requests


def test_cells_cannot_read_what_lies_around_a_task(warm, model, tmp_path):
    bench, tools = tmp_path / "bench", warm.project / "tools"
    for name in "ab":
        task(bench / "suite" / name, "tool")
    warm.git("init", "--quiet", str(bench))
    warm.git("-C", str(bench), "add", ".")
    warm.git("-C", str(bench), "commit", "--quiet", "-m", "Add the suite")
    warm.git("-C", str(bench), "worktree", "add", "--quiet", str(tmp_path / "linked"))
    closed = [bench / "suite/b/key", bench / "upstream/key", tmp_path / "linked/key"]
    closed += [warm.project / "compared.html", warm.user_home / "Downloads/key"]
    open_ = [warm.user_home / ".toolrc", warm.user_home / "sdk/data", tools / "tool"]
    for file in (*closed, *open_):
        file.parent.mkdir(exist_ok=True)
        file.write_text("#!/bin/sh\n# SECRET\n" if file in closed else "#!/bin/sh\n# needed\n")
        file.chmod(0o700)
    model.script(cell(f"!cat {' '.join(map(str, closed + open_))}"), "Done.")
    env = {"PATH": f"{tools}:{warm.env['PATH']}", "SDK_HOME": str(warm.user_home / "sdk")}

    done = warm.run("eval", str(bench / "suite/a"), env=env)

    assert (done.returncode, results(warm, "a")["score"]) == (0, 1), done.stderr
    read = model.requests[-1].last
    assert (read.count("Permission denied"), read.count("# needed")) == (5, 3), read
    here = {"cwd": str(warm.project), "archived": True}
    assert warm.client("prime.agents", **here)["agents"] == []
    (row,) = warm.client("prime.agents", byOrigin=True, **here)["agents"]
    assert (row["name"], row["origin"]) == ("a #1 (lab/scripted)", str(warm.project))

    without_tool = warm.run("eval", str(bench / "suite/a"), "--attempts", "2")
    assert "a ran here before, and now cannot. Its check needs tool" in without_tool.stderr
    assert (without_tool.returncode, results(warm, "a")["score"]) == (1, 1)


def test_a_run_goes_on_after_interruptions_and_repeats_nothing(prime, model):
    suite, command = prime.project / "suite", ("eval", "suite", "--concurrency", "1")
    for name in "abc":
        task(suite / name)
    model.respond("Done.")

    def held_at(name):
        model.script(hold := Hold("Done."), when=f"Task {name}.")
        running = prime.start(*command)
        wait_for(hold.reached.is_set, "the model's request")
        return running, hold

    def asked():
        return "".join(request.first[5] for request in model.requests)

    running, _ = held_at("b")
    assert "Another run is using" in prime.run(*command).stderr
    running.send_signal(signal.SIGINT)
    assert "what is left: 2 attempts" in running.communicate()[1] and running.returncode == 130
    assert scores(prime) == {"a": 1} and results(prime)["finished"] is None

    running, _ = held_at("b")
    running.kill()
    wait_for(lambda: all(row["archived"] for row in prime.sessions()), "the attempt's end")

    model.script(Failure(401, "bad key", "invalid_api_key"), when="Task c.")
    running, hold = held_at("b")
    prime.kill_daemon()
    hold.release()
    running.communicate()
    assert (running.returncode, scores(prime)) == (1, {"a": 1, "b": 1, "c": None})
    assert (results(prime)["score"], asked()) == (1, "abbbc")

    assert "another max turns (20, now 5)" in prime.run(*command, "--max-turns", "5").stderr
    task(suite / "a", "false")
    done = prime.run(*command)
    assert done.returncode == 0 and "earlier versions of these do not count: a" in done.stderr
    assert (scores(prime), asked()) == ({"a": 0, "b": 1, "c": 1}, "abbbcac")
    assert sorted(attempt["task"] for attempt in results(prime)["superseded"]) == ["a", "c"]


def test_time_that_an_outage_took_is_not_the_models_failure(warm, model):
    task(warm.project / "suite" / "a", "false")
    model.respond(Failure(503, "overloaded", "server_error"))

    done = warm.run("eval", "suite", "--timeout", "12", "--attempts", "3")

    assert (done.returncode, scores(warm), results(warm)["score"]) == (1, {"a": None}, None)
    assert all("for the provider" in each["reason"] for each in results(warm)["attempts"])
    assert "failed again and again" in done.stderr


def test_without_namespaces_or_a_supervisor_portable_checks_still_run(prime, model):
    suite = prime.project / "suite"
    task(suite / "fixed", REWARDS.format(1))
    check = f'cmp made "$(dirname "$0")/wanted" && ! cat {suite}/portable/task.toml'
    task(suite / "portable", check, tests__wanted="m\n")
    model.script(cell(f"!echo m > made; cat {suite}/portable/tests/wanted"), "Done.")
    prime.lack("supervisor")
    prime.run("list")
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    prime.wrap("unshare", "--map-current-user", "--keep-caps", "sh", "-c", forbid, "sh")

    done = prime.run("eval", "suite")

    assert (done.returncode, scores(prime)) == (0, {"portable": 1}), done.stderr
    assert "wanted: Permission denied" in model.requests[-1].last
    assert "gives no mount namespace" in results(prime)["skipped"][0]["reason"]
