"""Store and forward between bridges: routes, replies, and what cannot be delivered."""

import random

import pytest
import rawamqp as amqp
from harness import eventually, free_port
from ledger import Findings, Ledger, Producer, Proxy, drain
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
    wait_problem,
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
    remote = make_bridge(bus("B", ["Q", "Odd"]), start=False)
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    ledger = Ledger(size=64)
    with Producer(ledger, [local.port], "queue://Q?busName=B") as producer:
        producer.allow(100_000)
        producer.wait()

    ids = amqp.section(amqp.PROPERTIES, [b"\0\xff\1", None, None, None, None, b"\xfe\0"])
    odd = [
        ids + amqp.section(amqp.DATA, b"one") + amqp.section(amqp.DATA, b"") * 2,
        ids + amqp.section(amqp.DATA, b"x") + amqp.section(0x78, {amqp.Symbol("sum"): b"\1"}),
        ids + amqp.section(amqp.DATA, random.Random(1).randbytes(10_000_000)),
    ]
    with amqp.Client(local.port) as client:
        handle = client.open().attach(amqp.target("queue://Odd?busName=B"))
        for priority, bare in enumerate(odd):
            client.send(handle, amqp.section(amqp.HEADER, [True, amqp.ubyte(priority)]) + bare)
    local.kill()
    assert link(local.start(), "B")["depth"] == 100_003

    remote.start()
    wait_link(local, "B", depth=0)
    assert drain(ledger, remote.port, "Q") == ledger.accepted == 100_000
    assert ledger.findings() == Findings()
    assert ledger.arrived_priorities == bytearray(sorted(ledger.priorities, reverse=True))
    assert receive_whole(remote.port, "Odd", 3) == odd[::-1]


def test_the_transmission_queue_itself_sends_by_priority(make_bridge):
    """The remote queue has room for one, so it cannot be what sorts them."""
    remote = make_bridge(bus("B", [{"name": "Q", "max_depth": 1}]), start=False)
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    priorities = [1, 9, 4, 0, 9, 4, 7]
    messages = [Message(n, priority=p, durable=True) for n, p in enumerate(priorities)]
    send(local.connect(), "queue://Q?busName=B", *messages)
    assert bodies(receive(remote.start().connect(), "Q", 7)) == [1, 4, 6, 2, 5, 0, 3]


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
    remote = make_bridge(bus("B", queues))
    local = make_bridge(bus("A", foreign=[to("B", remote), {"name": "Z", "next_hop": "B"}]))
    client, consumer = local.connect(), remote.connect()
    send(client, "queue://Full?busName=B", *range(40))
    for name in ("Missing", "Shut", "Open"):
        send(client, f"queue://{name}?busName=B", name)
    send(client, "queue://Q?busName=Z", "Lost")

    assert bodies(receive(consumer, "Open", 1)) == ["Open"]
    dead = {m.body: reason(m)[0] for m in receive(consumer, EXCEPTIONS, 3)}
    assert dead == {"Missing": 15, "Shut": 17, "Lost": 38}
    queues = {queue["address"]: queue for queue in wait_link(local, "B", depth=37)["lanes"]}
    assert queues["queue://Full?busName=B"]["state"] == "blocked"
    assert remote.depth("Full") == 3
    assert bodies(receive(consumer, "Full", 40)) == list(range(40))
    assert remote.depth(EXCEPTIONS) == local.depth(EXCEPTIONS) == 0


def test_two_links_that_race_for_a_full_queue_keep_their_order(make_bridge):
    remote = make_bridge(bus("C", [{"name": "Q", "max_depth": 20}]), start=False)
    local = make_bridge(
        bus("A", foreign=[to("C", remote)]) + bus("B", foreign=[to("C", remote)]),
        listeners=[{"bus": "A"}, {"bus": "B"}],
    )
    for listener, name in enumerate("AB"):
        send(local.connect(listener), "queue://Q?busName=C", *([name, n] for n in range(100)))
    got = bodies(receive(remote.start().connect(), "Q", 200))
    for name in "AB":
        assert [n for source, n in got if source == name] == list(range(100))


def test_more_queues_than_a_connection_has_links_share_them(make_bridge):
    names = [f"Q{n}" for n in range(9)]
    remote = make_bridge(bus("B", names), top="limits: {links: 9}", start=False)
    local = make_bridge(bus("A", foreign=[to("B", remote)]), top="limits: {links: 20}")
    client = local.connect()
    for name in names:
        send(client, f"queue://{name}?busName=B", name)
    remote.start()
    wait_link(local, "B", depth=0)
    assert sum(row["depth"] for row in remote.json("destination", "list")) == len(names)
    assert "limits.links" not in local.log()


