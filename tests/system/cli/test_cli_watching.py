"""send and receive, and the commands that show what is going on."""

import json
import subprocess
from itertools import islice

import pytest
from commanding import ORDERS, bodies, refusal, run, started
from harness import BINARY, PATIENCE, eventually, free_port
from proton import Delivery, Message
from proton.utils import ConnectionClosed

LINKED = """
- name: Orders
  queues: [{name: A, default_priority: 6}]
  aliases: [{name: Billing, target: Invoices, target_bus: Stock, default_priority: 8}]
  foreign_buses:
    - name: Stock
    - {name: Depot, next_hop: Stock}
- name: Stock
  queues: [{name: Invoices}]
  foreign_buses: [{name: Depot, inbound: true}]
"""


def test_send_sets_what_its_flags_say(make_bridge):
    bridge = make_bridge(ORDERS)
    flags = """--priority 7 --ttl 60000 --count 2 --message-id m{n} --correlation-id c --group-id g
        --subject s --reply-to B --content-type text/plain
        --property t=a=b --property n:int=-5 --property f:bool=true"""
    assert bridge.cli("send", "A", "héllo {n}", *flags.split()).stdout == "Sent 2 messages to A\n"
    bridge.cli("send", "A", "{n}", "--non-durable")
    receiver = bridge.connect().create_receiver("A")
    first, second, plain = (receiver.receive() for _ in range(3))
    assert (first.body, first.id, second.body, second.id) == ("héllo 1", "m1", "héllo 2", "m2")
    assert (first.durable, first.priority, 0 < first.ttl <= 60) == (True, 7, True)
    assert (first.correlation_id, first.group_id, first.subject) == ("c", "g", "s")
    assert (first.reply_to, first.content_type) == ("B", "text/plain")
    assert first.properties == {"t": "a=b", "n": -5, "f": True}
    assert (plain.body, plain.durable) == ("{n}", False)


def test_receive_takes_only_what_it_prints(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "A", "m{n}", "--count", 600, "--message-id", "id{n}")
    assert bridge.cli("receive", "A").stdout == "m1\n"
    assert bridge.cli("receive", "A", "--browse", "--count", 2).stdout == "m2\nm3\n"
    assert bridge.json("receive", "A")["body"]["content"] == "m2"
    with open("/dev/full", "w") as full:
        command = [BINARY, "receive", "A", "-c", bridge.config]
        assert subprocess.run(command, stdout=full, timeout=PATIENCE, check=False).returncode == 2
    assert bridge.cli("receive", "A", "--count", 500).stdout.split()[-1] == "m502"
    assert bridge.depth("A") == 98
    assert not any(row["failures"] for row in bridge.json("message", "list", "A"))
    assert len(bridge.cli("receive", "A", "--all").stdout.split()) == 98
    assert "no message arrived" in refusal(bridge, "receive", "A", "--timeout", 1)


def test_bytes_cross_unchanged(make_bridge):
    bridge = make_bridge(ORDERS)
    body = bytes(range(256)) * 4096
    run("send", "A", "--url", bridge.url, input=body, text=False)
    assert bridge.cli("receive", "A", "--browse").stdout == body.hex() + "\n"
    assert run("receive", "A", "--raw", "--url", bridge.url, text=False).stdout == body


def test_send_and_receive_say_why_they_failed(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("destination", "update", "B", "--max-depth", 2)
    for words, cause in [
        ("send Nowhere x", "amqp:not-found"),
        ("receive Nowhere", "amqp:not-found"),
        ("send A x --bus Nowhere", "Nowhere"),
        ("send B x --count 5", "2 accepted, 0 unanswered"),
        ("send A x --priority 10", "0 to 9"),
        ("send A x --property n:int=x", "whole number"),
        ("send A x --property novalue", "NAME=VALUE"),
        ("send A x --property a=1 --property a=2", "repeats"),
        ("send A x --user ann", "go together"),
        ("receive A --selector ((", "selector"),
        ("receive dsub://news", "--name"),
        (f"send A x --url amqp://127.0.0.1:{free_port()}", "cannot connect"),
    ]:
        assert cause in refusal(bridge, *words.split()), words
    assert "hunter2" not in refusal(bridge, "send", "A", "x", "--url=amqp://a:hunter2@127.0.0.1:1")
    assert (bridge.depth("A"), bridge.depth("B")) == (0, 2)


def test_send_over_tls(make_bridge, tmp_path):
    certificate, key = tmp_path / "server.pem", tmp_path / "server.key"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True)
    bridge = make_bridge(
        ORDERS, listeners=[{"certificate_file": str(certificate), "key_file": str(key)}]
    )
    assert "certificate" in refusal(bridge, "send", "A", "x")
    bridge.cli("send", "A", "private", "--ca-file", certificate)
    assert bridge.cli("receive", "A", "--ca-file", certificate).stdout == "private\n"


