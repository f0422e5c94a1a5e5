"""IBM MQ, Solace and Service Bus, against strict mocks; and each way that a broker can refuse."""

import ssl

import mock_brokers as mocks
import pytest
import rawamqp as amqp
from harness import eventually
from linking import (
    EXCEPTIONS,
    bodies,
    bus,
    link,
    reason,
    receive,
    send,
    to,
    wait_depth,
    wait_error,
    wait_link,
)
from proton import Message
from secure import Authority

OUT = "queue://OUT?busName=Far"


@pytest.fixture
def make_pair(make_bridge, tmp_path):
    """A mock with the queues OUT and IN, and a bridge that is linked to it."""
    brokers = []

    def make(product=mocks.Solace, queue="Q", password="sesame", **more):
        tls = None
        if product is mocks.ServiceBus:
            authority = Authority(tmp_path / "ca")
            issued = authority.issue("localhost")
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(issued["certificate_file"], issued["key_file"])
            more["ca_file"] = authority.file
        broker = product(["OUT", "IN"], tls)
        brokers.append(broker)
        (tmp_path / "secret").write_text(f"{password}\n")
        login = {"user": "bridge", "password_file": str(tmp_path / "secret")}
        far = to("Far", broker, kind=product.KIND, **login, **more)
        return broker, make_bridge(bus("A", [queue], [far]))

    yield make
    for broker in brokers:
        broker.close()
        assert broker.violations == []


def decoded(payloads):
    messages = [Message() for _ in payloads]
    for message, payload in zip(messages, list(payloads)):
        message.decode(payload)
    return messages


def encoded(body):
    return Message(body, id=f"id-{body}", durable=True, priority=6).encode()


@pytest.mark.parametrize("product", [mocks.IbmMq, mocks.Solace, mocks.ServiceBus])
def test_queues_and_topics_both_ways(make_pair, product):
    pulls = [{"from": "IN", "to": "Q"}, {"from": "topic://news", "to": "Q"}]
    broker, bridge = make_pair(product, pull=pulls)
    send(bridge.connect(), OUT, "pushed", priority=8, ttl=600, properties={"n": 1})
    (pushed,) = decoded(eventually(lambda: broker.queues["OUT"]))
    assert (pushed.body, pushed.priority, pushed.properties) == ("pushed", 8, {"n": 1})
    assert pushed.durable
    assert 0 < pushed.ttl <= 600

    broker.put("IN", encoded("pulled"))
    (pulled,) = receive(bridge.connect(), "Q", 1)
    assert (pulled.body, pulled.id, pulled.priority) == ("pulled", "id-pulled", 6)

    eventually(lambda: broker.subscriptions)
    send(bridge.connect(), "topic://news?busName=Far", "there and back")
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["there and back"]

    eventually(lambda: not any(link.unsettled for _, link in broker.links()))
    bridge.stop()
    eventually(lambda: not broker.peers)
    broker.put(("topic", "news"), encoded("while away"))
    assert bodies(receive(bridge.start().connect(), "Q", 1)) == ["while away"]
    assert len(broker.subscriptions) == 1


def test_queue_manager_names(make_pair):
    broker, bridge = make_pair(mocks.IbmMq, virtual_host="QM1")
    send(bridge.connect(), "queue://OUT@QM2?busName=Far", "elsewhere")
    send(bridge.connect(), "queue://OUT@QM1?busName=Far", "here")
    (dead,) = receive(bridge.connect(), EXCEPTIONS, 1)
    assert dead.body == "elsewhere"
    assert "remote queue definition" in reason(dead)[1]
    assert bodies(decoded(eventually(lambda: broker.queues["OUT"]))) == ["here"]


def test_ibm_mq_gets_a_new_connection_for_a_new_session(make_pair):
    broker, bridge = make_pair(mocks.IbmMq, pull=[{"from": "IN", "to": "Q"}])
    ((peer, attached),) = eventually(broker.links)
    with broker.lock:
        peer.drop(attached)
        peer.say(attached.channel, amqp.END, [])
    broker.put("IN", encoded("after"))
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["after"]


def test_a_message_is_sent_again_with_the_same_id(make_pair):
    broker, bridge = make_pair()
    broker.answers.extend([None, None])
    send(bridge.connect(), OUT, "no id", Message("own id", id="mine", durable=True))
    eventually(lambda: len(broker.offered) == 2)
    bridge.kill()
    wait_link(bridge.start(), "Far", depth=0)
    ids = [message.id for message in decoded(broker.offered)]
    assert ids == [ids[0], "mine"] * 2
    assert ids[0].startswith("ID:busbridge:")


