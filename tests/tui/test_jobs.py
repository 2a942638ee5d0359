"""Jobs in the chat."""

from support.model import cell

START = cell(
    "dev = await jobs.start('echo \"**port** $((4000 * 2))\"; sleep 600', name='dev')\n"
    "await dev.wait('8000')"
)


def test_a_job_stands_below_the_prompt_and_is_read_and_stopped(tui, model):
    model.script(START, "Started.")
    model.respond(lambda _: "Noted.")
    tui.run("Start", "Started.", "◆ Job dev", "○ idle")
    tui.run("/jobs ", "running")
    tui.run("/jobs dev", "**port** 8000")
    tui.type("/jobs stop dev", "Enter")
    tui.see("Stopped", without=["◆ Job"])