def test_explain(make_bridge):
    bridge = make_bridge(LINKED, start=False, listeners=[{"bus": "Orders"}])

    def explain(*words):
        return bridge.json("explain", *words, "--bus", "Orders")

    route = explain("Billing")
    assert (route["type"], route["bus"], route["destination"]) == ("queue", "Stock", "Invoices")
    assert (route["first_hop"], route["in_force"]["default_priority"]) == ("Stock", 8)
    assert any("Billing" in step for step in route["steps"])
    assert explain("Q?busName=Depot")["first_hop"] == "Stock"
    assert explain("topic://A", "--capability", "queue")["warning"]
    assert explain("A", "--jms-dest", "topic")["topic"] == "A"
    assert explain("A", "--mqlight")["type"] == "topic"
    assert explain("", "--to", "A")["in_force"]["default_priority"] == 6
    assert explain("topic://a/*", "--receive")["topic"] == "a/*"
    assert "Nowhere" in refusal(bridge, "explain", "Nowhere", "--bus", "Orders")
    assert "takes queue" in refusal(bridge, "explain", "A", "--bus=Orders", "--capability=x")


def test_a_stopped_link_holds_its_messages_across_a_restart(make_bridge):
    bridge = make_bridge(LINKED, listeners=[{"bus": "Orders"}])
    bridge.cli("link", "stop", "Stock", "--bus", "Orders")
    bridge.cli("send", "Billing", "held")
    bridge.kill()
    bridge.start()
    links = bridge.json("link", "list", "--bus", "Orders")
    states = {row["name"]: (row["state"], row["depth"]) for row in links}
    assert states == {"Stock": ("stopped", 1), "Depot": ("indirect", 0)}
    assert "Invoices" in bridge.cli("link", "show", "Stock", "--bus", "Orders").stdout
    assert "is stopped with 1 waiting" in bridge.cli("status").stdout
    assert "through 'Stock'" in refusal(bridge, "link", "stop", "Depot", "--bus", "Orders")
    bridge.cli("link", "start", "Stock", "--bus", "Orders")
    assert bridge.cli("receive", "Invoices", "--bus", "Stock").stdout == "held\n"
    assert bridge.json("status")["problems"] == []


def test_status_says_why_a_link_is_down(make_bridge):
    far = f"{{name: Far, url: 'amqp://127.0.0.1:{free_port()}'}}"
    bridge = make_bridge(f"- {{name: Orders, foreign_buses: [{far}]}}")
    bridge.cli("send", "Q?busName=Far", "x")
    (problem,) = eventually(lambda: bridge.json("status")["problems"])
    assert "'Far'" in problem and "refused" in problem


def test_closing_a_connection_returns_its_messages(make_bridge):
    bridge = make_bridge(ORDERS)
    connection = bridge.connect()
    connection.create_sender("A").send(Message(body="held"))
    receiver = connection.create_receiver("A", credit=None, name="stuck\x1b")
    receiver.receive()
    (row,) = bridge.json("connection", "list")
    assert (row["bus"], row["links"], row["received"], row["sent"]) == ("Orders", 2, 1, 1)
    link = bridge.json("connection", "show", row["id"])["attached"][1]
    assert (link["peer_is"], link["address"], link["unsettled"]) == ("receiver", "A", 1)
    assert "name: stuck\\x1b" in bridge.cli("connection", "show", row["id"]).stdout

    assert "--force" in refusal(bridge, "connection", "close", row["id"])
    bridge.cli("connection", "close", row["id"], "--force")
    with pytest.raises(ConnectionClosed, match="administrator"):
        receiver.receive()
    assert "no connection" in refusal(bridge, "connection", "show", row["id"])
    assert bridge.cli("receive", "A").stdout == "held\n"


