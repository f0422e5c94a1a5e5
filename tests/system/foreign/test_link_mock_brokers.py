"""IBM MQ, Solace and Service Bus, against strict mocks."""

import time
import uuid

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
    wait_problem,
)
from mock_pairs import OUT, decoded, encoded
from proton import Message, symbol, ulong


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
    send(bridge.connect(), "topic://news?busName=Remote", "there and back")
    assert bodies(receive(bridge.connect(), "Q", 1)) == ["there and back"]

    eventually(lambda: not any(link.unsettled for _, link in broker.links()))
    bridge.stop()
    eventually(lambda: not broker.peers)
    broker.put(("topic", "news"), encoded("while away"))
    assert bodies(receive(bridge.start().connect(), "Q", 1)) == ["while away"]
    assert len(broker.subscriptions) == 1


def test_queue_manager_names(make_pair):
    broker, bridge = make_pair(mocks.IbmMq, virtual_host="QM1")
    send(bridge.connect(), "queue://OUT@QM2?busName=Remote", "elsewhere")
    send(bridge.connect(), "queue://OUT@QM1?busName=Remote", "here")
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


def test_a_pull_waits_for_room_and_keeps_what_it_cannot_read(make_pair):
    queue = {"name": "Q", "max_depth": 5}
    broker, bridge = make_pair(queue=queue, pull=[{"from": "IN", "to": "Q"}])
    eventually(lambda: any(link.limit for _, link in broker.links()))
    send(bridge.connect(), "Q", *range(4), priority=6)  # Takes room that the pull has credit for.
    for number in range(4, 20):
        broker.put("IN", encoded(number))
    broker.put("IN", b"\0\x53\x77\xa1\xffcut short")

    wait_error(bridge, "Remote", "the destination is full")
    assert bodies(receive(bridge.connect(), "Q", 20)) == list(range(20))
    wait_depth(bridge, EXCEPTIONS, 1)
    assert link(bridge, "Remote")["pulls"][0]["state"] == "up"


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
    wait_error(bridge, "Remote", "refused the login")
    assert "sesame" not in bridge.log() + bridge.cli("link", "show", "Remote").stdout


def test_generic_works_with_a_standard_listener(make_bridge):
    remote = make_bridge(bus("Any", ["OUT", "IN"]))
    pulls = [{"from": "IN", "to": "Q"}, {"from": "topic://news", "to": "Q"}]
    local = make_bridge(bus("A", ["Q"], [to("Remote", remote, kind="generic", pull=pulls)]))
    send(local.connect(), OUT, "pushed")
    send(remote.connect(), "IN", "pulled")
    assert bodies(receive(remote.connect(), "OUT", 1)) == ["pushed"]
    assert bodies(receive(local.connect(), "Q", 1)) == ["pulled"]

    eventually(lambda: remote.json("subscription", "list"))
    send(local.connect(), "topic://news?busName=Remote", "there and back")
    assert bodies(receive(local.connect(), "Q", 1)) == ["there and back"]


def test_ibm_mq_gets_ids_as_text_and_no_annotations(make_pair):
    broker, bridge = make_pair(mocks.IbmMq)
    identity = uuid.uuid4()
    fields = {"id": identity, "correlation_id": ulong(7), "annotations": {symbol("x-opt-a"): 1}}
    send(bridge.connect(), OUT, "adapted", expiry_time=time.time() + 600, **fields)
    (got,) = decoded(eventually(lambda: broker.queues["OUT"]))
    assert (got.id, got.correlation_id) == (f"ID:AMQP_UUID:{identity}", "ID:AMQP_ULONG:7")
    assert not got.annotations
    assert 0 < got.ttl <= 600


def test_a_delayed_message_is_held_until_it_is_due(make_pair):
    broker, bridge = make_pair()

    def delayed(body, seconds):
        due = int((time.time() + seconds) * 1000)
        return Message(body, durable=True, annotations={symbol("x-opt-delivery-time"): due})

    bridge.cli("link", "stop", "Remote")
    soon = delayed("soon", 1.5)
    send(bridge.connect(), OUT, delayed("in an hour", 3600), soon, "now")
    bridge.kill()
    bridge.start().cli("link", "start", "Remote")
    eventually(lambda: len(broker.queues["OUT"]) == 2)
    assert time.time() * 1000 >= soon.annotations["x-opt-delivery-time"]
    assert bodies(decoded(broker.queues["OUT"])) == ["now", "soon"]
    wait_link(bridge, "Remote", depth=1, delayed=1, blocked=0)