@pytest.mark.parametrize(
    "answer",
    [
        mocks.RELEASED,
        amqp.Described(amqp.MODIFIED, [True]),
        mocks.rejected("amqp:resource-limit-exceeded", "spool over quota"),
        mocks.rejected("com.microsoft:server-busy", "throttled"),
        mocks.Refusal("amqp:link:detach-forced", "idle"),
    ],
    ids=["released", "modified", "full", "busy", "detached"],
)
def test_only_accepted_means_delivered(make_pair, answer):
    broker, bridge = make_pair()
    bridge.cli("link", "stop", "Far")
    send(bridge.connect(), OUT, *range(5))
    broker.answers.extend([answer] * (1 if isinstance(answer, mocks.Refusal) else 6))
    bridge.cli("link", "start", "Far")
    wait_link(bridge, "Far", depth=0)
    assert bodies(decoded(broker.queues["OUT"])) == list(range(5))
    assert bridge.depth(EXCEPTIONS) == 0


def test_permanent_refusals_go_to_the_exception_destination(make_pair):
    broker, bridge = make_pair(mocks.ServiceBus)
    broker.answers.append(mocks.rejected("amqp:decode-error", "not to our taste"))
    send(bridge.connect(), "queue://MISSING?busName=Far", "missing")
    send(bridge.connect(), OUT, "rejected", "x" * 300_000, "fine")

    dead = {m.body[:8]: reason(m) for m in receive(bridge.connect(), EXCEPTIONS, 3)}
    assert "not to our taste" in dead["rejected"][1]
    assert "at most 262144" in dead["x" * 8][1]
    assert dead["missing"][0] == 15
    assert "no queue MISSING" in dead["missing"][1]
    assert bodies(decoded(broker.queues["OUT"])) == ["fine"]


def test_a_size_limit_that_is_not_stated_is_found(make_pair):
    broker, bridge = make_pair()
    take = broker.take

    def take_small(node, message):
        if len(message) > 1000:
            raise mocks.Refusal("amqp:link:message-size-exceeded", "too large")
        return take(node, message)

    broker.take = take_small
    send(bridge.connect(), OUT, "before", "x" * 2000, "after")
    assert bodies(receive(bridge.connect(), EXCEPTIONS, 1)) == ["x" * 2000]
    wait_link(bridge, "Far", depth=0)
    assert bodies(decoded(broker.queues["OUT"])) == ["before", "after"]


def test_a_pull_waits_for_room_and_keeps_what_it_cannot_read(make_pair):
    queue = {"name": "Q", "max_depth": 5}
    broker, bridge = make_pair(queue=queue, pull=[{"from": "IN", "to": "Q"}])
    eventually(lambda: any(link.limit for _, link in broker.links()))
    send(bridge.connect(), "Q", *range(4), priority=6)  # Takes room that the pull has credit for.
    for number in range(4, 20):
        broker.put("IN", encoded(number))
    broker.put("IN", b"\0\x53\x77\xa1\xffcut short")

    wait_error(bridge, "Far", "the destination is full")
    assert bodies(receive(bridge.connect(), "Q", 20)) == list(range(20))
    wait_depth(bridge, EXCEPTIONS, 1)
    assert link(bridge, "Far")["pulls"][0]["state"] == "up"


def test_a_pull_asks_again_for_what_the_broker_garbled(make_pair):
    """As Artemis can: two messages in one delivery, and none in the next."""
    broker, bridge = make_pair(pull=[{"from": "IN", "to": "Q"}])
    sent = [Message(number, durable=True).encode() for number in range(6)]
    broker.garbled = {sent[2]: sent[2] + sent[3], sent[3]: b""}
    for message in sent:
        broker.put("IN", message)

    wait_depth(bridge, "Q", 6)
    eventually(lambda: not any(link.unsettled for _, link in broker.links()))
    assert bodies(receive(bridge.connect(), "Q", 6)) == list(range(6))
    assert bridge.depth("Q") == bridge.depth(EXCEPTIONS) == len(broker.garbled) == 0


def test_a_wrong_password_is_explained_and_not_shown(make_pair):
    _, bridge = make_pair(password="not-sesame")
    wait_error(bridge, "Far", "refused the login")
    assert "sesame" not in bridge.log() + bridge.cli("link", "show", "Far").stdout


def test_generic_works_with_a_standard_listener(make_bridge):
    far = make_bridge(bus("Any", ["OUT", "IN"]))
    pulls = [{"from": "IN", "to": "Q"}, {"from": "topic://news", "to": "Q"}]
    near = make_bridge(bus("A", ["Q"], [to("Far", far, kind="generic", pull=pulls)]))
    send(near.connect(), OUT, "pushed")
    send(far.connect(), "IN", "pulled")
    assert bodies(receive(far.connect(), "OUT", 1)) == ["pushed"]
    assert bodies(receive(near.connect(), "Q", 1)) == ["pulled"]

    eventually(lambda: far.json("subscription", "list"))
    send(near.connect(), "topic://news?busName=Far", "there and back")
    assert bodies(receive(near.connect(), "Q", 1)) == ["there and back"]
