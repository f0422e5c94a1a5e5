"""The brokers under test, behind one interface. Each is paused unless it is being measured."""

import contextlib
import itertools
import json
import mmap
import os
import shutil
import signal
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import Bridge, eventually
from postgres import Postgres

from bench.delay_proxy import DelayProxy
from bench.load import TOOLS, plan_for, run_load
from peers.artemis import Artemis
from peers.rabbitmq import RabbitMQ


@dataclass
class Route:
    """Where to send, and each place where a copy comes out."""

    port: int
    target: dict
    source_port: int
    sources: list
    transport: dict = field(default_factory=dict)  # A scheme and any ca_file.

    def sending(self, **more):
        return {"port": self.port, **self.transport, "senders": [self.target | more]}

    def receiving(self, copy=0, **more):
        receiver = self.sources[copy] | {"copy": copy} | more
        return {"port": self.source_port, **self.transport, "receivers": [receiver]}


def queue_route(port, address, **more):
    terminus = {"address": address, **more}
    return Route(port, terminus, port, [terminus])


class SyncDelay:
    """The other end of sync_delay.c."""

    def __init__(self, folder):
        path = folder / "sync-delay"
        path.write_bytes(bytes(16))
        with path.open("r+b") as file:
            self.control = mmap.mmap(file.fileno(), 0)
        self.env = {"LD_PRELOAD": str(TOOLS / "libsync_delay.so"), "SYNC_DELAY_FILE": str(path)}

    def count(self):
        return struct.unpack_from("q", self.control, 8)[0]

    @contextlib.contextmanager
    def slowed(self, seconds):
        struct.pack_into("q", self.control, 0, int(seconds * 1e9))
        try:
            yield
        finally:
            struct.pack_into("q", self.control, 0, 0)


