"""What a new user meets, and the kinds of workspace."""

import json

import pytest
from playwright.sync_api import expect

from support.model import cell
from support.programs import program
from support.waiting import PATIENCE


def setup_card(window):
    return window.chat.get_by_role("region", name="Setup")


@pytest.fixture
def no_model(window, prime):
    def start(**settings):
        prime.configure(model=None, **settings)
        window.command("primeLsp.checkModels")
        expect(setup_card(window)).to_contain_text("Choose a model")

    yield start
    prime.configure(model="lab/scripted")
    window.command("primeLsp.checkModels")


def test_the_walkthrough_has_a_step_for_each_thing_to_do(window):
    window.palette("Prime: Get Started")

    expect(window.page.locator(".getting-started-step .step-title")).to_have_text(
        ["Install the server", "Choose a model", "Ask for something", "Review what changed"]
    )
    window.command("workbench.action.closeAuxiliaryBar")
    window.page.get_by_text("Ask for something").click()
    window.page.get_by_role("button", name="Open the Chat").click()
    expect(window.box).to_be_focused()


def test_a_missing_server_is_installed_in_one_click(window, model, prime):
    model.script("Done.")
    try:
        window.configure("prime.serverPath", "prime-lsp")
        expect(setup_card(window)).to_contain_text("The server is not installed")
        expect(window.status).to_contain_text("needs setup")

        window.button("Install Server").click()

        expect(setup_card(window)).to_contain_text("Installing")
        expect(setup_card(window)).to_have_count(0, timeout=4000 * PATIENCE)
        window.ask("Are you there?")
        [server] = window.servers()
        assert "globalStorage" in " ".join(server.cmdline())
    finally:
        window.use_server(prime.command)


def test_a_missing_key_is_added_from_the_chat_and_the_prompt_is_not_lost(
    window, model, prime, no_model
):
    openai = {"api": "chat", "base_url": model.base_url, "api_key_env": "OPENAI_API_KEY"}
    no_model(providers={"lab": None, "openai": openai})
    model.provider = "openai"
    model.script("Done.")
    window.box.fill("Hello?")

    window.button("Add a Provider Key").click()
    window.pick("openai")
    window.answer("The key for openai", "sk-from-the-editor")
    try:
        expect(setup_card(window)).to_have_count(0)
        window.box.press("Enter")
        window.expect_reply("Done.")
    finally:
        prime.client("prime.login", provider="openai", key=None)

    assert model.requests[0].last == "Hello?"
    assert model.requests[0].headers["Authorization"] == "Bearer sk-from-the-editor"


def test_a_local_model_is_downloaded_once_the_user_has_seen_its_size(window, prime, hub, no_model):
    local = {"model": "owner/repository/tiny.gguf", "server": program("llama-server")}
    no_model(providers={"lab": None}, local=local)
    weights = prime.home / "models" / local["model"]
    (hub / "owner/repository/resolve/main").mkdir(parents=True)
    (hub / "owner/repository/resolve/main/tiny.gguf").write_bytes(bytes(3_000_000))

    window.button("Download a Local Model").click()
    dialog = window.page.get_by_role("dialog").filter(has_text="Download tiny.gguf?")
    expect(dialog).to_contain_text("3 MB from 127.0.0.1")
    assert not weights.exists()
    dialog.get_by_role("button", name="Download").click()

    expect(window.button("Model: local")).to_be_visible()
    expect(setup_card(window)).to_have_count(0)
    assert weights.stat().st_size == 3_000_000


def test_nothing_starts_until_the_workspace_is_trusted(code, model, repository):
    folder = repository("stranger")
    model.script("Done.")

    with code.window(folder, trusted=False) as window:
        window.palette("Prime: Chat")
        expect(setup_card(window)).to_contain_text("not trusted")
        assert not window.servers()
        window.button("Manage Workspace Trust").click()
        window.page.locator(".workspace-trust-editor").get_by_role(
            "button", name="Trust"
        ).first.click()
        expect(window.button("Model: lab/scripted")).to_be_visible()
        window.ask("Now?")


def test_folders_share_one_server_and_a_linked_folder_is_reviewed_by_its_own_name(
    code, model, prime, repository
):
    top = prime.project.with_name("several")
    for name in ("front", "real"):
        (repository(f"several/{name}") / "a.txt").write_text("old\n")
    (top / "back").symlink_to("real")
    workspace = top / "both.code-workspace"
    workspace.write_text(json.dumps({"folders": [{"path": "front"}, {"path": "back"}]}))
    model.script(cell("await edit('a.txt', 'old', 'new')"), "Done.")

    with code.window(workspace) as window:
        window.open("front/a.txt")
        window.open("back/a.txt")
        window.palette("Prime: Chat")
        window.ask("Change it.")

        assert len(window.servers()) == 1
        assert (window.text("front/a.txt"), window.text("back/a.txt")) == ("old\n", "new\n")
        window.lenses("Undo").click()
        window.wait_for_text("back/a.txt", "old\n")

        model.script(cell("await edit('a.txt', 'old', 'newer')"), "Rewritten.")
        window.open("front/a.txt")
        window.palette("Prime: Rewrite Selection")
        window.answer("Rewrite the selection", "Renew it.")
        window.expect_reply("Rewritten.")
        window.wait_for_text("front/a.txt", "newer\n")
