"""What the console needs of the operations: notices, searching, groups of dead letters."""

import uuid

from linking import bus, send
from proton import Message
from web import ROLES, Web, add_user, reject


def test_status_names_all_that_waits_unseen(make_bridge):
    queues = [
        {"name": "Pay", "exception_destination": "Failures"},
        {"name": "Held", "receive_allowed": False},
        "Pay.Failed",
    ]
    aliases = [{"name": "Failures", "target": "Pay.Failed"}]
    bridge = make_bridge(bus("A", queues, [{"name": "In", "inbound": True}], aliases=aliases))
    assert bridge.json("status")["problems"] == []
    reject(bridge, "Pay", "no funds", "one", "two")
    send(bridge.connect(), "Held", "x")
    send(bridge.connect(), "Q?busName=In", "x")

    status = bridge.json("status")
    assert status["buses"][0]["dead_letters"] == 2
    problems = "\n".join(status["problems"])
    assert "2 dead letters on 'Pay.Failed'" in problems
    assert "'Held' on bus 'A' is paused" in problems
    assert "to 'In' is waiting with 1 waiting" in problems


def test_find_takes_whole_words_from_ids_properties_and_bodies(make_bridge):
    bridge = make_bridge(bus("A", ["Q", "R"], [{"name": "In", "inbound": True}]))
    connection, token = bridge.connect(), uuid.UUID(int=0xABC)
    send(connection, "Q", Message("id", id="order-4711"), Message("near", id="order-47110"))
    send(connection, "R", Message("number", properties={"n": 4711}), Message("uuid", id=token))
    send(
        connection, "Far?busName=In", "<order>4711</order>", Message("key", properties={"4711": 1})
    )

    def found(text):
        return {row["preview"] for row in bridge.json("message", "find", text)}

    assert found("4711") == {"id", "number", "<order>4711</order>"}
    assert found("order-4711") == found("ID:AMQP_NO_PREFIX:order-4711") == {"id"}
    assert found(token) == found(f"ID:AMQP_UUID:{token}") == {"uuid"}
    assert "empty" in bridge.cli("message", "delete", "Q", "--match", "", status=2).stderr
    assert bridge.json("message", "delete", "Q", "--match", "4711", "--force")["messages"] == 1


def test_find_reads_only_what_the_user_may_browse(make_bridge):
    web = Web()
    queues = ["Open", {"name": "Secret", "browsers": []}]
    bridge = make_bridge(bus("A", queues, **ROLES), top=web.setting)
    for queue in ("Open", "Secret"):
        send(bridge.connect(), queue, "4711")
    add_user(bridge)
    rows = web.post("/api/v1/message/find", {"match": "4711"}).json()
    assert [row["queue"] for row in rows] == ["queue 'Open'"]


def test_each_group_of_dead_letters_has_a_selector_for_it_alone(make_bridge):
    bridge = make_bridge(bus("A", ["Q", "R"]))
    reject(bridge, "Q", "it's' OR 'a' = 'a", "1", "2")
    reject(bridge, "Q", "late", "3")
    reject(bridge, "R", "late", "4")
    groups = bridge.json("message", "reasons")
    assert [(row["origin"], row["messages"]) for row in groups] == [("Q", 2), ("Q", 1), ("R", 1)]
    for group in groups:
        replayed = bridge.json("message", "replay", "--selector", group["selector"], "--force")
        assert replayed["messages"] == group["messages"]


def test_a_body_is_shown_from_an_offset(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    send(bridge.connect(), "Q", bytes(range(200)))
    for offset, content in ((0, "000102"), (198, "c6c7"), (500, "")):
        shown = bridge.json("message", "show", "Q", "--hex", "--offset", offset, "--max-bytes", 3)
        assert (shown["body"]["content"], shown["body"]["size"]) == (content, 200)


def test_a_message_sent_without_a_client_is_stored_and_shows_its_consumer(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    bridge.cli("message", "send", "Q", "hello", "--priority", 7, "--property", "n:int=5")
    assert "would be lost" in bridge.cli("message", "send", "topic://t", "x", status=2).stderr
    bridge.kill()
    bridge.start()
    receiver = bridge.connect().create_receiver("Q")
    message = receiver.receive()
    assert (message.body, message.priority, message.properties) == ("hello", 7, {"n": 5})
    (consumer,) = bridge.json("destination", "consumers", "Q")
    assert (consumer["name"], consumer["unsettled"]) == (receiver.link.name, 1)


def test_the_totals_behind_the_charts_outlive_a_queue(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    send(bridge.connect(), "Q", "1", "2")
    bridge.cli("receive", "Q")
    bridge.cli("destination", "delete", "Q", "--force")
    status = bridge.json("status")
    assert (status["enqueued"], status["dequeued"]) == (2, 1)
