"""Two-phase transactions: the wire form, crashes, links, and the operator's commands."""

import linking
import pytest
import rawamqp as amqp
from harness import eventually
from messaging import Taker, send
from rawamqp import Client, Refused, source, target
from secure import add_user, logged_in
from xa_client import ask, body_of, consume_in, finish, prepare, recover, request, send_in, xid

BUSES = """
- name: A
  queues: [{name: In}, {name: Out}, {name: Small, max_depth: 2}]
  foreign_buses: [{name: B}]
- name: B
  queues: [{name: Remote}]
"""
EVERYWHERE = ["Out", "topic://news", "Remote?busName=B"]
X = xid(1)


@pytest.fixture
def bridge(make_bridge):
    bridge = make_bridge(BUSES, listeners=[{"bus": "A"}, {"bus": "B"}])
    bridge.cli("subscription", "create", "reader", "news", "--bus", "A")
    send(bridge.connect(), "In", "order")
    return bridge


def once(bridge, action, *arguments, **options):
    """Does something on a connection of its own."""
    with Client(bridge.port).open() as client:
        return action(client, *arguments, **options)


def available(bridge, address, listener=0):
    """What a consumer would get now; it takes none."""
    with Client(bridge.ports[listener]).open() as client:
        return [body_of(p) for p in client.drain(client.attach(source(address, browse=True)))]


def depths(bridge):
    (subscription,) = bridge.json("subscription", "list")
    return [*map(bridge.depth, ("In", "Out", "Remote")), subscription["depth"]]


@pytest.mark.parametrize("ending", ["nothing", "kill", "restore"])
@pytest.mark.parametrize("verb, after", [("commit", [0, 1, 1, 1]), ("rollback", [1, 0, 0, 0])])
def test_a_prepared_branch_waits_for_its_decision(bridge, tmp_path, ending, verb, after):
    once(bridge, prepare, X, ["In"], EVERYWHERE)
    if ending == "kill":
        bridge.kill()
        bridge.start()
    elif ending == "restore":
        bridge.cli("store", "backup", tmp_path / "backup")
        once(bridge, ask, "rollback", X)
        bridge.stop()
        bridge.cli("store", "restore", tmp_path / "backup", "--force")
        bridge.start()

    assert once(bridge, recover) == [X]
    assert depths(bridge) == [1, 0, 0, 0]
    assert Taker(bridge.connect(), "In").take() == Taker(bridge.connect(), "Out").take() == []
    once(bridge, ask, verb, X)
    once(bridge, ask, verb, X)
    bridge.kill()
    bridge.start()
    eventually(lambda: depths(bridge) == after)
    assert once(bridge, recover) == []
    assert available(bridge, "Out") == [X.encode()] * after[1]
    assert available(bridge, "In") == ["order"] * after[0]


def test_a_waiting_consumer_gets_the_message_at_the_commit(bridge):
    receiver = bridge.connect().create_receiver("Out", credit=10)
    once(bridge, prepare, X, sends=["Out"])
    send(bridge.connect(), "Out", "later")
    assert receiver.receive().body == "later"
    once(bridge, ask, "commit", X)
    assert bytes(receiver.receive().body) == X.encode()


@pytest.mark.parametrize("killed", [False, True])
def test_a_link_neither_waits_for_a_branch_nor_loses_it(make_bridge, killed):
    remote = make_bridge(linking.bus("B", ["Q"], [{"name": "A", "inbound": True}]))
    local = make_bridge(linking.bus("A", foreign=[linking.to("B", remote)]))
    once(local, prepare, X, sends=["Q?busName=B"])
    send(local.connect(), "Q?busName=B", "later")
    linking.wait_depth(remote, "Q", 1)
    linking.wait_link(local, "B", state="up", depth=0, oldest_seconds=None)
    if killed:
        local.kill()
        local.start()
        send(local.connect(), "Q?busName=B", "after the restart")
        linking.wait_depth(remote, "Q", 2)
    once(local, ask, "commit", X)
    eventually(lambda: available(remote, "Q")[1 + killed :] == [X.encode()])


def test_prepare_reserves_depth_so_that_the_commit_cannot_fail(bridge):
    once(bridge, prepare, X, sends=["Small", "Small"])
    with pytest.raises(Refused, match="XA_RBROLLBACK: queue 'Small' is full"):
        once(bridge, prepare, xid(2), ["In"], ["Small"])
    bridge.cli("destination", "update", "Small", "--bus", "A", "--max-depth", "1")
    once(bridge, ask, "commit", X)
    assert (bridge.depth("Small"), available(bridge, "In")) == (2, ["order"])


