"""What every peer shares: a folder, a log, and a process that cannot outlive the tests."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, eventually, free_port

DIES_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


class Peer:
    """A broker on loopback. Its port and data stay the same across restarts.

    `with Kind(folder) as peer` starts it, and kills it afterwards. Start it from a thread that
    outlives it.
    """

    READY = None  # The text in its log that shows that it has started.

    def __init__(self, folder, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_file = self.folder / "log"
        self.log_file.touch()
        self.env = {**os.environ, **(env or {})}
        self.port = free_port()
        self.url = f"amqp://127.0.0.1:{self.port}"
        self.process = None
        self._earlier_starts = 0

    def command(self):
        raise NotImplementedError

    def start(self, wait=True):
        self._earlier_starts = self.log().count(self.READY)
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*DIES_WITH_PARENT, *map(str, self.command())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=self.env,
                text=True,
            )
        return self.wait_ready() if wait else self

    def wait_ready(self):
        self.wait_for_log(lambda log: log.count(self.READY) > self._earlier_starts)
        return self

    def wait_for_log(self, check):
        def seen():
            assert self.process.poll() is None, f"the peer ended:\n{self.log()[-6000:]}"
            return check(self.log())

        return eventually(seen, f"{type(self).__name__}, which logs to {self.log_file}")

    def end(self, how):
        process, self.process = self.process, None
        if process:
            process.send_signal(how)
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
                with contextlib.suppress(BrokenPipeError):  # It had died with input unread.
                    process.stdin.close()

    def stop(self):
        self.end(signal.SIGTERM)

    def kill(self):
        self.end(signal.SIGKILL)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
