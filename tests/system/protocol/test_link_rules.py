"""Default outcomes, refusals that a sender cannot hear, and stolen links."""

import pytest
import rawamqp as amqp
from harness import eventually
from messaging import Taker, flush, send, settle
from proton import Delivery, Message, symbol
from rawamqp import ACCEPTED, ATTACH, DETACH, DISPOSITION, Described, Refused, Symbol, frame
from secure import add_user, logged_in

BUSES = """
- name: Bus
  connectors: [everyone]
  receivers: [everyone]
  queues: [{name: Q}, {name: Full, max_depth: 1}, {name: Only, receive_exclusive: true}]
"""
DEAD = "_SYSTEM.Exception.Destination"
FAILED = Described(amqp.MODIFIED, [True])


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES)


def with_default(outcome, address="Q"):
    source = amqp.source(address)
    source.value[8] = outcome
    return source


def test_a_receiver_that_is_closed_and_freed_leaves_its_messages(bridge):
    connection = bridge.connect()
    send(connection, "Q", *range(10))
    taker = Taker(connection, "Q")
    assert len(taker.take()) == 10
    taker.link.close()
    taker.link.free()
    flush(connection)
    assert Taker(connection, "Q").bodies() == list(range(10))


@pytest.mark.parametrize(
    "address, stated, left", [("Q", Described(amqp.RELEASED, []), 1), ("private:t", None, 0)]
)
def test_settling_with_no_outcome_releases_except_for_mq_light(bridge, address, stated, left):
    with logged_in(bridge, None) as client:
        handle = client.attach(amqp.source(address))
        assert client.answer.value[8] == stated
        client.send(client.attach(amqp.target(address if left else "topic://t")), amqp.message())
        assert len(client.drain(handle, 1)) == 1
        client.write(frame(DISPOSITION, [True, 0, 0, True]))
        client.skipped.clear()
        client.credit(handle, 1, delivered=1, drain=True)
        client.expect(amqp.FLOW)
        assert len(client.skipped) == left


@pytest.mark.parametrize("ending", [DETACH, amqp.END, amqp.CLOSE])
@pytest.mark.parametrize(
    "outcome, counts, dead",
    [
        (None, [0], 0),
        (Described(ACCEPTED, []), [], 0),
        (Described(amqp.REJECTED, []), [], 1),
        (FAILED, [1], 0),
    ],
)
def test_the_default_outcome_applies_when_the_link_ends(bridge, ending, outcome, counts, dead):
    connection = bridge.connect()
    send(connection, "Q", "m")
    with logged_in(bridge, None) as client:
        assert len(client.drain(client.attach(with_default(outcome)))) == 1
        client.write(frame(ending, [0, True] if ending == DETACH else []))
        client.expect(ending)
    assert [message.delivery_count for message in Taker(connection, "Q").take()] == counts
    assert bridge.depth(DEAD) == dead


def test_a_stop_does_not_accept_for_a_receiver(bridge):
    send(bridge.connect(), "Q", "m")
    with logged_in(bridge, None) as client:
        assert len(client.drain(client.attach(with_default(Described(ACCEPTED, []))))) == 1
        bridge.stop()
    assert bridge.start().depth("Q") == 1


@pytest.mark.parametrize(
    "address, to, condition",
    [
        (None, "Gone", "amqp:not-found"),
        ("Gone", None, "amqp:not-found"),
        ("Full", None, "amqp:resource-limit-exceeded"),
    ],
)
@pytest.mark.parametrize("settled", [True, False])
def test_a_sender_that_cannot_hear_a_rejection_is_detached(bridge, address, to, condition, settled):
    send(bridge.connect(), "Full", "m")
    with logged_in(bridge, None) as client:
        outcomes = None if settled else ["amqp:accepted:list"]
        handle = client.attach(amqp.target(address), outcomes=outcomes)
        client.transfer(handle, amqp.message(to=to), settled=settled)
        refused = Refused(client.expect(DETACH).fields[2])
        assert refused.condition == condition
        assert (to or address) in refused.description
        assert refused.info == (None if address else {"delivery-tag": bytes(4)})
        assert DISPOSITION not in [got.code for got in client.skipped]
        client.write(frame(DETACH, [handle, True]))
        client.send(client.attach(amqp.target("Q")), amqp.message())


