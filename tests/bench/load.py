"""Runs the load generator, and watches what a broker's processes use meanwhile."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from harness import BINARY

TOOLS = Path(BINARY).parent


def _sum_fields(pids, name, *fields):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/{name}").read_text().rpartition(")")[2].split()
            total += sum(int(words[field]) for field in fields)
    return total


def cpu_seconds(pids):
    return _sum_fields(pids, "stat", 11, 12) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pids):
    return _sum_fields(pids, "statm", 1) * os.sysconf("SC_PAGE_SIZE")


def peak_resident_bytes(pid):
    """Since the process started."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


class Usage:
    """Within `with`: the processes' CPU time, and the peak of their resident memory."""

    def __init__(self, pids):
        self.pids = pids
        self.cpu = self.memory = 0
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def _sample(self):
        while True:
            self.memory = max(self.memory, resident_bytes(self.pids))
            if self._done.wait(0.05):
                return

    def __enter__(self):
        self.cpu = -cpu_seconds(self.pids)
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self.cpu += cpu_seconds(self.pids)
        self._done.set()
        self._sampler.join()


@contextlib.contextmanager
def _measuring(plan):
    """Yields the generator once it has warmed up, and fails if any of its checks did."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(plan, file)
        file.flush()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([TOOLS / "loadgen", file.name], **pipes) as process:
            try:
                assert process.stdout.readline() == "measuring\n", process.stderr.read()
                yield process
                assert process.wait() == 0, process.stderr.read()
            finally:
                process.kill()


def _result(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


def run_load(plan, pids=()):
    """The result of a plan (see loadgen/main.c), with the `cpu` and `memory` of `pids`."""
    with _measuring(plan) as process, Usage(pids) as usage:
        result = _result(process)
    assert result["messages"] > 0, "nothing was sent"
    return result | {"cpu": usage.cpu, "memory": usage.memory}


@contextlib.contextmanager
def background_load(plan):
    """Keeps a load going, for five minutes at most. Its result fills the dict that is yielded."""
    result = {}
    with _measuring(plan | {"seconds": 300}) as process:
        yield result
        process.send_signal(signal.SIGUSR1)
        result |= _result(process)


def plan_for(route, producers=1, sender=None, receiver=None, **more):
    """A connection for each producer, and one for each of the route's sources."""
    sending = route.sending(**(sender or {}))
    receiving = [route.receiving(copy, **(receiver or {})) for copy in range(len(route.sources))]
    return {"connections": receiving + [sending] * producers, "copies": len(receiving), **more}


def fill(route, count, pids=(), **sender):
    return run_load({"connections": [route.sending(**sender)], "copies": 0, "send": count}, pids)


def drain(route, count, pids=(), **receiver):
    return run_load({"connections": [route.receiving(**receiver)], "receive": count}, pids)
