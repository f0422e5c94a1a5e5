"""Publishing to a foreign topic space, and topic space mappings."""

import contextlib

import pytest
from harness import eventually, free_port
from ledger import Proxy
from linking import (
    at,
    bodies,
    bus,
    link,
    link_records,
    send,
    take,
    to,
    wait_error,
    wait_link,
    wait_problem,
)
from proton import Timeout

SPACE = [{"name": "S"}]
MAPPED = {"topic_space_mappings": [{"remote": "S", "local": "S"}]}


def topic(name):
    return f"topic://{name}?topicSpace=S"


def wait_interest(publisher, subscriber, name):
    """Publishes until one comes through, then takes the rest of those that did."""

    def heard():
        send(publisher, topic(name), "probe")
        with contextlib.suppress(Timeout):
            return subscriber.receive(timeout=0.05)

    eventually(heard, f"interest in {name}")
    subscriber.accept()
    send(publisher, topic(name), "last probe")
    while take(subscriber, 1)[0].body == "probe":
        pass


@pytest.fixture(params=["processes", "in-process"])
def make_buses(request, make_bridge):
    """Takes {bus: the buses whose space it maps}, and returns a client of each."""

    def make(mapped):
        ports = {name: free_port() for name in mapped}
        if request.param == "in-process":
            text = "".join(
                bus(
                    name,
                    foreign=[{"name": remote, **MAPPED} for remote in remotes],
                    topic_spaces=SPACE,
                )
                for name, remotes in mapped.items()
            )
            bridge = make_bridge(text, listeners=[{"bus": name} for name in mapped])
            return [bridge.connect(n) for n in range(len(mapped))]
        bridges = [
            make_bridge(
                bus(name, foreign=[at(f, ports[f], **MAPPED) for f in remotes], topic_spaces=SPACE),
                port=ports[name],
            )
            for name, remotes in reversed(mapped.items())
        ]
        return [bridge.connect() for bridge in reversed(bridges)]

    return make


def test_publishing_to_a_foreign_topic_space(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=SPACE))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    subscriber, publisher = remote.connect().create_receiver(topic("fx/*")), local.connect()
    for name in ("fx/eur", "metal/gold", "fx/usd"):
        send(publisher, topic(name) + "&busName=B", name)
    assert bodies(take(subscriber, 2)) == ["fx/eur", "fx/usd"]


def test_interest_passes_along_a_chain(make_buses):
    a, _, c = make_buses({"A": "B", "B": "C", "C": ""})
    subscriber = a.create_receiver(topic("fx/*"), credit=10)
    wait_interest(c, subscriber, "fx/eur")
    send(c, topic("metal/gold"), "unwanted")
    send(c, topic("fx/usd"), "wanted", priority=7)
    (got,) = take(subscriber, 1)
    assert (got.body, got.priority) == ("wanted", 7)


@pytest.mark.parametrize(
    "mapped",
    [{"A": "B", "B": "A"}, {"A": "B", "B": "C", "C": "A"}, {"A": "BC", "B": "AC", "C": "AB"}],
    ids=["pair", "ring", "mesh"],
)
def test_a_cycle_does_not_echo(make_buses, mapped):
    clients = make_buses(mapped)
    # Interest travels in order, so once a later subscription is heard of, so is this one.
    subscribers = [client.create_receiver(topic("t"), credit=50) for client in clients]
    for n, client in enumerate(clients):
        for m, publisher in enumerate(clients):
            probe = client.create_receiver(topic(f"probe{n}{m}"), credit=10)
            wait_interest(publisher, probe, f"probe{n}{m}")

    for round_ in range(3):
        for n, client in enumerate(clients):
            send(client, topic("t"), [round_, n])
        for subscriber in subscribers:
            got = bodies(take(subscriber, len(clients)))
            assert sorted(got) == [[round_, n] for n in range(len(clients))]


def test_only_wanted_topics_cross_and_each_once(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=SPACE))
    crossed = bytearray()
    with Proxy(remote.port, edit=lambda data: crossed.extend(data) or data) as proxy:
        local = make_bridge(bus("A", foreign=[to("B", proxy, **MAPPED)], topic_spaces=SPACE))
        client, publisher = local.connect(), remote.connect()
        wide, narrow = (client.create_receiver(topic(t), credit=50) for t in ("fx/*", "fx/eur"))
        wait_interest(publisher, wide, "fx/usd")
        send(publisher, topic("metal/gold"), "<unwanted>")
        send(publisher, topic("fx/eur"), "<wanted>")
        assert bodies(take(wide, 1) + take(narrow, 1)) == ["<wanted>"] * 2

        wide.close()
        wait_interest(publisher, client.create_receiver(topic("later"), credit=10), "later")
        send(publisher, topic("fx/usd"), "<unwanted>")
        send(publisher, topic("fx/eur"), "<still>")
        assert bodies(take(narrow, 1)) == ["<still>"]
    assert (crossed.count(b"<wanted>"), crossed.count(b"<unwanted>")) == (1, 0)


