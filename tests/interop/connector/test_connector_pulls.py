"""Pulls from the real bus, with the connector in the engine's server and Liberty's default pool."""

import json
import threading
import time

import pytest
from connectors import link, link_settings, wait_until_linked
from harness import Bridge, eventually
from ledger.proxy import Proxy
from linking import EXCEPTIONS, bodies, bus, receive, send, wait_depth
from numbered import receive_numbered
from proton import Message, symbol
from providers import LibertyProvider

MANY = [f"Q{number}" for number in range(500)]
DEAD_ON_THE_BUS = "queue:_SYSTEM.Exception.Destination"


DISPOSITION = b"\x00\x53\x15"
losing, lost = threading.Event(), threading.Event()


def lose_outcomes(data):
    if losing.is_set() and DISPOSITION in data:
        lost.set()
    return b"" if lost.is_set() else data


def pulling(pulls, queues=("Here",), **members):
    return bus("Orders", queues, [{"name": "Legacy", "kind": "jms", "pull": pulls}], **members)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pulls")
    bridge = Bridge(folder / "bridge", pulling([])).start()
    provider = LibertyProvider(folder / "provider", dict.fromkeys(MANY))
    with Proxy(bridge.port, lose_outcomes) as proxy:
        provider.deploy(link_settings(bridge) | {"url": proxy.url})
        with provider:
            yield bridge, provider.application, proxy
    bridge.stop()


def apply(bridge, buses):
    bridge.configure(buses)
    bridge.cli("config", "apply")
    wait_until_linked(bridge)


def test_500_pulls_share_the_pool(world):
    bridge, jms, _ = world
    apply(bridge, pulling([{"from": name, "to": "Here"} for name in MANY]))
    for name in MANY:
        jms.send(f"queue:{name}", {"text": name})
    assert sorted(bodies(receive(bridge.connect(), "Here", len(MANY)))) == sorted(MANY)


def test_a_pull_that_waits_for_room_holds_up_no_neighbour(world):
    bridge, jms, _ = world
    pulls = [{"from": name, "to": "Here"} for name in MANY[1:40]]
    pulls.append({"from": "Q0", "to": "topic://slow?topicSpace=Narrow"})
    apply(bridge, pulling(pulls, topic_spaces=[{"name": "Narrow", "max_depth": 1}]))
    subscriber = bridge.connect().create_receiver("topic://slow?topicSpace=Narrow", credit=0)
    jms.send("queue:Q0", {"text": "fits"}, {"text": "waits"})
    eventually(lambda: "from links wait" in str(bridge.json("status")), "the pull to wait")

    for name in MANY[1:40]:
        jms.send(f"queue:{name}", {"text": name})
    assert sorted(bodies(receive(bridge.connect(), "Here", 39))) == sorted(MANY[1:40])
    for text in ("fits", "waits"):
        assert subscriber.receive().body == text
        subscriber.accept()
    subscriber.close()


def fail_in_flight(proxy):
    """Ends the connection once the bridge has stored messages whose outcomes were lost."""
    eventually(lost.is_set, "the outcomes of a batch")
    (flow,) = proxy.flows
    proxy.cut()
    eventually(lambda: flow not in proxy.flows, "the connection to end")


def test_failures_do_not_dead_letter_a_healthy_batch(world):
    """The bus gives up on a message after five rollbacks."""
    bridge, jms, proxy = world
    apply(bridge, pulling([]))
    jms.produce("queue:Q1", 0, 200)
    losing.set()
    bridge.configure(pulling([{"from": "Q1", "to": "Here"}]))
    bridge.cli("config", "apply")
    for failures_left in range(4, -1, -1):
        fail_in_flight(proxy)
        if not failures_left:
            losing.clear()
            bridge.kill()
            bridge.start()
        lost.clear()
    jms.produce("queue:Q1", 200, 1)
    assert receive_numbered(bridge, "Here", until=200) == list(range(201))
    assert jms.waiting(DEAD_ON_THE_BUS) == []


@pytest.mark.parametrize("change", ["removed", "full"])
def test_a_kept_batch_holds_up_no_neighbour(world, change):
    bridge, jms, proxy = world
    neighbours = [{"from": name, "to": "Here"} for name in MANY[10:50]]
    pulls = [{"from": "Q5", "to": "One"}, *neighbours]
    queues = ["Here", {"name": "One", "max_depth": 1}]
    apply(bridge, pulling(pulls, queues))
    losing.set()
    jms.produce("queue:Q5", 0, 1)
    eventually(lambda: bridge.depth("One") == 1 and lost.is_set())
    bridge.kill()
    eventually(lambda: not proxy.flows, "the connection to end")
    losing.clear()
    lost.clear()
    bridge.configure(pulling(neighbours if change == "removed" else pulls, queues))
    bridge.start().cli("config", "apply")

    for name in MANY[10:50]:
        jms.send(f"queue:{name}", {"text": name})
    assert sorted(bodies(receive(bridge.connect(), "Here", 40))) == sorted(MANY[10:50])
    assert receive_numbered(bridge, "One", until=0) == [0]
    if change == "removed":
        assert jms.drain("queue:Q5", 1) == [0]
    else:
        jms.produce("queue:Q5", 1, 1)
        assert receive_numbered(bridge, "One", until=1) == [1]


