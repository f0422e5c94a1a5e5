"""Runs the real busbridge binary, named by $BUSBRIDGE, on loopback."""

import fcntl
import json
import os
import random
import select
import signal
import socket
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

from proton import ProtonException
from proton.utils import BlockingConnection

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("BUSBRIDGE", str(ROOT / "build-default/bin/busbridge"))
PATIENCE = 60  # Seconds. It bounds hangs; no test asserts on speed.

_ports_given = set()
# Test processes lock a byte of it for each of their ports, which may be unbound for a while.
_port_locks = os.open(
    Path(tempfile.gettempdir(), f"busbridge-test-ports-{os.getuid()}"),
    os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW,
    0o600,
)


def _reserve(port):
    if port in _ports_given:
        return False
    try:
        fcntl.lockf(_port_locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    _ports_given.add(port)
    return True


def free_port(also=()):
    """A port that no other test gets, nor those at the offsets in `also`. All are below the
    ephemeral range, so that no outgoing connection takes them meanwhile."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000 - max(also, default=0))
        if all(_reserve(port + offset) for offset in (0, *also)):
            return port


def eventually(check, what="the condition"):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


class Bridge:
    """One process with its own folder.

    `buses` is the YAML list under `buses:`. `top` is more top-level YAML. `listeners` holds extra
    keys for each listener, such as [{"bus": "A"}, {"dialect": "mqlight"}]; a
    "scheme" of "ws" there makes it a WebSocket listener.
    """

    def __init__(self, folder, buses, top="", listeners=({},), port=None, env=None, binary=BINARY):
        self.binary = binary
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "busbridge.yaml"
        self.log_file = self.folder / "log"
        self.listeners = listeners
        self.ports = [port or free_port()] + [free_port() for _ in listeners[1:]]
        self.urls = [
            f"{keys.get('scheme', 'amqp')}{'s' * ('certificate_file' in keys)}://127.0.0.1:{port}"
            for port, keys in zip(self.ports, listeners)
        ]
        self.port, self.url = self.ports[0], self.urls[0]
        self.env = {**os.environ, "G_SLICE": "always-malloc", **(env or {})}
        self.process = None
        self.connections = []
        self.configure(buses, top)

    def configure(self, buses, top=""):
        listeners = [{"url": url, **keys} for url, keys in zip(self.urls, self.listeners)]
        for keys in listeners:
            keys.pop("scheme", None)
        self.config.write_text(
            f"data_dir: data\n{textwrap.dedent(top)}\nlisteners: {json.dumps(listeners)}\n"
            f"buses:\n{textwrap.indent(textwrap.dedent(buses), '  ')}\n"
        )

    def start(self, wait=True):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [self.binary, "serve", "-c", self.config],
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.env,
                text=True,
            )
        return self.wait_ready() if wait else self

    def wait_ready(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.log()
        assert self.process.stdout.readline() == "busbridge ready\n", self.log()
        return self

    def end(self, how=None):
        """Signals the process if `how` is given, and returns its exit status."""
        process, self.process = self.process, None
        if how:
            process.send_signal(how)
        try:
            return process.wait(PATIENCE)
        finally:
            process.kill()
            process.stdout.close()
            for connection in self.connections:
                try:
                    connection.timeout = 0.05  # A killed bridge never answers the close.
                    connection.close()
                except ProtonException:
                    pass
            self.connections.clear()

    def stop(self):
        if self.process:
            status = self.end(signal.SIGTERM)
            assert status == 0, f"exit status {status}\n{self.log()[-6000:]}"

    def kill(self):
        assert self.end(signal.SIGKILL) == -signal.SIGKILL, self.log()[-6000:]

    def log(self):
        return self.log_file.read_text(errors="replace")

    def cli(self, *arguments, status=0, stdin=""):
        """Runs a command, checks its exit status, and returns the finished process."""
        done = subprocess.run(
            [self.binary, *map(str, arguments), "-c", self.config],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            env=self.env,
            check=False,
        )
        assert done.returncode == status, f"{arguments}: {done.stdout}{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def depth(self, name, bus=None):
        rows = self.json("destination", "list")
        (row,) = (r for r in rows if r["name"] == name and bus in (None, r["bus"]))
        return row["depth"]

    def connect(self, listener=0, **options):
        """A proton BlockingConnection, closed when the bridge ends."""
        connection = BlockingConnection(self.urls[listener], timeout=PATIENCE, **options)
        self.connections.append(connection)
        return connection
