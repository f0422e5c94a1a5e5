"""Listing, showing, moving, deleting, replaying, exporting and importing messages."""

import json
import stat
import subprocess
import uuid

import pytest
from commanding import DEAD, ORDERS, bodies, refusal, started
from harness import PATIENCE, eventually
from proton import Delivery, Message, char, int32, symbol, timestamp, ulong

LINKED = ORDERS + "  foreign_buses:\n    - {name: Far, inbound: true}\n"
BACKLOG = 20000  # Several slices.


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(LINKED)


def fill(bridge, address="A"):
    for priority in (1, 9, 4):
        bridge.cli(
            *("send", address, f"p{priority}-{{n}}", "--count", 2, "--priority", priority),
            *("--property", f"level:int={priority}"),
        )
    return ["p9-1", "p9-2", "p4-1", "p4-2", "p1-1", "p1-2"]


def reject(bridge, address, **options):
    receiver = bridge.connect().create_receiver(address, credit=None, **options)
    receiver.receive()
    receiver.settle(Delivery.REJECTED)
    receiver.close()


def test_list_pages_in_delivery_order_and_takes_nothing(bridge):
    want = fill(bridge)
    bridge.kill()
    bridge.start()
    seen, after = [], ()
    while page := bridge.json("message", "list", "A", "--limit", 4, *after):
        seen += [row["preview"] for row in page]
        after = ("--after", page[-1]["cursor"])
    assert seen == want == bodies(bridge, "Sales") == bodies(bridge, "queue://A")
    assert bodies(bridge, f"@{bridge.json('destination', 'show', 'A')['queue_id']}") == want
    assert bodies(bridge, "A", "--selector", "level < 9") == want[2:]
    assert "add --after" in bridge.cli("message", "list", "A", "--limit", 1).stderr
    assert bridge.depth("A") == 6


def test_bad_requests_touch_nothing(bridge):
    want = fill(bridge)
    for words, cause in [
        (["list"], "name one queue"),
        (["list", "A", "--link", "Far"], "name one queue"),
        (["list", "Nowhere"], "Nowhere"),
        (["list", "Prices"], "--subscription"),
        (["list", "@999999999"], "no queue"),
        (["list", "--link", "Fat"], "did you mean 'Far'?"),
        (["list", "A", "--after", "x"], "cursor"),
        (["list", "A", "--limit", 10001], "at most 10000"),
        (["show", "A", "--id", 1], "no such message"),
        (["delete", "A", "--force", "--id", 1], "no such message"),
        (["delete", "A", "--force", "--id", "x"], "not an id"),
        (["delete", "A", "--force", "--selector", " "], "empty"),
        (["delete", "A", "--force", "--selector", "level >"], "selector"),
        (["delete", "A", "--force", "--selector", "a=1 OR " * 2000 + "a=1"], "longer than"),
        (["delete", "A", "--selector", "level = 4"], "Delete 2 messages from queue 'A'?"),
        (["move", "A", "--to", "B"], "Move 6 messages from queue 'A' to 'B'?"),
        (["move", "A", "--force", "--to", "Nowhere"], "Nowhere"),
        (["move", "A", "--force", "--to", "Sales"], "already"),
        (["move", "A", "--force", "--to", "topic://unheard"], "would be lost"),
        (["replay", "A", "--force"], "replayed 0 and left 6"),
    ]:
        assert cause in refusal(bridge, "message", *words), words
    assert bodies(bridge, "A") == want


def test_show_gives_every_type_and_is_safe_for_a_terminal(bridge):
    sender = bridge.connect().create_sender("A")
    hostile = "\x1b[2J\x9b31m\u202e<b>"
    identifier = uuid.UUID(int=7)
    values = [None, True, ulong(2**64 - 1), -3, 1.5, float("nan"), char("é"), timestamp(0), b"\1"]
    for message in (
        Message(body=f"one\n{hostile}", subject=hostile, properties={hostile: hostile}),
        Message(body=b"\0\xff", inferred=True, id=identifier, correlation_id=b"\xab", ttl=600),
        Message(body={symbol("k"): values, 5: {}}),
        Message(body="é" * 100),
        Message(),
    ):
        sender.send(message)
    ids = [row["id"] for row in bridge.json("message", "list", "A")]

    def shown(index, *flags):
        return bridge.json("message", "show", "A", "--id", ids[index], *flags)

    assert shown(0)["application_properties"] == {hostile: hostile}
    assert shown(0, "--hex")["body"]["content"] == f"one\n{hostile}".encode().hex()
    assert shown(1)["body"] == {"encoding": "hex", "content": "00ff", "size": 2, "truncated": False}
    assert (shown(1)["message_id"], shown(1)["correlation_id"]) == (str(identifier), "0xab")
    assert shown(1)["expires"].endswith("Z")
    assert shown(2)["body"]["content"] == {
        "k": [None, True, str(2**64 - 1), -3, 1.5, "nan", "é", "1970-01-01T00:00:00.000Z", "0x01"],
        "5": {},
    }
    cut = shown(3, "--max-bytes", 5)["body"]
    assert cut == {"encoding": "text", "content": "éé", "size": 200, "truncated": True}
    assert shown(4)["body"]["size"] == 0
    for words in ("message list A", "message show A", "receive A --browse --verbose"):
        for flags in ((), ("--json",)):
            text = bridge.cli(*words.split(), *flags).stdout
            assert "<b>" in text
            assert not set(text) & set("\x1b\x9b\u202e")


