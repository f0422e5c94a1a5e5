"""Changing destinations, subscriptions, connections and links in the console."""

import rawamqp
import xa_client
from harness import eventually, free_port
from linking import at, bus, link, send


def test_a_destination_from_creation_to_deletion(make_bridge, page, web):
    new = {"name": "New", "mediations": [{"set": {"checked": True}}]}
    bridge = make_bridge(bus("Orders", [new]), top=web.setting)

    def attributes():
        return bridge.json("destination", "show", "Returns")["attributes"]

    page.enter(bridge, "destinations")
    page.click("Create")
    page.submit("Create", name="Returns", max_depth="many")
    page.shows("max_depth", "dialog .error")
    page.check("create")
    page.submit("Create", max_depth="9", senders="ann, group:tills")
    page.click("Returns", "td a")
    assert attributes() == {"max_depth": 9, "senders": ["ann", "group:tills"]}

    page.click("Edit")
    page.submit("Save", max_depth="", default_priority="7")
    page.shows("Updated", "#outcome")
    assert attributes() == {"default_priority": 7, "senders": ["ann", "group:tills"]}

    page.click("Pause")
    page.shows("paused", ".heading .badge")
    receiver = bridge.connect().create_receiver("Returns")
    page.click("Send a test message")
    page.submit("Send", body="hello", property="count:int=5")
    page.shows("Waiting1", ".tile")
    page.shows("Returns", "[data-key=Consumers] td")
    page.check("destination")
    assert bridge.json("destination", "show", "Returns")["in_flight"] == 0
    page.click("Resume")
    message = receiver.receive()
    assert (message.body, message.priority, message.properties) == ("hello", 7, {"count": 5})
    receiver.close()

    page.click("Purge")
    page.submit("Purge")
    page.shows("Waiting0", ".tile")
    page.click("Delete")
    page.submit("Delete")
    page.shows("Destinations", "h1")
    assert "Returns" not in bridge.cli("destination", "list").stdout

    page.click("New", "td a")
    page.shows("The configuration file defines this destination")
    page.click("Edit")
    page.submit("Save", max_depth="5")
    page.shows("change the file too", "#outcome")
    assert (
        bridge.json("destination", "show", "New")["attributes"]["mediations"] == new["mediations"]
    )
    page.click("Destinations")
    page.click("Create")
    page.submit("Create", name="Fresh", kind="alias", target="New")
    page.shows("alias → New", "td")


def test_subscriptions_connections_and_links_end_after_asking(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", [], [at("Cloud", free_port())]), top=web.setting)
    bridge.cli("subscription", "create", "audit", "test")
    send(bridge.connect(), "topic://test", "news")

    page.enter(bridge, "destination?bus=Orders&name=Default.Topic.Space")
    page.click("Send a test message")
    page.submit("Send")
    page.shows("Sent 1 message", "#outcome")
    page.click("Subscriptions")
    page.click("audit", "td a")
    page.shows("audit", "h1")
    page.check("subscription")
    page.click("Delete")
    page.shows("with 2 messages", "dialog")
    page.submit("Delete")
    page.shows("No subscriptions.")

    page.click("Connections")
    page.shows("Close", "td")
    page.check("connections")
    page.click("Close")
    page.submit("Close")
    page.shows("No connections.")

    page.go("link?bus=Orders&name=Cloud")
    page.click("Stop")
    page.shows("Stop the link from 'Orders' to 'Cloud'?", "dialog")
    assert link(bridge, "Cloud")["state"] != "stopped"
    page.submit("Stop")
    page.shows("stopped", ".tile")
    page.click("Start")
    eventually(lambda: link(bridge, "Cloud")["state"] != "stopped")


def test_transactions_in_doubt_are_resolved(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["Kept", "Dropped"]), top=web.setting)
    for number, queue in enumerate(("Kept", "Dropped")):
        with rawamqp.Client(bridge.port).open() as client:
            xa_client.prepare(client, xa_client.xid(number), sends=[queue])

    page.enter(bridge)
    page.click("Transactions")
    for queue, verb in (("Kept", "Commit"), ("Dropped", "Roll back")):
        oldest = bridge.json("transaction", "list")[0]
        page.click(str(oldest["id"]), "td a")
        page.shows(queue, "td")
        page.check("transaction")
        page.click(verb)
        page.submit(verb)
        page.shows("Transactions", "h1")
    page.shows("heuristic-rollback", "td")
    assert (bridge.depth("Kept"), bridge.depth("Dropped")) == (1, 0)
    assert bridge.json("transaction", "list") == []