def test_a_durable_subscriber_gets_each_publication_once_through_faults(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=SPACE))
    with Proxy(remote.port) as proxy:
        local = make_bridge(bus("A", foreign=[to("B", proxy, **MAPPED)], topic_spaces=SPACE))
        address = "dsub://t?topicSpace=S"

        def subscribe():
            return local.connect().create_receiver(address, name="kept", credit=50)

        subscriber = subscribe()
        wait_interest(remote.connect(), subscriber, "t")
        subscriber.close()
        local.stop()
        send(remote.connect(), topic("t"), *range(20))
        remote.kill()
        remote.start()
        local.start()
        subscriber = subscribe()
        assert bodies(take(subscriber, 20)) == list(range(20))

        proxy.mute()
        send(remote.connect(), topic("t"), *range(20, 30))
        assert bodies(take(subscriber, 10)) == list(range(20, 30))
        remote.kill()
        send(remote.start().connect(), topic("t"), "last")
        assert bodies(take(subscriber, 1)) == ["last"]


def test_a_mapping_says_what_is_missing_and_takes_its_proxy_along(make_bridge):
    remote = make_bridge(bus("B"))
    local = make_bridge(bus("A", foreign=[to("B", remote, **MAPPED)], topic_spaces=SPACE))
    subscriber = local.connect().create_receiver(topic("t"), credit=10)
    wait_error(local, "B", "mapping of 'S'")

    remote.cli("destination", "create", "topic-space", "S")
    wait_interest(remote.connect(), subscriber, "t")
    assert [row["state"] for row in link(local, "B")["mappings"]] == ["up"]
    assert len(remote.json("subscription", "list")) == 1

    local.configure(bus("A", foreign=[to("B", remote)], topic_spaces=SPACE))
    local.cli("config", "apply")
    eventually(lambda: not remote.json("subscription", "list"), "the proxy to go")


@pytest.mark.parametrize(
    "mapped",
    [{"D": "BC", "B": "A", "C": "A", "A": ""}, {"D": "BE", "B": "A", "E": "C", "C": "A", "A": ""}],
    ids=["even", "uneven"],
)
def test_a_diamond_delivers_once(make_buses, mapped):
    clients = dict(zip(mapped, make_buses(mapped)))
    subscriber = clients["D"].create_receiver(topic("t"), credit=100)
    # Interest has reached A by each way once a later subscription on that way is heard of.
    for name in mapped["D"]:
        wait_interest(clients[name], subscriber, "t")
        wait_interest(clients["A"], clients[name].create_receiver(topic(name), credit=10), name)
    send(clients["A"], topic("t"), *range(20))
    assert bodies(take(subscriber, 20)) == list(range(20))
    for name in mapped["D"]:
        wait_interest(
            clients["A"], clients[name].create_receiver(topic(name * 2), credit=10), name * 2
        )
        send(clients[name], topic("t"), name)
        assert bodies(take(subscriber, 1)) == [name]


def test_a_diamond_delivers_once_across_a_crash_when_one_way_lags(make_bridge):
    a = make_bridge(bus("A", topic_spaces=SPACE))
    b, c = (make_bridge(bus(n, foreign=[to("A", a, **MAPPED)], topic_spaces=SPACE)) for n in "BC")
    d = make_bridge(
        bus("D", foreign=[to("B", b, **MAPPED), to("C", c, **MAPPED)], topic_spaces=SPACE)
    )
    d.cli("subscription", "create", "kept", "t?topicSpace=S")
    eventually(
        lambda: (
            send(a.connect(), topic("t"), "probe")
            or all(row["enqueued"] for row in a.json("subscription", "list"))
            and len(a.json("subscription", "list")) == 2
        )
    )

    def waiting(bridge):
        return sum(row["depth"] for row in bridge.json("subscription", "list"))

    eventually(lambda: waiting(a) == waiting(b) == waiting(c) == 0)
    before = waiting(d)
    d.cli("link", "stop", "C")
    send(a.connect(), topic("t"), *range(100), correlation_id="both ways")
    eventually(lambda: waiting(d) == before + 100 and waiting(c) == 100 and waiting(b) == 0)
    wait_problem(c, "keeps 100 publications for 'D/S'")
    d.kill()
    d.start().cli("link", "start", "C")
    eventually(lambda: waiting(c) == 0)
    assert waiting(d) == before + 100
    events = [row["event"] for row in d.json("history", "both ways")]
    assert events == ["accepted"] * 100 + ["duplicate"] * 100


