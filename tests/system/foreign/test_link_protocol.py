"""The link protocol as its page states it, spoken frame by frame in the connector's place."""

import json
import time

import pytest
import rawamqp as amqp
from harness import eventually
from ledger import Ledger, Producer
from linking import bodies, bus, link, link_records, receive, send, wait_error, wait_problem
from proton import Message, symbol
from rawamqp import Described, Symbol

ACCEPTED = Described(amqp.ACCEPTED, [])


def symbols(**pairs):
    return {Symbol(f"busbridge-{key}"): value for key, value in pairs.items()}


class Partner(amqp.Client):
    def __init__(self, bridge, protocol=1):
        super().__init__(bridge.port)
        self.open(properties=symbols(bus="Remote", protocol=protocol))

    def answer_attach(self, address, awaits_credit=True, **properties):
        """Waits for the bridge to attach to `address`, and answers with its handle."""
        while True:
            attach = self.expect(amqp.ATTACH).fields
            if attach[5 if attach[2] else 6].value[0] == address:
                break
        ends = [amqp.source(address), amqp.target(address), None, None, 0, None, None, None]
        head = [attach[0], attach[1], not attach[2], None, None]
        self.write(amqp.frame(amqp.ATTACH, [*head, *ends, symbols(**properties)]))
        if attach[2] and awaits_credit:
            while self.expect(amqp.FLOW).fields[4] != attach[1]:
                pass
        return attach[1]

    def attach_queue(self, address="queue://Q?busName=A", run="run-1"):
        """Returns the bridge's properties."""
        ends = [amqp.source(None), amqp.target(address), None, None, 0, None, None, None]
        self.write(
            amqp.frame(amqp.ATTACH, ["xmitq", 0, False, None, None, *ends, symbols(run=run)])
        )
        properties = self.expect(amqp.ATTACH).fields[13]
        self.expect(amqp.FLOW)
        return properties

    def carry(self, tag, **annotations):
        self.write(
            amqp.frame(amqp.TRANSFER, [0, self.deliveries, tag, 0], text("x", **annotations))
        )
        self.deliveries += 1
        return self.expect(amqp.DISPOSITION).fields[4]


def text(body, **annotations):
    keyed = {Symbol(f"x-opt-busbridge-{key}"): value for key, value in annotations.items()}
    return (
        amqp.section(amqp.HEADER, [True])
        + amqp.section(amqp.DELIVERY_ANNOTATIONS, keyed)
        + amqp.section(amqp.PROPERTIES, [annotations.get("id")])
        + amqp.section(amqp.VALUE, body)
    )


def tag(number, level):
    return number.to_bytes(8, "big") + bytes([level])


@pytest.fixture
def with_connector(make_bridge):
    partner = {"name": "Remote", "kind": "jms", "pull": [{"from": "IN", "to": "Q"}]}
    return make_bridge(bus("A", ["Q"], [partner]))


