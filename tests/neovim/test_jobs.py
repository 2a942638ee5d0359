"""`:Prime jobs`."""

from support.neovim import BOTH_VERSIONS

START = (
    "dev = await jobs.start('touch log; echo listening; tail -f log', name='dev')\n"
    "await dev.wait('listening')"
)


@BOTH_VERSIONS
def test_a_job_is_picked_followed_and_stopped(neovim, warm, model):
    nvim = neovim()
    nvim.cells("1")
    nvim.command("Prime jobs")
    nvim.chat_has("This session has no jobs.")
    nvim.cells(START)
    model.respond(lambda _: "Noted.")
    nvim.sees("◆ Job dev")

    nvim.command("Prime jobs")
    nvim.answer("1: dev (running): touch log", "1")
    nvim.has_lines(["listening"])
    (warm.project / "log").write_text("GET /\n")
    nvim.has_lines(["listening", "GET /"])
    assert nvim.value("{ vim.fn.line('.'), vim.bo.modifiable }") == [2, False]

    nvim.keys("s")
    nvim.sees("dev (stopped)")
    nvim.stops_seeing("◆ Job dev")
    nvim.keys("q")
    nvim.stops_seeing("dev (stopped)")


def test_a_job_is_stopped_by_name(neovim, model):
    nvim = neovim()
    nvim.cells(START)
    model.respond(lambda _: "Noted.")
    nvim.sees("◆ Job dev")
    nvim.command("Prime jobs stop dev")
    nvim.stops_seeing("◆ Job dev")
    nvim.command("Prime jobs stop")
    nvim.chat_has("No job is running.")
