"""Each way that a broker can refuse a message or an address."""

import time
from collections import deque

import mock_brokers as mocks
import pytest
import rawamqp as amqp
from harness import eventually
from linking import (
    EXCEPTIONS,
    bodies,
    link,
    reason,
    receive,
    send,
    wait_depth,
    wait_link,
    wait_problem,
)
from mock_pairs import OUT, decoded
from proton import Message


def test_a_message_is_sent_again_with_the_same_id(make_pair):
    broker, bridge = make_pair()
    broker.answers.extend([None, None])
    send(bridge.connect(), OUT, "no id", Message("own id", id="mine", durable=True))
    eventually(lambda: len(broker.offered) == 2)
    bridge.kill()
    wait_link(bridge.start(), "Remote", depth=0)
    ids = [message.id for message in decoded(broker.offered)]
    assert ids == [ids[0], "mine"] * 2
    assert ids[0].startswith("ID:busbridge:")


@pytest.mark.parametrize(
    "answer",
    [
        mocks.RELEASED,
        amqp.Described(amqp.MODIFIED, [True]),
        mocks.rejected("amqp:resource-limit-exceeded", "spool over quota"),
        mocks.rejected("com.microsoft:server-busy", "throttled"),
        mocks.Refusal("amqp:link:detach-forced", "idle"),
        mocks.rejected("amqp:precondition-failed", "queue is down", reason="unavailable"),
        mocks.rejected("com.microsoft:operation-cancelled", "moving"),
        mocks.rejected("failed", "the store is busy"),
    ],
    ids=["released", "modified", "full", "busy", "detached", "unavailable", "cancelled", "failed"],
)
def test_only_accepted_means_delivered(make_pair, answer):
    broker, bridge = make_pair()
    bridge.cli("link", "stop", "Remote")
    send(bridge.connect(), OUT, *range(5))
    broker.answers.extend([answer] * (1 if isinstance(answer, mocks.Refusal) else 4))
    bridge.cli("link", "start", "Remote")
    wait_link(bridge, "Remote", depth=0)
    assert bodies(decoded(broker.queues["OUT"])) == list(range(5))
    assert bridge.depth(EXCEPTIONS) == 0


def test_permanent_refusals_go_to_the_exception_destination(make_pair):
    broker, bridge = make_pair(mocks.ServiceBus)
    broker.answers.append(mocks.rejected("amqp:decode-error", "not to our taste"))
    send(bridge.connect(), OUT, "rejected", "x" * 300_000, "fine")

    dead = {m.body[:8]: reason(m) for m in receive(bridge.connect(), EXCEPTIONS, 2)}
    assert "not to our taste" in dead["rejected"][1]
    assert "at most 262144" in dead["x" * 8][1]
    assert bodies(decoded(eventually(lambda: broker.queues["OUT"]))) == ["fine"]


def refuse_odd(answer):
    return lambda node, message: answer if b"odd" in message else mocks.ACCEPTED


WAYS = {
    "rejection": mocks.rejected("amqp:precondition-failed", "not to our taste"),
    "unclear rejection": mocks.rejected("amqp:not-allowed", "not to our taste"),
    "size": mocks.Refusal("amqp:link:message-size-exceeded", "not to our taste"),
    "detach": mocks.Refusal("amqp:unauthorized-access", "not to our taste"),
    "end": mocks.EndSession("amqp:internal-error", "not to our taste"),
    "close": mocks.CloseConnection("amqp:decode-error", "not to our taste"),
    "cut": mocks.CutConnection(),
    "silence": None,
}


@pytest.mark.parametrize("way", WAYS)
def test_the_odd_message_alone_is_dead_lettered(make_pair, way):
    top = "limits: {handshake_seconds: 1}" if way == "silence" else ""
    broker, bridge = make_pair(top=top)
    broker.judge = refuse_odd(WAYS[way])
    bridge.cli("link", "stop", "Remote")
    send(bridge.connect(), OUT, *range(5), "odd", *range(5, 10))
    send(bridge.connect(), "queue://IN?busName=Remote", *range(50))
    bridge.cli("link", "start", "Remote")

    wait_depth(bridge, EXCEPTIONS, 1)
    wait_link(bridge, "Remote", depth=0)
    (dead,) = receive(bridge.connect(), EXCEPTIONS, 1)
    assert dead.body == "odd"
    assert {"cut": "link broke", "silence": "no answer"}.get(way, "our taste") in reason(dead)[1]
    arrived = bodies(decoded(broker.queues["OUT"]))
    assert list(dict.fromkeys(arrived)) == list(range(10))
    assert len(arrived) <= 12
    assert list(dict.fromkeys(bodies(decoded(broker.queues["IN"])))) == list(range(50))
    assert bridge.depth(EXCEPTIONS) == 0


@pytest.mark.parametrize("product", [mocks.IbmMq, mocks.Solace])
def test_messages_wait_for_a_missing_queue(make_pair, product):
    broker, bridge = make_pair(product)
    send(bridge.connect(), "queue://LATE?busName=Remote", *range(200))
    words = "no queue LATE" if product is mocks.IbmMq else "SMF AD ack"
    assert "queue://LATE" in wait_problem(bridge, words)
    time.sleep(1.5)  # Several more attempts.
    row = link(bridge, "Remote")
    assert (row["depth"], row["blocked"], row["lanes"][0]["state"]) == (200, 1, "blocked")

    broker.queues["LATE"] = deque()
    wait_link(bridge, "Remote", depth=0)
    assert bodies(decoded(broker.queues["LATE"])) == list(range(200))
    assert bridge.depth(EXCEPTIONS) == 0


def test_a_run_of_rejections_pauses(make_pair):
    broker, bridge = make_pair()
    broker.judge = lambda node, message: mocks.rejected("vendor:unheard-of", "out of order")
    send(bridge.connect(), OUT, *range(300))
    wait_problem(bridge, "out of order")
    eventually(lambda: len(broker.offered) >= 10)
    assert bridge.depth(EXCEPTIONS) == 3
    broker.judge = lambda node, message: mocks.ACCEPTED
    wait_link(bridge, "Remote", depth=0)
    assert sorted(bodies(decoded(broker.queues["OUT"]))) == list(range(3, 300))


def test_a_queue_that_gets_no_answer_is_not_shown_as_up(make_pair):
    broker, bridge = make_pair()
    broker.judge = lambda node, message: None
    send(bridge.connect(), OUT, "unanswered")
    wait_problem(bridge, "has not answered")
    row = link(bridge, "Remote")
    assert row["lanes"][0]["state"] == "blocked"
    assert "has not answered" in row["last_error"]


def test_each_message_keeps_its_own_exception_destination(make_pair):
    aliases = [
        {"name": name, "target": "OUT", "target_bus": "Remote", "exception_destination": dead}
        for name, dead in (("One", "Q"), ("Two", "Q2"))
    ]
    broker, bridge = make_pair(
        beside={"aliases": aliases, "queues": [{"name": "Q"}, {"name": "Q2"}]}
    )
    broker.judge = refuse_odd(WAYS["rejection"])
    bridge.cli("link", "stop", "Remote")
    for address in ("One", "Two", OUT):
        send(bridge.connect(), address, f"odd {address}", "plain")
    bridge.stop()
    bridge.start().cli("link", "start", "Remote")
    for queue, address in (("Q", "One"), ("Q2", "Two"), (EXCEPTIONS, OUT)):
        assert bodies(receive(bridge.connect(), queue, 1)) == [f"odd {address}"]
