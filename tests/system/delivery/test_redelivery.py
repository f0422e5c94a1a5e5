"""What becomes of messages when a consumer crashes or hangs, or the bridge does."""

import time

import pytest
import rawamqp as amqp
from consuming import FAIL, Consumer, numbers, put
from harness import eventually
from messaging import Taker, send, settle
from proton import Delivery, Message

DEAD = "_SYSTEM.Exception.Destination"
BUSES = """
- name: A
  queues:
    - {name: Q}
    - {name: Once, max_failed_deliveries: 1}
    - {name: Later, redelivery_delay_seconds: 3600}
    - {name: Strict, strict_order: true, redelivery_delay_seconds: 1}
    - {name: Watched, acknowledge_timeout_seconds: 1}
    - {name: Brief, expiry_destination: Expired}
    - {name: Expired}
  aliases: [{name: Side, target: Q}]
"""


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES)


def row(bridge, name):
    return bridge.json("destination", "show", name)


def wait_returned(bridge, name="Q"):
    eventually(lambda: row(bridge, name)["in_flight"] == 0)


def flagged(bridge, name="Q"):
    """The bodies that now come as redelivered."""
    depth = bridge.depth(name)
    with Consumer(bridge.port, name, credit=depth, browse=True) as browser:
        return [m.body for m in (browser.receive() for _ in range(depth)) if m.delivery_count]


def problems(bridge):
    return "\n".join(bridge.json("status")["problems"])


@pytest.mark.parametrize(
    "batch, transacted", [(1, False), (7, False), (7, True)], ids=["each", "batch", "transaction"]
)
def test_only_the_message_that_crashes_its_consumer_is_a_dead_letter(bridge, batch, transacted):
    put(bridge.port, "Q", numbers(300))
    for _life in range(20):
        wait_returned(bridge)
        left = bridge.depth("Q")
        with Consumer(bridge.port, "Q") as consumer:
            held, transaction = [], transacted and consumer.begin()
            while left and (received := consumer.receive()).body != b"3":
                held.append(received)
                left -= 1
                if transacted:
                    consumer.settle(received, transaction=transaction)
                if len(held) < batch and left:
                    continue
                if transacted:
                    consumer.commit(transaction)
                    transaction = consumer.begin()
                for each in [] if transacted else held:
                    consumer.settle(each)
                held = []
            if not left:
                consumer.leave()
                break
    with Consumer(bridge.port, DEAD) as letters:
        assert letters.receive().body == b"3"
    counts = row(bridge, "Q")
    assert (counts["depth"], counts["dequeued"], counts["dead_lettered"]) == (0, 299, 1)


def test_a_consumer_that_acknowledges_at_the_very_end_gets_all_after_losses(bridge):
    put(bridge.port, "Once", numbers(20))
    for _ in range(2):
        with Consumer(bridge.port, "Once") as consumer:
            assert [consumer.receive().body for _ in range(20)] == numbers(20)
        wait_returned(bridge, "Once")
    assert "lost while they held 20 of its messages" in problems(bridge)
    taken = Taker(bridge.connect(), "Once").take()
    assert [(m.body, m.delivery_count) for m in taken] == [(body, 1) for body in numbers(20)]


def test_what_never_left_is_neither_marked_nor_blamed(bridge):
    put(bridge.port, "Once", numbers(10))
    with amqp.Client(bridge.port) as client:
        narrow_window = amqp.frame(amqp.BEGIN, [None, 0, 2, amqp.WINDOW])
        credit = amqp.frame(amqp.FLOW, [0, 2, 0, amqp.WINDOW, 0, 0, 10])
        attach = amqp.attach_frame(0, amqp.source("Once"))
        client.write(amqp.AMQP_HEADER, amqp.open_frame(), narrow_window, attach, credit)
        client.expect(amqp.TRANSFER)
        eventually(lambda: row(bridge, "Once")["in_flight"] == 10)
    wait_returned(bridge, "Once")
    assert flagged(bridge, "Once") == numbers(2)


def test_what_was_out_at_a_stop_is_marked_and_no_failure(bridge):
    put(bridge.port, "Once", numbers(100))
    with Consumer(bridge.port, "Once", credit=3) as consumer:
        consumer.settle(consumer.receive(), transaction=consumer.begin())
        eventually(lambda: row(bridge, "Once")["in_flight"] == 3)
        bridge.stop()
    assert flagged(bridge.start(), "Once") == numbers(3)
    assert bridge.depth("Once") == 100


def test_what_may_have_been_out_at_a_crash_is_marked_but_not_the_backlog(bridge):
    put(bridge.port, "Q", numbers(1000))
    put(bridge.port, "Once", numbers(5))
    with Consumer(bridge.port, "Q", credit=10) as consumer:
        assert [consumer.receive().delivery_count for _ in range(10)] == [0] * 10
        bridge.kill()
    marked = flagged(bridge.start())
    assert marked[:10] == numbers(10)
    assert len(marked) <= 20
    assert flagged(bridge, "Once") == []
    bridge.kill()
    assert flagged(bridge.start()) == marked


def test_so_is_one_that_a_selector_took_from_behind_a_backlog(bridge):
    put(bridge.port, "Q", numbers(500))
    send(bridge.connect(), "Q", Message(b"reply", durable=True, correlation_id="c", inferred=True))
    with Consumer(bridge.port, "Q", selector="JMSCorrelationID = 'c'") as consumer:
        consumer.receive()
        bridge.kill()
    assert flagged(bridge.start()) == [b"reply"]


