"""Large bodies stream through the store, and are never whole in memory."""

import hashlib
import os
import random
import struct
from contextlib import ExitStack

import pytest
import rawamqp as amqp
from commanding import refusal, run
from harness import eventually
from linking import EXCEPTIONS, bodies, bus, receive, send, take, to, wait_depth, wait_problem
from postgres import Postgres
from proton import Message
from rawamqp import Refused, message, section, source, target, transfer_frame
from secure import MIB, capped, logged_in, memory, sanitized

STREAMED_MIB = int(os.environ.get("BUSBRIDGE_TEST_STREAMED_MIB", "96"))
PIECE = 1 << 15


def connect(bridge, **options):
    return logged_in(bridge, None, **options)


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def begin(client, size, durable=True, address="Q"):
    """Attaches a sender, and writes a message up to the first byte of its body."""
    link = client.attach(target(address))
    head = section(amqp.HEADER, [durable]) + b"\x00\x53\x75\xb0" + struct.pack(">I", size)
    client.write(transfer_frame(link, 0, head, more=True))
    return link


def go_on(client, link, part, last=False):
    for at in range(0, len(part), PIECE):
        more = not last or at + PIECE < len(part)
        client.write(transfer_frame(link, 0, part[at : at + PIECE], more=more))


def payloads(client, address="Q"):
    """The frames of the next message."""
    client.credit(client.attach(source(address)), 1)
    while True:
        got = client.expect(amqp.TRANSFER)
        yield got.payload
        if not [*got.fields, *[None] * 6][5]:
            return


@pytest.mark.parametrize("durable", [True, False])
def test_a_message_larger_than_memory_crosses_a_link(make_bridge, durable):
    top, size, block = "limits: {message_size: 1100MiB}", STREAMED_MIB * MIB, noise(MIB)
    far = capped(make_bridge, bus("B", ["Q"], [{"name": "A", "inbound": True}]), top)
    near = capped(make_bridge, bus("A", foreign=[to("B", far)]), top)
    sent, got = hashlib.sha256(), hashlib.sha256()
    with connect(near) as client:
        link = begin(client, size, durable, "Q?busName=B")
        for number in range(STREAMED_MIB):
            part = struct.pack(">I", number) + block[4:]
            sent.update(part)
            go_on(client, link, part, last=number == STREAMED_MIB - 1)
        assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
    wait_depth(far, "Q", 1)
    with connect(far) as client:
        frames = payloads(client)
        got.update(next(frames).split(struct.pack(">BI", 0xB0, size), 1)[1])
        for payload in frames:
            got.update(payload)
    assert got.digest() == sent.digest()
    assert sanitized(far) or max(memory(near, "VmHWM"), memory(far, "VmHWM")) < 64 * MIB


def test_senders_that_stop_halfway_hold_up_no_other(make_bridge):
    bridge, body = capped(make_bridge, bus("A", ["Q"])), noise(4 * MIB)
    with ExitStack() as stack:
        slow = [stack.enter_context(connect(bridge, container=str(n))) for n in range(30)]
        links = [begin(client, len(body)) for client in slow]
        for client, link in zip(slow, links):
            go_on(client, link, body[: 3 * MIB])
        with connect(bridge) as other:
            other.send(other.attach(target("Q")), message(body, durable=True))
        for client, link in zip(slow, links):
            go_on(client, link, body[3 * MIB :], last=True)
            assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
    assert bridge.depth("Q") == 31


