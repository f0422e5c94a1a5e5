"""Alternates contestants through rounds, and keeps the medians as rows."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass

from bench.brokers import Busbridge, PeerBroker
from bench.load import run_load

RATE, TIME, BYTES = "rate", "time", "bytes"


@dataclass
class Figure:
    value: float
    cpu: float | None = None  # The broker's seconds for each message.
    client_cpu: float | None = None
    memory: float | None = None


@dataclass
class Row:
    title: str
    target: str
    unit: str
    figures: dict  # By contestant.


def figure_of(results, unit=RATE):
    """The medians of the load generator's results: their rate, or with TIME their latency."""

    def median(key, per_message=False):
        if key not in results[0]:
            return None
        return statistics.median(r[key] / (r["messages"] if per_message else 1) for r in results)

    value = 1 / median("seconds", True) if unit == RATE else median("median")
    return Figure(value, median("cpu", True), median("client_cpu", True), median("memory"))


class Bench:
    def __init__(self, options, folder, syncs):
        self.options, self.folder, self.syncs = options, folder, syncs
        self.brokers = []
        self.compared, self.grown, self.alone = [], [], []
        # A second busbridge, for the small case that growth is measured against.
        self.small = Busbridge(folder / "small", syncs.env)
        if options.smoke:
            PeerBroker.warms_up = False

    def scaled(self, count):
        return max(2, count // 500) if self.options.smoke else count

    def chosen(self, *kinds):
        return [broker for broker in self.brokers if not kinds or isinstance(broker, kinds)]

    def reset(self):
        with contextlib.ExitStack() as stack:
            for broker in (*self.brokers, self.small):
                stack.callback(broker.reset)

    def prepare(self, broker, define):
        """Returns what `define(broker)` does, once the routes that it made exist."""
        os.sync()  # Or the disk would still be busy with the files of the workload before.
        with broker.awake():
            defined = define(broker)
            broker.launch()
        return defined

    def load(self, broker, plan):
        timing = {"seconds": self.options.seconds, "warm_up": self.options.seconds / 5}
        try:
            return run_load(timing | plan, broker.pids())
        except AssertionError as error:
            raise AssertionError(f"{broker.name}: {error}") from None

    def alternate(self, contestants, play=None):
        """`contestants` pairs each broker with its plan. Returns each one's list of results."""
        results = [[] for _ in contestants]
        for _ in range(self.options.rounds):
            for (broker, plan), own in zip(contestants, results):
                with broker.awake(), self.profiled(broker):
                    own.append((play or self.load)(broker, plan))
        return results

    def compare(self, title, target, define, kinds=(), unit=RATE, play=None):
        """One row against the peers. `define(broker)` gives the plan."""
        brokers = self.chosen(*kinds)
        results = self.alternate([(each, self.prepare(each, define)) for each in brokers], play)
        figures = {broker.name: figure_of(own, unit) for broker, own in zip(brokers, results)}
        self.add(self.compared, Row(title, target, unit, figures))
        self.reset()

    def grow(self, title, target, define_small, define_large):
        """One row of busbridge against its own small case."""
        for broker in self.chosen(Busbridge):
            cases = ((self.small, define_small), (broker, define_large))
            results = self.alternate([(each, self.prepare(each, how)) for each, how in cases])
            self.add_growth(title, target, *results)
        self.reset()

    def add_growth(self, title, target, small, large):
        figures = {"small": figure_of(small), "large": figure_of(large)}
        self.add(self.grown, Row(title, target, RATE, figures))

    def add_alone(self, title, target, unit, value):
        self.add(self.alone, Row(title, target, unit, {Busbridge.name: Figure(value)}))

    def add(self, table, row):
        if row.figures:
            table.append(row)
            values = (f"{name} {figure.value:.6g}" for name, figure in row.figures.items())
            print(f"  {row.title}: {', '.join(values)}", file=sys.stderr)

    @contextlib.contextmanager
    def profiled(self, broker):
        if not self.options.profile or broker not in self.chosen(Busbridge):
            yield
            return
        pids = ",".join(map(str, broker.pids()))
        with subprocess.Popen(["perf", "record", "-qgo", self.options.profile, "-p", pids]) as perf:
            try:
                yield
            finally:
                perf.send_signal(signal.SIGINT)
