"""The address rules, on the wire."""

import itertools

import pytest
from messaging import Asking, Taker, rejection, send, sender
from proton import Message, byte, int32, symbol, ubyte, ulong
from proton.reactor import Copy, Selector
from proton.utils import LinkDetached

BUSES = """
- name: A
  queues: [{name: N}, {name: Urgent, default_priority: 8}]
  topic_spaces: [{name: S}]
  aliases:
    - {name: Near, target: Nearer}
    - {name: Nearer, target: N}
    - {name: Far, target: N, target_bus: B}
  foreign_buses: [{name: B}]
  foreign_destinations: [{name: Picks, bus: B, default_priority: 7}]
- name: B
  queues: [{name: N, default_priority: 2}, {name: Picks}]
"""
LISTENERS = [{"bus": "A"}, {"bus": "A", "dialect": "mqlight"}]


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES, listeners=LISTENERS)


def annotated(kind, **fields):
    return Message(annotations=None if kind is None else {symbol("x-opt-jms-dest"): kind}, **fields)


@pytest.mark.parametrize("listener, default", [(0, "queue"), (1, "topic")])
def test_the_first_row_that_says_something_wins(bridge, listener, default):
    watching, sending = bridge.connect(), bridge.connect(listener)
    takers = {"queue": Taker(watching, "N"), "topic": Taker(watching, "topic://N")}
    expected = {"queue": [], "topic": []}
    kinds = [None, "queue", "topic"]
    conflicts = 0

    def written(kind):
        return f"{kind}://N" if kind else "N"

    for capability, target in itertools.product(kinds, [*kinds, "anonymous"]):
        anonymous = target == "anonymous"
        address = None if anonymous else written(target)
        link = sender(sending, address, Asking(*filter(None, [capability])))
        assert link.link.remote_target.address == address
        conflicts += bool(capability and target and target != capability)
        for annotation, to in itertools.product(kinds, kinds):
            case = repr((capability, target, annotation, to))
            number = annotation and byte(annotation == "topic")
            link.send(annotated(number, address=written(to), body=case))
            winner = capability or (not anonymous and target) or annotation or to or default
            expected[winner].append(case)

    assert {kind: taker.bodies() for kind, taker in takers.items()} == expected
    assert bridge.log().count("the capability wins") == conflicts


def test_the_annotation_may_be_any_integer_type(bridge):
    connection = bridge.connect()
    taker = Taker(connection, "topic://N")
    send(connection, "N", *(annotated(kind(1), body="t") for kind in (byte, ubyte, int32, ulong)))
    assert taker.bodies() == ["t"] * 4


def test_a_sources_capability_beats_its_prefix(bridge):
    connection = bridge.connect()
    queue = Taker(connection, "topic://N", Asking("queue"))
    topic = Taker(connection, "queue://N", Asking("topic"))
    send(connection, "N", "q")
    send(connection, "topic://N", "t")
    assert (queue.bodies(), topic.bodies()) == (["q"], ["t"])
    assert queue.link.remote_source.address == "topic://N"
    assert bridge.log().count("the capability wins") == 2


@pytest.mark.parametrize("kind, prefix", [("queue", "#P2P/QTMP/"), ("topic", "#P2P/TTMP/")])
def test_a_temporary_destination_is_its_creators_and_ends_with_its_link(bridge, kind, prefix):
    creator, other = bridge.connect(), bridge.connect()
    link = sender(creator, None, Asking(f"temporary-{kind}", dynamic=True))
    address = link.link.remote_target.address
    assert address.startswith(prefix)
    taker = Taker(creator, address)
    send(other, address, "by target")
    send(other, None, *(annotated(byte(n), address=address, body=n) for n in range(4)))
    assert taker.bodies() == ["by target", 0, 1, 2, 3]
    with pytest.raises(LinkDetached, match="only the connection that made"):
        Taker(other, address)
    taker.leave(closed=True)
    link.close()
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        sender(other, address)


def test_aliases_buses_and_properties(bridge):
    here, there = bridge.connect(), bridge.connect(virtual_host="B")
    local, far, picks = Taker(here, "Near"), Taker(there, "N"), Taker(there, "Picks")
    space = Taker(here, "topic://a//.?topicSpace=S")
    send(here, "queue://N?busName=A&priority=9&timeToLive=600000", "local")
    send(here, "Far", "far")
    send(here, "Picks?busName=B", "described")
    send(here, "topic://a/b?topicSpace=S", "spaced")
    send(here, "topic://a/b", "default space")

    (message,) = local.take()
    assert (message.body, message.priority) == ("local", 9)
    assert 0 < message.ttl <= 600
    assert space.bodies() == ["spaced"]
    for taker, want in [(far, ("far", 2)), (picks, ("described", 7))]:
        taker.link.flow(1)
        there.wait(lambda taker=taker: taker.arrived)
        assert (taker.arrived[0].body, taker.arrived[0].priority) == want


