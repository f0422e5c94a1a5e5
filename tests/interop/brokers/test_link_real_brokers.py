"""Push and pull with RabbitMQ, Artemis and ActiveMQ Classic themselves."""

import contextlib
import functools
import time
import uuid

import pytest
import rawamqp as amqp
from activemq import ActiveMQ
from harness import BINARY, PATIENCE, eventually, free_port
from ledger import Findings, Ledger, Producer, Proxy, drain
from linking import (
    EXCEPTIONS,
    bodies,
    bus,
    link,
    reason,
    receive,
    send,
    take,
    to,
    wait_depth,
    wait_error,
    wait_link,
    wait_problem,
)
from mock_brokers import IbmMq
from proton import Message, int32, symbol
from proton.utils import BlockingConnection

from peers.artemis import Artemis
from peers.rabbitmq import RabbitMQ
from peers.released import released_binary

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


def foreign_bus(broker, through=None, **more):
    if broker.kind == "rabbitmq":
        secret = broker.folder / "secret"
        secret.write_text(broker.password)
        more |= {"user": broker.user, "password_file": str(secret)}
    return to("Remote", through or broker, kind=broker.kind, **more)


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
    bridge = make_bridge(bus("A", ["Q"], [foreign_bus(broker, pull=[{"from": "in", "to": "Q"}])]))
    sent = samples()
    with client_of(broker) as client:
        send(bridge.connect(), "queue://out box?busName=Remote", *sent)
        address = out.replace(" ", "%20") if broker.kind == "rabbitmq" else out
        assert_intact(receive(client, address, 3), sent)
        send(client, into, *sent)
        assert_intact(receive(bridge.connect(), "Q", 3), sent)


@on()
def test_nothing_is_lost_across_kills_of_either_side(broker, make_bridge):
    """Messages go out to the broker and are pulled back from it."""
    broker.create_queue("round")
    ledger = Ledger()
    bridge = make_bridge(
        bus("A", ["Q"], [foreign_bus(broker, pull=[{"from": "round", "to": "Q"}])])
    )
    with Producer(ledger, [bridge.port], "queue://round?busName=Remote") as producer:
        for victim in (bridge, broker, bridge):
            before = bridge.depth("Q")
            producer.allow(1500)
            eventually(lambda before=before: bridge.depth("Q") > before)
            victim.kill()
            victim.start()
            producer.wait()
    wait_link(bridge, "Remote", depth=0)
    eventually(lambda: drain(ledger, bridge.port, "Q") >= 0 and ledger.findings().lost == 0)
    assert ledger.accepted > 1500
    assert ledger.findings().damaged == bridge.depth(EXCEPTIONS) == 0


@on("artemis", "activemq")
def test_a_topic_is_pulled_through_a_durable_subscription(broker, make_bridge):
    if broker.kind == "artemis":
        broker.create_topic("news")
    pull = [{"from": "topic://news", "to": "topic://?topicSpace=Default.Topic.Space"}]
    bridge = make_bridge(bus("A", foreign=[foreign_bus(broker, pull=pull)]))

    def subscribe():
        return bridge.connect().create_receiver("dsub://news", name="kept", credit=5)

    subscribe().close()
    eventually(lambda: link(bridge, "Remote")["pulls"][0]["state"] == "up")
    bridge.stop()
    with client_of(broker) as client:
        send(client, "news" if broker.kind == "artemis" else "topic://news", "while away")
    send(bridge.start().connect(), "topic://news?busName=Remote", "there and back")
    subscriber = subscribe()
    assert [subscriber.receive().body for _ in range(2)] == ["while away", "there and back"]


@on("rabbitmq", "artemis")
def test_a_missing_or_full_queue_holds_up_no_other(broker, make_bridge):
    limit = {"x-max-length": 5, "x-overflow": "reject-publish"}
    full = broker.create_queue(
        "Full", **({"arguments": limit} if broker.kind == "rabbitmq" else {})
    )
    fine = broker.create_queue("Fine")
    bridge = make_bridge(bus("A", foreign=[foreign_bus(broker)]))
    send(bridge.connect(), "queue://Missing?busName=Remote", "missing")
    for number in range(12):
        send(bridge.connect(), "queue://Full?busName=Remote", number)
    wait_problem(bridge, "queue://Full")
    send(bridge.connect(), "queue://Fine?busName=Remote", "fine")

    wait_problem(bridge, "queue://Missing")
    late = broker.create_queue("Missing")
    with client_of(broker) as client:
        assert bodies(receive(client, fine, 1)) == ["fine"]
        assert bodies(receive(client, full, 12)) == list(range(12))
        assert bodies(receive(client, late, 1)) == ["missing"]
    assert bridge.depth(EXCEPTIONS) == 0


