"""Each limit, met and then tried at ten times its value, under a memory cap."""

import os
import resource
import select
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import rawamqp as amqp
from harness import eventually
from linking import take
from rawamqp import Client, Raw, Refused, frame, message, section, source, target
from secure import MIB, capped, logged_in, memory, sanitized

BUS = "- {name: Bus, queues: [{name: Q}, {name: Check}]}"
CONNECTIONS = int(os.environ.get("BUSBRIDGE_TEST_CONNECTIONS", "300"))
CYCLES = int(os.environ.get("BUSBRIDGE_TEST_CYCLES", "10000"))


@pytest.fixture
def limited(make_bridge):
    """Makes a capped bridge with these limits, which must still serve when the test is over."""
    bridges = []

    def make(buses=BUS, listeners=({},), **limits):
        bridges.append(capped(make_bridge, buses, f"limits: {limits}", listeners=listeners))
        return bridges[-1]

    yield make
    for bridge in bridges:
        eventually(lambda bridge=bridge: bridge.json("connection", "list") == [])
        with logged_in(bridge, None) as client:
            assert client.drain(client.attach(source("Check"))) == []


def connect(bridge, **options):
    return logged_in(bridge, None, **options)


def nested(depth):
    value = b"\x45"
    for _ in range(depth - 1):
        value = amqp.encode([Raw(value)])
    return Raw(value)


def fill(client, bridge, count, size, durable=True):
    link = client.attach(target("Q"))
    for _ in range(count):
        client.send(link, message(bytes(size), durable=durable))
    assert bridge.depth("Q") == count


def flood(client, payload, count, patience=0.5, **options):
    """Sends without credit and without reading, until done, refused or no longer read."""
    client.socket.settimeout(patience)
    with suppress(TimeoutError, ConnectionError):
        for _ in range(count):
            client.transfer(0, payload, **options)


def test_message_size(limited):
    bridge = limited(message_size="8MiB")
    with connect(bridge) as client:
        link = client.attach(target("Q"))
        client.send(link, section(amqp.DATA, bytes(8 * MIB - 8)))
        with pytest.raises(Refused, match="message-size-exceeded"):
            client.send(link, message(bytes(80 * MIB)))
    assert bridge.depth("Q") == 1


def test_frame_size(limited):
    with connect(limited()) as client:
        client.write((10 * 65536).to_bytes(4, "big"), b"\2\0\0\0")
        assert "frame_size" in client.refusal().description


def test_nesting(limited):
    with connect(limited()) as client:
        link = client.attach(target("Q"))
        client.send(link, section(amqp.VALUE, nested(32)))
        for depth in (33, 320, 6000):
            with pytest.raises(Refused, match="nesting"):
                client.send(link, section(amqp.VALUE, nested(depth)))
        client.write(frame(amqp.FLOW, [0, 1, 0, 1, *[None] * 6, {"deep": nested(320)}]))
        assert "nesting" in client.refusal().description


def test_name_length(limited):
    bridge = limited()
    with connect(bridge, container="c" * 1024) as client:
        client.attach(target("topic://" + "t" * 1016), "n" * 1024)
    long = "x" * 10240
    for attempt in (
        lambda client: client.attach(target(f"topic://{long}")),
        lambda client: client.attach(source(f"topic://{long}")),
        lambda client: client.attach(target("Q"), long),
        lambda client: client.send(client.attach(target(None)), message(to=f"topic://{long}")),
        lambda client: connect(bridge, container=long),
    ):
        with connect(bridge) as client, pytest.raises(Refused, match="name_length"):
            attempt(client)


def test_selector_length(limited):
    with connect(limited(selector_length=1000)) as client:
        client.attach(source("Q", selector="a = 1".ljust(1000)))
        for address in ("Q", "topic://news"):
            with pytest.raises(Refused, match="selector_length"):
                client.attach(source(address, selector="a = 1".ljust(10000)))


def count_refusals(attempt, tries, limit):
    refusals = 0
    for number in range(tries):
        try:
            attempt(number)
        except Refused as refused:
            assert refused.condition == "amqp:resource-limit-exceeded"
            assert limit in refused.description
            refusals += 1
    return refusals


def test_connections(limited):
    bridge = limited(connections=10)
    with ExitStack() as stack:

        def hold(number):
            stack.enter_context(connect(bridge, container=str(number)))

        assert count_refusals(hold, 100, "connections") == 90


def test_links(limited):
    with connect(limited(links=10)) as client:
        for _ in range(10):
            client.attach(source("Q"))
        client.write(*(amqp.attach_frame(handle, source("Q")) for handle in range(10, 100)))
        assert "links" in client.refusal().description


