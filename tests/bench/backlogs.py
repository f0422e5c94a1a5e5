"""Workloads with millions of waiting messages. Each queue is filled once."""

import statistics
import time

from bench.brokers import Busbridge
from bench.load import drain, fill, resident_bytes
from bench.rounds import BYTES, RATE, TIME, Figure, Row, figure_of

MIXED = {"priority": 0, "priorities": 10}


def filled(bench, broker, count, **sender):
    route = bench.prepare(broker, lambda broker: broker.queue())
    with broker.awake():
        return route, fill(route, count, broker.pids(), **sender)


def backlog(bench):
    """1,000,000 x 1 KiB waiting: rate, memory, and restart after kill -9"""
    filling, memory, restart = {}, {}, {}
    for broker in bench.chosen():
        route, result = filled(bench, broker, bench.scaled(1_000_000), **MIXED)
        filling[broker.name] = figure_of([result])
        memory[broker.name] = Figure(result["memory"])
        with broker.awake():
            killed = time.monotonic()
            broker.crash_and_start(route)
            drain(route, 1)
            restart[broker.name] = Figure(time.monotonic() - killed)
        broker.reset()
    for row in (
        Row("Queueing 1,000,000 x 1 KiB, mixed priorities", "", RATE, filling),
        Row("Peak memory with them waiting", "at most 75 MiB", BYTES, memory),
        Row("From kill -9 to their first delivery", "at most 1 s", TIME, restart),
    ):
        bench.add(bench.compared, row)


def deep(bench):
    """10,000,000 x 100 B waiting, against 1,000,000"""
    small, large = bench.scaled(1_000_000), bench.scaled(10_000_000)
    step = min(small // 5, small // (2 * bench.options.rounds))
    shape = {"size": 100, **MIXED}
    for broker in bench.chosen(Busbridge):
        cases = [
            (each, filled(bench, each, count, **shape)[0])
            for each, count in ((bench.small, small), (broker, large))
        ]
        growth = resident_bytes(broker.pids()) - resident_bytes(bench.small.pids())
        title = "Memory for each waiting message"
        bench.add_alone(title, "at most 40 B", BYTES, growth / (large - small))

        for verb, play in (
            ("Receiving", lambda each, route: drain(route, step, each.pids(), resume=True)),
            ("Sending", lambda each, route: fill(route, step, each.pids(), **shape)),
        ):
            title = f"{verb} with 10,000,000 x 100 B waiting, against 1,000,000"
            bench.add_growth(title, "80%", *bench.alternate(cases, play))


def reply(bench):
    """Fetching one reply by JMSCorrelationID behind 1,000,000 other messages"""
    count, fetches = bench.scaled(1_000_000), 9
    for broker in bench.chosen(Busbridge):
        route, _ = filled(bench, broker, count + fetches, correlation="request-")
        with broker.awake():
            waits = [
                drain(route, 1, resume=True, selector=f"JMSCorrelationID = 'request-{n:010}'")
                for n in range(count, count + fetches)
            ]
        median = statistics.median(wait["first_delivery"] for wait in waits)
        bench.add_alone(reply.__doc__, "under 10 ms", TIME, median)


WORKLOADS = [backlog, deep, reply]