@pytest.mark.parametrize("product", [mocks.IbmMq, mocks.Solace, mocks.ServiceBus])
def test_request_and_reply_both_ways(make_pair, product):
    broker, bridge = make_pair(product, pull=[{"from": "IN", "to": "Q"}])
    prefix = "queue://" if product is mocks.Solace else ""
    send(bridge.connect(), OUT, "asked here", reply_to="Q")
    (request,) = decoded(eventually(lambda: broker.queues["OUT"]))
    assert request.reply_to == f"{prefix}IN"

    broker.put("IN", encoded("asked there", reply_to=f"{prefix}OUT"))
    (request,) = receive(bridge.connect(), "Q", 1)
    send(bridge.connect(), request.reply_to, "answer")
    eventually(lambda: bodies(decoded(broker.queues["OUT"])) == ["asked here", "answer"])


@pytest.mark.parametrize("product", [mocks.IbmMq, mocks.ServiceBus])
def test_status_names_the_pull_that_replies_lack(make_pair, product):
    broker, bridge = make_pair(product)
    send(bridge.connect(), OUT, "first", reply_to="Q")
    assert "add a pull" in wait_problem(bridge, "replies for 'Q'")
    client = bridge.connect()
    for name in "ab":
        temporary = client.create_receiver(None, dynamic=True, name=name)
        send(client, OUT, "in vain", reply_to=temporary.link.remote_source.address)
    eventually(lambda: len(broker.queues["OUT"]) == 3)
    assert "a reply-to that lasts" in wait_problem(bridge, "replies for temporary destinations")
    assert len(bridge.json("status")["problems"]) == 2

    entry = broker.entry | {"pull": [{"from": "IN", "to": "Q"}]}
    bridge.configure(bus("A", ["Q"], [entry]))
    bridge.cli("config", "apply")
    send(bridge.connect(), OUT, "second", reply_to="Q")
    eventually(lambda: len(broker.queues["OUT"]) == 4)
    assert decoded(broker.queues["OUT"])[-1].reply_to == "IN"
    assert bridge.json("status")["problems"] == []


def test_a_pull_takes_nothing_unless_its_selector_is_confirmed(make_pair):
    broker, bridge = make_pair(pull=[{"from": "IN", "to": "Q", "selector": "region = 'EU'"}])
    broker.put("IN", encoded("US", properties={"region": "US"}))
    wait_problem(bridge, "does not apply selectors")
    assert (len(broker.queues["IN"]), bridge.depth("Q")) == (1, 0)


def test_a_backlog_that_cannot_be_addressed_becomes_dead_letters_in_order(make_pair):
    """It is larger than the cache, so it has to be read back."""
    _, bridge = make_pair(mocks.IbmMq, virtual_host="QM1", top="limits: {cache_memory: 0}")
    bridge.cli("link", "stop", "Remote")
    send(bridge.connect(), "queue://OUT@QM2?busName=Remote", *range(300))
    bridge.cli("link", "start", "Remote")
    dead = receive(bridge.connect(), EXCEPTIONS, 300)
    assert bodies(dead) == list(range(300))
    assert {reason(letter)[0] for letter in dead} == {15}
    wait_link(bridge, "Remote", depth=0, dead_lettered=300)


def test_a_reply_reaches_a_temporary_queue(make_pair):
    broker, bridge = make_pair()
    client = bridge.connect()
    temporary = client.create_receiver(None, dynamic=True)
    send(client, OUT, "first", "second", reply_to=temporary.link.remote_source.address)
    eventually(lambda: len(broker.queues["OUT"]) == 2)
    (address,) = {request.reply_to for request in decoded(broker.queues["OUT"])}
    broker.put(address, encoded("answer"))
    assert temporary.receive().body == "answer"
    temporary.close()
    eventually(lambda: all(link.node != address for _, link in broker.links()))


