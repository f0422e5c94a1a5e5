"""`subscription create` for JMS subscribers."""

from linking import bodies, bus, send, take
from proton.reactor import Container, DurableSubscription


def test_a_subscriber_resumes_it_by_client_id_and_name(make_bridge):
    bridge = make_bridge(bus("Orders"))
    for client in ("shop", "till"):
        bridge.cli("subscription", "create", "audit", "topic://orders", "--client-id", client)
    again = bridge.cli(
        "subscription", "create", "audit", "topic://x", "--client-id", "shop", status=2
    )
    assert "exists already" in again.stderr
    send(bridge.connect(), "topic://orders", "early")

    container = Container()
    container.container_id = "shop"
    connection = bridge.connect(container=container)
    receiver = connection.create_receiver(
        "topic://orders", name="audit", options=DurableSubscription()
    )
    assert bodies(take(receiver, 1)) == ["early"]
    rows = bridge.json("subscription", "list")
    assert sorted((row["client"], row["consumers"]) for row in rows) == [("shop", 1), ("till", 0)]


def test_a_shared_one_needs_no_client_id(make_bridge):
    bridge = make_bridge(bus("Orders"))
    bridge.cli("subscription", "create", "audit", "topic://orders", "--shared")
    (row,) = bridge.json("subscription", "list")
    assert (row["kind"], row["client"]) == ("shared-durable", "")
