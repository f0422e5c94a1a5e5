"""Follows docs/migration.md on Open Liberty, under load and with kills.

MIGRATION_ROUNDS sets how often the queue goes back and over again.
"""

import contextlib
import itertools
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from connectors import archive, wait_until_linked
from harness import BINARY, PATIENCE, ROOT, eventually
from jms_application import JmsError
from liberty import LibertyBus
from linking import EXCEPTIONS, bodies, receive, send, take, wait_depth
from proton import LinkException, Message, ProtonException
from proton.reactor import Container, DurableSubscription
from proton.utils import BlockingConnection

from peers.cache import run

ROUNDS = int(os.environ.get("MIGRATION_ROUNDS", "1"))
GUIDE = (ROOT / "docs/migration.md").read_text()
DESTINATIONS = """
    <queue id="NewOrders"/><queue id="Invoices"/><topicSpace id="Events"/>"""
PLACED, ALL_ORDERS = (f"topic://orders/{end}?topicSpace=Events" for end in ("placed", "/."))
PRIORITIES = (4, 9)
BURST, MOST = 10, 50_000


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


class Producer(threading.Thread):
    """Sends bursts of numbered messages. One that a kill interrupts is not repeated."""

    def __init__(self, first, send):
        super().__init__(daemon=True)
        self.first, self.send = first, send
        self.confirmed = []
        self.stopping = threading.Event()
        self.start()

    def run(self):
        for start in range(self.first, self.first + MOST, BURST):
            try:
                self.send(start)
                self.confirmed += range(start, start + BURST)
                rest = 0.05
            except (OSError, JmsError, ProtonException):
                rest = 0.2
            if self.stopping.wait(rest):
                return

    def send_more(self):
        goal = len(self.confirmed) + 5 * BURST
        eventually(lambda: len(self.confirmed) >= goal, "more load")

    def check(self, received):
        own = [number for number in received if self.first <= number < self.first + MOST]
        assert len(own) == len(set(own)), "doubled"
        assert set(self.confirmed) - set(own) == set(), "lost"
        for parity in range(len(PRIORITIES)):
            stream = [number for number in own if number % len(PRIORITIES) == parity]
            assert stream == sorted(stream), "out of order"


def amqp_sender(bridge, address):
    senders = []

    def send(start):
        connection, sender = senders.pop() if senders else (None, None)
        connection = connection or BlockingConnection(bridge.url, timeout=PATIENCE)
        sender = sender or connection.create_sender(address)
        deliveries = []
        for number in range(start, start + BURST):
            message = Message(b"", inferred=True, durable=True, id=f"order-{number}")
            message.priority = PRIORITIES[number % len(PRIORITIES)]
            message.properties = {"number": number}
            deliveries.append(sender.link.send(message))
        connection.wait(lambda: all(delivery.settled for delivery in deliveries))
        assert all(delivery.remote_state == delivery.ACCEPTED for delivery in deliveries)
        senders.append((connection, sender))

    return send


class Migration:
    def __init__(self, bridge, liberty):
        self.bridge, self.liberty, self.jms = bridge, liberty, liberty.application

    def shell(self, commands):
        path = f"{Path(BINARY).parent}:{os.environ['PATH']}"
        names = {"SERVER": str(self.liberty.home), "BUSBRIDGE_CONFIG": "busbridge.yaml"}
        env = self.bridge.env | names | {"PATH": path}
        return run("sh", "-ec", commands, cwd=self.bridge.folder, env=env)

    @contextlib.contextmanager
    def editing(self):
        """The file's bus, which is applied afterwards."""
        file = yaml.safe_load(self.bridge.config.read_text())
        yield file["buses"][0]
        self.bridge.config.write_text(yaml.safe_dump(file))
        self.bridge.cli("config", "apply")

    def change_line(self, queue, old, new):
        text = self.bridge.config.read_text()
        line = rf"(name: {queue}\n(?: +\w+: .*\n)*? +){old}: Legacy"
        changed, count = re.subn(line, rf"\1{new}: Legacy", text)
        assert count == 1
        self.bridge.config.write_text(changed)
        self.bridge.cli("config", "apply")

    def status(self):
        command = "busbridge migration status --json || [ $? = 1 ]"
        return yaml.safe_load(self.shell(command))

    def row(self, name):
        return next(row for row in self.status()["destinations"] if row["name"] == name)

    def wait_for(self, name, **wanted):
        eventually(lambda: wanted.items() <= self.row(name).items(), f"{name} to show {wanted}")

    def kill_bridge(self):
        self.bridge.kill()
        self.bridge.start()

    def consume(self, address, count, client=None, name=None):
        container = Container()
        container.container_id = client or container.container_id
        connection = self.bridge.connect(container=container)
        options = DurableSubscription() if name else None
        receiver = connection.create_receiver(address, name=name, options=options, credit=100)
        numbers = [message.properties["number"] for message in take(receiver, count)]
        connection.close()
        self.bridge.cli("link", "start", "Legacy")  # A change, so the acknowledgements are synced.
        return numbers


