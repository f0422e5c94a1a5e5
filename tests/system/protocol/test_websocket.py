"""AMQP over WebSocket, with Python's websockets library and with hand-made frames."""

import asyncio
import contextlib
import os
import socket

import rawamqp as amqp
import websockets
from commanding import refusal
from harness import PATIENCE, eventually
from linking import bus, send, to, wait_depth
from secure import Authority, add_user, password_of

BUS = bus("Main", ["Q"], connectors=["everyone"], senders=["everyone"], receivers=["everyone"])
WS = {"scheme": "ws"}
CLOSED_FOR_A_FAULT = b"\r\n\r\n\x88\x02" + (1002).to_bytes(2, "big")
FIELDS = {
    "Upgrade": "websocket",
    "Connection": "keep-alive, Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Protocol": "binary, amqp",
}


def upgrade(bridge, then=b"", path="/", **changes):
    """Returns the status and the rest of what the bridge says before it closes."""
    fields = {"Host": f"127.0.0.1:{bridge.port}", **FIELDS}
    fields |= {name.replace("_", "-"): value for name, value in changes.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
    with socket.create_connection(("127.0.0.1", bridge.port), PATIENCE) as client:
        client.sendall(f"GET {path} HTTP/1.1\r\n{head}\r\n".encode() + then)
        client.shutdown(socket.SHUT_WR)
        answer = client.makefile("rb").read()
    return int(answer.split()[1]), answer


def masked(first_byte, payload):
    return bytes([first_byte, 0x80 | len(payload), 0, 0, 0, 0]) + payload


def test_frames_may_be_cut_anywhere_and_pings_are_answered(make_bridge):
    bridge = make_bridge(BUS, listeners=[WS])
    body = os.urandom(50_000)
    conversation = b"".join(
        [
            amqp.SASL_HEADER + amqp.plain("any", "thing") + amqp.AMQP_HEADER,
            amqp.open_frame() + amqp.begin_frame() + amqp.attach_frame(0, amqp.target("queue://Q")),
        ]
    )

    async def talk():
        async with websockets.connect(bridge.url, subprotocols=["amqp"]) as client:
            assert client.subprotocol == "amqp"
            for at in range(0, len(conversation), 3):
                await client.send(conversation[at : at + 3])
            assert await client.recv() == amqp.SASL_HEADER
            await (await client.ping(b"there?"))
            await asyncio.to_thread(
                eventually, lambda: any(row["links"] for row in bridge.json("connection", "list"))
            )
            transfer = amqp.transfer_frame(0, 0, amqp.message(body))
            await client.send([transfer[:5], b"", transfer[5:20_000], transfer[20_000:]])
            await asyncio.to_thread(wait_depth, bridge, "Q", 1)
        assert client.close_code == 1000

    asyncio.run(asyncio.wait_for(talk(), PATIENCE))
    bridge.cli("receive", "Q")
    assert bridge.depth("Q") == 0


def test_a_client_that_pings_and_never_reads_is_dropped(make_bridge):
    bridge = make_bridge(BUS, listeners=[WS])
    head = "".join(f"{name}: {value}\r\n" for name, value in FIELDS.items())
    with socket.create_connection(("127.0.0.1", bridge.port), PATIENCE) as client:
        client.sendall(f"GET / HTTP/1.1\r\n{head}\r\n".encode())
        client.sendall(masked(0x82, amqp.AMQP_HEADER + amqp.open_frame()))
        with contextlib.suppress(ConnectionError):
            for _ in range(500):
                client.sendall(masked(0x89, bytes(125)) * 1000)
        eventually(lambda: "does not read the answers" in bridge.log())


def test_a_large_message_crosses_tls_with_a_login(make_bridge, tmp_path):
    authority = Authority(tmp_path / "ca")
    bridge = make_bridge(BUS, listeners=[WS | authority.issue("bridge")])
    add_user(bridge, "shop")
    (tmp_path / "password").write_text(password_of("shop"))
    trust = ("--ca-file", authority.file)
    login = (*trust, "--user", "shop", "--password-file", tmp_path / "password")
    text = os.urandom(3_000_000).hex()
    assert "needs login" in refusal(bridge, "send", "Q", "x", *trust)
    bridge.cli("send", "Q", *login, stdin=text)
    assert bridge.cli("receive", "Q", *login).stdout.rstrip("\n") == text


def test_only_listed_origins_and_its_own_are_let_in(make_bridge):
    bridge = make_bridge(BUS, listeners=[WS | {"origins": ["https://shop.example.test"]}])
    own = f"127.0.0.1:{bridge.port}"
    for origin in (None, "https://SHOP.example.test:443", f"http://{own}"):
        status, answer = upgrade(bridge, Origin=origin)
        assert status == 101 and b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in answer
    for origin in (
        "http://shop.example.test",
        "https://shop.example.test.evil.test",
        "null",
        "http://127.0.0.1:1",
    ):
        assert upgrade(bridge, Origin=origin)[0] == 403
    rebound = f"evil.test:{bridge.port}"
    assert upgrade(bridge, Host=rebound, Origin=f"http://{rebound}")[0] == 403


def test_what_is_not_amqp_over_websocket_is_refused_with_the_cause(make_bridge):
    bridge = make_bridge(BUS, listeners=[WS, {}], start=False)
    bridge.urls[0] += "/amqp"
    bridge.configure(BUS)
    bridge.start()
    assert upgrade(bridge, path="/other")[0] == 404
    assert upgrade(bridge, path="/amqp", Upgrade=None)[0] == 400
    assert upgrade(bridge, path="/amqp", Sec_WebSocket_Version="8")[0] == 426
    assert b"subprotocol amqp" in upgrade(bridge, path="/amqp", Sec_WebSocket_Protocol="mqtt")[1]
    for cause, frame in (
        ("text message", masked(0x81, b"AMQP")),
        ("malformed WebSocket frame", b"\x82\x08" + amqp.SASL_HEADER),
        ("does not speak AMQP 1.0", masked(0x82, b"not amqp")),
    ):
        assert upgrade(bridge, frame, path="/amqp?x=1")[0] == 101
        eventually(lambda cause=cause: cause in bridge.log(), cause)
    for frames in (
        masked(0x80, amqp.SASL_HEADER),  # It continues nothing.
        masked(0xC2, amqp.SASL_HEADER),  # Compressed.
        masked(0x02, b"AMQP") + masked(0x82, amqp.SASL_HEADER[4:]),  # One message within another.
    ):
        assert upgrade(bridge, frames, path="/amqp")[1].endswith(CLOSED_FOR_A_FAULT)
    with socket.create_connection(("127.0.0.1", bridge.port), PATIENCE) as wordy:
        wordy.sendall(b"GET /amqp HTTP/1.1\r\n" + b"".join(b"f%d: x\r\n" % n for n in range(200)))
        eventually(lambda: "over 100 fields" in bridge.log())
    refusal(bridge, "send", "Q", "x", "--url", f"amqp://127.0.0.1:{bridge.port}")
    eventually(lambda: "does not speak HTTP" in bridge.log())
    refusal(bridge, "send", "Q", "x", "--url", f"ws://127.0.0.1:{bridge.ports[1]}")
    eventually(lambda: "the client speaks HTTP or WebSocket" in bridge.log())
    assert "HTTP status 404" in refusal(
        bridge, "send", "Q", "x", "--url", f"ws://127.0.0.1:{bridge.port}"
    )
    bridge.cli("send", "Q", "x")


def test_a_listener_has_the_rules_of_any_other(make_bridge):
    bridge = make_bridge(BUS, top="limits: {handshake_seconds: 1}", listeners=[WS])
    with socket.create_connection(("127.0.0.1", bridge.port), PATIENCE) as silent:
        silent.sendall(b"GET / HTTP/1.1\r\n")
        assert silent.recv(1) == b""
    # The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback.
    bridge.urls = [f"ws://127.1:{bridge.port}"]
    bridge.configure(BUS)
    assert "login needs TLS" in refusal(bridge, "config", "apply")


def test_a_link_keeps_order_through_a_crash(make_bridge):
    foreign = make_bridge(bus("B", ["Q"]), listeners=[WS, {}])
    local = make_bridge(bus("A", foreign=[to("B", foreign)]))
    bodies = [f"{number:04}" * 2000 for number in range(400)]
    send(local.connect(), "queue://Q?busName=B", *bodies[:200])
    foreign.kill()
    send(local.connect(), "queue://Q?busName=B", *bodies[200:])
    wait_depth(foreign.start(), "Q", 400)
    assert (
        foreign.cli("receive", "Q", "--count", 400, "--url", foreign.url).stdout.split() == bodies
    )
