"""The SQLite store as an operator meets it: start-up refusals, backups, and a disk with no room."""

import contextlib
import os
import re
import resource
import signal
import subprocess

import pytest
import rawamqp as amqp
from harness import eventually
from ledger import Findings, Ledger, Producer, drain
from linking import EXCEPTIONS, bodies, bus, receive, send

BUS = bus("A", ["Q"])


def refusal_to_serve(bridge):
    done = bridge.cli("serve", status=2)
    assert "ready" not in done.stdout
    return done.stderr


def test_a_second_server_is_refused_and_the_first_goes_on(make_bridge):
    bridge = make_bridge(BUS)
    assert "in use by another process" in refusal_to_serve(bridge)
    send(bridge.connect(), "Q", "still here")
    assert bridge.depth("Q") == 1


def test_a_damaged_store_stops_start_up_until_a_backup_is_restored(make_bridge, tmp_path):
    bridge, backup = make_bridge(BUS), tmp_path / "backup.db"
    send(bridge.connect(), "Q", "saved")
    assert bridge.json("store", "backup", backup)["messages"] == 1
    send(bridge.connect(), "Q", "too late")
    assert "in use" in bridge.cli("store", "restore", backup, "--force", status=2).stderr
    bridge.stop()

    store = bridge.folder / "data/store.db"
    damaged = store.read_bytes()[:20000]
    store.write_bytes(damaged)
    assert "is damaged" in refusal_to_serve(bridge)
    assert "is damaged" in bridge.cli("store", "check", status=2).stderr
    assert store.read_bytes() == damaged

    bridge.cli("store", "check", backup)
    bridge.cli("store", "restore", backup, "--force")
    assert bridge.start().depth("Q") == 1
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["saved"]


def test_a_damaged_body_is_not_delivered_and_holds_up_no_other(make_bridge):
    bridge = make_bridge(BUS)
    for body in ("before", "the spoilt one", "after"):
        send(bridge.connect(), "Q", body)
    bridge.stop()
    store = bridge.folder / "data/store.db"
    store.write_bytes(store.read_bytes().replace(b"the spoilt one", b"the spoiLt one"))

    assert "fails its checksum" in bridge.cli("store", "check", status=2).stderr
    assert bodies(receive(bridge.start().connect(), "Q", 2)) == ["before", "after"]
    assert "is damaged in the store" in bridge.log()
    assert b"the spoiLt one" in bodies(receive(bridge.connect(), EXCEPTIONS, 1))[0]


def test_a_backup_under_load_holds_all_that_was_accepted_before_it(make_bridge, tmp_path):
    bridge, ledger, backup = make_bridge(BUS), Ledger(size=1000), tmp_path / "backup.db"
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(2000)
        producer.wait()
        producer.allow(8000)
        saved = bridge.json("store", "backup", backup)["messages"]
        producer.wait()

    other = make_bridge(BUS, start=False)
    other.cli("store", "restore", backup)
    assert drain(ledger, other.start().port, "Q") == saved >= 2000
    assert all(ledger.arrivals[:saved])
    assert ledger.findings() == Findings(lost=10000 - saved)


def test_a_backup_is_synced_in_steps_so_that_the_disk_is_free_for_others(make_bridge, tmp_path):
    bridge, calls = make_bridge(BUS), tmp_path / "calls"
    send(bridge.connect(), "Q", *[bytes(1 << 20)] * 24)
    trace = ["strace", "-fo", calls, "-e", "trace=pwrite64,fsync,fdatasync"]
    backup = [bridge.binary, "store", "backup", tmp_path / "backup.db", "-c", bridge.config]
    env = os.environ | {"LSAN_OPTIONS": "detect_leaks=0"}  # It cannot run under strace.
    subprocess.run([*trace, *backup], check=True, env=env)
    steps = calls.read_text().split("sync(")
    written = [sum(map(int, re.findall(r"= (\d+)$", step, re.MULTILINE))) for step in steps]
    assert sum(written) > 24 << 20 and max(written) < 5 << 20


