"""Two Liberty servers, each with its own messaging engine and the same connector settings."""

import contextlib

from connectors import link, link_settings, wait_until_linked
from harness import eventually
from linking import bodies, bus, receive, send
from numbered import send_numbered
from proton import Message
from providers import LibertyProvider

COUNT = 3600
PULLS = [{"from": "Out", "to": "Here"}]
TO_IN = "queue://In?busName=Legacy"


def engines(bridge):
    return link(bridge).get("engines", [])


def wait_for_engines(bridge, *states):
    eventually(lambda: [row["state"] for row in engines(bridge)] == [*states], f"engines {states}")


def wait_until_sent(bridge):
    eventually(lambda: link(bridge)["depth"] == 0, "the transmission queues to drain")


def test_a_cluster(make_bridge, tmp_path):
    bridge = make_bridge(
        bus("Orders", ["Here"], [{"name": "Legacy", "kind": "jms", "pull": PULLS}])
    )
    with contextlib.ExitStack() as stack:
        servers = [LibertyProvider(tmp_path / name, {"In": None, "Out": None}) for name in "ab"]
        for server in servers:
            server.deploy(link_settings(bridge))
            stack.enter_context(server)
            wait_until_linked(bridge)
        wait_for_engines(bridge, "up", "up")
        applications = [server.application for server in servers]

        # A reply goes to the engine that its requester waits on.
        for number, jms in enumerate(applications * 2):
            jms.call("listen", "temporary")
            jms.send("queue:Out", {"text": "ping", "reply_to": "temporary"})
            (request,) = receive(bridge.connect(), "Here", 1)
            send(bridge.connect(), request.reply_to, *[f"pong {number}"] * 2)
            assert [got["text"] for got in jms.receive("temporary", 2)] == [f"pong {number}"] * 2
            jms.call("unlisten", "temporary")

        groups = [f"g{number}" for number in range(40)]
        send(bridge.connect(), TO_IN, *(Message(group, group_id=group) for group in groups * 3))
        wait_until_sent(bridge)
        homes = [{got["text"] for got in jms.waiting("queue:In")} for jms in applications]
        assert all(homes) and sorted([*homes[0], *homes[1]]) == sorted(groups)

        send_numbered(bridge, TO_IN, 0, COUNT)
        servers[1].server.kill()
        wait_for_engines(bridge, "up", "waiting")
        assert "link forget-engine" in str(bridge.json("status")["problems"])
        send_numbered(bridge, TO_IN, COUNT, COUNT)
        bridge.kill()
        bridge.start()
        eventually(lambda: link(bridge)["depth"] == engines(bridge)[1]["depth"], "the other engine")
        servers[1].server.start()
        wait_until_sent(bridge)

        shares = [jms.drain("queue:In", 3 * COUNT, wait_ms=0) for jms in applications]
        assert sorted(shares[0] + shares[1]) == list(range(2 * COUNT))
        assert shares == [sorted(share) for share in shares]
        assert shares[1] and max(shares[1]) < COUNT

        for name, jms in zip("ab", applications):
            jms.send("queue:Out", {"text": name})
        assert sorted(bodies(receive(bridge.connect(), "Here", 2))) == ["a", "b"]

        servers[0].server.kill()
        wait_for_engines(bridge, "waiting", "up")
        group = min(homes[0])
        send(bridge.connect(), TO_IN, Message("waited", group_id=group, durable=True))
        eventually(lambda: engines(bridge)[0]["depth"] == 1, "the group to wait for its engine")
        bridge.cli("link", "forget-engine", "Legacy", engines(bridge)[0]["id"], "--force")
        assert applications[1].receive("queue:In")[0]["text"] == "waited"
        wait_for_engines(bridge, "up")
