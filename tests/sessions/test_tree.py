import pytest

from support.logs import compaction, install, next_request, reply, result, rounds, user
from support.lsp import LspError
from support.model import Failure, Hold, cell
from support.waiting import wait_for


def tree(prime, session):
    return prime.client("prime.tree", sessionId=session)


def node(prime, session, preview):
    return next(n for n in tree(prime, session)["nodes"] if preview in n["preview"])


def goto(prime, session, entry, **how):
    return prime.client("prime.tree.goto", sessionId=session, entryId=entry, **how)


def slash(prime, session, text):
    return prime.client("prime.chat", sessionId=session, text=text)


@pytest.mark.quick
def test_tree_shows_every_branch_and_no_bookkeeping(warm):
    bookkeeping = {"type": "custom", "customType": "other.state", "parentId": "e2"}
    entries = [user("one"), reply("1"), user("two"), reply("2"), bookkeeping, user("deux")]
    session = install(warm, entries)
    shown = tree(warm, session)
    assert shown["leafId"] == "e6"
    assert [(n["preview"], n["parentId"], n["indent"], n["active"]) for n in shown["nodes"]] == [
        ("one", None, 0, True),
        ("1", "e1", 0, True),
        ("two", "e2", 1, False),
        ("2", "e3", 1, False),
        ("deux", "e2", 1, True),
    ]
    assert "* e6 + user: deux" in slash(warm, session, "/tree")["reply"]
    assert warm.client.agent(session)["state"] == "inactive"


@pytest.mark.quick
def test_goto_only_appends_and_the_model_is_warned_of_the_kernel(warm):
    session = install(warm, rounds(3))
    before = warm.log_path(session).read_bytes()
    warm.client.entries(session)
    goto(warm, session, "e4")
    warm.client.event(lambda event: event["type"] == "reset" and event["sessionId"] == session)
    assert warm.log_path(session).read_bytes().startswith(before)
    assert tree(warm, session)["leafId"] == "e4"
    assert warm.client.entries(session)[-1]["text"] == "answer 0"
    sent = next_request(warm, session).text
    assert "answer 0" in sent and "prompt 1" not in sent
    assert "kernel may still hold names" in sent
    goto(warm, session, "e12")
    sent = next_request(warm, session, "Back again.").text
    assert "answer 2" in sent and "Go on." not in sent


@pytest.mark.quick
def test_going_to_the_leaf_tells_the_model_nothing(warm):
    session = install(warm, rounds(1))
    next_request(warm, session)
    leaf = tree(warm, session)["leafId"]
    assert goto(warm, session, leaf)["reply"] == f"Already at {leaf}."
    assert "another branch" not in next_request(warm, session, "And on.").text


def test_a_move_survives_a_restart(prime):
    session = install(prime, rounds(3))
    goto(prime, session, "e4")
    prime.client.close()
    prime.run("shutdown")
    prime.model.script("Fine.")
    prime.ask("--resume", session, "Again.")
    assert "answer 0" in prime.model.requests[-1].text
    assert "prompt 1" not in prime.model.requests[-1].text


def test_goto_before_a_compaction_brings_the_full_text_back(warm):
    session = install(warm, [*rounds(2), compaction("THE GIST", "e5")])
    assert "output-0" not in next_request(warm, session).text
    goto(warm, session, "e8")
    sent = next_request(warm, session).text
    assert "output-0" in sent and "THE GIST" not in sent


def test_goto_between_a_call_and_its_result_runs_nothing_again(warm):
    session = install(warm, [user("go"), reply("On it.", ("c", "open('x', 'w')")), result("c", "")])
    goto(warm, session, "e2")
    assert "interrupted" in next_request(warm, session).text
    assert not (warm.project / "x").exists()


def test_moving_a_running_agent_stops_it_first(warm):
    session = install(warm, rounds(1))
    warm.model.script(cell("open('began', 'w').close()\nimport time; time.sleep(600)"))
    warm.client.chat("Sleep.", session)
    wait_for((warm.project / "began").exists)
    goto(warm, session, "e4")
    assert warm.client.agent(session)["state"] == "idle"
    assert tree(warm, session)["leafId"] == "e4"
    assert not node(warm, session, "open('began'")["active"]
    assert "Sleep." not in next_request(warm, session).text


def test_fork_hands_the_prompt_back_and_keeps_the_old_branch(warm):
    session = install(warm, rounds(3))
    assert slash(warm, session, "/fork")["draft"] == "prompt 2"
    forked = warm.client("prime.tree.fork", sessionId=session, entryId="e5")
    assert (forked["sessionId"], forked["draft"]) == (session, "prompt 1")
    assert "prompt 1" not in next_request(warm, session, "Reworded.").text
    assert node(warm, session, "Reworded.")["parentId"] == "e4"
    assert not node(warm, session, "answer 2")["active"]


