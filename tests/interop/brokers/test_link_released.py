"""Release 0.1.0 as the partner at either end of a link."""

import pytest
from harness import BINARY, eventually, free_port
from ledger import Findings, Ledger, Producer, Proxy, drain
from linking import at, bodies, bus, receive, send, take, to, wait_depth, wait_link

from peers.released import released_binary

SPACE = [{"name": "S"}]
MAPPED = {"topic_space_mappings": [{"remote": "S", "local": "S"}]}


def patterns(bridge):
    rows = [row for row in bridge.json("subscription", "list") if row["kind"] == "proxy"]
    shown = (bridge.json("subscription", "show", row["id"]) for row in rows)
    return sorted(item["pattern"] for row in shown for item in row.get("interest", []))


@pytest.fixture(params=["new to old", "old to new"])
def pair(request, make_bridge):
    """Two bridges that are linked both ways. The first maps the second's topic space."""
    binaries = [BINARY, released_binary()][:: 1 if request.param == "new to old" else -1]
    ports = [free_port(), free_port()]
    texts = [
        bus("A", ["Q"], [at("B", ports[1], **MAPPED)], topic_spaces=SPACE),
        bus("B", ["Q"], [at("A", ports[0])], topic_spaces=SPACE),
    ]
    return [make_bridge(t, port=p, binary=b) for t, p, b in zip(texts, ports, binaries)]


def test_queues_are_once_only_through_kills(pair):
    a, b = pair
    ledger = Ledger()
    with Producer(ledger, [a.port], "queue://Q?busName=B") as producer:
        for victim in (a, b):
            before = b.depth("Q")
            producer.allow(2000)
            eventually(lambda before=before: b.depth("Q") > before)
            victim.kill()
            victim.start()
            producer.wait()
    wait_link(a, "B", depth=0, warning=None)
    drain(ledger, b.port, "Q")
    assert ledger.findings() == Findings()

    send(a.connect(), "queue://Q?busName=B", "ping", reply_to="Q")
    send(b.connect(), receive(b.connect(), "Q", 1)[0].reply_to, "pong")
    assert bodies(receive(a.connect(), "Q", 1)) == ["pong"]


def test_a_mapping_follows_its_subscribers_and_outlasts_an_upgrade(pair):
    a, b = pair
    a.cli("subscription", "create", "kept", "t?topicSpace=S")
    brief = a.connect().create_receiver("topic://u?topicSpace=S")
    eventually(lambda: patterns(b) == ["t", "u"])
    send(b.connect(), "topic://u?topicSpace=S", "live")
    assert bodies(take(brief, 1)) == ["live"]
    brief.close()
    eventually(lambda: patterns(b) == ["t"])

    a.stop()
    b.binary = BINARY
    for number in range(2):
        b.stop()
        send(b.start().connect(), "topic://t?topicSpace=S", number)
    kept = a.start().connect().create_receiver("dsub://t?topicSpace=S", name="kept", credit=5)
    assert bodies(take(kept, 2)) == [0, 1]


def test_a_removed_mapping_takes_its_proxy_along(pair):
    a, b = pair
    eventually(lambda: b.json("subscription", "list"))
    a.configure(bus("A", ["Q"], topic_spaces=SPACE))
    a.cli("config", "apply")
    eventually(lambda: not b.json("subscription", "list") and not a.json("link", "list"))


@pytest.mark.parametrize("old", ["B", "C", "BC"])
def test_once_only_holds_through_a_change_to_next_hop(make_bridge, old):
    binaries = {name: released_binary() if name in old else BINARY for name in "BC"}
    c = make_bridge(bus("C", ["Q"]), binary=binaries["C"])
    b = make_bridge(bus("B", foreign=[to("C", c)]), binary=binaries["B"])
    address = "queue://Q?busName=C"
    with Proxy(c.port) as proxy:
        a = make_bridge(bus("A", foreign=[to("B", b), to("C", proxy)]))
        send(a.connect(), address, 0)
        wait_link(a, "C", depth=0)
        proxy.deafen()
        send(a.connect(), address, *range(1, 20))
        wait_depth(c, "Q", 20)
        a.kill()
        a.configure(bus("A", foreign=[to("B", b), {"name": "C", "next_hop": "B"}]))
        if "C" not in old:
            proxy.far_port = free_port()  # Stamps need no direct link.
        send(a.start().connect(), address, 20)
        assert bodies(receive(c.connect(), "Q", 21)) == list(range(21))