def test_a_sender_that_stops_within_its_first_chunk_is_counted_and_closes_no_other(make_bridge):
    bridge, part = make_bridge(bus("A", ["Q"])), noise(MIB // 4 + 1000)
    with connect(bridge) as slow, connect(bridge, container="other") as other:
        go_on(slow, begin(slow, MIB), part)
        slow.attach(target("Q"))  # Its answer shows that the part was read.
        assert other.send(other.attach(target("Q")), message(durable=True)).code == amqp.ACCEPTED
        assert bridge.json("status")["memory"] > len(part)


def test_a_large_message_keeps_its_lifetime_priority_and_properties(make_bridge):
    bridge, body = make_bridge(bus("A", ["Q"])), noise(MIB)
    send(bridge.connect(), "Q", body, ttl=3600, priority=7, properties={"order": 4711})
    bridge.kill()
    (got,) = receive(bridge.start().connect(), "Q", 1)
    assert (got.body, got.priority, got.properties) == (body, 7, {"order": 4711})
    assert 3000 < got.ttl <= 3600


def test_a_moved_message_keeps_its_body_through_a_crash(make_bridge):
    bridge, body = make_bridge(bus("A", ["Q", "R"])), noise(3 * MIB)
    send(bridge.connect(), "Q", body)
    bridge.cli("message", "move", "Q", "--to", "R", "--force")
    bridge.kill()
    bridge.cli("store", "check")
    assert bodies(receive(bridge.start().connect(), "R", 1)) == [body]


def test_the_space_of_an_unfinished_message_is_used_again_after_a_crash(make_bridge):
    bridge, part = make_bridge(bus("A", ["Q", "R"])), noise(16 * MIB)
    file, sizes = bridge.folder / "data/store.db-bodies", []
    for _ in range(5):
        with connect(bridge) as client:
            go_on(client, begin(client, 2 * len(part)), part)
            eventually(lambda: file.stat().st_size >= len(part) - MIB)
            send(bridge.connect(), "R", "synced")
            bridge.kill()
        sizes.append(file.stat().st_size)
        assert bridge.start().depth("Q") == 0
    assert max(sizes) < 3 * len(part)


def test_a_large_message_that_is_malformed_at_its_end_is_rejected(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    with connect(bridge) as client:
        link = client.attach(target("Q"))
        with pytest.raises(Refused, match="decode-error"):
            client.send(link, message(noise(MIB), durable=True)[:-1])
        client.send(link, message(noise(MIB), durable=True))
    assert bridge.depth("Q") == 1


@pytest.mark.parametrize("running", [True, False])
def test_large_messages_are_exported_and_imported_whole(make_bridge, tmp_path, running):
    bridge = make_bridge(bus("A", ["Q", "R"]))
    sent = [noise(size) for size in (1, 2 * MIB, 2 * MIB + 1, 2, 200_000, 300_002)]
    send(bridge.connect(), "Q", *sent)
    if not running:
        bridge.stop()
    bridge.cli("message", "export", "Q", "--file", tmp_path / "messages")
    bridge.cli("message", "import", "R", "--file", tmp_path / "messages")
    if running:
        bridge.kill()
    assert bodies(receive(bridge.start().connect(), "R", len(sent))) == sent


def test_an_export_and_an_import_keep_no_whole_body_in_the_server(make_bridge, tmp_path):
    bridge = make_bridge(bus("A", ["Q", "R"]), top="limits: {cache_memory: 1MiB}")
    body, file = noise(12 * MIB), tmp_path / "messages"
    run("send", "Q", "-c", bridge.config, input=body, text=False)
    before = memory(bridge, "VmHWM")
    bridge.cli("message", "export", "Q", "--file", file)
    bridge.cli("message", "import", "R", "--file", file)
    assert sanitized(bridge) or memory(bridge, "VmHWM") - before < 2 * len(body)
    assert run("receive", "R", "--raw", "-c", bridge.config, text=False).stdout == body

    bridge.configure(bus("A", ["Q", "R"]), "limits: {message_size: 1MiB}")
    bridge.cli("config", "apply")
    error = refusal(bridge, "message", "import", "R", "--file", file)
    assert "line 1: the message is larger than the limit" in error


def test_a_large_message_survives_a_backup_and_a_copy_to_postgresql(make_bridge, tmp_path):
    buses, body = bus("A", ["Q"]), noise(3 * MIB)
    bridge, other = make_bridge(buses), make_bridge(buses, start=False)
    send(bridge.connect(), "Q", body)
    assert bridge.json("store", "backup", tmp_path / "backup.db")["messages"] == 1
    other.cli("store", "restore", tmp_path / "backup.db")
    with Postgres() as cluster:
        url = cluster.new_url()
        other.cli("store", "copy", "--to", url)
        other.configure(buses, f"store: {url}")
        send(other.start().connect(), "Q", body[::-1])
        other.kill()
        assert bodies(receive(other.start().connect(), "Q", 2)) == [body, body[::-1]]
        other.stop()


def test_subscribers_share_a_body_and_mq_light_gets_it_as_one_value(make_bridge):
    bridge, parts = make_bridge(bus("A")), [noise(MIB, seed) for seed in range(3)]
    connection = bridge.connect()
    light = connection.create_receiver("private:t", credit=0)
    payload = section(amqp.HEADER, [True]) + b"".join(section(amqp.DATA, part) for part in parts)
    with connect(bridge) as client:
        client.credit(client.attach(source("topic://t")), 1)
        client.send(client.attach(target("topic://t")), payload)
        light.link.flow(1)
        assert take(light, 1)[0].body == b"".join(parts)
        arrived = b"".join(got.payload for got in client.skipped if got.code == amqp.TRANSFER)
        while len(arrived) < 3 * MIB:
            arrived += client.expect(amqp.TRANSFER).payload
    assert arrived.endswith(payload[-3 * MIB :])
    connection.close()


@pytest.mark.parametrize("repeats", [10, 200_000])
def test_mq_light_gets_each_kind_of_body_as_one_value(make_bridge, repeats):
    bridge, text = make_bridge(bus("A")), "a\u4e16\u754c" * repeats
    light = bridge.connect().create_receiver("private:t", credit=0)
    encoded, json_type = (
        text.encode(),
        section(amqp.PROPERTIES, [None] * 6 + [amqp.Symbol("application/json")]),
    )
    cases = [
        (section(0x77, text), text),
        (section(amqp.DATA, encoded), encoded),
        (json_type + section(amqp.DATA, encoded), text),
        (json_type + section(amqp.DATA, encoded[:-1]), encoded[:-1]),
        (json_type + section(amqp.DATA, encoded + b"\xffabcd"), encoded + b"\xffabcd"),
        (section(0x76, [text, "b"]) + section(0x76, []) + section(0x76, ["c"]), [text, "b", "c"]),
    ]
    with connect(bridge) as client:
        link = client.attach(target("topic://t"))
        for payload, _ in cases:
            client.send(link, payload)
    light.link.flow(len(cases))
    arrived = take(light, len(cases))
    assert [(m.body, m.inferred) for m in arrived] == [(body, False) for _, body in cases]


def test_mq_light_gets_a_large_text_in_little_memory(make_bridge):
    bridge = make_bridge(bus("A"))
    light = bridge.connect().create_receiver("private:t", credit=0)
    text = "0123456789abcdef" * (4 * MIB)
    send(
        bridge.connect(),
        "topic://t",
        Message(text.encode(), inferred=True, content_type="text/plain", durable=True),
    )
    before = memory(bridge, "VmHWM")
    light.link.flow(1)
    assert take(light, 1)[0].body == text
    assert sanitized(bridge) or memory(bridge, "VmHWM") - before < len(text) / 2


def test_a_large_dead_letter_is_replayed_whole(make_bridge):
    bridge, body = make_bridge(bus("A", ["Q"])), noise(2 * MIB)
    send(bridge.connect(), "Q", body)
    bridge.kill()
    connection = bridge.start().connect()
    receiver = connection.create_receiver("Q", credit=1)
    receiver.receive()
    receiver.reject()
    connection.close()
    wait_depth(bridge, EXCEPTIONS, 1)
    bridge.stop()
    bridge.cli("message", "replay", "--force")
    bridge.cli("store", "check")
    assert bodies(receive(bridge.start().connect(), "Q", 1)) == [body]


def spoil(bridge):
    for file in (bridge.folder / "data").glob("store.db*"):
        file.write_bytes(file.read_bytes().replace(b"the spoilt one", b"the spoiLt one"))


@pytest.mark.parametrize("size", [100, 2 * MIB])
def test_a_damaged_message_is_not_exported_as_if_it_were_whole(make_bridge, size):
    bridge = make_bridge(bus("A", ["Q"]))
    send(bridge.connect(), "Q", noise(size) + b"the spoilt one")
    bridge.stop()
    spoil(bridge)
    bridge.start()
    for _ in range(2):  # The first finds the damage, and the second knows of it.
        done = bridge.cli("message", "export", "Q", status=2)
        assert "is damaged" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("size", [100, 70_000, 2 * MIB])
def test_a_damaged_message_is_set_aside_and_its_link_goes_on(make_bridge, size):
    far = make_bridge(bus("B", ["Q"], [{"name": "A", "inbound": True}]), start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    for body in (b"before", noise(size) + b"the spoilt one", b"after"):
        send(near.connect(), "Q?busName=B", body)
    near.stop()
    spoil(near)

    far.start()
    near.start()
    assert bodies(receive(far.connect(), "Q", 2)) == [b"before", b"after"]
    wait_depth(near, EXCEPTIONS, 1)
    wait_problem(near, "1 damaged message")


def test_a_consumer_goes_on_past_a_damaged_large_message(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    for body in (noise(2 * MIB) + b"the spoilt one", b"after"):
        send(bridge.connect(), "Q", body)
    bridge.stop()
    spoil(bridge)
    with connect(bridge.start()) as client:
        client.credit(client.attach(source("Q")), 2)
        aborted = False
        while not (got := client.expect(amqp.TRANSFER)).payload.endswith(b"after"):
            aborted = [*got.fields, *[None] * 10][9]
        assert aborted
    wait_depth(bridge, EXCEPTIONS, 1)