class Broker:
    """Define routes inside `with broker.awake()`, then `launch`; `reset` removes them all."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.nodes = []
        self.cleanup = contextlib.ExitStack()
        self.names = (f"q{number}" for number in itertools.count())

    def pids(self):
        return [node.process.pid for node in self.nodes if node.process]

    def signal(self, how):
        for pid in Broker.pids(self):
            os.kill(pid, how)

    @contextlib.contextmanager
    def awake(self):
        self.signal(signal.SIGCONT)
        try:
            yield self
        finally:
            self.signal(signal.SIGSTOP)

    def launch(self):
        pass

    def crash_and_start(self, route):
        self.nodes[0].kill()
        self.nodes[0].start()

    def reset(self):
        with self.awake():
            self.cleanup.close()

    def close(self):
        self.reset()
        for node in self.nodes:
            node.kill()

    def port_behind(self, port, round_trip):
        return self.cleanup.enter_context(DelayProxy(port, round_trip)).port if round_trip else port


class Busbridge(Broker):
    """A new process and store for each workload."""

    name = "busbridge"

    def __init__(self, folder, env):
        super().__init__(folder, env | {"G_SLICE": ""})
        self.buses = []
        self.top = ""
        self.database = None

    def use_postgres(self):
        self.database = self.cleanup.enter_context(Postgres())
        self.top = f"store: {self.database.new_url()}"

    def pids(self):
        if self.database is None:
            return super().pids()
        server = self.database.process.pid
        workers = Path(f"/proc/{server}/task/{server}/children").read_text().split()
        return [*super().pids(), server, *map(int, workers)]

    def add_node(self, listeners=({},)):
        node = Bridge(self.folder / str(len(self.nodes)), "", listeners=listeners, env=self.env)
        self.nodes.append(node)
        self.buses.append({"name": f"Bus{len(self.buses)}", "queues": []})
        return node

    @property
    def node(self):
        return self.nodes[0] if self.nodes else self.add_node()

    def queue(self, kind=None, node=0):
        port = (self.nodes[node] if node else self.node).port
        self.buses[node]["queues"].append({"name": (name := next(self.names))})
        return queue_route(port, name, capability="queue")

    def fan_out(self, copies):
        port = self.node.port
        return Route(port, {"address": "topic://t"}, port, [{"address": "dsub://t"}] * copies)

    def hop(self, round_trip=0):
        near, far = self.node, self.add_node()
        route = self.queue(node=1)
        url = f"amqp://127.0.0.1:{self.port_behind(far.port, round_trip)}"
        self.buses[0]["foreign_buses"] = [{"name": "Bus1", "url": url}]
        address = f"queue://{route.target['address']}?busName=Bus1"
        return replace(route, port=near.port, target={"address": address})

    def pull(self):
        near = self.queue()
        self.add_node()
        far = self.queue(node=1)
        pull = [{"from": far.target["address"], "to": near.target["address"]}]
        foreign = {"name": "Far", "kind": "generic", "url": self.nodes[1].url, "pull": pull}
        self.buses[0]["foreign_buses"] = [foreign]
        return replace(near, port=far.port, target=far.target)

    def write_files(self):
        for node, bus in zip(self.nodes, self.buses):
            node.configure(json.dumps([bus]), self.top)

    def launch(self):
        self.write_files()
        for node in reversed(self.nodes):
            node.start()

    def reset(self):
        nodes = self.nodes
        self.signal(signal.SIGCONT)
        self.nodes, self.buses, self.top, self.database = [], [], "", None
        self.cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        for node in nodes:
            self.cleanup.callback(node.stop)
        self.cleanup.close()


class PeerBroker(Broker):
    """Started and warmed up on first use, and kept for the whole run."""

    warms_up = True

    @property
    def node(self):
        if not self.nodes:
            self.nodes.append(self.new_node("near"))
            self.nodes[0].start()
            if self.warms_up:
                run_load(plan_for(self.queue(), seconds=self.warm_up))
        return self.nodes[0]

    def create_queue(self, node, name, **options):
        address = node.create_queue(name, **options)
        self.cleanup.callback(node.delete_queue, name)
        return address


class RabbitBroker(PeerBroker):
    name = "RabbitMQ"
    warm_up = 1  # Seconds.
    KINDS = {
        None: {},
        "classic": {"kind": "classic"},
        "priority": {"kind": "classic", "arguments": {"x-max-priority": 9}},
    }

    def new_node(self, name):
        return RabbitMQ(self.folder / name, plugins=["rabbitmq_shovel"], env=self.env)

    def queue(self, kind=None):
        """Quorum by default: only that kind syncs before it accepts."""
        address = self.create_queue(self.node, next(self.names), **self.KINDS[kind])
        return queue_route(self.node.port, address)

    def fan_out(self, copies):
        names = itertools.islice(self.names, copies)
        sources = [{"address": self.create_queue(self.node, name, topic="t")} for name in names]
        return Route(self.node.port, {"address": "/exchanges/amq.topic/t"}, self.node.port, sources)

    def crash_and_start(self, route):
        super().crash_and_start(route)
        # It listens before its queues have recovered.
        eventually(lambda: self.node.depth(route.target["address"].removeprefix("/queues/")))

    def hop(self, round_trip=0):
        near, name = self.node, next(self.names)
        far = self.cleanup.enter_context(self.new_node(f"far-{name}"))
        self.nodes.append(far)
        self.cleanup.callback(self.nodes.remove, far)
        route = queue_route(near.port, self.create_queue(near, name))
        far.create_queue(name)
        near.create_shovel(name, far, self.port_behind(far.port, round_trip))
        self.cleanup.callback(near.ctl, "clear_parameter", "shovel", name)
        return replace(route, source_port=far.port)


class ArtemisBroker(PeerBroker):
    name = "Artemis"
    warm_up = 8

    def new_node(self, name):
        jvm = ["java", "-Xms512m", "-Xmx2g", "-XX:+UseG1GC"]  # As `artemis create` writes.
        settings = {"criticalAnalyzer": "false"}  # It would take a pause for a hang.
        return Artemis(self.folder / name, settings, jvm, self.env)

    def queue(self, kind=None):
        address = self.create_queue(self.node, next(self.names))
        return queue_route(self.node.port, address, capability="queue")

    def fan_out(self, copies):
        names = itertools.islice(self.names, copies)
        sources = [{"address": self.create_queue(self.node, name, topic="t")} for name in names]
        target = {"address": "t", "capability": "topic"}
        return Route(self.node.port, target, self.node.port, sources)