@on("rabbitmq")
def test_rabbitmq_topics(broker, make_bridge):
    broker.create_queue("bound", topic="fx.eur")
    pulls = [{"from": "bound", "to": "Q"}, {"from": "topic://fx.eur", "to": "Q"}]
    bridge = make_bridge(bus("A", ["Q"], [foreign_bus(broker, pull=pulls, virtual_host="/")]))
    wait_error(bridge, "Remote", "bind one to 'fx.eur'")
    send(bridge.connect(), "topic://fx.eur?busName=Remote", "routed")
    send(bridge.connect(), "topic://fx.usd?busName=Remote", "unroutable")
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["routed"]
    wait_link(bridge, "Remote", depth=0)
    assert bridge.depth(EXCEPTIONS) == 0


@on("artemis")
def test_artemis_takes_each_message_once(broker, make_bridge):
    broker.create_queue("once")
    ledger = Ledger()
    with Proxy(broker.port) as proxy:
        bridge = make_bridge(bus("A", ["Q"], [foreign_bus(broker, proxy)]))
        for victim in (None, bridge, broker):
            with Producer(ledger, [bridge.port], "queue://once?busName=Remote") as producer:
                producer.allow(1)
                producer.wait()
                wait_link(bridge, "Remote", depth=0)
                proxy.deafen()
                producer.allow(200)
                producer.wait()
            eventually(lambda: broker.depth("once") == len(ledger))
            if victim:
                victim.kill()
                victim.start()
            proxy.cut()
        wait_link(bridge, "Remote", depth=0)
    assert broker.depth("once") == ledger.accepted == 603

    bridge.configure(bus("A", ["Q"], [foreign_bus(broker, pull=[{"from": "once", "to": "Q"}])]))
    bridge.cli("config", "apply")
    wait_depth(bridge, "Q", 603)
    drain(ledger, bridge.port, "Q")
    assert ledger.findings() == Findings()


def raw(*sections):
    return amqp.section(amqp.HEADER, [True]) + b"".join(sections)


BODY = amqp.section(amqp.VALUE, "odd")
ADAPTED = {
    "no body": raw(amqp.section(amqp.PROPERTIES, ["odd"])),
    "from IBM MQ": IbmMq.made_by_mq("odd", "OUT"),
}
REFUSED = {
    "a number as annotation key": raw(amqp.section(0x72, {7: 7}), BODY),
    "too large": raw(amqp.section(amqp.DATA, bytes(17 << 20))),
}


@on()
@pytest.mark.parametrize("odd", ADAPTED | REFUSED)
def test_one_odd_message_harms_no_other(broker, make_bridge, odd):
    name = f"odd{list(ADAPTED | REFUSED).index(odd)}"
    queue, address = broker.create_queue(name), f"queue://{name}?busName=Remote"
    bridge = make_bridge(bus("A", foreign=[foreign_bus(broker)]))
    bridge.cli("link", "stop", "Remote")
    send(bridge.connect(), address, *range(5))
    with amqp.Client(bridge.port) as client:
        client.send(client.open().attach(amqp.target(address)), (ADAPTED | REFUSED)[odd])
    send(bridge.connect(), address, *range(5, 10))
    bridge.cli("link", "start", "Remote")
    wait_link(bridge, "Remote", depth=0)

    arrived = []
    with client_of(broker) as client:
        receiver = client.create_receiver(queue, credit=20)
        while 9 not in arrived:
            arrived += bodies(take(receiver, 1))
    plain = [body for body in arrived if isinstance(body, int)]
    assert list(dict.fromkeys(plain)) == list(range(10))
    assert len(plain) <= 12
    assert len(arrived) - len(plain) + bridge.depth(EXCEPTIONS) == 1
    assert odd in REFUSED or bridge.depth(EXCEPTIONS) == 0


@on("rabbitmq", "artemis")
def test_a_backlog_waits_while_its_queue_is_missing(broker, make_bridge):
    broker.create_queue("gone")
    bridge = make_bridge(bus("A", foreign=[foreign_bus(broker)]))
    send(bridge.connect(), "queue://gone?busName=Remote", "before")
    wait_link(bridge, "Remote", depth=0)
    broker.delete_queue("gone")
    if broker.kind == "artemis":
        bridge.stop()
        bridge.start()
    send(bridge.connect(), "queue://gone?busName=Remote", *range(200))
    wait_problem(bridge, "queue://gone")
    time.sleep(1.5)  # Several more attempts.
    with client_of(broker) as client:
        assert bodies(receive(client, broker.create_queue("gone"), 200)) == list(range(200))
    assert bridge.depth(EXCEPTIONS) == 0


