"""Messages, requests and replies across the connector, against each provider."""

import base64
import contextlib
import time
import uuid
from types import SimpleNamespace

import proton
import pytest
from connectors import EXCEPTIONS, REPLIES, STATE, link, link_settings, wait_until_linked
from harness import Bridge, eventually
from linking import send
from proton import Message, symbol
from providers import PROVIDERS

BUSES = """
- name: Orders
  queues: [{name: FromLegacy}, {name: Answers}, {name: Narrow, max_depth: 3}]
  foreign_buses:
    - name: Legacy
      kind: jms
      pull:
        - {from: Out, to: FromLegacy}
        - {from: Wide, to: Narrow}
        - {from: "topic://news", to: "topic://"}
"""
BUS_ONLY_PULL = """\
        - {from: "topic://fx//.?topicSpace=Prices", to: "topic://"}
"""
QUEUES = {"In": None, "Out": None, "Wide": None, "Back": None, "Small": 5}
TO_IN = "queue://In?busName=Legacy"
JMS_TYPE = symbol("x-opt-jms-msg-type")
SERIALIZED = "application/x-java-serialized-object"

# Each JMS type, as the application writes it and as an AMQP client sees it.
VALUES = {
    "flag": (["Boolean", "true"], True),
    "tiny": (["Byte", "-7"], proton.byte(-7)),
    "small": (["Short", "300"], proton.short(300)),
    "number": (["Integer", "70000"], proton.int32(70000)),
    "large": (["Long", "5000000000"], 5000000000),
    "single": (["Float", "1.5"], proton.float32(1.5)),
    "precise": (["Double", "0.1"], 0.1),
    "words": (["String", "grüß 😀"], "grüß 😀"),
}
BODY_VALUES = VALUES | {
    "letter": (["Character", "é"], proton.char("é")),
    "raw": (["byte[]", "AP8="], b"\x00\xff"),
    "nothing": (None, None),
}
LARGE = bytes(range(256)) * 4096


def b64(data):
    return base64.b64encode(data).decode()


def side(values, index):
    return {name: pair[index] for name, pair in values.items()}