def test_a_rejection_on_an_anonymous_link_names_the_delivery(bridge):
    with logged_in(bridge, None) as client:
        handle = client.attach(amqp.target(None), outcomes=["amqp:rejected:list"])
        for transaction in (None, client.declare()):
            tag = client.deliveries.to_bytes(4, "big")
            with pytest.raises(Refused) as refused:
                client.send(handle, amqp.message(to="Gone"), transaction)
            assert refused.value.info == {"delivery-tag": tag}


def test_a_settled_send_that_fails_in_a_transaction_fails_its_commit(bridge):
    with logged_in(bridge, None) as client:
        handle, transaction = client.attach(amqp.target(None)), client.declare()
        state = Described(amqp.TRANSACTIONAL, [transaction])
        client.transfer(handle, amqp.message(to="Gone"), settled=True, state=state)
        with pytest.raises(Refused, match="amqp:transaction:rollback.*Gone"):
            client.commit(transaction)


def test_node_properties_are_not_echoed(bridge):
    with logged_in(bridge, None) as client:
        target = amqp.target(None, dynamic=True)
        target.value.append({Symbol("lifetime-policy"): "nonsense"})
        client.attach(target)
        assert client.answer.value[5] == {"lifetime-policy": Described(0x2B, [])}


@pytest.mark.parametrize("where", ["connection", "session", "same session"])
@pytest.mark.parametrize("terminus", [amqp.source("Only"), amqp.target("Only")])
def test_an_attach_with_a_live_links_name_steals_it(bridge, where, terminus):
    with (
        logged_in(bridge, None, container="app") as first,
        logged_in(bridge, None, container="app") as second,
    ):
        first.attach(terminus, "name")
        thief, channel = (second, 0) if where == "connection" else (first, where == "session")
        if channel:
            thief.write(amqp.begin_frame(1))
        thief.write(amqp.attach_frame(7, terminus, "name", channel=channel))
        assert first.refusal().condition == "amqp:link:stolen"
        answer = thief.expect(ATTACH).fields
        assert answer[0] == "name" and None not in answer[5:7]
        first.write(frame(DETACH, [0, True]))
        first.send(first.attach(amqp.target("Q"), "other"), amqp.message())


def test_a_stolen_link_gives_up_its_messages_and_keeps_its_subscription(bridge):
    with (
        logged_in(bridge, None, container="app") as first,
        logged_in(bridge, None, container="app") as second,
    ):
        shared = amqp.source("topic://t", capability="shared")
        handle = first.attach(shared, "s")
        send(bridge.connect(), "topic://t", "m")
        assert len(first.drain(handle)) == 1
        assert len(second.drain(second.attach(shared, "s"))) == 1
        assert first.refusal().condition == "amqp:link:stolen"


def test_another_container_user_or_direction_steals_nothing(bridge):
    for user in ("one", "two"):
        add_user(bridge, user)
    who = [("one", "app"), ("two", "app"), ("one", "other"), ("one", ""), ("one", "")]
    clients = [logged_in(bridge, user, container=container) for user, container in who]
    for client in clients:
        client.attach(amqp.source("Q"), "name")
        client.attach(amqp.target(None), "name")
    eventually(lambda: [row["links"] for row in bridge.json("connection", "list")] == [2] * 5)
    for client in clients:
        client.close()


def test_annotations_on_modified_are_merged_and_last(bridge):
    connection = bridge.connect()
    own = {symbol("x-opt-kept"): 1, symbol("x-opt-replaced"): 1}
    send(connection, "Q", Message("first", durable=True, annotations=own), "second")
    taker = Taker(connection, "Q")
    for added in ({symbol("x-opt-replaced"): 2}, {symbol("x-opt-new"): 3}):
        (message,) = taker.take(1)
        message.delivery.local.annotations = added
        settle(message, Delivery.MODIFIED)
        flush(connection)
    connection.close()
    bridge.kill()

    connection = bridge.start().connect()
    first, second = Taker(connection, "Q").take()
    merged = {"x-opt-kept": 1, "x-opt-replaced": 2, "x-opt-new": 3}
    assert (first.body, first.annotations, second.annotations) == ("first", merged, None)
    settle(first, Delivery.REJECTED)
    flush(connection)
    (letter,) = eventually(Taker(connection, DEAD).take)
    assert letter.annotations == merged
