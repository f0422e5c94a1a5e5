"""Commands that open the store themselves, and files that would delete subscriptions."""

import signal

import pytest
from harness import eventually
from linking import send
from proton import Message

WHOLE = "[{name: A, queues: [{name: Q}], topic_spaces: [{name: S}]}]"
HALF_EDITED = "[{name: A, queues: [{name: Q}]}]"
DELETED = "deleted durable subscription 'reader' with topic space 'S'"


@pytest.fixture
def bridge(make_bridge):
    bridge = make_bridge(WHOLE)
    bridge.connect().create_receiver("dsub://t?topicSpace=S", name="reader").close()
    send(bridge.connect(), "Q", "waiting")
    return bridge


def test_a_read_changes_nothing(bridge):
    bridge.stop()
    store = bridge.folder / "data/store.db"
    before = store.read_bytes()
    for buses in (HALF_EDITED, WHOLE.replace("{name: Q}", "{name: Q}, {name: More}")):
        bridge.configure(buses)
        assert bridge.depth("Q") == 1
        assert [row["name"] for row in bridge.json("subscription", "list")] == ["reader"]
        assert len(bridge.json("message", "list", "Q")) == 1
        bridge.cli("config", "diff", status=1)
    assert store.read_bytes() == before


def test_a_change_is_logged_at_once_and_by_the_next_server(bridge):
    bridge.stop()
    bridge.configure(HALF_EDITED)
    said = bridge.cli("destination", "purge", "Q", "--force").stderr
    assert "destination purge by uid" in said
    assert "was not applied" in said

    bridge.configure(WHOLE)
    assert len(bridge.start().json("subscription", "list")) == 1
    bridge.stop()
    bridge.start()
    (line,) = (line for line in bridge.log().splitlines() if "destination purge by uid" in line)
    assert "while no server ran" in line


@pytest.mark.parametrize("how", ["apply", "offline apply", "SIGHUP", "start"])
def test_a_file_that_deletes_a_durable_subscription_says_so(bridge, how):
    bridge.configure(HALF_EDITED)
    diff = bridge.cli("config", "diff", status=1).stdout
    assert "remove subscription 'reader' of 'S' on bus 'A'\n" in diff
    if how in ("offline apply", "start"):
        bridge.stop()
    if how == "SIGHUP":
        bridge.process.send_signal(signal.SIGHUP)
    elif how != "start":
        assert "remove subscription 'reader'" in bridge.cli("config", "apply").stdout
    if not bridge.process:
        bridge.start()
    eventually(lambda: DELETED in bridge.log(), "the log to say so")


def test_so_does_one_that_makes_its_topic_space_an_orphan(bridge):
    send(bridge.connect(), "topic://t?topicSpace=S", Message(body="last", durable=True))
    bridge.configure(HALF_EDITED)
    assert "once its topic space is drained" in bridge.cli("config", "apply").stdout
    bridge.cli("config", "diff")
    bridge.cli("destination", "purge", "S", "--force")
    eventually(lambda: DELETED in bridge.log(), "the log to say so")


def test_a_read_does_not_create_a_store(make_bridge, tmp_path_factory, monkeypatch):
    bridge = make_bridge(WHOLE, start=False)
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    assert "Q" in [row["name"] for row in bridge.json("destination", "list")]
    bridge.cli("config", "diff", status=1)
    assert not (bridge.folder / "data").exists()
    assert list(temporary.iterdir()) == []
