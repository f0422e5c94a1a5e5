"""Rules that change, copy and route messages on their way in."""

import json
import subprocess

import linking
import pytest
import rawamqp as amqp
import yaml
from commanding import started
from harness import eventually
from ledger import Findings, Ledger, Producer, drain
from messaging import Taker, rejection, send, sender
from proton import Message, byte, int32, symbol
from xa_client import ask, body_of, finish, prepare, xid

DEAD = "_SYSTEM.Exception.Destination"
BUSES = """
- name: A
  queues:
    - name: Orders
      mediations:
        - remove: [card]
          set: {checked: true, count: 3, large: 5000000000, rate: 0.5, code: "007", word: "true"}
          copy_to: Audit
        - {when: "region = 'EU' AND checked", route_to: "queue://Orders?busName=B"}
        - {when: vip, priority: 9}
    - {name: Audit}
    - {name: Small, max_depth: 1}
    - {name: Copied, mediations: [{copy_to: Audit}, {copy_to: Small}]}
    - {name: Text, mediations: [{copy_to: Audit}, {to_text: declared}]}
    - {name: Wide, mediations: [{to_text: 1200, copy_to: Audit}, {to_bytes: 939}]}
    - {name: Bytes, mediations: [{to_bytes: 500}]}
    - name: Ping
      mediations: [{when: loops, route_to: Pong}, {when: far, route_to: "Pong?busName=B"}]
    - {name: Pong, mediations: [{copy_to: Ping}, {copy_to: Ping}]}
    - name: Guarded
      mediations:
        - {when: "busbridgeMediated IS NULL", route_to: Guarded.Mediation}
        - {remove: [busbridgeMediated]}
    - {name: Guarded.Mediation}
  topic_spaces: [{name: News, mediations: [{set: {by: space}}]}]
  aliases: [{name: Front, target: Orders, mediations: [{set: {vip: true}}]}]
  foreign_buses: [{name: B}]
  foreign_destinations: [{name: Orders, bus: B, mediations: [{set: {exported: true}}]}]
- name: B
  queues:
    - {name: Orders}
    - {name: Pong, mediations: [{route_to: "Ping?busName=A"}]}
    - {name: Bytes, mediations: [{to_bytes: 500}]}
  foreign_buses: [{name: A}]
"""
SET = {"checked": True, "count": 3, "large": 5000000000, "rate": 0.5, "code": "007", "word": "true"}


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES, listeners=[{"bus": "A"}, {"bus": "B"}])


def order(body, **properties):
    return Message(body, id=body, durable=True, properties=properties)


def taken(connection, address):
    return [(m.body, m.properties) for m in Taker(connection, address).take()]


def test_rules_run_in_order_and_route_to_ends_them(bridge):
    connection = bridge.connect()
    send(
        connection,
        "Orders",
        order("plain", card="1", count="x"),
        order("eu", region="EU", vip=True),
    )
    send(connection, "Front?priority=1", order("urgent"))
    here = Taker(connection, "Orders").take()
    assert [(m.body, m.priority) for m in here] == [("urgent", 9), ("plain", 4)]
    assert here[1].properties == SET and type(here[1].properties["count"]) is int32
    assert [body for body, _ in taken(connection, "Audit")] == ["plain", "eu", "urgent"]
    (far,) = eventually(Taker(bridge.connect(1), "Orders").take)
    assert (far.priority, far.properties) == (
        4,
        {**SET, "region": "EU", "vip": True, "exported": True},
    )

    subscriber = Taker(connection, "topic://t?topicSpace=News")
    send(connection, "topic://t?topicSpace=News", "news")
    assert [m.properties for m in subscriber.take()] == [{"by": "space"}]


def test_explain_and_history_show_the_rules(bridge):
    steps = bridge.json("explain", "Front", "--bus", "A")["steps"]
    assert "mediation rule 1 of alias 'Front': sets vip" in steps
    assert "mediation rule 3 of queue 'Orders': when vip: sets the priority to 9" in steps
    send(bridge.connect(), "Front", order("4711"))
    events = bridge.json("history", "4711")
    assert [e["detail"] for e in events if e["event"] == "mediated"] == [
        "alias 'Front': rule 1; queue 'Orders': rule 1, rule 3"
    ]