def test_delete_by_id_selector_and_limit_spares_messages_in_flight(bridge):
    fill(bridge)
    receiver = bridge.connect().create_receiver("A", credit=None)
    assert receiver.receive().body == "p9-1"
    rows = bridge.json("message", "list", "A")
    assert [row["state"] for row in rows[:2]] == ["in-flight", "ready"]
    bridge.cli("message", "delete", "A", "--force", "--id", rows[2]["id"], "--id", rows[5]["id"])
    assert bodies(bridge, "A") == ["p9-1", "p9-2", "p4-2", "p1-1"]
    bridge.cli("message", "delete", "A", "--force", "--selector", "level < 9", "--limit", 1)
    assert bodies(bridge, "A") == ["p9-1", "p9-2", "p1-1"]
    result = bridge.json("message", "delete", "A", "--force")
    assert (result["messages"], result["skipped"]) == (2, 1)
    bridge.kill()
    assert bodies(bridge.start(), "A") == ["p9-1"]


def test_move_between_queue_link_and_subscription_keeps_order(bridge):
    want = fill(bridge)
    bridge.cli("subscription", "create", "audit", "news")
    for source, address, place in [
        (["A"], "X?busName=Far", ["--link", "Far"]),
        (["--link", "Far"], "topic://news", ["--subscription", "audit"]),
        (["--subscription", "audit"], "B", ["B"]),
    ]:
        assert bridge.json("message", "move", *source, "--to", address, "--force")["messages"] == 6
        bridge.kill()
        assert (bodies(bridge, *source), bodies(bridge, *place)) == ([], want)
        bridge.start()


def test_move_stops_at_a_full_queue_and_loses_nothing(bridge):
    want = fill(bridge)
    bridge.cli("destination", "update", "B", "--max-depth", 4)
    assert "stopped after 4 messages" in refusal(
        bridge, "message", "move", "A", "--to=B", "--force"
    )
    bridge.kill()
    assert (bodies(bridge, "B"), bodies(bridge, "A")) == (want[:4], want[4:])


def test_a_long_move_is_once_only_through_a_crash(bridge):
    bridge.cli("send", "A", "{n}", "--count", BACKLOG)
    with started(bridge, "message", "move", "A", "--to", "B", "--force") as move:
        eventually(lambda: bridge.depth("B"))
        bridge.kill()
        move.wait(PATIENCE)
    bridge.start()
    assert bridge.depth("A") + bridge.depth("B") == BACKLOG
    bridge.cli("message", "move", "A", "--to", "B", "--force")
    received = bridge.cli("receive", "B", "--browse", "--count", BACKLOG).stdout.split()
    assert received == [str(number) for number in range(1, BACKLOG + 1)]
    assert bridge.json("destination", "purge", "B", "--force")["messages"] == BACKLOG


def test_replay_returns_each_dead_letter_to_where_it_failed(bridge):
    for name in ("picky", "content"):
        bridge.cli("subscription", "create", name, "news")
    for address in ("A", "B", "topic://news"):
        bridge.cli("send", address, f"for {address}", "--property", "k=v")
    reject(bridge, "A")
    reject(bridge, "B")
    reject(bridge, "dsub://news", name="picky")
    assert all(row["reason"] for row in bridge.json("message", "list", DEAD))
    assert "3 dead letters" in bridge.cli("status").stdout

    bridge.cli("destination", "delete", "B", "--force")
    assert "Replay 3 messages" in refusal(bridge, "message", "replay")
    assert "replayed 2 and left 1" in refusal(bridge, "message", "replay", "--force")
    assert bridge.json("message", "show", "A")["application_properties"] == {"k": "v"}
    for name in ("picky", "content"):
        assert bodies(bridge, "--subscription", name) == ["for topic://news"]
    assert bodies(bridge, DEAD) == ["for B"]