def test_what_the_foreign_bridge_cannot_read_is_kept(make_bridge):
    remote = make_bridge(bus("B", ["Q"]), top="limits: {message_size: 64KiB, nesting: 8}")
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    nested = "deep"
    for _ in range(12):
        nested = [nested]
    deep = Message("x", annotations={symbol("x-deep"): nested}, durable=True)
    send(local.connect(), "queue://Q?busName=B", "before", b"x" * 100_000, deep, "after")

    assert bodies(receive(remote.connect(), "Q", 2)) == ["before", "after"]
    (large,) = receive(local.connect(), EXCEPTIONS, 1)
    assert len(large.body) == 100_000
    assert "at most 65536" in reason(large)[1]
    (unread,) = receive(remote.connect(), EXCEPTIONS, 1)
    assert b"deep" in bytes(unread.body)
    assert "could not be read" in reason(unread)[1]


def test_expiry_is_counted_beyond_the_transmission_queue(make_bridge):
    remote = make_bridge(bus("B", ["Q"]), start=False)
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    send(local.connect(), "queue://Q?busName=B", Message("stale", ttl=0.05), "fresh")
    wait_link(local, "B", depth=1, expired=1)
    assert bodies(receive(remote.start().connect(), "Q", 1)) == ["fresh"]
    wait_link(local, "B", lanes=[], expired=1)
    assert local.json("status")["expired"] == 1


def test_blocked_queues_make_way_for_others(make_bridge):
    full = [{"name": f"Q{n}", "max_depth": 1} for n in range(3)]
    remote = make_bridge(bus("B", [*full, "Open"]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]), top="limits: {links: 8}")
    for queue in full:
        send(local.connect(), f"queue://{queue['name']}?busName=B", 1, 2)
    send(local.connect(), "queue://Open?busName=B", "through")
    assert bodies(receive(remote.connect(), "Open", 1)) == ["through"]


@pytest.mark.parametrize("restart", [False, True], ids=["applied", "restarted"])
@pytest.mark.parametrize("late", [False, True], ids=["unanswered", "still on its way"])
def test_once_only_holds_when_a_direct_link_becomes_indirect(make_bridge, restart, late):
    c = make_bridge(bus("C", ["Q"]))
    b = make_bridge(bus("B", foreign=[to("C", c)]))
    address = "queue://Q?busName=C"
    with Proxy(c.port) as proxy:
        a = make_bridge(bus("A", foreign=[to("B", b), to("C", proxy)]))
        send(a.connect(), address, 0)
        wait_link(a, "C", depth=0)
        proxy.stall(1.5) if late else proxy.deafen()
        send(a.connect(), address, *range(1, 50))
        if not late:
            wait_depth(c, "Q", 50)
        if restart:
            a.kill()
        a.configure(bus("A", foreign=[to("B", b), {"name": "C", "next_hop": "B"}]))
        a.start() if restart else a.cli("config", "apply")
        send(a.connect(), address, 50)
        wait_link(a, "C", depth=0, state="indirect")
        eventually(lambda: not proxy.flows)
    assert bodies(receive(c.connect(), "Q", 51)) == list(range(51))
    wait_link(b, "C", depth=0)
    assert c.depth("Q") == 0


@pytest.mark.parametrize("way_out", ["it returns", "resend"])
def test_messages_in_doubt_at_a_bypassed_hop_wait_for_its_marks(make_bridge, way_out):
    c = make_bridge(bus("C", ["Q", "Other"]))
    b, d = (make_bridge(bus(name, foreign=[to("C", c)])) for name in "BD")
    address, via_b = "queue://Q?busName=C", {"name": "C", "next_hop": "B"}
    with Proxy(b.port) as proxy:
        a = make_bridge(bus("A", foreign=[to("B", proxy), to("D", d), via_b]))
        send(a.connect(), address, 0)
        wait_link(a, "C", depth=0)
        proxy.deafen()
        send(a.connect(), address, 1, 2)
        wait_depth(c, "Q", 3)
        a.kill()
        b.stop()
        a.configure(bus("A", foreign=[{"name": "B", "next_hop": "D"}, to("D", d), via_b]))
        send(a.start().connect(), address, 3)
        a.stop()
        send(a.start().connect(), "queue://Other?busName=C", "not held up")
        wait_depth(c, "Other", 1)
        assert "some of 3 waiting messages" in wait_problem(a, "'link resend'")
        assert c.depth("Q") == 3

        a.cli("link", "resend", "B", "--force") if way_out == "resend" else b.start()
        wait_link(a, "B", state="indirect", depth=0)
    wanted = [0, 1, 2, 1, 2, 3] if way_out == "resend" else [0, 1, 2, 3]
    assert bodies(receive(c.connect(), "Q", len(wanted))) == wanted
    assert "no message waits" in a.cli("link", "resend", "B", "--force", status=2).stderr
    assert a.json("status")["problems"] == []


