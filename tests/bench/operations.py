"""How long administration takes on a large bridge, and how it delays other traffic."""

import statistics
import time
import urllib.request
from functools import partial

from harness import free_port

from bench.brokers import Busbridge
from bench.load import background_load, fill, plan_for, resident_bytes
from bench.rounds import BYTES, TIME


def timed(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def time_reads(bench, broker, http, queue):
    def scrape():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{http}/metrics", timeout=60) as response:
            response.read()

    def change_and_apply():
        broker.queue()
        broker.write_files()
        return timed(partial(broker.node.cli, "config", "apply"))

    def command(*words):
        return partial(timed, partial(broker.node.cli, *words))

    liberty = broker.folder / "server.xml"
    queues = "".join(f'<queue id="Q{n}"/>' for n in range(bench.scaled(10_000)))
    liberty.write_text(f"<server><messagingEngine>{queues}</messagingEngine></server>")

    for title, target, measure in (
        ("`destination list`", "under 0.5 s", command("destination", "list")),
        ("`config apply`", "under 0.5 s", change_and_apply),
        ("`/metrics`", "under 0.5 s", partial(timed, scrape)),
        ("`message list`, first page", "under 0.5 s", command("message", "list", queue)),
        ("`status`", "", command("status")),
        ("`config check`", "", command("config", "check")),
        ("`config export`", "", command("config", "export")),
        ("`config import` of 10,000 Liberty queues", "", command("config", "import", liberty)),
    ):
        median = statistics.median(measure() for _ in range(bench.options.rounds))
        bench.add_alone(title, target, TIME, median)


def admin(bench):
    """Commands, with 10,000 destinations and 1,000,000 waiting messages"""
    http = f"127.0.0.1:{free_port()}"

    def define(broker):
        broker.top = f"http: {http}"
        return [broker.queue() for _ in range(bench.scaled(10_000))]

    for broker in bench.chosen(Busbridge):
        full, other, beside, *_ = bench.prepare(broker, define)
        source, sink = full.target["address"], other.target["address"]
        with broker.awake():
            fill(full, bench.scaled(1_000_000), priority=0, priorities=10)
            time_reads(bench, broker, http, source)
            for words, target in (
                (("store", "backup", broker.folder / "backup"), ""),
                (("message", "move", source, "--to", sink, "--force"), "100 ms"),
                (("destination", "purge", sink, "--force"), "100 ms"),
            ):
                with background_load(plan_for(beside, sender={"rate": 1000})) as traffic:
                    seconds = timed(partial(broker.node.cli, *words))
                title = f"`{words[0]} {words[1]}` of 1,000,000 messages"
                bench.add_alone(title, "", TIME, seconds)
                bench.add_alone("Longest latency meanwhile", target, TIME, traffic["longest"])
            assert broker.node.depth(source) == broker.node.depth(sink) == 0


def idle(bench):
    """Memory when idle"""
    for broker in bench.chosen(Busbridge):
        bench.prepare(broker, Busbridge.queue)
        bench.add_alone(idle.__doc__, "under 15 MiB", BYTES, resident_bytes(broker.pids()))


WORKLOADS = [admin, idle]
