"""An active and a standby process on PostgreSQL with a synchronous replica, judged by ledgers.

For a soak: FAILOVERS=50 FAILOVER_SEED=N pytest -s tests/interop/postgres -k under_load
"""

import contextlib
import os
import random
import signal
import socket
import statistics
import time

import pytest
import rawamqp as amqp
from harness import PATIENCE, eventually, free_port
from ledger import Findings, Ledger, Producer, Proxy, drain
from linking import bus, wait_depth, wait_link
from postgres import Postgres, health, url_of

FAILOVERS = int(os.environ.get("FAILOVERS", "4"))
SEED = int(os.environ.get("FAILOVER_SEED", "1"))
SHARE = 3000  # Messages from each producer around one fault.


class Node:
    """A bridge that reaches each database server through a proxy of its own."""

    def __init__(self, stack, make_bridge, buses, database, servers):
        self.http = free_port()
        self.proxies = [stack.enter_context(Proxy(server.port)) for server in servers]
        self.void = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = url_of(database, *(proxy.port for proxy in self.proxies))
        top = f"store: {url}\nhttp: 127.0.0.1:{self.http}\nlimits: {{cache_memory: 1MiB}}"
        self.bridge = make_bridge(buses, top=top, start=False).start(wait=False)
        stack.callback(self.bridge.stop)

    def wait_role(self, role):
        eventually(lambda: health(self.http) == role, f"{self.bridge.folder} to be {role}")

    def accepts(self):
        refusals = contextlib.suppress(OSError, EOFError, amqp.Refused)
        with refusals, amqp.Client(self.bridge.port) as client:
            sender = client.open().attach(amqp.target("Probe"))
            return client.send(sender, amqp.message(durable=True)).code == amqp.ACCEPTED
        return False

    @contextlib.contextmanager
    def killed(self):
        self.bridge.kill()
        yield
        self.bridge.start(wait=False)

    @contextlib.contextmanager
    def frozen(self):
        self.bridge.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.bridge.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def hung(self):
        """Only the loop stops: it waits for its file, as it would for a file server."""
        config = self.bridge.config
        saved = config.rename(config.with_name("saved"))
        os.mkfifo(config)
        self.bridge.process.send_signal(signal.SIGHUP)
        try:
            yield
        finally:
            with config.open("w") as pipe:
                pipe.write(saved.rename(config).read_text())

    @contextlib.contextmanager
    def cut_off(self, steps_down=True):
        """Nothing is refused or closed: old connections and new ones just get no answer."""
        ports = [proxy.far_port for proxy in self.proxies]
        for proxy in self.proxies:
            proxy.far_port = self.void.getsockname()[1]
            proxy.stall(PATIENCE)
        yield
        if steps_down:
            self.wait_role("standby")  # It must give up its clients without being told.
        for proxy, port in zip(self.proxies, ports):
            proxy.far_port = port
            proxy.cut()


def wait_for_pair(nodes):
    """Returns the active node and the standby."""
    active = eventually(lambda: next((n for n in nodes if n.accepts()), None), "an active node")
    (standby,) = (node for node in nodes if node is not active)
    standby.wait_role("standby")
    return active, standby


def fail_over(active, standby, fault):
    """Returns the seconds until the standby accepted a durable message."""
    with getattr(active, fault)():
        start = time.monotonic()
        eventually(standby.accepts, "the standby to take over")
        seconds = time.monotonic() - start
    active.wait_role("standby")
    return seconds


