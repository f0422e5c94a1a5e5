"""The SQLite store's files, taken from under a running bridge."""

import os
import resource
import shutil
import time

import pytest
import rawamqp as amqp
from linking import EXCEPTIONS, bodies, bus, receive, send
from secure import logged_in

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


def test_a_read_that_fails_for_a_while_is_not_taken_for_damage(make_bridge):
    """Descriptors come back one by one, so opening each of the store's files fails once."""
    bridge, body = make_bridge(BUS), os.urandom(70_000)
    send(bridge.connect(), "Q", body)
    bridge.stop()
    pid = bridge.start().process.pid
    with logged_in(bridge, None) as client:
        link = client.attach(amqp.source("Q"))
        used = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        for spare, limit in enumerate(sorted(set(range(max(used) + 6)) - used)[:5]):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
            if spare == 0:
                client.credit(link, 1)
            time.sleep(0.25)  # Two retries.
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        arrived = b""
        while len(arrived) < len(body):
            arrived += client.expect(amqp.TRANSFER).payload
    assert arrived.endswith(body)
    assert bridge.depth(EXCEPTIONS) == 0