@pytest.mark.parametrize(
    "terminus",
    [
        lambda number: source(f"topic://{number}"),
        lambda number: source(f"dsub://{number}"),
        lambda number: source(None, dynamic=True),
        lambda number: target(f"queue://{number}?busName=Far"),
    ],
)
def test_subscriptions_temporaries_and_transmission_queues(limited, terminus):
    buses = "- {name: Bus, queues: [{name: Check}], foreign_buses: [{name: Far, inbound: true}]}"
    with connect(limited(buses, subscriptions=10)) as client:

        def make(number):
            link = client.attach(terminus(number))
            if terminus(number).code == amqp.TARGET:
                client.send(link, message())

        assert count_refusals(make, 100, "subscriptions") == 90


def test_unsettled(limited):
    bridge = limited(unsettled=10)
    with connect(bridge) as client:
        fill(client, bridge, 100, 1)
        client.credit(client.attach(source("Q")), 100)
        for _ in range(10):
            client.expect(amqp.TRANSFER)
        with connect(bridge, container="other") as other:
            other.credit(other.attach(source("Q", browse=True)), 1)
            other.expect(amqp.TRANSFER)
        client.skipped.clear()
        client.attach(target("Check"))
        assert amqp.TRANSFER not in [got.code for got in client.skipped]
        client.write(frame(amqp.DISPOSITION, [True, 0, 0, True, amqp.Described(amqp.ACCEPTED, [])]))
        client.expect(amqp.TRANSFER)


@pytest.mark.parametrize(
    ("limit", "value", "size"),
    [("transaction_messages", 10, 1), ("transaction_size", "8MiB", 800000)],
)
def test_transaction_limits(limited, limit, value, size):
    bridge = limited(**{limit: value})
    with connect(bridge) as client:
        link, transaction = client.attach(target("Q")), client.declare()
        for _ in range(10):
            client.send(link, message(bytes(size)), transaction)
        for _ in range(90):
            with pytest.raises(Refused, match=limit):
                client.send(link, message(bytes(size)), transaction)
        with pytest.raises(Refused, match="transaction:rollback"):
            client.commit(transaction)
    assert bridge.depth("Q") == 0


def test_time_limits(limited):
    """All at once, as each takes real seconds."""
    bridge = limited(handshake_seconds=1, idle_seconds=1)
    patient = limited(transaction_seconds=1)
    openings = [
        b"",
        amqp.SASL_HEADER,
        amqp.SASL_HEADER + amqp.plain("a", "b"),
        amqp.AMQP_HEADER + amqp.open_frame()[:-1],
    ]
    with ExitStack() as stack:
        worker = stack.enter_context(connect(patient))
        transaction = worker.declare()
        worker.send(worker.attach(target("Q")), message(), transaction)
        silent = stack.enter_context(connect(bridge))
        stalled = [stack.enter_context(Client(bridge.port)) for _ in openings]
        for client, opening in zip(stalled, openings):
            client.write(opening)
        for client in stalled:
            client.wait_closed()
        assert "idle" in silent.refusal().description
        eventually(lambda: "transaction_seconds" in patient.log())
        with pytest.raises(Refused, match="transaction_seconds"):
            worker.commit(transaction)
    assert "handshake_seconds" in bridge.log()
    assert patient.depth("Q") == 0


@pytest.mark.parametrize("durable", [True, False])
def test_cache_memory(limited, durable):
    bridge = limited(cache_memory="8MiB")
    with connect(bridge) as client:
        fill(client, bridge, 400, MIB // 8, durable)
    assert bridge.json("status")["memory"] < 10 * MIB


def test_buffer_memory_bounds_partial_messages_across_connections(limited):
    """Together, 128 MiB are offered."""
    bridge = limited(buffer_memory="4MiB", message_size="8MiB")
    part = amqp.transfer_frame(0, 0, section(amqp.DATA, bytes(60000)), more=True)
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(bridge)) for _ in range(16)]
        unsent = {}
        for client in clients:
            client.attach(target("Q"))
            unsent[client.socket] = memoryview(part * 130)
        most = 0
        while unsent and (writable := select.select([], list(unsent), [], 1)[1]):
            for each in writable:
                unsent[each] = unsent[each][each.send(unsent[each]) :]
                if not unsent[each]:
                    del unsent[each]
            most = max(most, bridge.json("status")["memory"])
        assert 0 < most < 48 * MIB
        assert any(len(unsent.get(client.socket, b"")) == 0 for client in clients)
        with connect(bridge) as bystander:
            fill(bystander, bridge, 1, 100)


def test_total_memory_bounds_what_cannot_be_paged_out(limited):
    bridge = limited(total_memory="8MiB")
    with connect(bridge) as client:
        link, transaction = client.attach(target("Q")), client.declare()
        for _ in range(100):
            client.send(link, message(bytes(50000)), transaction)
        assert bridge.json("status")["memory"] > 100 * 50000
        with pytest.raises(Refused, match="total_memory"):
            for _ in range(100):
                client.send(link, message(bytes(50000)), transaction)
        assert bridge.json("status")["memory"] < 8 * MIB


