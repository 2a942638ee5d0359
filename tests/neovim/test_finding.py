"""Finding and deleting sessions, and what `/review` finds."""

from support.logs import install, rounds
from support.model import cell
from support.neovim import BOTH_VERSIONS


@BOTH_VERSIONS
def test_sessions_are_searched_while_typing_opened_at_the_match_and_deleted(neovim, prime, model):
    long = install(prime, rounds(100))
    model.script("The zebrafish tank is fine.", "A zebra has stripes.")
    tank = prime.client.ask("Aquarium")["sessionId"]
    prime.client.ask("Safari")
    nvim = neovim(prime=prime)
    nvim.command("Prime")
    nvim.keys("/search zebr<CR>")
    nvim.sees("Search all sessions", "Aquarium", "zebrafish tank", "Safari")
    nvim.keys("af")
    nvim.stops_seeing("Safari")
    nvim.keys("zz")
    nvim.sees("No session matches.")
    nvim.keys("<BS><BS><CR>")
    assert "Search all" not in nvim.sees("> Aquarium", "The zebrafish tank is fine.")
    nvim.keys("!sleep 600<CR>")
    nvim.sees("Running your command")
    nvim.keys("/delete<CR>")
    nvim.sees("as they are. It is running, and will be stopped.")
    nvim.answer("2: No", "2")
    nvim.stops_seeing("2: No")
    assert prime.log_path(tank).exists()
    nvim.keys("/delete<CR>")
    nvim.answer("1: Yes", "1")
    nvim.sees("New session")
    assert not prime.log_path(tank).exists()

    nvim.command("Prime search answer 17")
    nvim.keys("<CR>")
    screen = nvim.sees("answer 17", "✓ step(18)", "answer 18")
    assert "answer 99" not in screen and "output-18" not in screen
    assert nvim.session == long
    nvim.command("Prime agents")
    assert "Aquarium" not in nvim.sees("Safari")
    nvim.go_to("Safari")
    nvim.keys("D")
    nvim.answer("1: Yes", "1")
    nvim.until("vim.fn.search('Safari', 'n') == 0")
    assert [row["sessionId"] for row in prime.sessions()] == [long]


def test_findings_of_a_review_are_diagnostics_and_a_quickfix_list(neovim, model):
    nvim = neovim("a.py", files={"a.py": "a = 1\nb = a / 1\n", "shut.py": "c = 1\n"})
    nvim.cells("await edit('a.py', '/ 1', '/ 0')")
    findings = """await report_finding('a.py', 2, 'error', 'Divides by zero.')
await report_finding('shut.py', 1, 'warning', 'Unused.')"""
    model.script(cell(findings), "One real bug.", when="You did not write them")
    nvim.command("Prime review")
    nvim.until("#vim.diagnostic.get() == 2")
    nvim.sees("E b = a / 0")
    nvim.command("Prime findings")
    nvim.sees("a.py|2 col", "Divides by zero.", "shut.py|1 col")
    nvim.command("cclose")
    nvim.sees("Review of", ": 2 findings", "One real bug.")
    nvim.command("Prime review clear")
    nvim.until("#vim.diagnostic.get() == 0")