def test_a_backlog_that_has_left_the_kernels_cache_arrives_whole(make_bridge):
    bridge, ledger = make_bridge(BUS), Ledger(size=8000)
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(3000)
        producer.wait()
    bridge.stop()
    bridge.start()
    with (bridge.folder / "data" / "store.db").open() as store:
        os.posix_fadvise(store.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    assert drain(ledger, bridge.port, "Q") == 3000
    assert ledger.findings() == Findings()


def test_producers_wait_out_a_write_that_finds_no_room(make_bridge):
    bridge, ledger = make_bridge(BUS), Ledger(size=1000)
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(bridge.process.pid, resource.RLIMIT_FSIZE, (1 << 20, unlimited))
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(5000)
        eventually(lambda: "the disk is full" in bridge.log(), "the log to say why")
        assert ledger.accepted < 2100
        resource.prlimit(bridge.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        producer.wait()
    bridge.kill()
    drain(ledger, bridge.start().port, "Q")
    assert ledger.findings() == Findings()
    assert ledger.accepted >= 3000  # The credit that was out meanwhile may have been refused.


def test_below_the_free_disk_limit_producers_get_no_credit_and_consumers_drain(make_bridge):
    bridge = make_bridge(BUS)
    send(bridge.connect(), "Q", "one", "two")
    bridge.stop()
    bridge.configure(BUS, "limits: {free_disk: 1000000GiB}")
    with amqp.Client(bridge.start().port) as client:
        client.open().write(amqp.attach_frame(0, amqp.target("Q")))
        client.expect(amqp.ATTACH)
        assert bodies(receive(bridge.connect(), "Q", 2)) == ["one", "two"]
        client.detach(0)
        assert not any(got.code == amqp.FLOW and got.fields[6] for got in client.skipped)
    bridge.stop()
    assert bridge.json("store", "check")["messages"] == 0


def test_the_free_disk_limit_changes_live_and_binds_those_who_have_credit(make_bridge):
    bridge = make_bridge(BUS)
    with amqp.Client(bridge.port) as client:
        sender = client.open().attach(amqp.target("Q"))
        transaction = client.declare()
        client.send(sender, amqp.message(durable=True), transaction)
        bridge.configure(BUS, "limits: {free_disk: 1000000GiB}")
        bridge.cli("config", "apply")
        assert bridge.json("status")["store"]["short_of_space"]
        with pytest.raises(amqp.Refused, match="limits.free_disk"):
            client.send(sender, amqp.message(durable=True))
        with pytest.raises(amqp.Refused, match="limits.free_disk"):
            client.commit(transaction)
        assert client.send(sender, amqp.message(durable=False)).code == amqp.ACCEPTED

        client.write(amqp.attach_frame(7, amqp.target("Q")))
        client.expect(amqp.ATTACH)
        bridge.configure(BUS, "limits: {free_disk: 1MiB}")
        bridge.cli("config", "apply")
        assert client.expect(amqp.FLOW).fields[6] > 0
        assert client.send(7, amqp.message(durable=True)).code == amqp.ACCEPTED
    assert bridge.depth("Q") == 2


def test_many_producers_at_once_do_not_make_one_large_commit(make_bridge):
    bridge = make_bridge(BUS, top="limits: {buffer_memory: 256KiB}")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(amqp.Client(bridge.port)) for _ in range(100)]
        for client in clients:
            client.open().attach(amqp.target("Q"))
        before = bridge.json("status")["store"]["commits"]
        bridge.process.send_signal(signal.SIGSTOP)
        for client in clients:
            client.transfer(0, amqp.message(bytes(40000), durable=True))
        bridge.process.send_signal(signal.SIGCONT)
        for client in clients:
            assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
    # Each holds half of the buffer, and the message that passes that.
    assert bridge.json("status")["store"]["commits"] - before >= 25
