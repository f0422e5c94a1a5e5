"""The SQLite store's files, taken from under a running bridge."""

import os
import shutil

import pytest
import rawamqp as amqp
from linking import bodies, bus, receive, send

BUS = bus("A", ["Q"])


def swap_for_a_copy(data):
    data.rename(data.with_name("before"))
    shutil.copytree(data.with_name("before"), data, ignore=shutil.ignore_patterns("*.sock"))


MISHAPS = {
    "folder deleted": shutil.rmtree,
    "folder swapped": swap_for_a_copy,
    "file deleted": lambda data: (data / "store.db").unlink(),
    "bodies deleted": lambda data: (data / "store.db-bodies").unlink(),
    "log deleted": lambda data: (data / "store.db-wal").unlink(),
    "log emptied": lambda data: os.truncate(data / "store.db-wal", 0),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_the_next_message_is_not_accepted(make_bridge, mishap):
    bridge = make_bridge(BUS)
    with amqp.Client(bridge.port) as client:
        sender = client.open().attach(amqp.target("Q"))
        client.send(sender, amqp.message(durable=True))
        MISHAPS[mishap](bridge.folder / "data")
        with pytest.raises((amqp.Refused, EOFError, OSError)):
            client.send(sender, amqp.message(durable=True))
    assert bridge.end() == 2
    assert "while in use, so nothing more is accepted" in bridge.log()


def test_an_idle_bridge_notices_and_saves_what_a_deleted_log_held(make_bridge):
    bridge = make_bridge(BUS)
    send(bridge.connect(), "Q", "in the log")
    (bridge.folder / "data/store.db-wal").unlink()
    assert bridge.end() == 2
    assert "store.db-wal was deleted" in bridge.log()
    assert bodies(receive(bridge.start().connect(), "Q", 1)) == ["in the log"]