def test_a_trace_shows_the_rules(bridge):
    with started(bridge, "trace", "Orders", "--bus", "A", "--json", "--count", 1) as trace:
        assert trace.stderr.readline()
        send(bridge.connect(), "Orders", order("4711"))
        event = json.loads(trace.stdout.readline())
    assert (event["event"], event["detail"]) == ("mediation", "queue 'Orders': rule 1")


@pytest.mark.parametrize("verb, depth", [("commit", 1), ("rollback", 0)])
def test_copies_share_the_outcome_of_a_prepared_transaction(bridge, verb, depth):
    with amqp.Client(bridge.port).open() as client:
        prepare(client, xid(1), [], ["Copied"])
    bridge.kill()
    assert bridge.start().json("status")["depth"] == 0
    with amqp.Client(bridge.port).open() as client:
        ask(client, verb, xid(1))
    assert [bridge.depth(name) for name in ("Copied", "Audit", "Small")] == [depth] * 3


def test_a_full_queue_refuses_the_message_and_all_its_copies(bridge):
    with amqp.Client(bridge.port).open() as client:
        transaction, handle = client.declare(), client.attach(amqp.target("Copied"))
        for _ in range(2):
            client.send(handle, amqp.message(), transaction)
        with pytest.raises(amqp.Refused, match="queue 'Small' is full"):
            client.commit(transaction)
    connection = bridge.connect()
    send(connection, "Copied", 1)
    assert "'Small' is full" in rejection(sender(connection, "Copied"), Message(2)).description
    assert [bridge.depth(name) for name in ("Copied", "Audit", "Small")] == [1, 1, 1]


def test_ebcdic_becomes_text_and_back(bridge):
    text, connection = "Größe [12]", bridge.connect()
    jms_bytes = {symbol("x-opt-jms-msg-type"): byte(3)}
    send(
        connection,
        "Text",
        Message(
            text.encode("cp037"),
            inferred=True,
            annotations=jms_bytes,
            properties={"JMS_IBM_Character_Set": "IBM037"},
        ),
        Message(text.encode("cp273"), inferred=True, properties={"JMS_IBM_Character_Set": 273}),
        Message(
            text.encode("latin-1"), inferred=True, content_type="text/plain; charset=ISO-8859-1"
        ),
        Message(text),
    )
    texts = Taker(connection, "Text").take()
    assert [m.body for m in texts] == [text] * 4
    assert texts[0].annotations["x-opt-jms-msg-type"] == 5
    send(connection, "Bytes", text)
    assert taken(connection, "Bytes") == [(text.encode("cp500"), {"JMS_IBM_Character_Set": "500"})]


@pytest.mark.parametrize(
    "address, message, reason, words",
    [
        ("Text", Message(b"x"), 1, "rule 2 of queue 'Text' failed: the message declares no"),
        (
            "Text",
            Message(b"\xff", content_type="a/b;charset=utf-8"),
            1,
            "not valid utf-8 at byte 0",
        ),
        (
            "Text",
            Message(b"x", content_type="a/b;charset=utf-8//IGNORE"),
            1,
            "no known character set",
        ),
        ("Text", Message({"a": 1}), 1, "neither bytes nor text"),
        ("Bytes", Message("\u4e16"), 1, "IBM500 lacks the character"),
        ("Ping", Message(properties={"loops": True}), 43, "goes round a loop"),
        ("Ping", Message(properties={"far": True}), 43, "goes round a loop"),
    ],
)
def test_what_a_rule_cannot_handle_is_one_dead_letter(bridge, address, message, reason, words):
    connection = bridge.connect()
    send(connection, address, message)
    (letter,) = eventually(Taker(connection, DEAD).take)
    assert letter.properties["JMS_IBM_ExceptionReason"] == reason
    assert words in letter.properties["JMS_IBM_ExceptionMessage"]
    assert bridge.json("status")["depth"] == 1


