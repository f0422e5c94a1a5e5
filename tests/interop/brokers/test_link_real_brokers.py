"""Push and pull with RabbitMQ, Artemis and ActiveMQ Classic themselves."""

import contextlib
import functools
import time
import uuid

import pytest
from activemq import ActiveMQ
from harness import PATIENCE, eventually
from ledger import Findings, Ledger, Producer, Proxy, drain
from linking import (
    EXCEPTIONS,
    bodies,
    bus,
    link,
    reason,
    receive,
    send,
    to,
    wait_depth,
    wait_error,
    wait_link,
)
from proton import Message, int32
from proton.utils import BlockingConnection

from peers.artemis import Artemis
from peers.rabbitmq import RabbitMQ

FULL_ADDRESS = {
    "addressSettings.Full.maxSizeMessages": 5,
    "addressSettings.Full.addressFullMessagePolicy": "FAIL",
}
PRODUCTS = {
    "rabbitmq": RabbitMQ,
    "artemis": lambda folder: Artemis(folder, FULL_ADDRESS),
    "activemq": ActiveMQ,
}


@pytest.fixture(scope="module")
def start_once(tmp_path_factory):
    with contextlib.ExitStack() as running:

        @functools.cache
        def start(kind):
            peer = running.enter_context(PRODUCTS[kind](tmp_path_factory.mktemp(kind)))
            peer.kind = kind
            return peer

        yield start


@pytest.fixture
def broker(request, start_once):
    return start_once(request.param)


def on(*kinds):
    return pytest.mark.parametrize("broker", kinds or PRODUCTS, indirect=True)


def far_bus(broker, through=None, **more):
    if broker.kind == "rabbitmq":
        secret = broker.folder / "secret"
        secret.write_text(broker.password)
        more |= {"user": broker.user, "password_file": str(secret)}
    return to("Far", through or broker, kind=broker.kind, **more)


def client_of(broker):
    login = {"user": "guest", "password": "guest", "allow_insecure_mechs": True}
    options = login if broker.kind == "rabbitmq" else {}
    return contextlib.closing(BlockingConnection(broker.url, timeout=PATIENCE, **options))


def samples():
    common = {
        "durable": True,
        "ttl": 600,
        "expiry_time": int(time.time()) + 600,
        "subject": "order",
        "correlation_id": "c-1",
        "content_type": "text/plain",
        "group_id": "g",
        "properties": {"text": "é", "number": int32(7), "flag": True, "real": 1.5},
    }
    return [
        Message("téxt", id="ID:own", priority=9, **common),
        Message(bytes(range(256)) * 2000, inferred=True, id=uuid.uuid4(), priority=9, **common),
        Message({"key": [1, None]}, id=b"\0\xff", priority=2, **common),
    ]


def assert_intact(got, sent):
    fields = ["id", "priority", "durable", "subject", "correlation_id", "content_type", "group_id"]
    assert len(got) == len(sent)
    for after, before in zip(got, sent):
        assert [getattr(after, f) for f in fields] == [getattr(before, f) for f in fields]
        assert after.body == before.body
        assert before.properties.items() <= after.properties.items()
        assert 0 < after.ttl <= 600
        assert abs(after.expiry_time - before.expiry_time) < PATIENCE


@on()
def test_messages_are_intact_each_way(broker, make_bridge):
    out, into = broker.create_queue("out box"), broker.create_queue("in")
    bridge = make_bridge(bus("A", ["Q"], [far_bus(broker, pull=[{"from": "in", "to": "Q"}])]))
    sent = samples()
    with client_of(broker) as client:
        send(bridge.connect(), "queue://out box?busName=Far", *sent)
        address = out.replace(" ", "%20") if broker.kind == "rabbitmq" else out
        assert_intact(receive(client, address, 3), sent)
        send(client, into, *sent)
        assert_intact(receive(bridge.connect(), "Q", 3), sent)


@on()
def test_nothing_is_lost_across_kills_of_either_side(broker, make_bridge):
    """Messages go out to the broker and are pulled back from it."""
    broker.create_queue("round")
    ledger = Ledger()
    bridge = make_bridge(bus("A", ["Q"], [far_bus(broker, pull=[{"from": "round", "to": "Q"}])]))
    with Producer(ledger, [bridge.port], "queue://round?busName=Far") as producer:
        for victim in (bridge, broker, bridge):
            before = bridge.depth("Q")
            producer.allow(1500)
            eventually(lambda before=before: bridge.depth("Q") > before)
            victim.kill()
            victim.start()
            producer.wait()
    wait_link(bridge, "Far", depth=0)
    eventually(lambda: drain(ledger, bridge.port, "Q") >= 0 and ledger.findings().lost == 0)
    assert ledger.accepted > 1500
    assert ledger.findings().damaged == bridge.depth(EXCEPTIONS) == 0


