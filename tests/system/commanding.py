"""What the tests of the command line share."""

import os
import pty
import subprocess
import threading
from contextlib import contextmanager

from harness import BINARY, PATIENCE, eventually

DEAD = "_SYSTEM.Exception.Destination"
ORDERS = """
- name: Orders
  queues:
    - name: A
    - name: B
  topic_spaces:
    - name: Prices
  aliases:
    - {name: Sales, target: A}
"""


def run(*arguments, status=0, **options):
    """Runs a command exactly as given, with no configuration file added."""
    options.setdefault("text", True)
    done = subprocess.run(
        [BINARY, *map(str, arguments)],
        capture_output=True,
        timeout=PATIENCE,
        check=False,
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}),
        **options,
    )
    assert done.returncode == status, f"{arguments}: {done.stdout}{done.stderr}"
    return done


def refusal(bridge, *arguments, **options):
    """The error of a command that must fail."""
    done = bridge.cli(*arguments, status=2, **options)
    assert done.stdout == ""
    return done.stderr


def bodies(bridge, *target):
    """What waits on a queue, in delivery order."""
    return [row["preview"] for row in bridge.json("message", "list", *target, "--limit", 10000)]


@contextmanager
def started(bridge, *arguments, stdin=subprocess.DEVNULL):
    """A command that runs beside the test. It is killed in the end, so no read of it hangs."""
    with subprocess.Popen(
        [BINARY, *map(str, arguments), "-c", bridge.config],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=bridge.env,
        text=True,
        start_new_session=True,
    ) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


class Terminal:
    """Types the answers to a command's questions."""

    def __init__(self, process, keyboard):
        self.process, self.keyboard = process, keyboard
        os.set_blocking(process.stderr.fileno(), False)

    def question(self, ending):
        text = ""

        def asked():
            nonlocal text
            text += (self.process.stderr.buffer.read() or b"").decode()
            return text.endswith(ending)

        eventually(asked, ending)
        return text

    def type(self, line):
        os.write(self.keyboard, line.encode() + b"\n")

    def status(self):
        return self.process.wait(PATIENCE)


@contextmanager
def on_terminal(bridge, *arguments):
    keyboard, device = pty.openpty()
    try:
        with started(bridge, *arguments, stdin=device) as process:
            yield Terminal(process, keyboard)
    finally:
        os.close(keyboard)
        os.close(device)
