"""Credit, drain and echo, and the limits that a peer states."""

import pytest
import rawamqp as amqp
from harness import eventually
from rawamqp import ATTACH, FLOW, TRANSFER, WINDOW, Refused, frame
from secure import logged_in

BUSES = "- {name: Bus, queues: [{name: Q}, {name: Ordered, strict_order: true}]}"


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES)


def fill(bridge, *bodies, queue="Q"):
    with logged_in(bridge, None) as client:
        handle = client.attach(amqp.target(queue))
        for body in bodies:
            client.send(handle, amqp.message(body))


def next_flow(client):
    """The transfers before the next flow, and its handle, delivery-count, credit and drain."""
    client.skipped.clear()
    fields = client.expect(FLOW).fields
    transfers = sum(got.code == TRANSFER for got in client.skipped)
    return transfers, *fields[4:7], bool(fields[8])


def test_every_drain_is_answered_once(bridge):
    fill(bridge, b"a", b"b", b"c")
    with logged_in(bridge, None) as client:
        client.attach(amqp.target("Q"))
        handle = client.attach(amqp.source("Q"))
        client.credit(handle, 0, drain=True)
        assert next_flow(client) == (0, 1, 0, 0, True)
        client.credit(handle, 2, drain=True)
        assert next_flow(client) == (2, 1, 2, 0, True)
        client.credit(handle, 5, delivered=2, drain=True)
        assert next_flow(client) == (1, 1, 7, 0, True)
        client.credit(handle, 0, delivered=7, drain=True)
        assert next_flow(client) == (0, 1, 7, 0, True)
        client.credit(handle, 2**32 - 1, delivered=7, drain=True)
        assert next_flow(client) == (0, 1, 7 + 2**31 - 1, 0, True)


def test_echo_is_answered_on_either_link_and_on_the_session(bridge):
    with logged_in(bridge, None) as client:
        sends, receives = client.attach(amqp.target("Q")), client.attach(amqp.source("Q"))
        client.send(sends, amqp.message())
        client.credit(receives, 5)
        client.expect(TRANSFER)

        client.credit(receives, 5, echo=True)
        assert next_flow(client) == (0, receives, 1, 4, False)
        client.credit(sends, 0, delivered=1, echo=True)
        _, handle, count, credit, drain = next_flow(client)
        assert (handle, count, drain) == (sends, 1, False) and credit > 0
        client.credit(None, None, delivered=None, echo=True)
        next_incoming, _, next_outgoing, _, handle = client.expect(FLOW).fields[:5]
        assert (next_incoming, next_outgoing, handle) == (1, 1, None)


@pytest.mark.parametrize("credit", [2**31, 2**32 - 1])
def test_huge_credit_delivers(bridge, credit):
    fill(bridge, b"a", b"b")
    with logged_in(bridge, None) as client:
        client.credit(client.attach(amqp.source("Q")), credit)
        assert [client.expect(TRANSFER).payload[-1:] for _ in range(2)] == [b"a", b"b"]


def test_credit_that_is_taken_back_is_not_huge(bridge):
    fill(bridge, b"a", b"b", b"c")
    with logged_in(bridge, None) as client:
        handle = client.attach(amqp.source("Q"))
        client.credit(handle, 2, drain=True)
        assert next_flow(client)[0] == 2
        client.credit(handle, 0, delivered=0, echo=True)
        assert next_flow(client) == (0, handle, 2, 0, False)


def test_a_window_that_shuts_behind_what_was_sent_holds_and_a_drain_waits_for_it(bridge):
    fill(bridge, b"a", b"b", b"c")
    with logged_in(bridge, None) as client:
        handle = client.attach(amqp.source("Q"))
        client.credit(handle, 2, drain=True)
        assert next_flow(client)[0] == 2
        client.write(frame(FLOW, [0, 0, 0, WINDOW, handle, 2, 5, None, True]))
        eventually(lambda: bridge.json("destination", "show", "Q")["in_flight"] == 3)
        client.write(frame(FLOW, [0, 0, 0, WINDOW, *[None] * 5, True]))
        assert next_flow(client)[:2] == (0, None)
        client.write(frame(FLOW, [2, 10, 0, WINDOW]))
        assert next_flow(client) == (1, handle, 7, 0, True)


def test_a_message_past_max_message_size_waits_for_another_consumer(bridge):
    fill(bridge, b"a", b"L" * 2000, b"c")
    with logged_in(bridge, None) as client:
        small = client.drain(client.attach(amqp.source("Q"), max_size=1000))
        assert [payload[-1:] for payload in small] == [b"a", b"c"]
        assert "past the max-message-size" in bridge.json("status")["problems"][0]
        assert [payload[-1:] for payload in client.drain(client.attach(amqp.source("Q")))] == [b"L"]


def test_under_strict_order_it_closes_the_link_instead(bridge):
    fill(bridge, b"L" * 2000, b"b", queue="Ordered")
    with logged_in(bridge, None) as client:
        with pytest.raises(Refused, match="amqp:link:message-size-exceeded"):
            client.drain(client.attach(amqp.source("Ordered"), max_size=1000))
        assert not client.skipped
    assert bridge.depth("Ordered") == 2


def test_no_frame_is_past_max_frame_size(bridge):
    fill(bridge, b"x" * 5000)
    with logged_in(bridge, None, max_frame=512) as client:
        assert sum(map(len, client.drain(client.attach(amqp.source("Q"))))) > 5000
        anonymous = client.attach(amqp.target(None))
        client.transfer(anonymous, amqp.message(to="q" * 1000))
        rejection = client.expect(amqp.DISPOSITION)
        assert max(got.size for got in [rejection, *client.skipped]) <= 512
        client.write(amqp.attach_frame(9, amqp.source("Q"), "n" * 600))
        with pytest.raises(Refused, match="amqp:frame-size-too-small"):
            client.expect(ATTACH)


def test_no_handle_is_past_handle_max(bridge):
    with logged_in(bridge, None, handle_max=1) as client:
        first = client.attach(amqp.source("Q"))
        client.attach(amqp.source("Q"))
        client.detach(first)
        client.attach(amqp.source("Q"))
        with pytest.raises(Refused, match="amqp:resource-limit-exceeded.*handle-max"):
            client.attach(amqp.source("Q"))