def typed(value):
    """Makes 1 as a byte differ from 1 as a long."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return type(value).__name__, value


BODIES = {
    "text": ({"text": "grüß 😀"}, 5, "grüß 😀"),
    "empty text": ({"text": ""}, 5, ""),
    "null text": ({"text": None}, 5, None),
    "bytes": ({"bytes": "AP8="}, 3, b"\x00\xff"),
    "large bytes": ({"bytes": b64(LARGE)}, 3, LARGE),
    "map": ({"map": side(BODY_VALUES, 0)}, 2, side(BODY_VALUES, 1)),
    "stream": ({"stream": [*side(BODY_VALUES, 0).values()]}, 4, [*side(BODY_VALUES, 1).values()]),
    "none": ({}, 0, None),
}


def body_of(jms):
    return {key: jms[key] for key in ("text", "bytes", "map", "stream", "object") if key in jms}


@pytest.fixture(scope="module", params=PROVIDERS)
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    bridge = Bridge(
        folder / "bridge", BUSES + (BUS_ONLY_PULL if request.param == "liberty" else "")
    )
    with contextlib.ExitStack() as stack:
        stack.callback(bridge.start().stop)
        provider = PROVIDERS[request.param](folder / "provider", QUEUES, ["news", "prices"])
        stack.enter_context(provider)
        settings = link_settings(bridge) | {"remembered_requests": 200}
        connector = stack.enter_context(provider.connector(folder / "connector", settings))
        wait_until_linked(bridge)
        yield SimpleNamespace(
            name=request.param, bridge=bridge, provider=provider, connector=connector
        )


@pytest.fixture
def jms(world):
    return world.provider.application


@pytest.fixture
def amqp(world):
    client = Client(world.bridge)
    yield client
    client.connection.close()


class Client:
    def __init__(self, bridge):
        self.connection = bridge.connect()
        self.receivers = {}

    def send(self, address, *messages):
        send(self.connection, address, *messages)

    def listen(self, address):
        if address not in self.receivers:
            self.receivers[address] = self.connection.create_receiver(address)
        return self.receivers[address]

    def temporary(self):
        receiver = self.connection.create_receiver(None, dynamic=True)
        self.receivers[receiver.remote_source.address] = receiver
        return receiver.remote_source.address

    def receive(self, address):
        message = self.listen(address).receive()
        self.listen(address).accept()
        return message


def set_aside(jms):
    """The next message on the exception queue, its reason, and the address that it concerns."""
    (message,) = jms.receive(f"queue:{EXCEPTIONS}")
    reason = message["properties"]["BusbridgeExceptionMessage"][1]
    return message, reason, message["properties"]["BusbridgeExceptionProblemDestination"][1]


@pytest.mark.parametrize("name", BODIES)
def test_bodies_cross_both_ways(jms, amqp, name):
    written, kind, seen = BODIES[name]
    jms.send("queue:Out", written)
    message = amqp.receive("FromLegacy")
    assert (message.annotations[JMS_TYPE], typed(message.body)) == (kind, typed(seen))

    annotations = {JMS_TYPE: proton.byte(kind)}
    amqp.send(TO_IN, Message(seen, annotations=annotations, inferred=True))
    assert body_of(jms.receive("queue:In")[0]) == written


def test_objects_cross_without_their_class(jms, amqp):
    jms.send("queue:Out", {"object": ["Parcel", "fragile"]})
    message = amqp.receive("FromLegacy")
    assert message.content_type == SERIALIZED
    assert message.body.startswith(b"\xac\xed") and b"Parcel" in message.body

    amqp.send(TO_IN, Message(message.body, content_type=SERIALIZED, inferred=True))
    assert body_of(jms.receive("queue:In")[0]) == {"object": ["Parcel", "fragile"]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"body": b"\x01", "inferred": False}, {"bytes": "AQ=="}),
        ({"body": b"{}", "inferred": True, "content_type": "application/json"}, {"text": "{}"}),
        ({"body": b"\xff", "inferred": True, "content_type": "text/plain"}, {"bytes": "/w=="}),
        ({"body": [proton.uint(7), symbol("s")]}, {"stream": [["Long", "7"], ["String", "s"]]}),
    ],
)
def test_bodies_of_clients_that_know_no_jms(jms, amqp, fields, expected):
    amqp.send(TO_IN, Message(**fields))
    assert body_of(jms.receive("queue:In")[0]) == expected


@pytest.mark.parametrize(("persistent", "priority", "ttl"), [(True, 9, 3600), (False, 0, 0)])
def test_fields_reach_the_bridge(jms, amqp, persistent, priority, ttl):
    properties = side(VALUES, 0) | {"JMSXGroupID": ["String", "g"]}
    fields = {"persistent": persistent, "priority": priority, "ttl": ttl * 1000}
    fields |= {"correlation_id": "c-1", "type": "order", "reply_to": "queue:Back"}
    (message_id,) = jms.send("queue:Out", {"properties": properties, **fields})

    got = amqp.receive("FromLegacy")
    assert (got.id, got.correlation_id, got.subject) == (message_id, "c-1", "order")
    assert got.durable  # Whatever is pulled is stored.
    assert (got.priority, got.group_id) == (priority, "g")
    assert got.reply_to == "queue://Back?busName=Legacy"
    assert ttl / 2 <= got.ttl <= ttl
    assert typed({name: got.properties[name] for name in VALUES}) == typed(side(VALUES, 1))


@pytest.mark.parametrize(("persistent", "priority", "ttl"), [(True, 9, 3600), (False, 0, 0)])
def test_fields_reach_the_provider(jms, amqp, persistent, priority, ttl):
    fields = {"durable": persistent, "priority": priority, "ttl": ttl, "id": "m-1", "group_id": "g"}
    fields |= {"correlation_id": "c-1", "subject": "order", "reply_to": "Back?busName=Legacy"}
    amqp.send(TO_IN, Message(properties=side(VALUES, 1), **fields))

    (got,) = jms.receive("queue:In")
    assert (got["correlation_id"], got["type"], got["reply_to"]) == ("c-1", "order", "queue:Back")
    assert (got["persistent"], got["priority"]) == (persistent, priority)
    assert got["expiration"] == (ttl and pytest.approx((time.time() + ttl) * 1000, abs=ttl * 500))
    added = {"JMSXGroupID": ["String", "g"], "BusbridgeMessageID": ["String", "m-1"]}
    assert got["properties"].items() >= (side(VALUES, 0) | added).items()


@pytest.mark.parametrize("correlation_id", ["ID:not-hexadecimal:1", "ID:ABCD", "busbridge:x"])
def test_awkward_correlation_ids_come_back_unchanged(jms, amqp, correlation_id):
    amqp.send(TO_IN, Message(correlation_id=correlation_id))
    jms.send("queue:Out", {"correlation_id": jms.receive("queue:In")[0]["correlation_id"]})
    assert amqp.receive("FromLegacy").correlation_id == correlation_id


def test_topics_both_ways(world, jms, amqp):
    amqp.listen("topic://news")
    jms.send(world.provider.topic("news"), {"text": "from JMS"})
    assert amqp.receive("topic://news").body == "from JMS"

    prices = world.provider.topic("prices")
    jms.call("listen", prices)
    amqp.send("topic://prices?busName=Legacy", Message("from AMQP"))
    assert jms.receive(prices)[0]["text"] == "from AMQP"
    jms.call("unlisten", prices)


@pytest.mark.parametrize("world", ["liberty"], indirect=True)
def test_topic_spaces_and_wildcards_on_the_bus(jms, amqp):
    amqp.listen("topic://fx/eur/usd")
    for topic in ("fx/eur/usd?busName=Legacy", "fx/gbp?busName=Legacy&topicSpace=Prices"):
        amqp.send(f"topic://{topic}", Message("not wanted"))
    amqp.send("topic://fx/eur/usd?busName=Legacy&topicSpace=Prices", Message("there and back"))
    assert amqp.receive("topic://fx/eur/usd").body == "there and back"


@pytest.mark.parametrize("world", ["liberty"], indirect=True)
def test_a_refusal_at_the_commit_is_set_aside(jms, amqp):
    amqp.send("queue://Closed?busName=Legacy", Message("one"), Message("two"))
    for text in ("one", "two"):
        kept, why, _ = set_aside(jms)
        assert kept["text"] == text and "send disallowed" in why


@pytest.mark.parametrize("reply_to", ["temporary", "queue:Back"])
def test_jms_request_is_answered_by_its_message_id(jms, amqp, reply_to):
    jms.call("listen", reply_to)
    (message_id,) = jms.send("queue:Out", {"text": "ping", "reply_to": reply_to})
    request = amqp.receive("FromLegacy")
    amqp.send(request.reply_to, Message("pong", correlation_id=request.id))
    (reply,) = jms.receive(reply_to)
    assert (reply["text"], reply["correlation_id"]) == ("pong", message_id)
    jms.call("unlisten", reply_to)


def answer(jms, request, by, text="pong"):
    jms.send(f"reply:{request['id']}", {"text": text, "correlation_id": request[by]})


@pytest.mark.parametrize("identifier", ["a-1", uuid.UUID(int=7), b"\x00\xff", proton.ulong(7)])
@pytest.mark.parametrize("field", ["id", "correlation_id"])
def test_amqp_request_is_answered_with_its_own_identifier(jms, amqp, field, identifier):
    temporary = amqp.temporary()
    amqp.send(TO_IN, Message("ping", reply_to=temporary, **{field: identifier}))
    (request,) = jms.receive("queue:In")
    for text in ("working", "done"):
        answer(jms, request, field, text)
        reply = amqp.receive(temporary)
        assert (reply.body, reply.correlation_id) == (text, identifier)


def test_requesters_with_the_same_correlation_id_each_get_their_reply(jms, amqp):
    homes = [amqp.temporary(), amqp.temporary()]
    amqp.send(TO_IN, *(Message(home, reply_to=home, correlation_id="same") for home in homes))
    requests = jms.receive("queue:In", 2)
    assert requests[0]["correlation_id"] == "same"
    for request in requests:
        answer(jms, request, "correlation_id", request["text"])
    for home in homes:
        reply = amqp.receive(home)
        assert (reply.body, reply.correlation_id) == (home, "same")


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (Message({"inner": {"a": 1}}), "nested map"),
        (Message(7), "single Long"),
        (Message(properties={"not-an-identifier": 1}), "not-an-identifier"),
        (Message(properties={"BusbridgeState": "position"}), "reserved"),
    ],
)
def test_an_unconvertible_message_is_kept_whole_and_blocks_nothing(jms, amqp, message, reason):
    amqp.send(TO_IN, Message("before"), message, Message("after"))
    assert [got["text"] for got in jms.receive("queue:In", 2)] == ["before", "after"]

    kept, why, address = set_aside(jms)
    assert reason in why and address == TO_IN
    original = Message()
    original.decode(base64.b64decode(kept["bytes"]))
    assert (original.body, original.properties) == (message.body, message.properties)


@pytest.mark.parametrize(("queue", "reason"), [("Missing", "Missing"), (STATE, "state queue")])
def test_a_message_with_nowhere_to_go_is_set_aside(jms, amqp, queue, reason):
    amqp.send(f"queue://{queue}?busName=Legacy", Message("astray"))
    kept, why, address = set_aside(jms)
    assert (kept["text"], address) == ("astray", f"queue://{queue}?busName=Legacy")
    assert reason in why


def test_a_reply_to_no_request_is_set_aside(jms):
    jms.send(f"queue:{REPLIES}", {"text": "stray", "correlation_id": "unknown"})
    kept, why, _ = set_aside(jms)
    assert (kept["text"], kept["correlation_id"]) == ("stray", "unknown")
    assert "no remembered request" in why


def test_a_full_queue_on_the_provider_waits_and_holds_up_no_other(world, jms, amqp):
    texts = [str(number) for number in range(12)]
    for text in texts:
        amqp.send("queue://Small?busName=Legacy", Message(text, durable=True))
        eventually(lambda: any(send_errors(world)) or not waiting(world))
    eventually(lambda: any("Small" in error for error in send_errors(world)))

    amqp.send(TO_IN, Message("passing"))
    assert jms.receive("queue:In")[0]["text"] == "passing"
    assert [jms.receive("queue:Small")[0]["text"] for _ in texts] == texts
    eventually(lambda: not waiting(world))
    assert jms.depth("queue:Small") == jms.depth(f"queue:{EXCEPTIONS}") == 0


def send_errors(world):
    return [queue["last_error"] or "" for queue in link(world.bridge)["lanes"]]


def waiting(world):
    return link(world.bridge)["depth"]


def test_a_full_queue_on_the_bridge_leaves_messages_on_the_provider(world, jms, amqp):
    texts = [str(number) for number in range(20)]
    jms.send("queue:Wide", *({"text": text} for text in texts))
    eventually(lambda: world.bridge.depth("Narrow") == 3)
    assert [amqp.receive("Narrow").body for _ in texts] == texts


def fail_a_transaction(world, jms, client):
    if world.name == "liberty":
        client.send("queue://Closed?busName=Legacy", Message())
        set_aside(jms)


def test_old_requests_are_forgotten_and_the_newest_survive_restarts(world, jms):
    client = Client(world.bridge)
    requests = []
    for first in range(0, 600, 150):  # Requests are forgotten a transaction at a time.
        ids = (f"r-{number}" for number in range(first, first + 150))
        client.send(TO_IN, *(Message(id=name, reply_to="Answers", durable=True) for name in ids))
        requests += jms.receive("queue:In", 150)
        fail_a_transaction(world, jms, client)
    eventually(lambda: jms.depth(f"queue:{STATE}") <= 3, "an anchor and two pages of requests")
    client.connection.close()

    world.connector.kill()
    world.bridge.kill()
    for number in (0, 400, 599):
        answer(jms, requests[number], "id")
    jms.send(world.provider.topic("news"), {"text": "while away"})
    client = Client(world.bridge.start())
    client.listen("topic://news")
    world.connector.start()

    assert [client.receive("Answers").correlation_id for _ in range(2)] == ["r-400", "r-599"]
    assert set_aside(jms)[0]["correlation_id"] == requests[0]["id"]
    assert client.receive("topic://news").body == "while away"
    client.connection.close()