def test_export_then_import_keeps_every_byte(bridge, make_bridge, tmp_path):
    want = fill(bridge)
    bridge.cli("send", "A", "--priority", 0, "--binary", "--ttl", 600000, stdin="x" * 3000000)
    file = tmp_path / "messages.jsonl"
    assert bridge.json("message", "export", "A", "--file", file)["messages"] == 7
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "File exists" in refusal(bridge, "message", "export", "A", "--file", file)
    refusal(bridge, "message", "export", "Nowhere", "--file", tmp_path / "none")
    assert not (tmp_path / "none").exists()

    other = make_bridge(ORDERS, start=False)
    assert other.json("message", "import", "B", "--file", file)["messages"] == 7
    assert bodies(other.start(), "B")[:6] == want
    first = [json.loads(line) for line in file.read_text().splitlines()]
    second = [json.loads(line) for line in other.cli("message", "export", "B").stdout.splitlines()]
    assert [record["amqp"] for record in first[:6]] == [record["amqp"] for record in second[:6]]
    assert first[6]["expires"] == second[6]["expires"] > 0
    assert (
        other.cli("receive", "B", "--raw", "--selector", "JMSPriority = 0").stdout == "x" * 3000000
    )

    other.cli("subscription", "create", "audit", "news")
    other.cli("message", "import", "--subscription", "audit", stdin=file.read_text())
    assert bodies(other, "--subscription", "audit")[:6] == want


def test_import_stops_at_a_bad_line_and_can_go_on(bridge):
    want = fill(bridge)
    lines = bridge.cli("message", "export", "A").stdout.splitlines(keepends=True)
    for bad, cause in [
        ("{oops\n", "not JSON"),
        ("[]\n", "not an exported message"),
        ('{"amqp": "*"}\n', "not base64"),
        ('{"amqp": "AFN3oX8="}\n', ""),
    ]:
        text = "".join([*lines[:2], bad, *lines[2:]])
        error = refusal(bridge, "message", "import", "B", stdin=text)
        assert "line 3: " in error and cause in error and "--skip 2" in error
        bridge.cli("message", "import", "B", "--skip", 3, stdin=text)
        assert bodies(bridge, "B") == want
        bridge.cli("destination", "purge", "B", "--force")


def test_import_passes_over_blank_lines_and_counts_them(bridge):
    want = fill(bridge)
    lines = bridge.cli("message", "export", "A").stdout.splitlines()
    text = "\ufeff" + "\r\n\r\n".join(lines) + "\n \n"
    assert f"line {2 * len(lines) + 1}: " in refusal(
        bridge, "message", "import", "B", stdin=text + "x"
    )
    assert bodies(bridge, "B") == want


def test_an_interrupted_import_repeats_nothing(bridge):
    bridge.cli("send", "A", "{n}", "--count", 600)
    exported = bridge.cli("message", "export", "A").stdout
    with started(bridge, "message", "import", "B", stdin=subprocess.PIPE) as importing:
        importing.stdin.write(exported)
        importing.stdin.flush()
        eventually(lambda: bridge.depth("B"))
        bridge.cli("message", "send", "A", "a commit after that one")
    bridge.kill()
    arrived = bridge.start().depth("B")
    error = refusal(bridge, "message", "import", "B", stdin=exported)
    assert f"stopped after line {arrived}\n" in error and arrived < 600
    bridge.cli("message", "import", "B", "--skip", arrived, stdin=exported)
    assert bodies(bridge, "B") == bodies(bridge, "A")[:600]
    assert bridge.cli("message", "import", "B", stdin=exported).stdout == "Imported 600 messages\n"


def test_an_imported_dead_letter_replays_on_its_own_bus_only(bridge):
    bridge.cli("subscription", "create", "audit", "news")
    bridge.cli("send", "topic://news", "x")
    reject(bridge, "dsub://news", name="audit")
    exported = bridge.cli("message", "export", DEAD).stdout
    bridge.cli("destination", "purge", DEAD, "--force")
    bridge.cli("bus", "create", "Other")
    for bus, status in (("Other", 2), ("Orders", 0)):
        bridge.cli("message", "import", DEAD, "--bus", bus, stdin=exported)
        bridge.cli("message", "replay", "--bus", bus, "--force", status=status)
    assert bodies(bridge, "--subscription", "audit", "--bus", "Orders") == ["x"]


def test_an_export_waits_for_its_reader_while_traffic_flows(bridge):
    bridge.cli("send", "A", "x" * 500, "--count", BACKLOG)
    with started(bridge, "message", "export", "A") as export:
        first = export.stdout.readline()
        # It cannot have run ahead to the end, so what is purged now is never exported.
        bridge.cli("send", "B", "flows")
        assert bridge.json("destination", "purge", "A", "--force")["messages"] == BACKLOG
        count = len([first, *export.stdout])
        assert export.wait(PATIENCE) == 0
        assert f"Exported {count} messages" in export.stderr.read()
    assert count < BACKLOG / 2


def test_a_property_is_sent_with_the_type_that_it_names(make_bridge):
    bridge = make_bridge(ORDERS)
    written = ("small:int=13", "large:int=2147483648", "wide:long=13", "ratio:double=0.5")
    bridge.cli("send", "A", "x", *(f"--property={each}" for each in written))
    properties = bridge.connect().create_receiver("A").receive().properties
    assert {name: (type(value), value) for name, value in properties.items()} == {
        "small": (int32, 13),
        "large": (int, 2**31),
        "wide": (int, 13),
        "ratio": (float, 0.5),
    }
    assert "needs a number" in refusal(bridge, "send", "A", "x", "--property", "n:double=1,5")