def plan_faults(dice):
    rest = dice.choices(["killed", "frozen", "cut_off"], [3, 1, 1], k=FAILOVERS)
    faults = ["killed", "frozen", "cut_off", "killed", *rest][:FAILOVERS]
    faults += ["database crash"] * (1 + FAILOVERS // 10) + ["database restart"] * (FAILOVERS // 10)
    dice.shuffle(faults)
    return [*faults[:-1], "promotion", faults[-1]]


@pytest.fixture
def stack(make_bridge):
    with contextlib.ExitStack() as cleanups:
        yield cleanups


def test_failovers_under_load_lose_and_repeat_nothing(stack, make_bridge):
    dice, times = random.Random(SEED), {}
    server = stack.enter_context(Postgres())
    database = server.new_database()
    replica = stack.enter_context(Postgres(primary=server))
    server.wait_for_replica()

    last = make_bridge(bus("C", ["Direct", "Relayed"]))
    buses = bus("B", ["Probe"], [{"name": "C", "url": last.url}])
    nodes = [Node(stack, make_bridge, buses, database, [server, replica]) for _ in range(2)]
    routes = [{"name": "B", "url": [n.bridge.url for n in nodes]}, {"name": "C", "next_hop": "B"}]
    first = make_bridge(bus("A", foreign=routes))

    ledgers = {"Direct": Ledger(SEED), "Relayed": Ledger(SEED + 1)}
    ports = {"Direct": [node.bridge.port for node in nodes], "Relayed": [first.port]}
    producers = [
        stack.enter_context(Producer(ledger, ports[name], f"queue://{name}?busName=C"))
        for name, ledger in ledgers.items()
    ]
    wait_for_pair(nodes)
    time.sleep(1.5)  # The first owner learns at its next heartbeat that it has a standby.
    for fault in plan_faults(dice):
        pair = wait_for_pair(nodes)
        for producer in producers:
            producer.allow(SHARE)
        time.sleep(dice.uniform(0, 0.1))
        if fault == "promotion":
            server.kill()
            server = replica
            server.promote()
        elif fault.startswith("database"):
            (server.kill if fault == "database crash" else server.stop)()
            server.start()
        else:
            times.setdefault(fault, []).append(fail_over(*pair, fault))
        for producer in producers:
            producer.wait()

    wait_link(first, "B", depth=0)
    wait_link(wait_for_pair(nodes)[0].bridge, "C", depth=0)
    for fault, seconds in times.items():
        middle = statistics.median(seconds)
        print(
            f"{fault}: {len(seconds)} takeovers, median {middle:.2f} s, most {max(seconds):.2f} s"
        )
    for name, ledger in ledgers.items():
        drain(ledger, last.port, name)
        print(name, ledger)
        assert ledger.findings() == Findings()
        assert ledger.accepted > len(ledger) / 2


def test_nothing_is_accepted_while_the_synchronous_replica_is_away(stack, make_bridge):
    server = stack.enter_context(Postgres())
    url = server.new_url()
    replica = stack.enter_context(Postgres(primary=server))
    server.wait_for_replica()
    bridge, ledger = make_bridge(bus("A", ["Q"]), top=f"store: {url}"), Ledger()
    stack.callback(bridge.stop)
    replica.stop()

    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = 'bridge'"
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(1)
        pid = eventually(lambda: server.sql(waiting), "the commit to wait")
        # The server now reports success for a commit that the replica does not have.
        server.sql(f"SELECT pg_cancel_backend({pid})")
        eventually(lambda: server.sql(waiting) not in ("", pid), "the bridge to wait again")
        assert ledger.accepted == 0
        replica.start()
        producer.wait()
    drain(ledger, bridge.port, "Q")
    assert (ledger.accepted, ledger.findings()) == (1, Findings())


def test_an_idle_owner_that_was_frozen_drops_its_clients(stack, make_bridge):
    server = stack.enter_context(Postgres())
    database = server.new_database()
    nodes = [Node(stack, make_bridge, bus("A", ["Probe"]), database, [server]) for _ in range(2)]
    active, standby = wait_for_pair(nodes)
    with amqp.Client(active.bridge.port) as client:
        client.open()
        fail_over(active, standby, "frozen")
        client.wait_closed()


def test_a_former_owner_that_knows_no_better_sends_nothing_over_a_link(stack, make_bridge):
    server, ledger = stack.enter_context(Postgres()), Ledger()
    database = server.new_database()
    far = make_bridge(bus("B", ["Q"]))
    wire = stack.enter_context(Proxy(far.port))

    def start_node(url):
        buses = bus("A", foreign=[{"name": "B", "url": url}])
        node = Node(stack, make_bridge, buses, database, [server])
        node.wait_role("active")
        return node

    def send_through(node, count):
        with Producer(ledger, [node.bridge.port], "queue://Q?busName=B") as producer:
            producer.allow(count)
            producer.wait()
        wait_depth(far, "Q", len(ledger))

    old = start_node(wire.url)
    send_through(old, 1)
    wire.deafen()
    send_through(old, 10)  # It still has these, as it hears no acceptance.
    old.bridge.cli("message", "list", "--link", "B")  # Now their bodies are in memory, too.
    with old.cut_off(steps_down=False):
        send_through(start_node(far.url), 50)
        forwarded = wire.forwarded
        wire.cut()
        eventually(lambda: wire.forwarded > forwarded, "the former owner to dial again")
        time.sleep(1)
    old.wait_role("standby")
    drain(ledger, far.port, "Q")
    assert (ledger.accepted, ledger.findings()) == (61, Findings())


def test_a_frozen_owner_is_replaced_where_the_server_tracks_no_activity(stack, make_bridge):
    server = stack.enter_context(Postgres())
    server.configure("track_activities", "off")
    database = server.new_database()
    nodes = [Node(stack, make_bridge, bus("B", ["Probe"]), database, [server]) for _ in range(2)]
    active, standby = wait_for_pair(nodes)
    time.sleep(6)  # Longer than a silent owner lasts.
    assert server.sql("SELECT epoch FROM busbridge.control", database=database) == "1"
    print(f"{fail_over(active, standby, 'frozen'):.1f} s")


def test_an_owner_whose_loop_hangs_leaves_the_store_to_the_standby(stack, make_bridge):
    server = stack.enter_context(Postgres())
    database = server.new_database()
    nodes = [Node(stack, make_bridge, bus("B", ["Probe"]), database, [server]) for _ in range(2)]
    active, standby = wait_for_pair(nodes)
    print(f"{fail_over(active, standby, 'hung'):.1f} s")
    assert "stopped serving for 6 s" in active.bridge.log()
