"""Order, outcomes, lifetimes and attributes of a queue, also across crashes."""

import random
import time

import pytest
from harness import eventually
from messaging import Taker, flush, rejection, send, sender, settle
from proton import Delivery, Message, symbol
from proton.reactor import AtMostOnce, Copy, Selector
from proton.utils import LinkDetached

BUSES = """
- name: A
  queues:
    - {name: Q}
    - {name: Twice, max_failed_deliveries: 2, exception_destination: Dead}
    - {name: Dead}
    - {name: Small, max_depth: 2}
    - {name: Strict, strict_order: true, max_failed_deliveries: 2}
    - {name: Solo, receive_exclusive: true}
    - {name: Paused, receive_allowed: false}
    - {name: Kept, delivery_mode: persistent}
    - {name: Fleeting, delivery_mode: nonpersistent}
    - {name: Onward, forward_routing_path: [Dead, Q]}
"""
SMALL_MEMORY = "limits: {cache_memory: 1MiB}"


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES, top=SMALL_MEMORY)


def crash(bridge):
    bridge.kill()
    return bridge.start().connect()


@pytest.mark.parametrize("durable", [True, False])
def test_priority_then_arrival_holds_for_a_backlog_larger_than_the_cache(bridge, durable):
    priorities = random.Random(1).choices(range(12), k=1500)
    connection = bridge.connect()
    padding = {"padding": "x" * 4000}
    send(
        connection,
        "Q",
        *(
            Message(body=n, priority=p, durable=durable, properties=padding)
            for n, p in enumerate(priorities)
        ),
    )
    if durable:
        connection = crash(bridge)
    order = sorted(range(len(priorities)), key=lambda n: -min(priorities[n], 9))
    assert Taker(connection, "Q").bodies() == order


def test_what_is_not_durable_ends_with_the_process_even_if_it_was_paged_out(bridge):
    connection = bridge.connect()
    send(connection, "Q", *(Message(body=b"x" * 50000) for _ in range(100)), "durable")
    send(connection, "Kept", Message(body="kept"))
    send(connection, "Fleeting", "gone")
    connection = crash(bridge)
    found = {name: Taker(connection, name).bodies() for name in ("Q", "Kept", "Fleeting")}
    assert found == {"Q": ["durable"], "Kept": ["kept"], "Fleeting": []}


def test_unsettled_messages_return_to_their_place(bridge):
    connection = bridge.connect()
    send(connection, "Q", *range(6))
    first = Taker(connection, "Q")
    settle(first.take(4)[1])
    first.leave(closed=True)
    again = Taker(connection, "Q").take()
    assert [(m.body, m.delivery_count) for m in again] == [(n, 0) for n in (0, 2, 3, 4, 5)]


def test_a_clean_close_makes_acknowledgements_last(bridge):
    connection = bridge.connect()
    send(connection, "Q", *range(4))
    assert Taker(connection, "Q").bodies(2) == [0, 1]
    assert [m.body for m in Taker(connection, "Q", AtMostOnce()).take(1)] == [2]
    connection.close()
    assert Taker(crash(bridge), "Q").bodies() == [3]


def test_failures_are_counted_across_a_crash_and_end_in_a_dead_letter(bridge):
    connection = bridge.connect()
    send(connection, "Twice", Message(body="bad", durable=True, properties={"own": 1}))
    taker = Taker(connection, "Twice")
    settle(taker.take()[0], Delivery.RELEASED)
    flush(connection)
    settle(taker.take()[0], Delivery.MODIFIED, failed=True)
    connection.close()

    connection = crash(bridge)
    (message,) = Taker(connection, "Twice").take()
    assert message.delivery_count == 1
    settle(message, Delivery.MODIFIED, failed=True)
    connection.close()

    connection = crash(bridge)
    assert Taker(connection, "Twice").take() == []
    (letter,) = Taker(connection, "Dead").take()
    assert (letter.body, letter.properties["own"]) == ("bad", 1)
    assert letter.properties["JMS_IBM_ExceptionReason"] == 35
    assert letter.properties["JMS_IBM_ExceptionProblemDestination"] == "Twice"