def test_a_replay_runs_the_mended_rules(bridge):
    send(bridge.connect(), "Text", Message("A".encode("cp037"), durable=True))
    rules = json.dumps([{"to_text": "37", "copy_to": "Audit"}])
    bridge.cli("destination", "update", "Text", "--bus", "A", "--mediations", rules)
    bridge.cli("message", "replay", "--bus", "A", "--force")
    assert [Taker(bridge.connect(), name).bodies() for name in ("Text", "Audit")] == [["A"]] * 2


def test_messages_and_copies_arrive_once_and_in_order_through_crashes(bridge):
    ledger = Ledger()
    with Producer(ledger, [bridge.port], "Orders") as producer:
        for crash in range(1, 4):
            producer.allow(2000)
            eventually(lambda: len(ledger) > crash * 2000 - 1500)  # noqa: B023
            bridge.kill()
            bridge.start()
        producer.wait()
    assert bridge.depth("Audit") == drain(ledger, bridge.port, "Orders")
    assert ledger.findings() == Findings()


def test_a_program_mediates_from_a_queue_in_front(bridge):
    send(bridge.connect(), "Guarded", "raw")
    accept = amqp.Described(amqp.ACCEPTED, [])
    marked = amqp.section(amqp.APPLICATION, {"busbridgeMediated": True})
    for commit in (False, True):
        with amqp.Client(bridge.port).open() as program:
            transaction = program.declare()
            assert len(program.drain(program.attach(amqp.source("Guarded.Mediation")))) == 1
            state = amqp.Described(amqp.TRANSACTIONAL, [transaction, accept])
            program.write(amqp.frame(amqp.DISPOSITION, [True, 0, None, True, state]))
            cooked = marked + amqp.section(amqp.VALUE, "cooked")
            program.send(program.attach(amqp.target("Guarded")), cooked, transaction)
            if commit:
                program.commit(transaction)
            else:
                bridge.kill()
                bridge.start()
    assert taken(bridge.connect(), "Guarded") == [("cooked", None)]
    assert bridge.depth("Guarded.Mediation") == 0


def test_an_export_keeps_the_rules_and_their_types(bridge):
    queues = yaml.safe_load(bridge.cli("config", "export").stdout)["buses"][0]["queues"]
    (orders,) = (queue for queue in queues if queue["name"] == "Orders")
    assert orders["mediations"] == yaml.safe_load(BUSES)[0]["queues"][0]["mediations"]


@pytest.mark.parametrize(
    "rules, words",
    [
        ("[{when: 'a >', priority: 1}]", "when: "),
        ("[{when: a}]", "rule 1: it does nothing"),
        ("[{copyto: Q}]", "did you mean 'copy_to'"),
        ("[{route_to: Nowhere}]", "'Nowhere'"),
        ("[{to_text: Klingon}]", "no known character set"),
        ("[{set: {a: [1]}}]", "expected one value"),
        ("[{route_to: R}, {priority: 1}]", "the later rules never run"),
        ("{priority: 1}", "expected a list"),
    ],
)
def test_the_check_names_a_mistake_in_a_rule(make_bridge, rules, words):
    buses = f"- {{name: A, queues: [{{name: Q, mediations: {rules}}}, {{name: R}}]}}"
    assert words in make_bridge(buses, start=False).cli("config", "check", status=2).stderr


def test_a_full_exception_destination_passes_the_letter_to_the_systems(make_bridge):
    bridge = make_bridge("""
    - name: A
      queues:
        - {name: Q, exception_destination: Failed, mediations: [{to_text: declared}]}
        - {name: Failed, max_depth: 1}
    """)
    send(bridge.connect(), "Q", b"1", b"2")
    assert [bridge.depth(name) for name in ("Q", "Failed", DEAD)] == [0, 1, 1]


LARGE_TEXT = "".join(f"Größe [{n}] " for n in range(150_000))


