"""How each kind of subscription is identified, and when it ends."""

import pytest
from harness import eventually
from messaging import Asking, Taker, send
from proton import Terminus
from proton.reactor import Container, Selector
from proton.utils import LinkDetached

DURABLE = Asking(durable=True)


@pytest.fixture
def bridge(make_bridge):
    return make_bridge("- name: A")


def connect(bridge, client):
    container = Container()
    container.container_id = client
    return bridge.connect(container=container)


def count(bridge):
    return len(bridge.json("subscription", "list"))


def test_wildcards_of_all_three_kinds_share_one_tree(bridge):
    connection = bridge.connect()
    topics = ["a", "a/b", "a/bc", "a/b/c", "x/b"]
    expected = {
        "topic://a/*": ["a/b", "a/bc"],
        "topic://a//.": ["a", "a/b", "a/bc", "a/b/c"],
        "topic://a/>": ["a/b", "a/bc", "a/b/c"],
        "topic://a/b*": ["a/b", "a/bc"],
        "private:+/b": ["a/b", "x/b"],
        "share:s:a/b/#": ["a/b", "a/b/c"],
    }
    takers = {source: Taker(connection, source) for source in expected}
    for topic in [*topics, "nobody/wants/this"]:
        send(connection, f"topic://{topic}", topic)
    assert {source: taker.bodies() for source, taker in takers.items()} == expected


@pytest.mark.parametrize(
    "terminus",
    [Asking(expiry=Terminus.EXPIRE_NEVER), Asking(durable=True, expiry=Terminus.EXPIRE_WITH_LINK)],
)
def test_durable_needs_both_durability_and_expiry_never(bridge, terminus):
    Taker(bridge.connect(), "topic://t", terminus).leave(closed=False)
    assert count(bridge) == 0


def test_a_durable_subscription_is_its_clients_and_ends_on_a_close(bridge):
    Taker(connect(bridge, "one"), "topic://t", DURABLE, name="s")
    bridge.kill()
    send(bridge.start().connect(), "topic://t", "kept")
    bridge.kill()
    other = Taker(connect(bridge.start(), "two"), "topic://t", DURABLE, name="s")
    assert other.bodies() == []

    connection = connect(bridge, "one")
    Taker(connection, "topic://t", DURABLE, name="s").leave(closed=False)
    taker = Taker(connection, "topic://t", DURABLE, name="s")
    assert taker.bodies() == ["kept"]
    taker.leave(closed=True)
    assert count(bridge) == 1


def test_a_dsub_goes_by_link_name_and_outlives_a_close(bridge):
    Taker(connect(bridge, "one"), "dsub://t", name="s").leave(closed=True)
    connection = connect(bridge, "two")
    send(connection, "topic://t", "kept")
    taker = Taker(connection, "dsub://t", name="s")
    assert taker.bodies() == ["kept"]
    taker.leave(closed=True)
    Taker(connection, None, name="s").leave(closed=True)
    assert count(bridge) == 0


def test_a_reconnecting_client_steals_its_link_and_a_change_must_wait(bridge):
    old = connect(bridge, "one")
    taker = Taker(old, "topic://t", DURABLE, name="s")
    send(old, "topic://t", "unsettled")
    assert len(taker.take()) == 1
    with pytest.raises(LinkDetached, match="another topic or selector"):
        Taker(connect(bridge, "one"), "topic://t", DURABLE, Selector("n = 1"), name="s")
    assert Taker(connect(bridge, "one"), "topic://t", DURABLE, name="s").bodies() == ["unsettled"]
    old.wait(lambda: taker.link.remote_condition)
    assert taker.link.remote_condition.name == "amqp:link:stolen"


def test_an_mqlight_countdown_survives_a_crash_and_a_subscribe_stops_it(bridge):
    connection = connect(bridge, "one")
    Taker(connection, "private:long", Asking(ttl=4294967295)).leave(closed=False)
    Taker(connection, "private:short", Asking(ttl=1)).leave(closed=False)
    send(connection, "topic://long", "kept")
    bridge.kill()
    bridge.start()
    eventually(lambda: count(bridge) == 1)
    taker = Taker(connect(bridge, "one"), "private:long", Asking(ttl=0))
    assert taker.bodies() == ["kept"]
    taker.leave(closed=False)
    assert count(bridge) == 0