def test_default_priority_leaves_jms_messages_at_four(bridge):
    connection = bridge.connect()
    jms = Message(body="jms", annotations={symbol("x-opt-jms-msg-type"): byte(5)})
    send(connection, "Urgent", jms, Message(body="plain"))
    taken = Taker(connection, "Urgent").take()
    assert [(m.body, m.priority) for m in taken] == [("plain", 8), ("jms", 4)]


def test_bad_addresses_are_refused_with_their_cause(bridge):
    connection = bridge.connect()
    for address, condition, cause in [
        ("queue://Gone", "amqp:not-found", "no queue 'Gone'"),
        ("queue://N?busName=Z", "amqp:not-found", "no foreign bus 'Z'"),
        ("topic://t?topicSpace=Gone", "amqp:not-found", "no topic space 'Gone'"),
        ("topic://a/*", "amqp:invalid-field", "wildcard"),
        ("queue://N?priority=high", "amqp:invalid-field", "priority"),
    ]:
        with pytest.raises(LinkDetached, match=f"{condition}.*{cause}"):
            sender(connection, address)
        got = rejection(sender(connection, None), Message(address=address))
        assert got.name == condition
        assert cause in got.description

    assert rejection(sender(connection, "Gone"), Message()).name == "amqp:not-found"
    assert "no 'to'" in rejection(sender(connection, None), Message()).description
    for address, cause in [("Gone", "no queue"), ("Far", "cannot consume")]:
        with pytest.raises(LinkDetached, match=cause):
            Taker(connection, address)
    send(connection, "N", "still up")


def test_a_queue_name_may_hold_slashes_after_its_prefix(make_bridge):
    connection = make_bridge("- {name: A, queues: [{name: Q/first}]}").connect()
    topic = Taker(connection, "queue://Q/first", Asking("topic"))
    send(connection, "queue://Q/first", "q")
    sender(connection, "queue://Q/first", Asking("topic")).send(Message("t"))
    assert (Taker(connection, "queue://Q/first").bodies(), topic.bodies()) == (["q"], ["t"])
    with pytest.raises(LinkDetached, match=r"amqp:not-found.*\?busName="):
        sender(connection, "queue://QM1/first")


@pytest.mark.parametrize(
    "address, asking, kind",
    [
        ("dsub://a/b", Asking(), "dsub"),
        ("dsub://a/b", Asking("topic"), "temporary"),
        ("dsub://a/b", Asking("topic", durable=True), "durable"),
        ("a/b", Asking("temporary-topic"), "temporary"),
        ("topic://a/b", Asking("temporary-topic", durable=True), "temporary"),
    ],
)
def test_a_capability_decides_the_kind_of_subscription(bridge, address, asking, kind):
    connection = bridge.connect()
    taker = Taker(connection, address, asking)
    sender(connection, "a/b", Asking("temporary-topic")).send(Message("m"))
    assert taker.bodies() == ["m"]
    assert [row["kind"] for row in bridge.json("subscription", "list")] == [kind]
    taker.leave(closed=False)
    assert len(bridge.json("subscription", "list")) == (kind != "temporary")


def test_a_source_may_name_its_temporary_queue(bridge):
    creator, other, elsewhere = bridge.connect(), bridge.connect(), bridge.connect(virtual_host="B")
    temporary = Asking("temporary-queue")
    taker, shadow = Taker(creator, "my/replies", temporary), Taker(creator, "N", temporary)
    assert taker.link.remote_source.address == "my/replies"
    sender(other, "my/replies", temporary).send(Message("by capability"))
    send(other, "queue://my/replies", "by name")
    send(other, "N", "for the real queue")
    assert (taker.bodies(), shadow.bodies()) == (["by capability", "by name"], [])
    with pytest.raises(LinkDetached, match="only the connection that made"):
        Taker(other, "my/replies", temporary)
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        sender(elsewhere, "my/replies", temporary)
    taker.leave(closed=True)
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        sender(other, "my/replies", temporary)


def test_not_in_and_not_like_select_only_strings(bridge):
    connection = bridge.connect()
    send(connection, "N", *(Message(body=p, properties={"p": p}) for p in (int32(1), "a", "b")))
    for selector in ("p NOT IN ('a')", "p NOT LIKE 'a'"):
        assert Taker(connection, "N", Selector(selector), Copy()).bodies() == ["b"]