def test_watch_shows_rates(make_bridge):
    bridge = make_bridge(ORDERS)
    with started(bridge, "status", "--watch", "--interval", 1, "--json") as watch:
        assert json.loads(watch.stdout.readline())["queues"] == []
        bridge.cli("send", "A", "x", "--count", 50)
        (row,) = eventually(lambda: json.loads(watch.stdout.readline())["queues"])
        assert row["in_per_second"] > 0 == row["out_per_second"]
    text = bridge.cli("status", "--watch", "--count", 1).stdout
    assert "IN/S" in text and "queue 'A'" in text and "50 waiting" in text


def events_of(trace, until):
    """The events up to the first of the kind `until`."""
    events = []
    while not events or events[-1]["event"] != until:
        events.append(json.loads(trace.stdout.readline()))
    return events


def test_trace_follows_one_address_to_its_dead_letter(make_bridge):
    bridge = make_bridge(ORDERS)
    with started(bridge, "trace", "Sales", "--json") as trace:
        assert trace.stderr.readline() == "tracing 'A' on bus 'Orders'\n"
        bridge.cli("send", "B", "x", "--message-id", "elsewhere")
        bridge.cli("send", "A", "x", "--message-id", "brief", "--ttl", 1)
        assert events_of(trace, "expiry")[0]["message_id"] == "brief"
        bridge.cli("send", "A", "x", "--message-id", "failing")
        receiver = bridge.connect().create_receiver("A", credit=None)
        receiver.receive()
        receiver.settle(Delivery.REJECTED)
        receiver.close()
        events = events_of(trace, "dead-letter")
        assert [event["event"] for event in events[:2]] == ["arrival", "delivery"]
        assert events[0]["message_id"] == "failing" and events[0]["detail"]
        bridge.stop()
        assert trace.wait(PATIENCE) == 2


def test_trace_of_a_pattern_and_of_a_hop(make_bridge):
    bridge = make_bridge(LINKED, listeners=[{"bus": "Orders"}])
    with (
        started(bridge, "trace", "topic://eu/*", "--bus=Orders", "--count=1") as topics,
        started(bridge, "trace", "Billing", "--bus=Orders", "--json") as hops,
    ):
        assert topics.stderr.readline() and hops.stderr.readline()
        for address in ("topic://us/tea", "topic://eu/tea", "Billing"):
            bridge.cli("send", address, "x")
        assert " topic=eu/tea" in topics.stdout.read()
        assert topics.wait(PATIENCE) == 0
        assert events_of(hops, "hop")[0]["event"] == "arrival"


def test_a_trace_that_is_not_read_does_not_hold_traffic(make_bridge):
    bridge = make_bridge(ORDERS)
    with started(bridge, "trace", "--json") as trace:
        assert trace.stderr.readline()
        bridge.cli("send", "A", "x", "--count", 20000, "--non-durable")
        # The count comes with the first event after the reader has made room.
        for _ in range(100):
            bridge.cli("send", "B", "x")
            if any("dropped_before" in line for line in islice(trace.stdout, 1000)):
                break
        else:
            pytest.fail("no dropped events were reported")
    assert bodies(bridge, "A")[0] == "x"


def test_receive_from_a_topic_and_a_killed_server(make_bridge):
    bridge = make_bridge(ORDERS)
    with started(bridge, "receive", "topic://eu/*", "--all", "--timeout", 0) as receive:
        eventually(lambda: bridge.json("subscription", "list"))
        bridge.cli("send", "topic://eu/tea", "news")
        assert receive.stdout.readline() == "news\n"
        bridge.kill()
        assert receive.wait(PATIENCE) == 2
        assert f"the connection to {bridge.url} ended" in receive.stderr.read()


def test_status_names_a_foreign_queue_that_is_full(make_bridge):
    far = make_bridge("- {name: Far, queues: [{name: Q, max_depth: 1}]}")
    near = make_bridge(f"- {{name: Orders, foreign_buses: [{{name: Far, url: '{far.url}'}}]}}")
    near.cli("send", "Q?busName=Far", "x", "--count", 3)
    (problem,) = eventually(lambda: near.json("status")["problems"])
    assert "blocked for queue://Q?busName=Far: " in problem
