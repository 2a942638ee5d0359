"""`prime-lsp jobs`."""

from support.model import cell

START = cell(
    "dev = await jobs.start('echo listening; sleep 600', name='dev')\n"
    "await dev.wait('listening')\n"
    "await (await jobs.start('exit 3', name='lint')).wait()"
)


def test_jobs_are_listed_read_and_stopped(warm, model):
    model.script("Nothing to do.", START, "Started.")
    model.respond(lambda _: "Noted.")
    session = warm.client.ask("Wait")["sessionId"]
    assert warm.run("jobs", session).stdout == "This session has no jobs.\n"
    warm.client.ask("Start", session)

    def rows():
        lines = warm.run("jobs", session[:8]).stdout.splitlines()
        return {" ".join(line.split()[1:]) for line in lines[1:]}

    assert rows() == {"dev running echo listening; sleep 600", "lint exited with status 3 exit 3"}
    assert warm.run("jobs", session, "dev").stdout == "listening\n"
    for arguments, reason in ((["--stop"], "Name the job"), (["nosuch"], "nosuch")):
        done = warm.run("jobs", session, *arguments)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
    assert warm.run("jobs", session, "dev", "--stop").returncode == 0
    assert "dev stopped echo listening; sleep 600" in rows()