def test_large_messages_commit_after_a_restart_with_the_disk_short_of_space(bridge):
    body = bytes(range(256)) * 4096
    with Client(bridge.port).open() as client:
        transaction = client.declare()
        for address in ("Out", "Remote?busName=B"):
            send_in(client, transaction, address, body)
        finish(client, transaction, "prepare", X)
    bridge.kill()
    bridge.configure(BUSES, top="limits: {free_disk: 1000000GiB}")
    bridge.start()
    eventually(lambda: bridge.json("status")["store"]["short_of_space"])
    once(bridge, ask, "commit", X)
    bridge.configure(BUSES)
    bridge.cli("config", "apply")
    for listener, queue in enumerate(("Out", "Remote")):
        assert bytes(bridge.connect(listener).create_receiver(queue).receive().body) == body


def test_what_a_branch_touches_is_neither_purged_nor_deleted(bridge):
    once(bridge, prepare, X, ["In"], EVERYWHERE)
    on_a = ("--bus", "A", "--force")
    for name in ("In", "Out"):
        bridge.cli("destination", "purge", name, *on_a)
        assert "prepared" in bridge.cli("destination", "delete", name, *on_a, status=2).stderr
    assert "prepared" in bridge.cli("subscription", "delete", "reader", *on_a, status=2).stderr
    assert bridge.json("message", "list", "Out", "--bus", "A") == []
    bridge.configure(BUSES.replace("{name: Out}, ", ""))
    bridge.cli("config", "apply")
    once(bridge, ask, "commit", X)
    eventually(lambda: depths(bridge) == [0, 1, 1, 1])


@pytest.mark.parametrize("decision, code", [("commit", "XA_HEURCOM"), ("rollback", "XA_HEURRB")])
def test_an_operators_decision_is_heuristic_until_it_is_forgotten(bridge, decision, code):
    once(bridge, prepare, X, ["In"], ["Out", "Out"])
    (row,) = bridge.json("transaction", "list")
    assert row.items() >= {"xid": X, "state": "prepared", "sends": 2, "acknowledgements": 1}.items()
    queues = bridge.json("transaction", "show", X)["queues"]
    assert [(q["queue"], q["sends"], q["acknowledgements"]) for q in queues] == [
        ("queue 'In'", 0, 1),
        ("queue 'Out'", 2, 0),
    ]
    assert "--force" in bridge.cli("transaction", decision, row["id"], status=2).stderr
    bridge.cli("transaction", decision, row["id"], "--force")
    bridge.kill()
    bridge.start()

    assert depths(bridge)[:2] == ([0, 2] if decision == "commit" else [1, 0])
    assert bridge.json("transaction", "list") == []
    assert bridge.json("transaction", "list", "--all")[0]["state"] == f"heuristic-{decision}"
    assert once(bridge, recover) == [X]
    for verb in ("commit", "rollback"):
        with pytest.raises(Refused, match=code):
            once(bridge, ask, verb, X)
    if decision == "commit":
        once(bridge, ask, "forget", X)
    else:
        bridge.cli("transaction", "forget", X, "--force")
    assert once(bridge, recover) == bridge.json("transaction", "list", "--all") == []


def test_a_branch_is_its_users_alone(make_bridge):
    bridge = make_bridge(
        "- {name: A, queues: [{name: Out}], connectors: [ann, bob], senders: [ann]}"
    )
    add_user(bridge, "ann")
    add_user(bridge, "bob")
    with logged_in(bridge, "ann") as ann:
        prepare(ann, X, sends=["Out"])
    with logged_in(bridge, "bob") as bob:
        assert recover(bob) == []
        with pytest.raises(Refused, match="another user"):
            ask(bob, "rollback", X)
    with logged_in(bridge, "ann") as ann:
        assert recover(ann) == [X]
        ask(ann, "commit", X)
    assert bridge.depth("Out") == 1


