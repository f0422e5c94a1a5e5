"""Frames that abort, confuse or exhaust Proton when nothing stands in front of it."""

import pytest
import rawamqp as amqp
from harness import Bridge
from rawamqp import ATTACH, BEGIN, DETACH, DISPOSITION, END, FLOW, TRANSFER, Raw, Refused, frame
from secure import logged_in

BODY = amqp.message()
ACCEPTED = amqp.Described(amqp.ACCEPTED, [])
BILLION_NULLS = Raw(b"\xf0\0\0\0\x05\x40\0\0\0\x40")


def transfer(*fields, payload=BODY):
    return frame(TRANSFER, list(fields), payload)


def flow(handle=None, properties=None, channel=0):
    return frame(FLOW, [0, 9, 0, 9, handle, 0, 1, None, None, None, properties], channel=channel)


# Each follows a sender on handle 0 and a receiver on handle 1, and must close the connection.
FATAL = {
    "first transfer frame without a delivery id": transfer(0, None, b"t", 0, False, True) * 2,
    "the same, after a whole delivery": transfer(0, 0, b"t")
    + transfer(0, None, b"u", 0, False, True) * 2,
    "delivery id changes within a delivery": transfer(0, 0, b"t", 0, False, True) + transfer(0, 7),
    "transfer on a receiver": transfer(1, 0, b"t"),
    "handle of 2^31": amqp.attach_frame(2**31, amqp.source("Q")),
    "handle of 2^32 - 1": amqp.attach_frame(2**32 - 1, amqp.target("Q")),
    "handle in use": amqp.attach_frame(0, amqp.target("Q"), "again"),
    "attach without a name": frame(ATTACH, [None, 2, False]),
    "transactional state without an id": amqp.transfer_frame(
        0, 0, BODY, state=amqp.Described(amqp.TRANSACTIONAL, [])
    ),
    "flow on an unknown channel": flow(channel=3),
    "channel in use": amqp.begin_frame(),
    "channel past channel-max": amqp.begin_frame(65535),
    "begin that answers nothing": frame(BEGIN, [Raw(b"\x60\0\x09"), 0, 1, 1], channel=1),
    "begin that answers twice": frame(BEGIN, [Raw(b"\x60\0\0"), 0, 1, 1], channel=1)
    + frame(END, [], channel=1)
    + frame(END, []),
    "end of an unknown channel": frame(END, [], channel=3),
    "second open": amqp.open_frame(),
    "SASL frame after login": amqp.plain("a", "b"),
    "unknown performative": frame(0x19, []),
    "frame shorter than its header": b"\0\0\0\x04\x02\0\0\0",
    "data offset past the frame": b"\0\0\0\x08\xff\0\0\0",
    "frame of 4 GiB": b"\xff\xff\xff\xff\x02\0\0\0",
    "list that is cut short": frame(FLOW, Raw(b"\xd0\x7f\xff\xff\xff\0\0\0\x01")),
    "array of a billion nulls": flow(properties={"a": BILLION_NULLS}),
    "chain of 20,000 descriptors": flow(properties=Raw(b"\0\x53\x01" * 20000 + b"\x40")),
}


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    bridge = Bridge(tmp_path_factory.mktemp("frames"), "- {name: Bus, queues: [{name: Q}]}").start()
    yield bridge
    bridge.stop()


@pytest.fixture
def client(bridge):
    with logged_in(bridge, None) as client:
        client.attach(amqp.target("topic://t"))
        client.attach(amqp.source("topic://t"))
        yield client
    with logged_in(bridge, None) as later:
        later.send(later.attach(amqp.target("Q")), BODY)


@pytest.mark.parametrize("name", FATAL)
def test_the_connection_is_closed_with_a_reason(client, name):
    client.write(FATAL[name])
    while (got := client.read()).code != amqp.CLOSE:
        pass
    assert Refused(got.fields[0]).description


@pytest.mark.parametrize(
    "name, condition",
    [
        ("attach without a name", "amqp:decode-error"),
        ("first transfer frame without a delivery id", "amqp:decode-error"),
        ("transactional state without an id", "amqp:decode-error"),
        ("handle in use", "amqp:session:handle-in-use"),
        ("frame of 4 GiB", "amqp:connection:framing-error"),
    ],
)
def test_the_condition_names_the_kind_of_fault(client, name, condition):
    client.write(FATAL[name])
    assert client.refusal().condition == condition


@pytest.mark.parametrize("fault", [transfer(5, 0, b"t"), flow(5), frame(DETACH, [5, True])])
def test_an_unattached_handle_ends_only_its_session(client, fault):
    client.write(fault, transfer(0, 0, b"ignored"), flow(6))
    assert Refused(client.expect(END).fields[0]).condition == "amqp:session:unattached-handle"
    client.write(frame(END, []), amqp.begin_frame())
    client.expect(BEGIN)
    client.send(client.attach(amqp.target("topic://t")), BODY)


@pytest.mark.parametrize(
    "payload",
    [b"", b"\0", b"\xa1\x01a", BODY[:-1], BODY + BODY, amqp.section(amqp.PROPERTIES, "text")],
)
def test_a_malformed_message_is_rejected_and_the_link_lives(client, payload):
    with pytest.raises(Refused, match="decode-error: malformed message"):
        client.send(0, payload)
    client.send(0, BODY)


def test_a_disposition_over_four_billion_ids_costs_only_the_real_ones(client):
    client.send(0, BODY)
    assert len(client.drain(1)) == 1
    for _ in range(100):
        client.write(frame(DISPOSITION, [True, 0, 2**31 - 2, True, ACCEPTED]))
        client.write(frame(DISPOSITION, [False, 0, 2**31 - 2, True, ACCEPTED]))
    client.send(0, BODY)


def test_an_aborted_delivery_leaves_nothing(client):
    client.write(transfer(0, 0, b"t", 0, False, True, payload=BODY))
    client.write(transfer(0, 0, *[None] * 7, True, payload=b""))
    client.deliveries = 1
    client.send(0, amqp.message(b"whole"))
    assert [payload[-5:] for payload in client.drain(1)] == [b"whole"]


def test_a_session_that_ends_releases_what_its_links_held(bridge, client):
    client.send(client.attach(amqp.target("Q")), amqp.message(b"held"))
    held = client.drain(client.attach(amqp.source("Q")))
    client.write(frame(END, []))
    client.expect(END)
    with logged_in(bridge, None, container="next") as other:
        assert len(other.drain(other.attach(amqp.source("Q")))) == len(held) > 0


def test_filters_that_are_not_enforced_are_not_echoed(client):
    terminus = amqp.source("Q")
    terminus.value[7] = {amqp.Symbol("x"): amqp.Described(amqp.Symbol("example:filter"), "a")}
    client.attach(terminus)
    assert not (client.answer.value + [None] * 8)[7]
