"""Store and forward between bridges: routes, replies, and what cannot be delivered."""

import random

import rawamqp as amqp
from harness import eventually, free_port
from ledger import Findings, Ledger, Producer, drain
from linking import (
    EXCEPTIONS,
    at,
    bodies,
    bus,
    link,
    reason,
    receive,
    send,
    to,
    wait_depth,
    wait_link,
)
from proton import Message, symbol


def receive_whole(port, address, count):
    """The bytes of each message, from its properties on."""
    messages, parts = [], []
    with amqp.Client(port) as client:
        client.credit(client.open().attach(amqp.source(address)), count)
        while len(messages) < count:
            got = client.expect(amqp.TRANSFER)
            parts.append(got.payload)
            if not got.fields[5]:
                whole = b"".join(parts)
                messages.append(whole[whole.index(b"\0\x53\x73") :])
                parts = []
    return messages


def test_a_backlog_crosses_by_priority_and_unchanged_after_a_kill(make_bridge):
    far = make_bridge(bus("B", ["Q", "Odd"]), start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    ledger = Ledger(size=64)
    with Producer(ledger, [near.port], "queue://Q?busName=B") as producer:
        producer.allow(100_000)
        producer.wait()

    ids = amqp.section(amqp.PROPERTIES, [b"\0\xff\1", None, None, None, None, b"\xfe\0"])
    odd = [
        ids + amqp.section(amqp.DATA, b"one") + amqp.section(amqp.DATA, b"") * 2,
        ids + amqp.section(amqp.DATA, b"x") + amqp.section(0x78, {amqp.Symbol("sum"): b"\1"}),
        ids + amqp.section(amqp.DATA, random.Random(1).randbytes(10_000_000)),
    ]
    with amqp.Client(near.port) as client:
        handle = client.open().attach(amqp.target("queue://Odd?busName=B"))
        for priority, bare in enumerate(odd):
            client.send(handle, amqp.section(amqp.HEADER, [True, amqp.ubyte(priority)]) + bare)
    near.kill()
    assert link(near.start(), "B")["depth"] == 100_003

    far.start()
    wait_link(near, "B", depth=0)
    assert drain(ledger, far.port, "Q") == ledger.accepted == 100_000
    assert ledger.findings() == Findings()
    assert ledger.arrived_priorities == bytearray(sorted(ledger.priorities, reverse=True))
    assert receive_whole(far.port, "Odd", 3) == odd[::-1]


def test_the_lane_itself_sends_by_priority(make_bridge):
    """The far queue has room for one, so it cannot be what sorts them."""
    far = make_bridge(bus("B", [{"name": "Q", "max_depth": 1}]), start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    priorities = [1, 9, 4, 0, 9, 4, 7]
    messages = [Message(n, priority=p, durable=True) for n, p in enumerate(priorities)]
    send(near.connect(), "queue://Q?busName=B", *messages)
    assert bodies(receive(far.start().connect(), "Q", 7)) == [1, 4, 6, 2, 5, 0, 3]


def test_a_reply_finds_its_way_back_over_two_hops(make_bridge):
    ports = {name: free_port() for name in "ABC"}
    routes = {
        "A": [at("B", ports["B"]), {"name": "C", "next_hop": "B"}],
        "B": [at("A", ports["A"]), at("C", ports["C"])],
        "C": [at("B", ports["B"]), {"name": "A", "next_hop": "B"}],
    }
    a, _, c = (make_bridge(bus(n, ["Q", "Replies"], routes[n]), port=ports[n]) for n in "ABC")
    asker, server = a.connect(), c.connect()
    temporary = asker.create_receiver(None, dynamic=True)

    for reply_to in ("Replies", temporary.link.remote_source.address):
        fields = {"priority": 8, "ttl": 600, "properties": {"n": 1}, "id": "request"}
        send(asker, "queue://Q?busName=C", "ping", reply_to=reply_to, **fields)
        (request,) = receive(server, "Q", 1)
        assert (request.priority, request.properties, request.id) == (8, {"n": 1}, "request")
        assert 0 < request.ttl <= 600
        assert request.reply_to.endswith("busName=A")
        assert not request.instructions
        send(server, request.reply_to, "pong")
    assert bodies(receive(asker, "Replies", 1)) == ["pong"]
    assert temporary.receive().body == "pong"
    assert c.depth("Replies") == 0
    assert link(a, "C")["state"] == "indirect"


def test_a_routing_loop_ends_in_an_exception_destination(make_bridge):
    port = free_port()
    b = make_bridge(bus("B", foreign=[at("A", port), {"name": "Z", "next_hop": "A"}]))
    a = make_bridge(bus("A", foreign=[to("B", b), {"name": "Z", "next_hop": "B"}]), port=port)
    send(a.connect(), "queue://Q?busName=Z", "round")
    holder = eventually(lambda: next((x for x in (a, b) if x.depth(EXCEPTIONS)), None))
    (dead,) = receive(holder.connect(), EXCEPTIONS, 1)
    assert (dead.body, reason(dead)[0]) == ("round", 43)


def test_the_hop_limit_holds(make_bridge):
    c = make_bridge(bus("C", ["Q"]), top="limits: {hops: 1}")
    b = make_bridge(bus("B", foreign=[to("C", c)]), top="limits: {hops: 1}")
    a = make_bridge(bus("A", foreign=[to("B", b), {"name": "C", "next_hop": "B"}]))
    send(a.connect(), "queue://Q?busName=C", "too far")
    holder = eventually(lambda: next((x for x in (b, c) if x.depth(EXCEPTIONS)), None))
    assert reason(receive(holder.connect(), EXCEPTIONS, 1)[0])[0] == 43
    assert c.depth("Q") == 0


def test_missing_refusing_and_full_destinations_hold_up_no_other(make_bridge):
    queues = ["Open", {"name": "Full", "max_depth": 3}, {"name": "Shut", "send_allowed": False}]
    far = make_bridge(bus("B", queues))
    near = make_bridge(bus("A", foreign=[to("B", far), {"name": "Z", "next_hop": "B"}]))
    client, consumer = near.connect(), far.connect()
    send(client, "queue://Full?busName=B", *range(40))
    for name in ("Missing", "Shut", "Open"):
        send(client, f"queue://{name}?busName=B", name)
    send(client, "queue://Q?busName=Z", "Lost")

    assert bodies(receive(consumer, "Open", 1)) == ["Open"]
    dead = {m.body: reason(m)[0] for m in receive(consumer, EXCEPTIONS, 3)}
    assert dead == {"Missing": 15, "Shut": 17, "Lost": 38}
    lanes = {lane["address"]: lane for lane in wait_link(near, "B", depth=37)["lanes"]}
    assert lanes["queue://Full?busName=B"]["state"] == "blocked"
    assert far.depth("Full") == 3
    assert bodies(receive(consumer, "Full", 40)) == list(range(40))
    assert far.depth(EXCEPTIONS) == near.depth(EXCEPTIONS) == 0


def test_two_links_that_race_for_a_full_queue_keep_their_order(make_bridge):
    far = make_bridge(bus("C", [{"name": "Q", "max_depth": 20}]), start=False)
    near = make_bridge(
        bus("A", foreign=[to("C", far)]) + bus("B", foreign=[to("C", far)]),
        listeners=[{"bus": "A"}, {"bus": "B"}],
    )
    for listener, name in enumerate("AB"):
        send(near.connect(listener), "queue://Q?busName=C", *([name, n] for n in range(100)))
    got = bodies(receive(far.start().connect(), "Q", 200))
    for name in "AB":
        assert [n for source, n in got if source == name] == list(range(100))


def test_more_lanes_than_a_connection_has_links_take_turns(make_bridge):
    names = [f"Q{n}" for n in range(9)]
    far = make_bridge(bus("B", names), top="limits: {links: 9}", start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]), top="limits: {links: 20}")
    client = near.connect()
    for name in names:
        send(client, f"queue://{name}?busName=B", name)
    far.start()
    wait_link(near, "B", depth=0)
    assert sum(row["depth"] for row in far.json("destination", "list")) == len(names)
    assert "limits.links" not in near.log()