def old_subscriptions(bridge):
    rows = json.loads(bridge.cli("migration", "status", "--json", status=1).stdout)["destinations"]
    return [row["name"] for row in rows if row["kind"] != "queue"]


def test_a_removed_pull_is_unsubscribed_when_the_connector_is_reached(world):
    bridge, _, _ = world
    away = [{"name": "Q2", "hosted_on": "Legacy"}]
    apply(bridge, pulling([{"from": "topic://fx?topicSpace=Prices", "to": "topic://"}], away))
    assert old_subscriptions(bridge) == ["Prices"]
    bridge.cli("link", "stop", "Legacy")
    bridge.configure(pulling([], away))
    bridge.cli("config", "apply")
    bridge.kill()
    bridge.start().cli("link", "start", "Legacy")
    wait_until_linked(bridge)
    eventually(lambda: old_subscriptions(bridge) == [], "the subscription to go")


def test_a_dsub_pull_subscribes_durably_and_cleans_up(world):
    bridge, jms, _ = world
    away = [{"name": "Q2", "hosted_on": "Legacy"}, "Here"]
    apply(bridge, pulling([{"from": "dsub://fx?topicSpace=Prices", "to": "Here"}], away))
    bridge.cli("link", "stop", "Legacy")
    jms.send("topic:topic://fx?topicSpace=Prices", {"text": "while away"})
    bridge.cli("link", "start", "Legacy")
    assert bodies(receive(bridge.connect(), "Here", 1)) == ["while away"]
    apply(bridge, pulling([], away))
    eventually(lambda: old_subscriptions(bridge) == [], "the subscription to go")


def test_a_delay_is_kept_on_the_way_to_the_bus(world):
    bridge, jms, _ = world
    apply(bridge, pulling([]))
    due = {symbol("x-opt-delivery-time"): int(time.time() + 3600) * 1000}
    send(bridge.connect(), "Q3?busName=Legacy", Message("later", annotations=due), "now")
    assert [message["text"] for message in jms.receive("queue:Q3")] == ["now"]
    assert link(bridge)["delayed"] == 1


def test_consumers_that_share_a_queue_move_one_by_one(world):
    bridge, jms, _ = world
    europe = {"from": "Q4", "to": "Q4", "selector": "region = 'EU'"}
    apply(bridge, pulling([europe], [{"name": "Q4", "hosted_on": "Legacy"}]))
    orders = [Message(name, properties={"region": name[:2]}) for name in ("US1", "EU1", "US2")]
    send(bridge.connect(), "Q4", *orders)
    assert bodies(receive(bridge.connect(), "Q4", 1)) == ["EU1"]
    assert jms.receive("queue:Q4")[0]["text"] == "US1"

    apply(bridge, pulling([], [{"name": "Q4", "moved_from": "Legacy"}]))
    send(bridge.connect(), "Q4", Message("new"))
    assert bodies(receive(bridge.connect(), "Q4", 2)) == ["US2", "new"]


def test_a_subscription_is_taken_over_only_as_it_is(world):
    """Opened with another topic or selector, the bus would delete its messages."""
    bridge, jms, _ = world
    apply(bridge, pulling([]))
    jms.waiting("durable:audit:topic://orders")
    jms.send("topic:topic://orders", {"text": "fails"})
    assert jms.call("fail", "durable:audit:topic://orders", count=5, wait_ms=60000) == 5
    jms.send("topic:topic://orders", {"text": "waits"})
    create = ["subscription", "create", "audit", "--client-id", "shop", "--moved-from", "Legacy"]
    for wrong in (["topic://other"], ["topic://orders", "--selector", "a = 1"]):
        bridge.cli(*create, *wrong)
        eventually(lambda: "has the topic [orders]" in str(bridge.json("status")), "the refusal")
        bridge.cli("subscription", "delete", "audit", "--force")
    bridge.cli(*create, "topic://orders")
    eventually(lambda: bridge.json("subscription", "show", "audit")["depth"] == 1, "the backlog")

    apply(bridge, pulling([{"from": EXCEPTIONS, "to": EXCEPTIONS}]))
    wait_depth(bridge, EXCEPTIONS, 1)
    bridge.cli("message", "replay", "--force")
    assert bridge.json("subscription", "show", "audit")["depth"] == 2
