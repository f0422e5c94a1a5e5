"""Workloads driven by the clients that applications use, in place of the load generator."""

import json
import sys

from harness import ROOT

from bench.brokers import ArtemisBroker, Busbridge
from bench.load import Usage
from peers.cache import run

sys.path.extend(str(ROOT / "tests/interop" / folder) for folder in ("clients", "connector"))
from bench_clients import mqlight_command, qpid_jms_command, xa_command


def run_client(broker, command):
    with Usage(broker.pids()) as usage:
        output = run(*command)
    (line,) = (line for line in output.splitlines() if line.startswith("{"))
    return json.loads(line) | {"memory": usage.memory}


def qpid_jms(bench):
    """Qpid JMS as the client, persistent 1 KiB"""

    def define(broker):
        address = broker.queue().target["address"]
        return qpid_jms_command(broker.node.url, address, address, bench.options.seconds)

    bench.compare(qpid_jms.__doc__, "", define, play=run_client)


def mqlight(bench):
    """MQ Light for Node as the client, at least once"""

    def define(broker):
        node = broker.add_node(listeners=[{"dialect": "mqlight"}])
        return mqlight_command(node.url, "prices", bench.options.seconds)

    bench.compare(mqlight.__doc__, "", define, [Busbridge], play=run_client)


def xa(bench):
    """XA receive-and-send, persistent 1 KiB, two phases"""
    for threads in (1, 16):

        def define(broker, threads=threads):
            address = broker.queue().target["address"]
            url = getattr(broker.node, "core_url", broker.node.url)
            return xa_command(url, address, threads, bench.options.seconds)

        title = f"{xa.__doc__}, {threads} thread{'s' * (threads > 1)}"
        bench.compare(title, "1.5x Artemis", define, (Busbridge, ArtemisBroker), play=run_client)


WORKLOADS = [qpid_jms, mqlight, xa]