def test_rejected_and_undeliverable_here(bridge):
    connection = bridge.connect()
    send(connection, "Q", "rejected", "elsewhere", "fine")
    taker = Taker(connection, "Q")
    rejected, elsewhere = taker.take(2)
    settle(rejected, Delivery.REJECTED)
    settle(elsewhere, Delivery.MODIFIED, failed=True, undeliverable=True)
    flush(connection)
    assert taker.bodies() == ["fine"]
    assert [(m.body, m.delivery_count) for m in Taker(connection, "Q").take()] == [("elsewhere", 1)]
    assert bridge.depth("_SYSTEM.Exception.Destination") == 1


def test_messages_expire_while_the_bridge_is_stopped_and_are_counted(bridge):
    messages = [Message(body=ttl, ttl=ttl, durable=True) for ttl in (0.2, 1000)]
    send(bridge.connect(), "Q", *messages)
    bridge.kill()
    time.sleep(0.25)
    (message,) = Taker(bridge.start().connect(), "Q").take()
    assert message.body == 1000
    assert message.ttl <= 999.75

    send(bridge.connect(), "Small", Message(ttl=0.05))
    eventually(lambda: bridge.json("destination", "show", "Small")["expired"] == 1)


def test_a_delayed_message_waits_through_a_crash_and_holds_up_nothing(bridge):
    def delayed(body, seconds):
        at = {symbol("x-opt-delivery-time"): int((time.time() + seconds) * 1000)}
        return Message(body=body, durable=True, annotations=at)

    soon = delayed("soon", 0.5)
    send(bridge.connect(), "Q", delayed("late", 3600), "now", soon)
    taker = Taker(crash(bridge), "Q")
    assert taker.bodies(1) == ["now"]
    assert eventually(taker.bodies) == ["soon"]
    assert time.time() * 1000 >= soon.annotations["x-opt-delivery-time"]
    assert bridge.depth("Q") >= 1


def test_selectors_and_browsers_reach_behind_a_paged_backlog(bridge):
    backlog = [Message(body=n, durable=True, correlation_id=f"c{n}") for n in range(3000)]
    send(bridge.connect(), "Q", *backlog, Message(body="red", durable=True, properties={"n": 1}))
    connection = crash(bridge)
    assert Taker(connection, "Q", Copy()).bodies() == [*range(3000), "red"]
    assert Taker(connection, "Q", Selector("n > 0")).bodies() == ["red"]
    assert Taker(connection, "Q", Selector("JMSCorrelationID = 'c2990'")).bodies() == [2990]
    with pytest.raises(LinkDetached, match="amqp:invalid-field"):
        Taker(connection, "Q", Selector("n >"))


def test_a_group_stays_with_one_consumer_and_holds_up_no_other(bridge):
    connection = bridge.connect()
    send(connection, "Q", *(Message(body=f"{g}{n}", group_id=g) for n in range(3) for g in "ab"))
    first, second = Taker(connection, "Q"), Taker(connection, "Q")
    assert first.bodies(1) == ["a0"]
    assert second.bodies() == ["b0", "b1", "b2"]
    assert first.bodies(1) == ["a1"]
    first.leave(closed=True)
    assert second.bodies() == ["a2"]


def test_attributes(bridge):
    connection = bridge.connect()
    send(connection, "Small", 1, 2)
    assert rejection(sender(connection, "Small"), Message()).name == "amqp:resource-limit-exceeded"

    send(connection, "Onward", "routed")
    assert Taker(connection, "Q").bodies() == ["routed"]

    takers = {name: Taker(connection, name) for name in ("Solo", "Strict", "Paused")}
    for name in ("Solo", "Strict"):
        with pytest.raises(LinkDetached, match="one consumer at a time"):
            Taker(connection, name)
    send(connection, "Strict", "first", "second")
    for _ in range(2):
        (message,) = takers["Strict"].take(1)
        assert message.body == "first"
        settle(message, Delivery.MODIFIED, failed=True)
        flush(connection)
    assert takers["Strict"].bodies() == ["second"]

    send(connection, "Paused", "held")
    assert takers["Paused"].bodies() == []
    bridge.cli("destination", "update", "Paused", "--receive-allowed", "true")
    assert takers["Paused"].bodies() == ["held"]


def test_heartbeats_keep_an_idle_client_connected(bridge):
    connection = bridge.connect(heartbeat=2)
    transport = connection.conn.transport
    frames = transport.frames_input
    connection.wait(lambda: transport.frames_input >= frames + 3)
    send(connection, "Q", "alive")