def test_total_memory_bounds_links_and_connections(limited):
    bridge = limited(total_memory="8MiB")
    with connect(bridge) as greedy, connect(bridge) as other:
        link = other.attach(target("Q"))
        with pytest.raises(Refused, match="resource-limit-exceeded.*total_memory"):
            for _ in range(2000):
                greedy.attach(source("Check"))
        assert 4 * MIB <= bridge.json("status")["memory"] < 5 * MIB
        with pytest.raises(Refused, match="total_memory"):
            connect(bridge)
        other.send(link, message())
    eventually(lambda: bridge.json("status")["memory"] < MIB)


def test_total_memory_bounds_unsettled_deliveries(limited):
    bridge = limited(total_memory="16MiB", cache_memory="2MiB")
    bridge.cli("send", "Q", "x", "--count", 15000)
    with connect(bridge) as greedy:
        held = len(greedy.drain(greedy.attach(source("Q")), 15000))
        assert 5000 < held < 14000
        assert "total_memory" in " ".join(bridge.json("status")["problems"])
        bridge.cli("receive", "Q", "--count", 15000 - held, "--timeout", 60)


def test_free_disk_withholds_credit(limited):
    bridge = limited(free_disk=1 << 50)
    with connect(bridge) as client:
        client.write(amqp.attach_frame(0, target("Q")))
        client.expect(amqp.ATTACH)
        with pytest.raises(Refused, match="without credit"):
            client.send(0, message(durable=True))
    assert bridge.depth("Q") == 0


def test_a_sender_cannot_grant_itself_credit(limited):
    bridge = limited(free_disk=1 << 50)
    with connect(bridge) as client:
        client.write(amqp.attach_frame(0, target("Q")))
        client.expect(amqp.ATTACH)
        client.credit(0, 0, delivered=2**32 - 1000)
        with pytest.raises(Refused):
            client.send(0, message())


def test_hops(limited):
    buses = "- {name: B0, queues: [{name: Check}], foreign_buses: [{name: B1}, %s]}\n"
    buses = buses % "{name: B20, next_hop: B1}"
    for n in range(1, 19):
        foreign = f"[{{name: B{n + 1}}}, {{name: B20, next_hop: B{n + 1}}}]"
        buses += f"- {{name: B{n}, foreign_buses: {foreign}}}\n"
    buses += "- {name: B19, foreign_buses: [{name: B20}]}\n- {name: B20, queues: [{name: Q}]}"
    bridge = limited(buses, [{"bus": "B0"}], hops=2)
    with connect(bridge) as client:
        client.send(client.attach(target("Q?busName=B20")), message())
    eventually(lambda: bridge.depth("_SYSTEM.Exception.Destination", "B2") == 1)
    assert bridge.depth("Q") == 0


def test_a_sender_that_ignores_credit_hurts_only_itself(limited):
    bridge = limited()
    with connect(bridge) as rude, connect(bridge, container="polite") as polite:
        rude.attach(target("topic://nobody"))
        flood(rude, message(bytes(1000), durable=True), 30000)
        fill(polite, bridge, 3, 100)


