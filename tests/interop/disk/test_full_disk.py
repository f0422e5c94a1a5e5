"""A real file system that fills. The test runs itself again in a mount namespace of its own."""

import os
import subprocess
import sys
from pathlib import Path

from harness import PATIENCE, Bridge, eventually
from ledger import Findings, Ledger, Producer, drain
from linking import bus

MIB = 1 << 20


def free_space(disk):
    facts = os.statvfs(disk)
    return facts.f_bavail * facts.f_frsize


def fill(path):
    """As another program would, with no regard for the bridge's margin."""
    with path.open("wb", buffering=0) as file:
        file.write(bytes(free_space(path.parent)))


def produce_and_drain_on_a_full_disk(bridge, disk):
    ledger = Ledger(size=4000)
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(6000)
        producer.wait()
        fill(disk / "hog")
        producer.allow(20000)  # More than the whole disk.
        eventually(lambda: "disk" in bridge.log(), "the log to tell of the disk")
        assert ledger.accepted < 26000

        # Only acknowledgements make room now, and each drain lets more in.
        while not all(ledger.arrivals) or len(ledger) < 26000:
            eventually(lambda: drain(ledger, bridge.port, "Q"), "producers to go on")
        producer.wait()
    assert (ledger.accepted, ledger.findings()) == (26000, Findings())
    eventually(lambda: free_space(disk) > 16 * MIB, "space to come back")
    bridge.stop()
    assert bridge.json("store", "check")["messages"] == 0


def main(folder):
    # A small disk has a small reserve, so its commits must be small too.
    limits = "limits: {free_disk: 4MiB, buffer_memory: 2MiB}"
    bridge = Bridge(folder, bus("A", ["Q"]), top=f"log_level: warning\n{limits}")
    disk = folder / "data"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "small", disk], check=True)
    try:
        produce_and_drain_on_a_full_disk(bridge.start(), disk)
    finally:
        if bridge.process:
            bridge.kill()
        print(bridge.log())


def test_consumers_drain_a_full_disk_and_producers_then_go_on(tmp_path):
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", sys.executable, __file__, tmp_path],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


if __name__ == "__main__":
    main(Path(sys.argv[1]))
