"""Messages that the disk does not give back hold up nothing else, and never pass for whole ones."""

import contextlib
import shlex
import signal
import subprocess

from harness import eventually
from linking import EXCEPTIONS, bodies, receive, send, wait_depth, wait_problem
from rawamqp import Client, Refused
from xa_client import ask, finish, send_in, xid

BUS = """
- name: A
  queues:
    - {name: Bad, expiry_destination: Late}
    - {name: Good, expiry_destination: Late}
    - {name: Late}
"""
IN_BODY_FILE = "b" * 70_000


def failure_options(bridge):
    """With these, strace makes each read of the body file fail with EIO."""
    bodies_file = bridge.folder / "data/store.db-bodies"
    return ["-f", "-o", "/dev/null", "--inject=pread64:error=EIO", "-P", str(bodies_file)]


@contextlib.contextmanager
def failing_reads(bridge):
    command = ["strace", *failure_options(bridge), "-p", str(bridge.process.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            yield
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()


def test_an_unreadable_message_holds_up_only_its_own_queue(make_bridge):
    bridge = make_bridge(BUS)
    connection = bridge.connect()
    with failing_reads(bridge):
        send(connection, "Bad", IN_BODY_FILE, ttl=0.5)
        wait_problem(bridge, "Input/output error")
        send(connection, "Good", "expires", ttl=0.5)
        send(connection, "Good", "stays")
        assert bodies(receive(connection, "Late", 1)) == ["expires"]
        assert len(bridge.json("message", "list", "Good")) == 1
        assert "Input/output error" in bridge.cli("message", "list", "Bad", status=2).stderr
    assert bodies(receive(connection, "Late", 1)) == [IN_BODY_FILE]
    eventually(lambda: not bridge.json("status")["problems"])


def test_status_names_the_queue_whose_consumer_waits(make_bridge):
    bridge = make_bridge(BUS)
    send(bridge.connect(), "Bad", IN_BODY_FILE)
    with failing_reads(bridge):
        receiver = bridge.connect().create_receiver("Bad", credit=1)
        receiver.connection.create_sender("Good")  # Which sends the credit.
        assert "queue 'Bad'" in wait_problem(bridge, "its next message cannot be read")
    assert receiver.receive().body == IN_BODY_FILE


def test_a_branch_that_cannot_be_read_holds_up_no_other(make_bridge):
    bridge = make_bridge(BUS + "  foreign_buses: [{name: B, inbound: true}]")
    with Client(bridge.port).open() as client:
        for number, body in enumerate([IN_BODY_FILE, "small"]):
            transaction = client.declare()
            send_in(client, transaction, "Q?busName=B", body.encode())
            finish(client, transaction, "prepare", xid(number))
    bridge.stop()
    traced = bridge.folder / "traced"
    command = shlex.join(["exec", "strace", "-D", *failure_options(bridge), bridge.binary])
    traced.write_text(f'#!/bin/sh\n{command} "$@"\n')
    traced.chmod(0o700)
    bridge.binary, untraced = traced, bridge.binary
    bridge.start().binary = untraced
    wait_problem(bridge, "Input/output error")

    def commits():
        with contextlib.suppress(Refused), Client(bridge.port).open() as client:
            ask(client, "commit", xid(1))
            return True

    eventually(commits, "the readable branch to commit")
    bridge.kill()


def test_a_move_leaves_a_damaged_message_and_takes_the_rest(make_bridge):
    bridge = make_bridge(BUS)
    for body in ("first", "<large>" * 200_000, "last"):
        send(bridge.connect(), "Bad", body)
    bridge.stop()
    file = bridge.folder / "data/store.db-bodies"
    file.write_bytes(file.read_bytes().replace(b"<large>", b"<lArge>", 1))
    bridge.start()
    assert "damaged" in bridge.cli("message", "export", "Bad", status=2).stderr

    refusal = bridge.cli("message", "move", "Bad", "--to", "Good", "--force", status=2).stderr
    assert "moved 2 and left 1" in refusal and "damaged" in refusal
    assert bodies(receive(bridge.connect(), "Good", 2)) == ["first", "last"]
    bridge.connect().create_receiver("Bad", credit=1)
    wait_depth(bridge, EXCEPTIONS, 1)