def test_a_consumer_that_never_reads_hurts_only_itself(limited):
    bridge = limited()
    with connect(bridge) as deaf, connect(bridge, container="other") as other:
        deaf.credit(deaf.attach(source("Q")), 1_000_000)
        link = other.attach(target("Q"))
        for _ in range(200):
            other.send(link, message(bytes(MIB // 2), durable=True))
        other.credit(other.attach(source("Q")), 1)
        other.expect(amqp.TRANSFER)


@pytest.mark.parametrize("browse", [True, False], ids=["browsers", "consumers"])
def test_readers_that_stall_in_a_large_message_hold_up_no_other(limited, browse):
    """Held whole, their messages would pass the cap together."""
    count, size = 12, 8 * MIB
    bridge = limited(total_memory="80MiB")
    with ExitStack() as stack:
        reader = stack.enter_context(connect(bridge, container="reader"))
        fill(reader, bridge, 1 if browse else count + 1, size)
        for number in range(count):
            deaf = stack.enter_context(connect(bridge, container=str(number)))
            deaf.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            deaf.credit(deaf.attach(source("Q", browse=browse)), 1)
            deaf.expect(amqp.TRANSFER)
        reader.credit(reader.attach(source("Q")), 1)
        arrived = 0
        while arrived < size:
            arrived += len(reader.expect(amqp.TRANSFER).payload)
        assert len(bridge.json("connection", "list")) == count + 1
    assert bridge.depth("Q") == (1 if browse else count + 1)


def test_large_messages_that_pass_total_memory_together_all_arrive(limited):
    bridge, sizes = limited(total_memory="8MiB"), [3 * MIB + number for number in range(6)]
    with connect(bridge) as client:
        link = client.attach(target("Q"))
        for size in sizes:
            client.send(link, message(bytes(size), durable=True))
    connection = bridge.connect()
    receivers = [connection.create_receiver("Q", name=str(n), credit=0) for n in sizes]
    for receiver in receivers:
        receiver.link.flow(1)
    assert sorted(len(take(receiver, 1)[0].body) for receiver in receivers) == sizes
    connection.close()
    assert bridge.depth("Q") == 0


def test_sessions_with_shut_windows_hurt_only_their_connection(limited):
    bridge = limited()
    with connect(bridge) as deaf, connect(bridge, container="other") as other:
        for channel in range(1, 400):
            deaf.write(
                frame(amqp.BEGIN, [None, 0, 0, 1], channel=channel),
                amqp.attach_frame(0, source("topic://t"), channel=channel),
                frame(amqp.FLOW, [0, 0, 0, 1, 0, 0, 100], channel=channel),
            )
        eventually(lambda: len(bridge.json("subscription", "list")) == 399)
        reader = other.attach(source("topic://t"))
        other.send(other.attach(target("topic://t")), message(bytes(300_000)))
        assert sum(map(len, other.drain(reader))) > 300_000


def test_a_client_that_never_reads_its_answers_is_not_read_either(limited):
    bridge = limited()
    name = "n" * 1000
    cycle = amqp.attach_frame(0, source(name), name) + frame(amqp.DETACH, [0, True])
    with connect(bridge) as deaf:
        deaf.socket.settimeout(0.5)
        with pytest.raises((TimeoutError, ConnectionError)):
            for _ in range(2000):
                deaf.write(cycle * 100)
        with connect(bridge, container="other") as other:
            fill(other, bridge, 1, 100)


def process_state(bridge):
    return Path(f"/proc/{bridge.process.pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@pytest.mark.parametrize("known_at_start", [True, False])
def test_running_out_of_descriptors(make_bridge, known_at_start):
    bridge = make_bridge(BUS, start=False).start(wait=known_at_start is False)
    resource.prlimit(bridge.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    if known_at_start:
        bridge.wait_ready()
    with ExitStack() as stack:
        early = stack.enter_context(connect(bridge))
        for _ in range(100):
            stack.enter_context(Client(bridge.port))
        eventually(lambda: "descriptors" in bridge.log() or "open files" in bridge.log())
        eventually(lambda: process_state(bridge) == "S", "the process to sleep rather than spin")
        early.send(early.attach(target("Q")), message(durable=True))

    def serves():
        with suppress(EOFError, ConnectionError), connect(bridge):
            return True

    eventually(serves)


def test_many_connections(make_bridge):
    """BUSBRIDGE_TEST_CONNECTIONS=10000 is the full size, which must fit in 1 GiB."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    bridge = make_bridge(BUS, top="limits: {idle_seconds: 3600}")
    idle = memory(bridge)
    with ExitStack() as stack:
        for number in range(CONNECTIONS):
            client = stack.enter_context(connect(bridge, container=str(number)))
            client.credit(client.attach(source("Check")), 100)
            client.send(client.attach(target("Q")), message())
        used = memory(bridge)
        print(f"{CONNECTIONS} connections: {used / MIB:.0f} MiB")
        assert len(bridge.json("connection", "list")) == CONNECTIONS
    assert sanitized(bridge) or (used - idle) / CONNECTIONS < (1024 * MIB - idle) / 10000


def test_attach_and_detach_leave_memory_flat(limited):
    """BUSBRIDGE_TEST_CYCLES=1000000 is the full size."""
    bridge = limited()
    kinds = [source("Q"), target("Q"), source("topic://a/*"), source(None, dynamic=True)]
    kinds.append(source("Missing"))

    def cycle(client, start, count):
        for batch in range(start, start + count, 100):
            for n in range(batch, batch + 100):
                attach = amqp.attach_frame(0, kinds[n % len(kinds)], str(n))
                client.write(attach, frame(amqp.DETACH, [0, True]))
            for _ in range(100):
                client.expect(amqp.DETACH)
            client.skipped.clear()
        return memory(bridge)

    with connect(bridge) as client:
        warm = cycle(client, 0, 2000)
        after = cycle(client, 2000, CYCLES)
    print(f"{CYCLES} cycles: {warm / MIB:.1f} MiB, then {after / MIB:.1f} MiB")
    assert after - warm < (8 * MIB if sanitized(bridge) else MIB // 2)