@on("artemis", "activemq")
def test_a_topic_is_pulled_through_a_durable_subscription(broker, make_bridge):
    if broker.kind == "artemis":
        broker.create_topic("news")
    pull = [{"from": "topic://news", "to": "topic://?topicSpace=Default.Topic.Space"}]
    bridge = make_bridge(bus("A", foreign=[far_bus(broker, pull=pull)]))

    def subscribe():
        return bridge.connect().create_receiver("dsub://news", name="kept", credit=5)

    subscribe().close()
    eventually(lambda: link(bridge, "Far")["pulls"][0]["state"] == "up")
    bridge.stop()
    with client_of(broker) as client:
        send(client, "news" if broker.kind == "artemis" else "topic://news", "while away")
    send(bridge.start().connect(), "topic://news?busName=Far", "there and back")
    subscriber = subscribe()
    assert [subscriber.receive().body for _ in range(2)] == ["while away", "there and back"]


@on("rabbitmq", "artemis")
def test_a_missing_or_full_queue_holds_up_no_other(broker, make_bridge):
    limit = {"x-max-length": 5, "x-overflow": "reject-publish"}
    full = broker.create_queue(
        "Full", **({"arguments": limit} if broker.kind == "rabbitmq" else {})
    )
    fine = broker.create_queue("Fine")
    bridge = make_bridge(bus("A", foreign=[far_bus(broker)]))
    send(bridge.connect(), "queue://Missing?busName=Far", "missing")
    for number in range(12):
        send(bridge.connect(), "queue://Full?busName=Far", number)
    wait_error(bridge, "Far", "lane")
    send(bridge.connect(), "queue://Fine?busName=Far", "fine")

    (dead,) = receive(bridge.connect(), EXCEPTIONS, 1)
    assert (dead.body, reason(dead)[0]) == ("missing", 15)
    assert link(bridge, "Far")["depth"] > 0
    with client_of(broker) as client:
        assert bodies(receive(client, fine, 1)) == ["fine"]
        assert bodies(receive(client, full, 12)) == list(range(12))
    assert bridge.depth(EXCEPTIONS) == 0


@on("rabbitmq")
def test_rabbitmq_topics(broker, make_bridge):
    broker.create_queue("bound", topic="fx.eur")
    pulls = [{"from": "bound", "to": "Q"}, {"from": "topic://fx.eur", "to": "Q"}]
    bridge = make_bridge(bus("A", ["Q"], [far_bus(broker, pull=pulls, virtual_host="/")]))
    wait_error(bridge, "Far", "bind one to 'fx.eur'")
    send(bridge.connect(), "topic://fx.eur?busName=Far", "routed")
    send(bridge.connect(), "topic://fx.usd?busName=Far", "unroutable")
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["routed"]
    assert "no queue is bound" in reason(receive(bridge.connect(), EXCEPTIONS, 1)[0])[1]


@on("artemis")
def test_artemis_takes_each_message_once(broker, make_bridge):
    broker.create_queue("once")
    ledger = Ledger()
    with Proxy(broker.port) as proxy:
        bridge = make_bridge(bus("A", ["Q"], [far_bus(broker, proxy)]))
        for victim in (None, bridge, broker):
            with Producer(ledger, [bridge.port], "queue://once?busName=Far") as producer:
                producer.allow(1)
                producer.wait()
                wait_link(bridge, "Far", depth=0)
                proxy.deafen()
                producer.allow(200)
                producer.wait()
            eventually(lambda: broker.depth("once") == len(ledger))
            if victim:
                victim.kill()
                victim.start()
            proxy.cut()
        wait_link(bridge, "Far", depth=0)
    assert broker.depth("once") == ledger.accepted == 603

    bridge.configure(bus("A", ["Q"], [far_bus(broker, pull=[{"from": "once", "to": "Q"}])]))
    bridge.cli("config", "apply")
    wait_depth(bridge, "Q", 603)
    drain(ledger, bridge.port, "Q")
    assert ledger.findings() == Findings()