def test_a_link_that_becomes_indirect_still_removes_its_proxy(make_bridge):
    space = {"topic_spaces": [{"name": "S"}]}
    c = make_bridge(bus("C", **space))
    mapped = to("C", c, topic_space_mappings=[{"remote": "S", "local": "S"}])
    a = make_bridge(bus("A", foreign=[mapped], **space))
    eventually(lambda: c.json("subscription", "list"))
    c.stop()
    routes = [{"name": "B", "inbound": True}, {"name": "C", "next_hop": "B"}]
    a.configure(bus("A", foreign=routes, **space))
    a.cli("config", "apply")
    wait_problem(a, "has yet to remove 1 of its subscriptions")
    c.start()
    wait_link(a, "C", state="indirect")
    assert c.json("subscription", "list") == []


def test_a_link_that_becomes_direct_again_loses_nothing(make_bridge):
    c = make_bridge(bus("C", ["Q"]))
    b = make_bridge(bus("B", foreign=[to("C", c)]))
    direct = bus("A", foreign=[to("B", b), to("C", c)])
    a = make_bridge(direct)
    b.cli("link", "stop", "C")
    send(a.connect(), "queue://Q?busName=C", "first")
    wait_link(a, "C", depth=0)
    c.stop()
    send(a.connect(), "queue://Q?busName=C", "by way of B")
    a.configure(bus("A", foreign=[to("B", b), {"name": "C", "next_hop": "B"}]))
    a.cli("config", "apply")
    wait_link(b, "C", depth=1)
    c.start()
    a.configure(direct)
    a.cli("config", "apply")
    send(a.connect(), "queue://Q?busName=C", "direct")
    wait_depth(c, "Q", 2)
    b.cli("link", "start", "C")
    assert bodies(receive(c.connect(), "Q", 3)) == ["first", "direct", "by way of B"]


def test_a_delayed_message_does_not_let_a_mark_pass_it(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    later = Message("later", durable=True, annotations={symbol("x-opt-delivery-time"): 2**41})
    send(local.connect(), "queue://Q?busName=B", later, "now")
    wait_link(local, "B", depth=0)
    assert remote.depth("Q") == 2
    assert bodies(receive(remote.connect(), "Q", 1)) == ["now"]


def test_messages_in_doubt_are_moved_off_a_link_only_on_request(make_bridge):
    remote = make_bridge(bus("B", ["Q", "R"]))
    with Proxy(remote.port) as proxy:
        local = make_bridge(bus("A", ["Here"], [to("B", proxy)]))
        send(local.connect(), "queue://Q?busName=B", "confirmed")
        wait_link(local, "B", depth=0)
        proxy.deafen()
        send(local.connect(), "queue://Q?busName=B", "in doubt")
        wait_depth(remote, "Q", 2)
        local.cli("link", "stop", "B")
    send(local.connect(), "queue://R?busName=B", "never sent")
    local.kill()
    move = ["message", "move", "--link", "B", "--to", "Here", "--force"]
    refused = local.start().cli(*move, status=2).stderr
    assert "moved 1 and left 1" in refused and "--in-doubt" in refused
    local.cli(*move, "--in-doubt")
    assert bodies(receive(local.connect(), "Here", 2)) == ["never sent", "in doubt"]


def test_a_message_shows_the_buses_that_it_has_left(make_bridge):
    c = make_bridge(bus("C", ["Q"]))
    b = make_bridge(bus("B", foreign=[to("C", c)]))
    a = make_bridge(bus("A", foreign=[to("B", b), {"name": "C", "next_hop": "B"}]))
    send(a.connect(), "queue://Q?busName=C", "far")
    wait_depth(c, "Q", 1)
    (row,) = c.json("message", "list", "Q")
    assert c.json("message", "show", "Q", "--id", row["id"])["via"] == "A, B"
