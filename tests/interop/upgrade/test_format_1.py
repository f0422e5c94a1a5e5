"""Stores and backups that release 0.1.0 wrote open whole, on SQLite and on PostgreSQL."""

import hashlib
import random
import shutil
import signal
import subprocess

import pytest
from harness import BINARY
from messaging import Taker, flush, send, settle
from postgres import Postgres
from proton import Delivery, Message

from peers.released import released_binary

BUS = """
- name: A
  queues: [{name: Q}]
  foreign_buses: [{name: B, inbound: true}]
"""
SIZES = [0, 100, 1000] * 70 + [40_000, 130_000, 300_000, 3_000_000]
BODIES = [random.Random(i).randbytes(size) for i, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def cluster():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def top(request):
    if request.param == "sqlite":
        return ""
    return f"store: {request.getfixturevalue('cluster').new_url()}"


def digests(bodies):
    return [hashlib.sha256(bytes(body or b"")).hexdigest() for body in bodies]


def old_store(make_bridge, top):
    """A stopped bridge whose store is of format 1, and has been left by a crash."""
    bridge = make_bridge(BUS, top=top, binary=released_binary())
    bridge.cli("subscription", "create", "audit", "news")
    connection = bridge.connect()
    send(connection, "Q", "gone", *(Message(body=body, durable=True) for body in BODIES))
    send(connection, "topic://news", "first", "second")
    send(connection, "Far?busName=B", "waiting")
    gone, failed = Taker(connection, "Q").take(2)
    settle(gone)
    settle(failed, Delivery.MODIFIED, failed=True)
    flush(connection)
    send(connection, "topic://news", "third")  # Its commit covers the two outcomes.
    bridge.kill()
    return bridge


def assert_whole(bridge):
    (row,) = (row for row in bridge.json("destination", "list") if row["name"] == "Q")
    assert sum(SIZES) < row["bytes"] < sum(SIZES) + 64 * len(SIZES)
    connection = bridge.connect()
    messages = Taker(connection, "Q").take()
    assert digests(message.body for message in messages) == digests(BODIES)
    assert messages[0].delivery_count == 1
    assert [row["depth"] for row in bridge.json("subscription", "list")] == [3]
    assert bridge.json("link", "show", "B")["depth"] == 1
    for message in messages:
        settle(message)
    flush(connection)
    assert bridge.depth("Q") == 0
    bridge.stop()
    assert bridge.json("store", "check")["messages"] == 4


def test_a_store_opens_whole(make_bridge, top):
    bridge = old_store(make_bridge, top)
    bridge.binary = BINARY
    assert bridge.json("store", "check")["messages"] == len(BODIES) + 4
    bridge.start().kill()  # The next start has the sizes that this one stored.
    assert_whole(bridge.start())

    bridge.binary = released_binary()
    assert "newer release" in bridge.cli("store", "check", status=2).stderr


def test_a_read_leaves_the_store_to_the_old_release(make_bridge, top):
    bridge = old_store(make_bridge, top)

    def files():
        # Every SQLite reader rebuilds the index of the log.
        found = (bridge.folder / "data").glob("store.db*")
        return {file.name: digests([file.read_bytes()]) for file in found if "shm" not in file.name}

    before = files()
    bridge.binary = BINARY
    assert "start the server" in bridge.cli("destination", "list", status=2).stderr
    assert files() == before
    bridge.binary = released_binary()
    assert bridge.depth("Q") == len(BODIES)


def test_a_read_before_the_first_start_creates_no_store(make_bridge, top):
    bridge = make_bridge(BUS, top=top, start=False)
    assert bridge.depth("Q") == 0
    bridge.binary = released_binary()
    assert bridge.depth("Q") == 0


def test_a_backup_restores_whole(make_bridge, top, tmp_path):
    old = old_store(make_bridge, "")
    old.cli("store", "backup", tmp_path / "backup")
    bridge = make_bridge(BUS, top=top, start=False)
    bridge.cli("store", "restore", tmp_path / "backup")
    assert_whole(bridge.start())


def test_a_migration_that_is_killed_at_any_write_or_sync_loses_nothing(make_bridge, tmp_path):
    bridge = old_store(make_bridge, "")
    bridge.binary = BINARY
    data, saved = bridge.folder / "data", tmp_path / "saved"
    shutil.copytree(data, saved, ignore=shutil.ignore_patterns("*.sock"))
    formats = set()
    for call in ("pwrite64", "fdatasync", "fsync"):
        for nth in range(1, 200):
            shutil.rmtree(data)
            shutil.copytree(saved, data)
            killed = subprocess.run(
                ["strace", "-fqo", "/dev/null", f"--inject={call}:signal=KILL:when={nth}"]
                + [BINARY, "destination", "create", "queue", "New", "-c", bridge.config],
                capture_output=True,
                check=False,
            )
            assert bridge.json("store", "check")["messages"] == len(BODIES) + 4
            by_old = subprocess.run(
                [released_binary(), "store", "check", "-c", bridge.config], capture_output=True
            )
            formats.add(1 if by_old.returncode == 0 else 2)
            if killed.returncode != -signal.SIGKILL or (call == "pwrite64" and nth == 12):
                break
        assert nth > 1 or call == "fsync", killed.stderr
    assert formats == {1, 2}
    assert_whole(bridge.start())


@pytest.mark.parametrize("lost_page", [False, True])
def test_a_store_is_salvaged_whole(make_bridge, tmp_path, lost_page):
    bridge = old_store(make_bridge, "")
    if lost_page:
        bridge.start().stop()  # Which empties the log into the file.
        with (bridge.folder / "data/store.db").open("r+b") as file:
            file.write(bytes(8192))
    bridge.binary = BINARY
    report = bridge.json("store", "salvage", tmp_path / "salvaged")
    assert (report["moved"], report["damaged"], report["lost"]) == (0, 0, 0)
    assert not report["records_damaged"] and not report["index_damaged"]
    assert lost_page or not report["history_lost"]
    bridge.cli("store", "restore", tmp_path / "salvaged", "--force")
    assert_whole(bridge.start())