def test_suspended_work_joins_its_branch_and_ends_with_its_connection(bridge):
    with Client(bridge.port).open() as client:
        for branch, body in ((X, b"first"), (xid(2), b"never")):
            send_in(client, transaction := client.declare(), "Out", body)
            finish(client, transaction, "suspend", branch)
        send_in(client, transaction := client.declare(), "Out", b"second")
        finish(client, transaction, "commit-one-phase", X, resumes=True)
    with Client(bridge.port).open() as client:
        send_in(client, transaction := client.declare(), "Out", b"half")
        with pytest.raises(Refused, match="XA_RBROLLBACK"):
            finish(client, transaction, "prepare", xid(2), resumes=True)
    assert available(bridge, "Out") == [b"first", b"second"]


def test_requests_take_the_work_of_a_named_transaction_which_stays_open(bridge):
    with Client(bridge.port).open() as client:
        link, transaction = client.attach(target("$xa")), client.declare()
        client.send(link, request("name", None, transaction="mine"), transaction)
        consume_in(client, transaction, "In")
        send_in(client, transaction, "Out", b"prepared")
        client.send(link, request("prepare", X, transaction="mine"))
        send_in(client, transaction, "Out", b"refused")
        with pytest.raises(Refused, match="XAER_DUPID"):
            client.send(link, request("prepare", X, transaction="mine"))
        send_in(client, transaction, "Out", b"one phase")
        client.send(link, request("commit-one-phase", xid(2), transaction="mine"))
        with pytest.raises(Refused, match="no other one of its connection"):
            client.send(link, request("name", None, transaction="mine"), client.declare())
        send_in(client, transaction, "Out", b"local")
        client.commit(transaction)
        with pytest.raises(Refused, match="XA_RBROLLBACK: .* no open transaction with that name"):
            client.send(link, request("prepare", xid(3), transaction="mine"))
    bridge.kill()
    bridge.start()
    with Client(bridge.port).open() as client:
        client.send(client.attach(target("$xa")), request("commit", X))
        bridge.kill()
    bridge.start()
    assert available(bridge, "In") == []
    assert available(bridge, "Out") == [b"prepared", b"one phase", b"local"]


def test_suspended_branches_are_bounded(make_bridge):
    bridge = make_bridge("- {name: A}", top="limits: {links: 4}")
    with Client(bridge.port).open() as client:
        link = client.attach(target("$xa"))
        for number in range(4):
            client.send(link, request("suspend", xid(number)))
        with pytest.raises(Refused, match="limits.links"):
            client.send(link, request("suspend", xid(4)))


def test_wrong_requests_name_their_fault_and_change_nothing(bridge):
    once(bridge, prepare, X, sends=["Out"])
    with Client(bridge.port).open() as client:
        for verb, branch, fault in [
            ("prepare", X, "XAER_DUPID"),
            ("commit", xid(2), "XAER_PROTO"),
            ("finish", X, "XAER_INVAL: the subject"),
            *[
                ("prepare", bad, "XAER_INVAL")
                for bad in ("", "1:0g:", "01:00:", "1:" + "0" * 130, 7)
            ],
        ]:
            send_in(client, transaction := client.declare(), "Out", b"lost")
            with pytest.raises(Refused, match=fault):
                finish(client, transaction, verb, branch)
        for verb, branch, fault in [("commit", xid(2), "XAER_NOTA"), ("forget", X, "XAER_PROTO")]:
            with pytest.raises(Refused, match=fault):
                ask(client, verb, branch)
        link = client.attach(target("$xa"))
        with pytest.raises(Refused, match="must be open"):
            client.send(link, request("commit", X), b"unknown!")
        client.send(link, request("commit", X), transaction := client.declare())
        with pytest.raises(Refused, match="one XA request"):
            client.send(link, request("rollback", X), transaction)
        client.send(
            client.coordinator,
            amqp.section(amqp.VALUE, amqp.Described(amqp.DISCHARGE, [transaction, True])),
        )
        assert recover(client) == [X]
    assert bridge.depth("Out") == 0


def test_connections_that_share_a_client_id_share_its_durable_subscription(bridge):
    shared = {amqp.Symbol("busbridge:shared-client-id"): "shop"}
    with Client(bridge.port) as one, Client(bridge.port) as two:
        for number, client in enumerate((one, two)):
            client.open(container=f"server-{number}", properties=shared)
            client.attach(source("topic://news", durable=True), "audit")
        (row,) = (r for r in bridge.json("subscription", "list") if r["name"] == "audit")
        assert (row["client"], row["consumers"]) == ("shop", 2)