def install(migration):
    """Steps 1 and 2, on a running Java EE 7 server."""
    bridge, liberty = migration.bridge, migration.liberty
    importing, installing = blocks("sh")[:2]
    migration.shell(importing)
    for file in (bridge.config, bridge.folder / "busbridge-connector.properties"):
        file.write_text(file.read_text().replace(":5672", f":{bridge.port}"))
    (bridge.folder / "busbridge-connector-javax.war").symlink_to(archive("javax.war"))
    bridge.start()
    migration.shell(installing)
    wait_until_linked(bridge)
    assert "CWWKZ0009I" not in liberty.log(), "the application was stopped"


def move_under_load(migration):
    bridge, jms = migration.bridge, migration.jms
    audit, stays = (f"durable:{name}:{ALL_ORDERS}" for name in ("audit", "stays"))
    for subscription in (audit, stays):
        jms.waiting(subscription)
    bridge.cli("subscription", "create", "fresh", ALL_ORDERS, "--client-id", "new")

    def jms_sender(name):
        return lambda start: jms.produce(name, start, BURST, priorities=PRIORITIES)

    senders = [amqp_sender(bridge, "NewOrders"), jms_sender("queue:NewOrders")]
    senders += [amqp_sender(bridge, PLACED), jms_sender(f"topic:{PLACED}")]
    producers = list(map(Producer, itertools.count(0, MOST), senders))

    def more_load():
        for producer in producers:
            producer.send_more()

    more_load()
    orders, audited = jms.drain("queue:NewOrders", 30), jms.drain(audit, 30)
    with pytest.raises(LinkException, match="hosted on bus 'Legacy'"):
        bridge.connect().create_receiver("NewOrders")

    migration.change_line("NewOrders", "hosted_on", "moved_from")
    migration.shell(blocks("sh")[3])
    migration.kill_bridge()
    for step in range(ROUNDS):
        more_load()
        orders += migration.consume("NewOrders", 30)
        audited += migration.consume(ALL_ORDERS, 30, "shop", "audit")

        migration.change_line("NewOrders", "moved_from", "hosted_on")
        migration.kill_bridge()
        migration.wait_for("NewOrders", phase="away")
        more_load()
        orders += jms.drain("queue:NewOrders", 30)

        migration.change_line("NewOrders", "hosted_on", "moved_from")
        if step % 3 == 0:
            migration.liberty.kill()
            producers[0].send_more()
            assert "not connected" in migration.status()["unseen"][0]
            migration.liberty.start()
        migration.wait_for("NewOrders", phase="here")
    more_load()

    for producer in producers:
        producer.stopping.set()
    for producer in producers:
        producer.join()
    migration.wait_for("Events", in_transit=0)
    for name in ("NewOrders", "shop##audit", "Events"):
        migration.wait_for(name, old_depth=0, in_transit=0)
    orders += migration.consume("NewOrders", migration.row("NewOrders")["depth"])
    audited += migration.consume(ALL_ORDERS, migration.row("shop##audit")["depth"], "shop", "audit")
    depth = bridge.json("subscription", "show", "fresh")["depth"]
    fresh = migration.consume(ALL_ORDERS, depth, "new", "fresh")
    stayed = jms.drain(stays, 2 * MOST, wait_ms=0)

    print([len(producer.confirmed) for producer in producers], "confirmed")
    for producer in producers[:2]:
        producer.check(orders)
    for producer, received in itertools.product(producers[2:], (audited, fresh, stayed)):
        producer.check(received)


def go_back_past_busy_producers(migration):
    """Each commits without a rest, so that one is always sending."""
    jms, count = migration.jms, 1500
    migration.change_line("Invoices", "hosted_on", "moved_from")
    migration.wait_for("Invoices", phase="here")
    batches = {0: 1, MOST: 1, 2 * MOST: 3}
    with ThreadPoolExecutor(len(batches)) as pool:
        sending = [
            pool.submit(jms.produce, "queue:Invoices", first, count * batch, batch=batch)
            for first, batch in batches.items()
        ]
        eventually(lambda: migration.bridge.depth("Invoices") > 30, "a backlog")
        migration.change_line("Invoices", "moved_from", "hosted_on")
        migration.wait_for("Invoices", phase="away")
        for producer in sending:
            producer.result()
    received = jms.drain("queue:Invoices", MOST, wait_ms=0)
    for first, batch in batches.items():
        own = [number for number in received if first <= number < first + MOST]
        assert own == list(range(first, first + count * batch))