def test_fork_from_the_first_prompt_starts_afresh(warm):
    session = install(warm, rounds(1))
    assert slash(warm, session, "/fork e1")["draft"] == "prompt 0"
    assert tree(warm, session)["leafId"] is None
    assert warm.client.entries(session) == []
    assert "prompt 0" not in next_request(warm, session).text


def test_clone_leaves_a_label_to_come_back_by(warm):
    session = install(warm, rounds(1))
    assert "/goto clone-1" in slash(warm, session, "/clone")["reply"]
    assert "answer 0" in next_request(warm, session, "An experiment.").text
    assert "/goto clone-2" in slash(warm, session, "/clone")["reply"]
    slash(warm, session, "/goto clone-1")
    assert "An experiment." not in next_request(warm, session).text


def test_labels_are_set_replaced_and_removed_from_any_branch(warm):
    session = install(warm, rounds(2))
    slash(warm, session, "/label first try")
    slash(warm, session, "/label Works")
    goto(warm, session, "e4")
    assert node(warm, session, "answer 1")["label"] == "Works"
    goto(warm, session, "works")
    assert tree(warm, session)["leafId"] == "e8"
    warm.client("prime.tree.label", sessionId=session, entryId="e8")
    assert node(warm, session, "answer 1")["label"] is None


def test_the_branch_being_left_is_summarised_on_request(warm):
    session = install(warm, rounds(3))
    warm.model.script("TRIED TWO THINGS", purpose="branch-summary")
    goto(warm, session, "e4", summarize=True)
    (asked,) = warm.model.of("branch-summary")
    assert "output-1" in asked.text and "output-0" not in asked.text
    assert node(warm, session, "TRIED")["kind"] == "branchSummary"
    assert "TRIED TWO THINGS" in next_request(warm, session).text


def test_a_failed_branch_summary_leaves_the_leaf_alone(warm):
    session = install(warm, rounds(2))
    warm.model.script(Failure(message="no thanks"), purpose="branch-summary")
    with pytest.raises(LspError, match="no thanks"):
        goto(warm, session, "e4", summarize=True)
    assert node(warm, session, "answer 1")["active"]


def test_a_prompt_sent_during_a_move_lands_on_the_new_branch(warm):
    session = install(warm, rounds(2))
    warm.model.script(hold := Hold("THE GIST"), purpose="branch-summary")
    warm.model.script("Seen.")
    moving = warm.client.begin("prime.tree.goto", sessionId=session, entryId="e4", summarize=True)
    wait_for(hold.reached.is_set)
    warm.client.chat("Meanwhile.", session)
    hold.release()
    moving.result()
    warm.client.wait(session)
    (request,) = warm.model.of("turn")
    assert request.last == "Meanwhile." and "prompt 1" not in request.text


def test_goto_can_put_the_files_back(warm):
    warm.cells("await write('a.txt', 'one')")
    first = tree(warm, warm.session)["leafId"]
    warm.cells("await write('a.txt', 'two')", session=warm.session)
    goto(warm, warm.session, first, restoreFiles=True)
    assert (warm.project / "a.txt").read_text() == "one"
    assert "have been put back" in next_request(warm, warm.session).text


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "complaint"),
    [("/goto nowhere", "no entry nowhere"), ("/fork e2", "not a prompt"), ("/goto", "Write it as")],
)
def test_a_wrong_entry_is_named_and_moves_nothing(warm, text, complaint):
    session = install(warm, rounds(1))
    with pytest.raises(LspError, match=complaint):
        slash(warm, session, text)
    assert tree(warm, session)["leafId"] == "e4"


def test_nothing_recurses_on_the_depth_of_the_tree(warm):
    session = install(warm, rounds(1_000))
    assert len(tree(warm, session)["nodes"]) == 3_000
    assert "answer 999" in warm.client("prime.export", sessionId=session)["text"]
    goto(warm, session, "e3996")
    assert "answer 998" in next_request(warm, session).text


def test_a_cells_preview_skips_the_rules_that_open_its_output(warm):
    warm.cells(r"print('..\n' + '-' * 70 + '\nRan 2 tests')  # Test")
    nodes = warm.client("prime.tree", sessionId=warm.session)["nodes"]
    [preview] = (node["preview"] for node in nodes if node["kind"] == "toolResult")
    assert preview.endswith("→ Ran 2 tests")
