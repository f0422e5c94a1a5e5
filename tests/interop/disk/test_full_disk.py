"""A real file system that fills. The test runs itself again in a mount namespace of its own."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import rawamqp as amqp
from harness import PATIENCE, Bridge, eventually
from ledger import Findings, Ledger, Producer, drain
from linking import bus, send

MIB = 1 << 20
BUS = bus("A", ["Q"])


def free_space(disk):
    facts = os.statvfs(disk)
    return facts.f_bavail * facts.f_frsize


def fill(path):
    """As another program would, with no regard for the bridge's margin."""
    with path.open("wb", buffering=0) as file:
        file.write(bytes(free_space(path.parent)))


def another_program_fills_it(bridge, disk):
    # A small disk has a small reserve, so its commits must be small too.
    bridge.configure(BUS, "limits: {free_disk: 4MiB, buffer_memory: 2MiB}")
    ledger = Ledger(size=4000)
    with Producer(ledger, [bridge.start().port], "Q") as producer:
        producer.allow(6000)
        producer.wait()
        fill(disk / "hog")
        producer.allow(20000)  # More than the whole disk.
        eventually(lambda: "disk" in bridge.log(), "the log to tell of the disk")
        assert ledger.accepted < 26000

        # Only acknowledgements make room now, and each drain lets more in.
        def finished():
            drain(ledger, bridge.port, "Q")
            return producer.finished == 26000

        eventually(finished, "producers to go on")
    drain(ledger, bridge.port, "Q")
    assert ledger.findings() == Findings()
    assert ledger.accepted > 20000
    eventually(lambda: free_space(disk) > 16 * MIB, "space to come back")
    bridge.stop()
    assert bridge.json("store", "check")["messages"] == 0


def producers_with_credit_cannot_fill_it(bridge, disk):
    bridge.configure(BUS, "limits: {free_disk: 32MiB}")
    message, accepted = amqp.message(bytes(50000), durable=True), 0
    with amqp.Client(bridge.start().port) as client:
        client.open()
        senders = [client.attach(amqp.target("Q")) for _ in range(8)]
        with pytest.raises(amqp.Refused, match="limits.free_disk"):
            for sender in senders * 1000:
                client.send(sender, message)
                accepted += 1
    assert free_space(disk) >= 15 * MIB

    bridge.kill()
    assert bridge.start().depth("Q") == accepted > 500
    bridge.cli("destination", "purge", "Q", "--force")
    send(bridge.connect(), "Q", "there is room again")


def fill_with_small_commits(bridge, disk):
    """Deleting these all at once would write far more than the reserve to the log."""
    bridge.configure(BUS, "limits: {free_disk: 4MiB}")
    bridge.start().cli("destination", "create", "queue", "Made")
    with amqp.Client(bridge.port) as client:
        sender = client.open().attach(amqp.target("Made"))
        for _ in range(10000):
            client.send(sender, amqp.message(bytes(3500), durable=True))
    fill(disk / "hog")
    eventually(lambda: bridge.json("status")["store"]["short_of_space"], "the bridge to notice")


def expect_room(bridge):
    bridge.kill()
    assert bridge.json("store", "check")["messages"] == 0
    send(bridge.start().connect(), "Q", "there is room again")


def a_purge_gets_out_of_it(bridge, disk):
    fill_with_small_commits(bridge, disk)
    bridge.cli("destination", "purge", "Made", "--force")
    expect_room(bridge)


def deleting_the_queue_gets_out_of_it(bridge, disk):
    fill_with_small_commits(bridge, disk)
    bridge.cli("destination", "delete", "Made", "--force")
    expect_room(bridge)


def one_large_acknowledgement_gets_out_of_it(bridge, disk):
    fill_with_small_commits(bridge, disk)
    with amqp.Client(bridge.port) as client:
        receiver = client.open().attach(amqp.source("Made"))
        client.credit(receiver, 10000)
        last = [client.expect(amqp.TRANSFER) for _ in range(10000)][-1].fields[1]
        accepted = amqp.Described(amqp.ACCEPTED, [])
        client.write(amqp.frame(amqp.DISPOSITION, [True, 0, last, True, accepted]))
        eventually(lambda: bridge.json("store", "check")["messages"] == 0, "the commit")
    expect_room(bridge)


def history_makes_way_for_messages(bridge, disk):
    bridge.configure(BUS, "limits: {free_disk: 32MiB}")
    dice = random.Random(1)

    def send_all(address, count, body):
        """Raises Refused, or times out, if producers are stopped."""
        with amqp.Client(bridge.port) as client:
            client.open().attach(amqp.target(address))
            for number in range(count):
                ids = [dice.randbytes(120).hex(), None, None, None, None, dice.randbytes(120).hex()]
                sections = [(amqp.HEADER, [True]), (amqp.PROPERTIES, ids), (amqp.DATA, body)]
                message = b"".join(amqp.section(*each) for each in sections)
                if number % 100 == 99:
                    client.send(0, message)
                else:
                    client.transfer(0, message, settled=True)
        return ids[0]

    bridge.start()
    oldest = send_all("topic://nobody", 100, b"")
    send_all("topic://nobody", 40000, b"")  # 20 MB of history.
    assert len(bridge.json("history", oldest)) == 1
    send_all("Q", 3600, bytes(10000))  # With all the history, this would pass the limit.
    assert bridge.json("history", oldest) == []
    assert "producers wait" not in bridge.log()


CASES = {
    case.__name__: case
    for case in (
        another_program_fills_it,
        history_makes_way_for_messages,
        producers_with_credit_cannot_fill_it,
        a_purge_gets_out_of_it,
        deleting_the_queue_gets_out_of_it,
        one_large_acknowledgement_gets_out_of_it,
    )
}


def main(folder, case):
    bridge = Bridge(folder, BUS)
    disk = folder / "data"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "small", disk], check=True)
    try:
        CASES[case](bridge, disk)
    finally:
        if bridge.process:
            bridge.kill()
        print(bridge.log())


@pytest.mark.parametrize("case", CASES)
def test_a_small_disk(tmp_path, case):
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", sys.executable, __file__, tmp_path, case],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