def test_a_new_subscription_costs_the_same_however_many_there_are(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=SPACE))
    with Proxy(remote.port) as proxy:
        local = make_bridge(bus("A", foreign=[to("B", proxy, **MAPPED)], topic_spaces=SPACE))
        client, publisher = local.connect(), remote.connect()
        for number in range(1500):
            client.container.create_receiver(client.conn, topic(f"customers/{number}"))
        wait_interest(publisher, client.create_receiver(topic("first"), credit=10), "first")
        before = proxy.forwarded
        late = client.create_receiver(topic("second"), credit=10)
        wait_interest(publisher, late, "second")
        assert proxy.forwarded - before < 5000

        remote.kill()
        late.close()
        (row,) = remote.start().json("subscription", "list")

        def patterns():
            return remote.json("subscription", "show", row["id"])["interest"]

        eventually(lambda: len(patterns()) == 1501)


def test_a_full_subscription_holds_up_no_other_topic(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=[{"name": "S", "max_depth": 10}]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    remote.cli("subscription", "create", "gone", "old?topicSpace=S")
    live = remote.connect().create_receiver(topic("live"), credit=10)
    send(local.connect(), topic("old") + "&busName=B", *range(25))
    send(local.connect(), topic("live") + "&busName=B", "through")
    assert bodies(take(live, 1)) == ["through"]
    wait_link(local, "B", depth=0)
    wait_problem(remote, "15 messages from links wait in the overflow of subscription 'gone'")

    remote.kill()
    gone = (
        remote.start().connect().create_receiver("dsub://old?topicSpace=S", name="gone", credit=5)
    )
    assert bodies(take(gone, 25)) == list(range(25))


def test_a_proxy_goes_with_its_foreign_bus_when_that_is_reached_later(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=SPACE))
    local = make_bridge(bus("A", foreign=[to("B", remote, **MAPPED)], topic_spaces=SPACE))
    wait_interest(remote.connect(), local.connect().create_receiver(topic("t"), credit=10), "t")
    remote.stop()
    local.configure(bus("A", topic_spaces=SPACE))
    local.cli("config", "apply")
    wait_problem(local, "has yet to remove 1 of its subscriptions")
    local.stop()
    remote.start()
    local.start()
    eventually(lambda: not remote.json("subscription", "list"), "the proxy to go")
    eventually(lambda: not local.json("link", "list"), "the foreign bus to go")
    local.stop()
    assert link_records(local) == []


def test_a_full_overflow_makes_the_link_wait_and_loses_nothing(make_bridge):
    """With two mappings, a publication that was refused must not count as seen."""
    count, mapped = 34_000, [{"name": name, **MAPPED} for name in "BC"]
    text = bus("A", foreign=mapped, topic_spaces=[{"name": "S", "max_depth": 500}])
    text += "".join(bus(name, topic_spaces=SPACE) for name in "BC")
    top = "limits: {total_memory: 4MiB, cache_memory: 0}"
    bridge = make_bridge(text, top=top, listeners=[{"bus": "A"}])
    bridge.cli("subscription", "create", "slow", "t?topicSpace=S", "--bus", "A")
    wait_link(bridge, "B", state="up")
    bridge.cli("send", topic("t"), "{n}", "--count", count, "--bus", "B")
    wait_problem(bridge, "its overflow holds its share of disk or memory")

    bridge.stop()
    bridge.configure(text, top="")
    got = bridge.start().cli("receive", "dsub://t?topicSpace=S", "--name", "slow", "--count", count)
    assert got.stdout.split() == [str(n + 1) for n in range(count)]


def test_a_proxy_is_kept_for_an_absent_bus_until_it_is_deleted(make_bridge):
    remote = make_bridge(bus("B", topic_spaces=[{"name": "S", "max_depth": 1}]))
    local = make_bridge(bus("A", foreign=[to("B", remote, **MAPPED)], topic_spaces=SPACE))
    local.cli("subscription", "create", "kept", "t?topicSpace=S")
    eventually(lambda: remote.json("subscription", "list"), "the proxy")
    (proxy,) = remote.json("subscription", "list")
    eventually(lambda: remote.json("subscription", "show", proxy["id"]).get("interest"))
    local.stop()
    send(remote.connect(), topic("t"), "kept")
    wait_problem(remote, "keeps 1 publications for 'A/S', which is not connected; if it is gone")

    remote.cli("subscription", "delete", proxy["id"], "--force")
    send(remote.connect(), topic("t"), "no longer refused")
    assert not remote.json("status")["problems"]