def test_what_the_far_bridge_cannot_read_is_kept(make_bridge):
    far = make_bridge(bus("B", ["Q"]), top="limits: {message_size: 64KiB, nesting: 8}")
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    nested = "deep"
    for _ in range(12):
        nested = [nested]
    deep = Message("x", annotations={symbol("x-deep"): nested}, durable=True)
    send(near.connect(), "queue://Q?busName=B", "before", b"x" * 100_000, deep, "after")

    assert bodies(receive(far.connect(), "Q", 2)) == ["before", "after"]
    (large,) = receive(near.connect(), EXCEPTIONS, 1)
    assert len(large.body) == 100_000
    assert "at most 65536" in reason(large)[1]
    (unread,) = receive(far.connect(), EXCEPTIONS, 1)
    assert b"deep" in bytes(unread.body)
    assert "could not be read" in reason(unread)[1]


def test_a_message_expires_on_its_lane(make_bridge):
    far = make_bridge(bus("B", ["Q"]), start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    send(near.connect(), "queue://Q?busName=B", Message("stale", ttl=0.05), "fresh")
    wait_link(near, "B", depth=1)
    far.start()
    wait_depth(far, "Q", 1)
    assert bodies(receive(far.connect(), "Q", 1)) == ["fresh"]


def test_a_delayed_message_does_not_let_a_mark_pass_it(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    later = Message("later", durable=True, annotations={symbol("x-opt-delivery-time"): 2**41})
    send(near.connect(), "queue://Q?busName=B", later, "now")
    wait_link(near, "B", depth=0)
    assert far.depth("Q") == 2
    assert bodies(receive(far.connect(), "Q", 1)) == ["now"]
