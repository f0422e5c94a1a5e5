"""Messages that the disk does not give back hold up nothing else, and never pass for whole ones."""

import contextlib
import signal
import subprocess

from harness import eventually
from linking import EXCEPTIONS, bodies, receive, send, wait_depth, wait_problem

BUS = """
- name: A
  queues:
    - {name: Bad, expiry_destination: Late}
    - {name: Good, expiry_destination: Late}
    - {name: Late}
"""
IN_BODY_FILE = "b" * 50_000


@contextlib.contextmanager
def failing_reads(bridge):
    """Meanwhile, each read of the body file fails with EIO."""
    command = ["strace", "-f", "-o", "/dev/null", "--inject=pread64:error=EIO"]
    command += ["-P", bridge.folder / "data/store.db-bodies", "-p", str(bridge.process.pid)]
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