def test_marks_outlive_a_crash_and_go_with_a_close(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    with Partner(bridge) as partner:
        assert partner.attach_queue()["busbridge-marks"] == []
        for number, level in (70, 4), (65, 9), (71, 4):
            assert partner.carry(tag(number, level)) == ACCEPTED
    bridge.kill()

    with Partner(bridge.start()) as older, Partner(bridge) as newer:
        assert older.attach_queue(run="run-2")["busbridge-taken"] == 3
        older.carry(tag(200, 9))
        assert newer.attach_queue()["busbridge-marks"] == [[4, "run-1", 71], [9, "run-2", 200]]
        assert older.refusal().condition == "amqp:link:stolen"
        newer.detach(0, closed=True)
        assert newer.attach_queue()["busbridge-marks"] == []
    assert bridge.depth("Q") == 4


def test_an_old_position_on_the_same_link_does_not_end_it(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    old = {"from": "Remote", "to": "A", "address": "queue://Q?busName=A", "runs": {"run-1": 1}}
    with Partner(bridge) as partner:
        partner.attach_queue()
        assert partner.carry(tag(70, 4)) == ACCEPTED
        line = "\t" + json.dumps([old | {"id": 70}]) + "\n"
        assert partner.carry(tag(71, 4), seen=line) == ACCEPTED
        assert partner.carry(tag(72, 4)) == ACCEPTED
    assert bridge.depth("Q") == 2


def test_mistakes_are_named(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    with pytest.raises(amqp.Refused, match="link protocol 2"):
        Partner(bridge, protocol=2).refusal()
    with Partner(bridge) as partner, pytest.raises(amqp.Refused, match="busbridge-run"):
        partner.attach_queue(run="")
    with Partner(bridge) as partner, pytest.raises(amqp.Refused, match="cannot consume"):
        partner.attach(amqp.source("Q"))
    for bad in (b"short", tag(1, 10), tag(2**63, 1)):
        with Partner(bridge) as partner, pytest.raises(amqp.Refused, match="tag"):
            partner.attach_queue()
            partner.carry(bad)
    assert bridge.depth("Q") == 0


def test_a_batch_that_comes_again_is_dropped(with_connector):
    def pull(*batches):
        with Partner(with_connector) as partner:
            handle = partner.answer_attach("IN")
            for batch, ids in enumerate(batches):
                for name in ids:
                    partner.send(handle, text(name, id=name, batch=batch))

    pull("ab", "cd")
    with_connector.kill()
    with_connector.start()
    pull("dce")
    pull("c", "def", "a")  # The first "a" was confirmed, so this is another message.
    assert "".join(bodies(receive(with_connector.connect(), "Q", 7))) == "abcdefa"
    assert with_connector.depth("Q") == 0
    told = [(row["event"], row["destination"]) for row in with_connector.json("history", "e")]
    assert told == [("accepted", "Q"), ("duplicate", "Q"), ("acknowledged", "Q")]


def test_replies_and_errors_from_the_connector(with_connector):
    with Partner(with_connector) as partner:
        handle = partner.answer_attach("$replies")
        partner.send(handle, text("reply", to="queue://Q?busName=A", batch=1))
        partner.write(
            amqp.frame(amqp.CLOSE, [Described(amqp.ERROR, [Symbol("x:y"), "no provider"])])
        )
        wait_error(with_connector, "Remote", "no provider")
    assert link(with_connector, "Remote")["state"] == "waiting"
    assert bodies(receive(with_connector.connect(), "Q", 1)) == ["reply"]


def test_the_window_starts_small_and_grows_with_the_round_trip(with_connector):
    address = "queue://OUT?busName=Remote"
    with Producer(Ledger(), [with_connector.port], f"{address}&priority=0") as producer:
        producer.allow(5000)
        producer.wait()
    with Partner(with_connector) as partner:
        partner.credit(partner.answer_attach(address, marks=[]), 10_000)
        for _ in range(1024):
            partner.expect(amqp.TRANSFER)
        send(with_connector.connect(), address, "urgent", priority=9)
        time.sleep(0.05)
        partner.write(amqp.frame(amqp.DISPOSITION, [True, 0, None, True, ACCEPTED]))
        levels = [partner.expect(amqp.TRANSFER).fields[2][8] for _ in range(5001 - 1024)]
    assert levels[0] == 9


def test_ids_rise_when_durable_and_other_messages_mix(with_connector):
    address = "queue://OUT?busName=Remote"
    client = with_connector.connect()
    send(client, address, "first")
    with Partner(with_connector) as partner:
        partner.credit(partner.answer_attach(address, marks=[]), 1000)
        send(client, address, *(Message(n, durable=n % 3 == 0) for n in range(300)))
        tags = [partner.expect(amqp.TRANSFER).fields[2] for _ in range(301)]
    assert tags == sorted(set(tags))


def test_a_delayed_message_reaches_the_connector_late_and_with_a_higher_id(with_connector):
    address = "queue://OUT?busName=Remote"
    due = {symbol("x-opt-delivery-time"): int(time.time() * 1000) + 1000}
    send(with_connector.connect(), address, Message("later", durable=True, annotations=due), "now")
    with Partner(with_connector) as partner:
        partner.credit(partner.answer_attach(address, marks=[]), 2)
        first, second = (partner.expect(amqp.TRANSFER) for _ in range(2))
    assert time.time() * 1000 >= due["x-opt-delivery-time"]
    assert (b"now" in first.payload, b"later" in second.payload) == (True, True)
    assert first.fields[2] < second.fields[2]


def test_a_removed_pull_unsubscribes_and_leaves_no_record(make_bridge):
    source = "topic://fx//.?topicSpace=S"
    entry = {"name": "Remote", "kind": "jms"}
    spaces = [{"name": "S"}]
    pulling = entry | {"pull": [{"from": source, "to": "topic://"}]}
    bridge = make_bridge(bus("A", foreign=[pulling], topic_spaces=spaces))
    subscriber = bridge.connect().create_receiver("topic://fx/eur?topicSpace=S")
    with Partner(bridge) as partner:
        partner.send(
            partner.answer_attach(source), text("x", topic="topic://fx/eur", id="1", batch=1)
        )
    assert subscriber.receive().durable
    bridge.configure(bus("A", foreign=[entry], topic_spaces=spaces))
    bridge.cli("config", "apply")

    with Partner(bridge) as old:
        old.answer_attach(source, awaits_credit=False)
        wait_problem(bridge, "too old")
    with Partner(bridge) as partner:
        handle = partner.answer_attach(source, awaits_credit=False, unsubscribe=1)
        assert partner.expect(amqp.DETACH).fields[:2] == [handle, True]
        partner.write(amqp.frame(amqp.DETACH, [handle, True]))
        eventually(lambda: not bridge.json("status")["problems"])
    bridge.stop()
    assert link_records(bridge) == []
