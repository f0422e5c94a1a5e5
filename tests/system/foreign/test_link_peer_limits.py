"""A link keeps within the limits that a broker states."""

import socket
from contextlib import contextmanager

import rawamqp as amqp
from harness import PATIENCE, eventually, free_port
from rawamqp import ATTACH, BEGIN, Raw, frame


def ushort(number):
    return Raw(b"\x60" + number.to_bytes(2, "big"))


@contextmanager
def broker_for(make_bridge, channel_max):
    """A bridge with messages for three queues, and the broker's end of its open connection."""
    port = free_port()
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(PATIENCE)
        foreign = f"{{name: B, kind: generic, url: 'amqp://127.0.0.1:{port}'}}"
        bridge = make_bridge(f"- {{name: A, foreign_buses: [{foreign}]}}")
        broker = amqp.Client.__new__(amqp.Client)
        broker.socket = listener.accept()[0]
    broker.socket.settimeout(PATIENCE)
    broker.input, broker.skipped = broker.socket.makefile("rb"), []
    with broker:
        broker.write(amqp.SASL_HEADER, frame(amqp.MECHANISMS, [amqp.symbols("ANONYMOUS")]))
        broker.expect(amqp.SASL_INIT)
        broker.write(frame(amqp.OUTCOME, [amqp.ubyte(0)]))
        broker.expect(amqp.OPEN)
        broker.write(amqp.AMQP_HEADER, frame(amqp.OPEN, ["b", None, None, ushort(channel_max)]))
        for queue in "XYZ":
            bridge.cli("send", f"{queue}?busName=B", "m")
        yield bridge, broker


def test_a_link_past_channel_max_and_handle_max_waits_and_says_why(make_bridge):
    with broker_for(make_bridge, channel_max=1) as (bridge, broker):
        attached = []
        while len(attached) < 2:
            got = broker.read()
            if got.code == BEGIN:
                fields = [ushort(got.channel), 0, 100, 100, 0]
                broker.write(frame(BEGIN, fields, channel=got.channel))
            elif got.code == ATTACH:
                attached.append((got.channel, got.fields[1]))
        assert sorted(attached) == [(0, 0), (1, 0)]
        eventually(lambda: "handle-max" in " ".join(bridge.json("status")["problems"]))
        broker.write(frame(amqp.CLOSE, []))
        broker.skipped.clear()
        broker.expect(amqp.CLOSE)
        assert broker.skipped == []
