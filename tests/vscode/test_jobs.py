"""Listing jobs, following their output and stopping them."""

from playwright.sync_api import expect

from support.model import cell

START = cell(
    "dev = await jobs.start('touch log; echo listening; tail -f log', name='dev')\n"
    "await dev.wait('listening')\n"
    "await jobs.start('sleep 600', name='watch')"
)


def test_jobs_are_listed_followed_and_stopped(window, model, prime):
    model.script(START, "Done.")
    model.respond(lambda _: "Noted.")
    window.ask("Start")
    bar = window.chat.get_by_role("region", name="Running jobs")
    expect(bar).to_contain_text("2 jobs running")

    bar.click()
    row = window.picker.get_by_role("option").filter(has_text="sleep 600")
    row.hover()
    row.get_by_label("Stop Job").click()
    expect(bar).to_contain_text("Job dev")

    window.palette("Prime: Jobs")
    expect(row).to_contain_text("stopped")
    window.pick("dev")
    expect(window.editor).to_contain_text("listening")
    (prime.project / "log").write_text("GET /\n")
    expect(window.editor).to_contain_text("GET /")
    window.send("/jobs dev")
    expect(window.chat.get_by_role("status")).to_contain_text("GET /")

    window.page.locator(".editor-actions").get_by_label("Stop Job").click()
    expect(window.editor).to_contain_text("[dev: stopped]")
    expect(bar).to_have_count(0)