def go_back_with_requests(migration):
    """Their replies will name the ids that the requesters were given."""
    jms, queue, ids, back = migration.jms, "queue:Invoices", [], threading.Event()

    def ask():
        while not back.is_set() and len(ids) < 900:
            ids.extend(jms.send(queue, {"text": "?", "reply_to": "queue:Default.Queue"}))

    migration.change_line("Invoices", "hosted_on", "moved_from")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        eventually(lambda: migration.bridge.depth("Invoices") > 0, "a backlog")
        migration.change_line("Invoices", "moved_from", "hosted_on")
        migration.wait_for("Invoices", phase="away")
        back.set()
        asking.result()
    for old, new, phase in (
        ("hosted_on", "moved_from", "here"),
        ("moved_from", "hosted_on", "away"),
    ):
        migration.change_line("Invoices", old, new)
        migration.wait_for("Invoices", phase=phase)
    assert [request["id"] for request in jms.waiting(queue)] == ids


def check_history(bridge):
    """These orders went to the old bus, came over with the move, and were consumed later."""
    for order in ("order-40", "order-42"):
        accepted, forwarded = bridge.json("history", order)[:2]
        assert (accepted["event"], forwarded["event"]) == ("accepted", "forwarded")
        assert forwarded["next_bus"] == "Legacy"
        by_their_id = bridge.json("history", forwarded["next_id"])
        assert [(event["event"], event["message_id"]) for event in by_their_id][:3] == [
            ("accepted", order),
            ("forwarded", order),
            ("accepted", forwarded["next_id"]),
        ]


def make_safe(migration):
    bridge, jms = migration.bridge, migration.jms
    jms.send("queue:Invoices", {"text": "poison"})
    assert jms.call("fail", "queue:Invoices", count=5, wait_ms=PATIENCE * 1000) == 5
    jms.send("queue:Invoices", {"text": "later", "delay": 3_600_000, "ttl": 0})
    jms.call("listen", "queue:Invoices")
    assert migration.status()["reasons"] == [
        "queue 'Default.Queue' still sends to 'Legacy'",
        "queue 'Invoices' still sends to 'Legacy'",
        "queue 'Invoices' has 1 message on 'Legacy', 1 of them delayed",
        "queue 'Invoices' has 1 consumer on 'Legacy'",
        "queue '_SYSTEM.Exception.Destination' has 1 message on 'Legacy'",
        "subscription 'shop##stays' exists only on 'Legacy'",
    ]
    assert "Not safe" in bridge.cli("migration", "status", status=1).stdout

    jms.call("unlisten", "queue:Invoices")
    jms.call("unsubscribe", f"durable:stays:{ALL_ORDERS}")
    for queue in ("Default.Queue", "Invoices"):
        migration.change_line(queue, "hosted_on", "moved_from")
    with migration.editing() as bus:
        bus["foreign_buses"][0] |= yaml.safe_load(blocks("yaml")[1])
    wait_depth(bridge, EXCEPTIONS, 1)
    bridge.cli("message", "replay", "--force")
    assert bodies(receive(bridge.connect(), "Invoices", 1)) == ["poison"]
    only_delayed = ["queue 'Invoices' has 1 message on 'Legacy', 1 of them delayed"]
    eventually(lambda: migration.status()["reasons"] == only_delayed, "only the delayed message")

    jms.call("purge", "queue:Invoices")
    assert "Safe to stop" in bridge.cli("migration", "status").stdout


def test_a_running_application_moves_over(make_bridge, tmp_path):
    bridge = make_bridge("[]", start=False)
    with LibertyBus(tmp_path / "liberty", DESTINATIONS, web="servlet-3.1") as liberty:
        migration = Migration(bridge, liberty)
        install(migration)
        move_under_load(migration)
        check_history(bridge)
        go_back_past_busy_producers(migration)
        go_back_with_requests(migration)
        make_safe(migration)

        with migration.editing() as bus:
            del bus["foreign_buses"]
            for destination in bus["queues"] + bus["topic_spaces"]:
                destination.pop("moved_from", None)
                destination.pop("shared_with", None)
        eventually(lambda: bridge.json("link", "list") == [], "the link to finish")
    send(bridge.connect(), "Invoices", "last")
    assert bodies(receive(bridge.connect(), "Invoices", 1)) == ["last"]