def test_service_bus_messages_are_stored_and_their_locks_never_held(make_pair):
    queue = {"name": "Q", "max_depth": 5}
    broker, bridge = make_pair(mocks.ServiceBus, queue, pull=[{"from": "IN", "to": "Q"}])
    eventually(lambda: any(link.limit for _, link in broker.links()))
    send(bridge.connect(), "Q", *range(5), priority=6)  # Takes room that the pull has credit for.
    for number in range(5, 10):
        broker.put("IN", encoded(number))
    eventually(lambda: not any(link.unsettled for _, link in broker.links()))
    assert (len(broker.queues["IN"]), bridge.depth("Q")) == (0, 5)

    bridge.kill()
    assert bodies(receive(bridge.start().connect(), "Q", 10)) == list(range(10))
    assert bridge.depth("Q") == 0


@pytest.mark.parametrize("written", ["fx/eur", "topic://fx/eur", "amqp://mq.example:5672/fx/eur"])
def test_a_pulled_publication_keeps_its_topic_and_topic_space(make_pair, written):
    pull = [{"from": "topic://fx/#?topicSpace=S", "to": "topic://"}]
    broker, bridge = make_pair(mocks.IbmMq, beside={"topic_spaces": [{"name": "S"}]}, pull=pull)
    subscriber = bridge.connect().create_receiver("topic://fx/eur?topicSpace=S")
    eventually(lambda: broker.subscriptions)
    broker.put(("topic", "fx/#"), broker.made_by_mq("rate", written))
    assert subscriber.receive().body == "rate"


@pytest.mark.parametrize("product", [mocks.IbmMq, mocks.Solace])
@pytest.mark.parametrize("whole_bus", [False, True], ids=["pull", "foreign bus"])
def test_a_removed_pull_unsubscribes_when_it_can(make_pair, product, whole_bus):
    broker, bridge = make_pair(product, pull=[{"from": "topic://news", "to": "Q"}])
    eventually(lambda: link(bridge, "Remote")["pulls"][0]["state"] == "up")
    bridge.stop()
    assert len(broker.subscriptions) == 1

    broker.LOGIN = ("bridge", "for a while another")
    del broker.entry["pull"]
    bridge.configure(bus("A", ["Q"], [] if whole_bus else [broker.entry]))
    wait_problem(bridge.start(), "has yet to remove 1 of its subscriptions")
    bridge.kill()
    del broker.LOGIN
    bridge.start()
    eventually(lambda: not broker.subscriptions)
    eventually(lambda: len(bridge.json("link", "list")) == (0 if whole_bus else 1))
    eventually(lambda: not bridge.json("status")["problems"])


def test_a_link_that_becomes_indirect_unsubscribes_first(make_pair):
    broker, bridge = make_pair(pull=[{"from": "topic://news", "to": "Q"}])
    eventually(lambda: link(bridge, "Remote")["pulls"][0]["state"] == "up")
    routes = [{"name": "Hub", "inbound": True}, {"name": "Remote", "next_hop": "Hub"}]
    bridge.configure(bus("A", ["Q"], routes))
    bridge.cli("config", "apply")
    wait_link(bridge, "Remote", state="indirect")
    assert not broker.subscriptions


def test_a_pull_that_leads_back_to_its_source_is_refused(make_bridge):
    def check(*pulls, status):
        remote = {"name": "Remote", "kind": "jms", "pull": [{"from": a, "to": b} for a, b in pulls]}
        aliases = [{"name": name, "target": name, "target_bus": "Remote"} for name in "XY"]
        bridge = make_bridge(bus("A", foreign=[remote], aliases=aliases), start=False)
        return bridge.cli("config", "check", status=status).stderr

    assert "loop: 'X' -> 'X'" in check(("X", "X"), status=2)
    assert "loop: 'X' -> 'Y' -> 'X'" in check(
        ("X", "Y"), ("Y", "queue://X?busName=Remote"), status=2
    )
    assert "loop" in check(("topic://t", "topic://?busName=Remote"), status=2)
    check(("X", "Y"), ("topic://t", "topic://u?busName=Remote"), status=0)


def test_the_hop_limit_ends_a_loop_inside_the_broker(make_pair):
    broker, bridge = make_pair(top="limits: {hops: 6}", pull=[{"from": "IN", "to": OUT}])
    broker.queues["OUT"] = broker.queues["IN"]
    broker.put("IN", encoded("round"))
    (dead,) = receive(bridge.connect(), EXCEPTIONS, 1)
    assert (dead.body, reason(dead)[0], len(broker.offered)) == ("round", 43, 3)