def test_large_bodies_are_converted_in_order_and_outlast_a_crash(bridge):
    texts = ["before", LARGE_TEXT, "between", LARGE_TEXT[::-1], "after"]
    send(bridge.connect(), "Bytes", *texts)
    bridge.kill()
    connection = bridge.start().connect()
    assert Taker(connection, "Bytes").bodies() == [text.encode("cp500") for text in texts]


@pytest.mark.parametrize("repeats", [3, 200_000])
def test_characters_span_sections_and_chunks_in_a_transaction(bridge, repeats):
    """UTF-16 becomes UTF-8, and then EBCDIC with shift states."""
    text = "a\u4e16\u754c" * repeats
    sent = text.encode("utf-16-be")
    footer = amqp.section(0x78, {amqp.Symbol("x-end"): "here"})
    payload = b"".join(amqp.section(amqp.DATA, part) for part in (sent[:3], b"", sent[3:])) + footer
    with amqp.Client(bridge.port).open() as client:
        transaction = client.declare()
        client.send(client.attach(amqp.target("Wide")), payload, transaction)
        finish(client, transaction, "prepare", xid(1))
        ask(client, "commit", xid(1))
        copy, result = (
            b"".join(client.drain(client.attach(amqp.source(queue)))) for queue in ("Audit", "Wide")
        )
    assert copy.endswith(footer) and result.endswith(footer)
    assert body_of(copy.removesuffix(footer)) == text
    iconv = ["iconv", "-f", "UTF-16BE", "-t", "IBM939"]
    assert body_of(result.removesuffix(footer)) == subprocess.check_output(iconv, input=sent)


def test_a_large_body_that_is_not_valid_is_a_dead_letter_until_the_rule_is_mended(bridge):
    text, connection = LARGE_TEXT + "\u4e16", bridge.connect()
    send(connection, "Bytes", text, "next")
    (letter,) = Taker(connection, DEAD).take()
    assert letter.body == text
    assert f"at byte {len(LARGE_TEXT.encode())} " in letter.properties["JMS_IBM_ExceptionMessage"]
    connection.close()
    bridge.cli(
        "destination", "update", "Bytes", "--bus", "A", "--mediations", '[{"to_bytes": "1200"}]'
    )
    bridge.cli("message", "replay", "--bus", "A", "--force")
    expected = ["next".encode("cp500"), text.encode("utf-16-be")]
    assert Taker(bridge.connect(), "Bytes").bodies() == expected


@pytest.mark.parametrize("way", ["move", "import", "link in the process", "link", "pull"])
def test_a_large_body_is_converted_whichever_way_it_comes(make_bridge, bridge, way):
    texts = ["before", LARGE_TEXT, "after"]
    target, listener = bridge, 0
    if way == "link in the process":
        send(bridge.connect(), "Bytes?busName=B", *texts)
        listener = 1
    elif way in ("link", "pull"):
        queue = {"name": "Bytes", "mediations": [{"to_bytes": 500}]}
        if way == "link":
            target = make_bridge(linking.bus("C", [queue], [{"name": "D", "inbound": True}]))
            near = make_bridge(linking.bus("D", [], [linking.to("C", target)]))
            send(near.connect(), "Bytes?busName=C", *texts)
        else:
            send(bridge.connect(), "Audit", *texts)
            broker = linking.to(
                "A", bridge, kind="generic", pull=[{"from": "Audit", "to": "Bytes"}]
            )
            target = make_bridge(linking.bus("C", [queue], [broker]))
    else:
        send(bridge.connect(), "Audit", *texts)
        if way == "move":
            bridge.cli("message", "move", "Audit", "--to", "Bytes", "--bus", "A", "--force")
        else:
            lines = bridge.cli("message", "export", "Audit", "--bus", "A").stdout
            bridge.cli("message", "import", "Bytes", "--bus", "A", stdin=lines)
    arrived = linking.bodies(linking.receive(target.connect(listener), "Bytes", 3))
    assert arrived == [text.encode("cp500") for text in texts]
