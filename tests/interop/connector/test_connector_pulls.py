"""Pulls from the real bus, with the connector in the engine's server and Liberty's default pool."""

import pytest
from connectors import link, link_settings, wait_until_linked
from harness import Bridge, eventually
from ledger.proxy import Proxy
from linking import bodies, bus, receive
from providers import LibertyProvider

MANY = [f"Q{number}" for number in range(500)]
DEAD_ON_THE_BUS = "queue:_SYSTEM.Exception.Destination"


def pulling(pulls, queues=("Here",), **members):
    return bus("Orders", queues, [{"name": "Legacy", "kind": "jms", "pull": pulls}], **members)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pulls")
    bridge = Bridge(folder / "bridge", pulling([])).start()
    provider = LibertyProvider(folder / "provider", dict.fromkeys(MANY))
    with Proxy(bridge.port) as proxy:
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
    eventually(lambda: "full" in str(link(bridge)["pulls"]), "the pull to wait")

    for name in MANY[1:40]:
        jms.send(f"queue:{name}", {"text": name})
    assert sorted(bodies(receive(bridge.connect(), "Here", 39))) == sorted(MANY[1:40])
    for text in ("fits", "waits"):
        assert subscriber.receive().body == text
        subscriber.accept()
    subscriber.close()