def test_marking_costs_no_sync_for_each_delivery(bridge):
    put(bridge.port, "Q", numbers(500))
    before = bridge.json("status")["store"]["commits"]
    with Consumer(bridge.port, "Q", credit=1) as consumer:
        for delivered in range(1, 500):
            consumer.receive()
            consumer.credit(consumer.handle, 1, delivered)
        assert bridge.json("status")["store"]["commits"] - before < 60


def test_an_acknowledgement_after_a_detach_fails_the_commit(bridge):
    put(bridge.port, "Q", numbers(1))
    with Consumer(bridge.port, "Q") as consumer:
        received, transaction = consumer.receive(), consumer.begin()
        consumer.detach(consumer.handle, closed=False)
        consumer.settle(received, transaction=transaction)
        with pytest.raises(amqp.Refused, match="amqp:transaction:rollback.*gone back"):
            consumer.commit(transaction)

        consumer.credit(consumer.attach(amqp.source("Q")), 1)
        transaction = consumer.begin()
        consumer.settle(consumer.receive(), transaction=transaction)
        consumer.commit(transaction)
    assert bridge.depth("Q") == 0


def test_transactional_acquisition_is_refused(bridge):
    put(bridge.port, "Q", numbers(1))
    with Consumer(bridge.port, "Q", credit=0) as consumer:
        properties = {amqp.Symbol("txn-id"): consumer.begin()}
        link = [consumer.handle, 0, 1, None, False, False, properties]
        consumer.write(amqp.frame(amqp.FLOW, [0, amqp.WINDOW, 1, amqp.WINDOW, *link]))
        assert consumer.refusal().condition == "amqp:not-implemented"
        assert amqp.TRANSFER not in [got.code for got in consumer.skipped]


def test_a_redelivery_delay_lets_others_pass_and_outlasts_a_restart(bridge):
    put(bridge.port, "Later", numbers(2))
    with Consumer(bridge.port, "Later") as consumer:
        consumer.settle(consumer.receive(), FAIL)
        assert consumer.receive().body == b"1"
        consumer.leave()
    bridge.kill()
    assert Taker(bridge.start().connect(), "Later").bodies() == [b"1"]
    assert bridge.depth("Later") >= 1


def test_the_redelivery_delay_of_an_alias_outlasts_restarts(make_bridge):
    bridge = make_bridge(
        "[{name: A, queues: [{name: Q}],"
        " aliases: [{name: Slow, target: Q, redelivery_delay_seconds: 3600}]}]"
    )
    put(bridge.port, "Q", numbers(2))
    with Consumer(bridge.port, "Slow") as consumer:
        consumer.settle(consumer.receive(), FAIL)
        assert consumer.receive().body == b"1"
        consumer.leave()
    for _ in range(2):
        bridge.stop()
        with Consumer(bridge.start().port, "Slow") as consumer:
            assert consumer.receive().body == b"1"
            consumer.leave()
    assert bridge.depth("Q") == 2


def test_strict_order_holds_behind_a_prefetch_and_through_a_delay(bridge):
    put(bridge.port, "Strict", numbers(3))
    with Consumer(bridge.port, "Strict") as consumer:
        failed_at = time.monotonic()
        consumer.settle(consumer.receive(), FAIL)
        for body in numbers(3):
            consumer.settle(received := consumer.receive())
            assert received.body == body
        assert time.monotonic() - failed_at > 0.99


@pytest.mark.parametrize("changed", ["Q", "Side"])
@pytest.mark.parametrize("attribute", ["--strict-order", "--receive-exclusive"])
def test_exclusive_use_switched_on_keeps_the_first_consumer(bridge, changed, attribute):
    with Consumer(bridge.port, "Side") as first, Consumer(bridge.port, "Q") as second:
        bridge.cli("destination", "update", changed, attribute, "true")
        assert "one consumer at a time" in second.refusal().description
        put(bridge.port, "Q", numbers(1))
        assert first.receive().body == b"0"


def test_a_hung_consumer_loses_its_messages(bridge):
    put(bridge.port, "Watched", numbers(2))
    put(bridge.port, "Q", numbers(1))
    with Consumer(bridge.port, "Watched") as hung, Consumer(bridge.port, "Q") as also_hung:
        assert "acknowledge_timeout_seconds" in hung.refusal().description
        bridge.cli("destination", "update", "Q", "--acknowledge-timeout-seconds", "1")
        assert also_hung.refusal().condition == "amqp:resource-limit-exceeded"
        assert flagged(bridge, "Watched") == numbers(2)
        assert flagged(bridge, "Q") == numbers(1)


def test_expired_messages_move_and_no_dead_letter_expires(bridge):
    connection = bridge.connect()
    send(connection, "Q", Message("rejected", ttl=3600, expiry_time=time.time() + 3600))
    settle(Taker(connection, "Q").take()[0], Delivery.REJECTED)
    send(connection, "Brief", Message("late", durable=True, ttl=0.01))
    (expired,) = eventually(Taker(connection, "Expired").take)
    (letter,) = Taker(connection, DEAD).take()
    assert [(m.ttl, m.expiry_time) for m in (expired, letter)] == [(0, 0)] * 2
    assert expired.properties["JMS_IBM_ExceptionMessage"] == "expired on queue 'Brief'"
    assert row(bridge, "Brief")["expired"] == 1
