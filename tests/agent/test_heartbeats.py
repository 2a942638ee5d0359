import time
from datetime import UTC, datetime

import pytest

from prime_lsp.features.heartbeats.schedule import Schedule, split_line
from prime_lsp.protocol.errors import PrimeError
from support.model import Hold, cell
from support.waiting import wait_for

FRIDAY_NOON = datetime(2030, 3, 29, 11, 0, tzinfo=UTC)


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def ticks(prime, session):
    return [e for e in prime.client.entries(session, "message") if "Heartbeat" in e["title"]]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("line", "due"),
    [
        ("every 10m Check it", "2030-03-29T11:10"),
        ("Every 1h30m Check it", "2030-03-29T12:30"),
        ("every 2 hours Check it", "2030-03-29T13:00"),
        ("every 1h 30m Check it", "2030-03-29T12:30"),
        ("in 1 hour 5 minutes Check it", "2030-03-29T12:05"),
        ("at 2:30 PM Check it", "2030-03-29T13:30"),
        ("at 12am Check it", "2030-03-29T23:00"),
        ("at 2030-04-01 9:00 pm Check it", "2030-04-01T19:00"),
        ("in 1.5d Check it", "2030-03-30T23:00"),
        ("at 14:30 Check it", "2030-03-29T13:30"),
        ("at 9:05 Check it", "2030-03-30T08:05"),
        ("at 2030-04-01 09:00 Check it", "2030-04-01T07:00"),
        ("at 2030-04-01T09:00Z Check it", "2030-04-01T09:00"),
        ("cron 0 9 * * 1-5 Check it", "2030-04-01T07:00"),
        ('cron "0 9 * * MON" Check it', "2030-04-01T07:00"),
        ("*/15 * * * * Check it", "2030-03-29T11:15"),
    ],
)
def test_schedules_are_in_local_time_across_a_change_of_clocks(in_berlin, line, due):
    schedule, prompt = split_line(line)
    found = Schedule.parse(schedule, FRIDAY_NOON).next_after(FRIDAY_NOON)
    assert (f"{found:%Y-%m-%dT%H:%M}", prompt) == (due, "Check it")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("line", "example"),
    [
        ("every 0m x", "10m"),
        ("every -5m x", "10m"),
        ("every 10 x", "10m"),
        ("every 9999w x", "10m"),
        ("every 10m", "every 10m Check"),
        ("sometimes x", "every 10m Check"),
        ("at 25:00 x", "14:30"),
        ("at 2001-01-01T00:00 x", "never comes"),
        ("cron 61 * * * * x", "0 9 * * 1-5"),
        ("at 14:10 pm x", "14:30"),
        ("cron 0 0 9 * * 1-5 x", "five fields"),
        ("cron 0 */5 * * * * x", "five fields"),
        ("cron '* *' x", "0 9 * * 1-5"),
        ("cron 0 0 31 2 * x", "0 9 * * 1-5"),
    ],
)
def test_a_bad_schedule_is_refused_with_an_example(line, example):
    with pytest.raises(PrimeError) as refusal:
        Schedule.parse(split_line(line)[0], FRIDAY_NOON)
    assert example in str(refusal.value)


@pytest.mark.quick
def test_the_kernel_creates_lists_updates_and_deletes(warm):
    listed, updated, left = warm.cells(
        "h = await rlm_heartbeat.create('check the run', interval='5m')\n"
        "[(x.prompt, x.schedule) for x in await rlm_heartbeat.list()]",
        "x = await rlm_heartbeat.update(h.id, cron='0 9 * * *', paused=True); x.schedule, x.next",
        "await rlm_heartbeat.delete(h); await rlm_heartbeat.list()",
    )
    assert listed == "[('check the run', 'every 5m')]"
    assert (updated, left) == ("('cron 0 9 * * *', None)", "[]")


def test_ticks_that_the_agent_has_not_read_collapse_into_one(warm, model):
    def times_due():
        return sum(line.get("customType") == "prime.heartbeat" for line in warm.log(session))

    model.script(hold := Hold("Busy."), last := Hold())
    session = warm.client.chat("Work")
    warm.client.chat("/heartbeat every 1s Look again", session)
    wait_for(lambda: times_due() >= 4)
    hold.release()
    assert last.reached.wait(60)
    assert model.requests[1].text.count("Look again") == 1
    warm.client.chat("/heartbeat clear", session)


def test_one_time_wakes_an_inactive_agent_once(warm, model):
    model.script("Woken.")
    session = warm.client.chat("/heartbeat in 2s Get up")
    warm.client("prime.stop", sessionId=session)
    wait_for(lambda: warm.client.entries(session, "assistant"))
    assert [tick["text"] for tick in ticks(warm, session)] == ["Get up"]
    wait_for(lambda: warm.client.agent(session)["status"] == [])


def test_the_subagents_of_an_archived_session_get_no_ticks_until_it_is_back(warm, model):
    model.script(cell("await (await rlm('Child task')).result()"), "Done.", when="Delegate")
    model.respond("Seen.")
    root = warm.client.ask("Delegate")["sessionId"]
    child = warm.client("prime.agents", parentId=root)["agents"][0]["sessionId"]
    warm.client("prime.archive", sessionId=root)
    warm.client.chat("/heartbeat every 1s Look again", child)
    wait_for(lambda: warm.log_path(child).read_text().count('"prime.heartbeat"') >= 3)
    assert ticks(warm, child) == []

    warm.client("prime.stop", sessionId=child)
    # The daemon rings in order, so by this later tick it has passed over the child's.
    other = warm.client.chat("/heartbeat in 2s Get up")
    warm.client("prime.stop", sessionId=other)
    wait_for(lambda: ticks(warm, other))
    assert warm.client.agent(child)["state"] == "inactive"

    warm.client("prime.archive", sessionId=root, archived=False)
    wait_for(lambda: ticks(warm, child))
    warm.client.chat("/heartbeat clear", child)


def test_a_tick_that_meets_a_broken_config_does_not_fall_back_on_the_defaults(warm, model):
    def problems():
        return [entry["text"] for entry in warm.client.entries(session, "notice")]

    model.respond("Seen.")
    session = warm.client.ask("Hello")["sessionId"]
    warm.client("prime.stop", sessionId=session)
    wait_for(lambda: warm.worker(session) is None)
    (warm.home / "config.toml").write_text("modle = 1\n")
    warm.client.chat("/heartbeat every 1s Look again", session)
    assert all("`modle` is not a setting" in text for text in wait_for(problems))
    model.requests.clear()
    warm.configure()
    wait_for(lambda: model.requests)
    warm.client.chat("/heartbeat clear", session)


def test_the_command_keeps_a_quoted_cron_expression_whole(warm):
    session = warm.client("prime.new")["sessionId"]
    refused = warm.run("schedule", session, "cron", "0 0 9 * * MON", "Check it")
    assert refused.returncode == 1 and "five fields" in refused.stderr


def test_a_schedule_survives_a_restart_and_missed_ticks_are_one(prime, model):
    model.script("Hello.")
    prime.ask("Hello")
    session = prime.sessions()[0]["sessionId"]
    model.respond(hold := Hold())
    assert "every 1s" in prime.run("schedule", session[:8], "every", "1s", "Look again").stdout
    prime.run("shutdown")
    before = prime.log_path(session).read_text().count('"customType":"heartbeat"')
    model.requests.clear()
    time.sleep(2.5)
    assert "Look again" in prime.run("schedule").stdout
    wait_for(lambda: model.requests)
    assert model.requests[0].text.count("Look again") == before + 1
    hold.release()