@on()
def test_delay_and_expiry_hold_on_the_broker(broker, make_bridge):
    queue = broker.create_queue("timed")
    bridge = make_bridge(bus("A", foreign=[foreign_bus(broker)]))

    def delayed(body, due):
        return Message(
            body, durable=True, annotations={symbol("x-opt-delivery-time"): int(due * 1000)}
        )

    due = time.time() + 2
    expiring = Message("now", durable=True, expiry_time=due + 600)
    send(
        bridge.connect(),
        "queue://timed?busName=Remote",
        delayed("never", due + 3600),
        delayed("due", due),
        expiring,
    )
    with client_of(broker) as client:
        got = {message.body: message for message in receive(client, queue, 2)}
    assert got.keys() == {"now", "due"}
    assert time.time() >= due - 0.001
    assert 0 < got["now"].ttl <= 602


@on()
def test_request_and_reply_both_ways(broker, make_bridge):
    asks, answers, inbox = (broker.create_queue(name) for name in ("asks", "answers", "inbox"))
    bridge = make_bridge(
        bus("A", ["Q", "Other"], [foreign_bus(broker, pull=[{"from": "inbox", "to": "Q"}])])
    )
    here = bridge.connect()
    with client_of(broker) as there:
        temporary = here.create_receiver(None, dynamic=True)
        for reply_to in ("Q", "Other", temporary.link.remote_source.address):
            send(here, "queue://asks?busName=Remote", "ping", reply_to=reply_to)
            send(there, receive(there, asks, 1)[0].reply_to, "pong")
            reply = temporary.receive() if "#" in reply_to else receive(here, reply_to, 1)[0]
            assert reply.body == "pong"

        send(there, inbox, "ping", reply_to=answers)
        send(here, receive(here, "Q", 1)[0].reply_to, "pong")
        assert bodies(receive(there, answers, 1)) == ["pong"]


@on("artemis", "activemq")
def test_a_removed_pull_takes_its_subscription_along(broker, make_bridge):
    topic = broker.create_topic("brief") if broker.kind == "artemis" else "topic://brief"
    pulling = bus("A", ["Q"], [foreign_bus(broker, pull=[{"from": "topic://brief", "to": "Q"}])])
    bridge = make_bridge(pulling)
    eventually(lambda: link(bridge, "Remote")["pulls"][0]["state"] == "up")
    bridge.stop()
    with client_of(broker) as client:
        send(client, topic, "left behind")
        bridge.configure(bus("A", ["Q"]))
        bridge.start()
        eventually(lambda: not bridge.json("link", "list"))
        bridge.configure(pulling)
        bridge.cli("config", "apply")
        eventually(lambda: link(bridge, "Remote")["pulls"][0]["state"] == "up")
        send(client, topic, "new")
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["new"]


@on()
def test_the_hop_limit_ends_a_loop_through_two_bridges(broker, make_bridge):
    for name in ("ping", "pong"):
        broker.create_queue(name)
    bridges = [
        make_bridge(
            bus(
                name,
                foreign=[
                    foreign_bus(broker, pull=[{"from": a, "to": f"queue://{b}?busName=Remote"}])
                ],
            )
        )
        for name, a, b in (("A", "ping", "pong"), ("B", "pong", "ping"))
    ]
    send(bridges[0].connect(), "queue://ping?busName=Remote", "round")
    holder = eventually(lambda: next((one for one in bridges if one.depth(EXCEPTIONS)), None))
    assert reason(receive(holder.connect(), EXCEPTIONS, 1)[0])[0] == 43


@on("artemis")
@pytest.mark.parametrize("way", ["the old link", "resend"])
def test_artemis_gets_no_repeat_through_a_change_to_next_hop(broker, make_bridge, way):
    name = way.replace(" ", "-")
    queue, address = broker.create_queue(name), f"queue://{name}?busName=Remote"
    binary = BINARY if way == "resend" else released_binary()
    hub = make_bridge(bus("Hub", foreign=[foreign_bus(broker)]), binary=binary)
    with Proxy(broker.port) as proxy, client_of(broker) as client:
        bridge = make_bridge(bus("A", foreign=[to("Hub", hub), foreign_bus(broker, proxy)]))
        send(bridge.connect(), address, 0)
        wait_link(bridge, "Remote", depth=0)
        proxy.deafen()
        send(bridge.connect(), address, 1, 2)
        assert bodies(receive(client, queue, 3)) == [0, 1, 2]
        bridge.kill()
        if way == "resend":
            proxy.far_port = free_port()
        bridge.configure(bus("A", foreign=[to("Hub", hub), {"name": "Remote", "next_hop": "Hub"}]))
        send(bridge.start().connect(), address, 3)
        if way == "resend":
            bridge.cli("link", "resend", "Remote", "--force")
        wait_link(bridge, "Remote", state="indirect", depth=0)
        send(bridge.connect(), address, 4)
        assert bodies(receive(client, queue, 2)) == [3, 4]
