"""The commands on destinations, buses, subscriptions and users."""

import os

import pytest
from commanding import DEAD, ORDERS, bodies, on_terminal, refusal
from harness import eventually
from linking import bus, to, wait_problem
from proton.utils import LinkDetached

TWO_BUSES = (
    ORDERS
    + """\
  foreign_buses:
    - {name: Far, inbound: true}
- name: Stock
"""
)


@pytest.mark.parametrize("running", [True, False])
def test_each_kind_is_created_updated_and_deleted(make_bridge, running):
    bridge = make_bridge(TWO_BUSES, start=running, listeners=[{"bus": "Orders"}])

    def destination(words):
        return bridge.json("destination", *words.split(), "--bus", "Orders")

    destination("create queue Q --max-depth 10 --strict-order --senders ann --senders group:x")
    destination("create topic-space T --default-priority 2")
    destination("create alias L --target Q --send-allowed false")
    destination("create foreign F --foreign-bus Far --default-priority 7")
    destination("update Q --unset max-depth --description ünï")
    if running:
        bridge.kill()
    bridge.start()

    made = {row["name"]: row["kind"] for row in destination("list") if row["origin"] == "cli"}
    assert made == {"Q": "queue", "T": "topic-space", "L": "alias", "F": "foreign"}
    assert destination("show Q")["attributes"] == {
        "strict_order": True,
        "senders": ["ann", "group:x"],
        "description": "ünï",
    }
    assert destination("show Q")["in_force"]["max_failed_deliveries"] == 5
    bridge.cli("send", "F?busName=Far", "x")
    assert destination("show F")["depth"] == 1
    assert bridge.json("message", "show", "--link", "Far", "--bus", "Orders")["priority"] == 7

    if not running:
        bridge.stop()
    for name in "LQTF":
        destination(f"delete {name} --force")
    assert not [row for row in destination("list") if row["origin"] == "cli"]
    assert "name one with --bus: Orders, Stock" in refusal(bridge, "destination", "show", "A")


def test_a_refused_change_names_its_cause_and_changes_nothing(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "A", "kept")
    before = bridge.cli("config", "export").stdout
    for words, cause in [
        ("create queue A", "exists already"),
        ("create stack S", "the kinds are queue"),
        ("create queue Q --default-priority 10", "default_priority"),
        ("create queue Q --target A", "no attribute 'target'"),
        ("create alias L", "target"),
        ("create alias L --target Nowhere", "Nowhere"),
        ("create foreign F", "needs --foreign-bus"),
        ("create foreign F --foreign-bus Nowhere", "Nowhere"),
        ("update Sales --target Sales", "Sales"),
        ("update A --unset colour", "no attribute 'colour'"),
        ("show Pricess", "did you mean 'Prices'?"),
        ("show A --bus Order", "did you mean 'Orders'?"),
        ("purge Sales --force", "is an alias"),
        ("delete A --force", "still needed"),
        (f"delete {DEAD} --force", "purged but not deleted"),
        ("delete Nowhere --force", "no destination 'Nowhere'"),
        ("purge A", "Purge 1 message from queue 'A'?"),
        ("delete B", "--force"),
    ]:
        assert cause in refusal(bridge, "destination", *words.split()), words
    bridge.cli("destination", "delete", "Nowhere", "--if-exists")
    assert bridge.cli("config", "export").stdout == before
    assert bodies(bridge, "A") == ["kept"]


def test_the_table_lines_up(make_bridge):
    bridge = make_bridge("- {name: Orders, queues: [{name: 注文}]}", start=False)
    assert bridge.cli("destination", "list").stdout.splitlines() == [
        "BUS     NAME                           KIND         DEPTH  IN-FLIGHT  CONSUMERS  OLDEST",
        "Orders  _SYSTEM.Exception.Destination  queue            0          0          0       -",
        "Orders  注文                           queue            0          0          0       -",
        "Orders  Default.Topic.Space            topic-space      0          0          0       -",
    ]


@pytest.mark.parametrize("flags", [(), ("--non-durable",)])
def test_a_confirmed_purge_spares_what_came_after_the_question(make_bridge, flags):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "A", "old", "--count", 3, *flags)
    with on_terminal(bridge, "destination", "purge", "A") as terminal:
        assert terminal.question("[y/N] ") == "Purge 3 messages from queue 'A'? [y/N] "
        terminal.type("")
        assert terminal.status() == 2
    with on_terminal(bridge, "destination", "purge", "A") as terminal:
        assert "3 messages" in terminal.question("[y/N] ")
        bridge.cli("send", "A", "new", *flags)
        terminal.type("y")
        assert terminal.status() == 0
    assert bodies(bridge, "A") == ["new"]


def test_changes_are_logged_with_who_made_them(make_bridge):
    bridge = make_bridge(ORDERS)
    assert (
        "change the file too" in bridge.cli("destination", "update", "A", "--max-depth", 5).stderr
    )
    refusal(bridge, "destination", "purge", "A")
    (line,) = (line for line in bridge.log().splitlines() if " by uid " in line)
    assert f"destination update by uid {os.getuid()} " in line
    assert "queue 'A' on bus 'Orders': max_depth=5" in line


def test_deleting_a_queue_detaches_its_consumer(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "B", "x", "--count", 3)
    connection = bridge.connect()
    receiver = connection.create_receiver("B", credit=None)
    receiver.receive()
    assert bridge.json("destination", "show", "B")["in_flight"] == 1
    assert bridge.json("destination", "delete", "B", "--force")["messages"] == 3
    with pytest.raises(LinkDetached):
        receiver.receive()
    bridge.kill()
    assert bridge.start().depth("B") == 0


def test_temporary_queues_are_listed(make_bridge):
    bridge = make_bridge(ORDERS)
    receiver = bridge.connect().create_receiver(None, dynamic=True, credit=None)
    name = receiver.link.remote_source.address
    bridge.cli("send", name, "x")
    assert bridge.depth(name) == 1
    assert bridge.json("destination", "show", name)["origin"] == "temporary"
    assert bodies(bridge, name) == ["x"]
    assert bridge.json("destination", "purge", name, "--force")["messages"] == 1


def test_buses(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("bus", "create", "Extra", "--description", "spare")
    bridge.cli("bus", "update", "Extra", "--senders", "ann,bob")
    bridge.cli("destination", "create", "queue", "Q", "--bus", "Extra")
    bridge.cli("send", "Q", "x", "--bus", "Extra")
    bridge.cli("config", "apply")
    assert [(row["name"], row["depth"]) for row in bridge.json("bus", "list")] == [
        ("Extra", 1),
        ("Orders", 0),
    ]
    assert "senders: ann, bob" in bridge.cli("bus", "show", "Extra").stdout
    assert "remove it there" in refusal(bridge, "bus", "delete", "Orders", "--force")
    assert "Delete bus 'Extra' with 1 message?" in refusal(bridge, "bus", "delete", "Extra")
    bridge.cli("bus", "delete", "Extra", "--force")
    assert bridge.json("bus", "show")["name"] == "Orders"


def test_subscriptions(make_bridge):
    bridge = make_bridge(ORDERS)
    topic = "topic://eu/*?topicSpace=Prices"
    bridge.cli("subscription", "create", "audit", topic)
    bridge.cli("subscription", "create", "big", topic, "--selector", "size > 5")
    assert "exists already" in refusal(bridge, "subscription", "create", "big", "other")
    for size in (1, 9):
        bridge.cli("send", "topic://eu/tea?topicSpace=Prices", size, f"--property=size:int={size}")
    bridge.kill()
    rows = {row["name"]: row for row in bridge.start().json("subscription", "list")}
    assert (rows["audit"]["depth"], rows["big"]["depth"], bridge.depth("Prices")) == (2, 1, 3)
    assert bridge.json("subscription", "show", rows["big"]["id"])["selector"] == "size > 5"
    assert bodies(bridge, "--subscription", "big") == ["9"]
    assert bridge.cli("receive", "dsub://eu/*?topicSpace=Prices", "--name", "audit").stdout == "1\n"

    assert "with 1 message?" in refusal(bridge, "subscription", "delete", "big")
    bridge.cli("subscription", "delete", "big", "--force")
    assert bridge.json("destination", "purge", "Prices", "--force")["messages"] == 1
    assert [row["name"] for row in bridge.json("subscription", "list")] == ["audit"]
    assert "no subscription 'big'" in refusal(bridge, "subscription", "show", "big")


def test_users(make_bridge, tmp_path):
    bridge = make_bridge(
        "- {name: Orders, queues: [{name: A}], connectors: [everyone], senders: ['group:tills']}"
    )
    secret = tmp_path / "secret"
    login = ("--user", "ann", "--password-file", secret)
    assert "no password" in refusal(bridge, "user", "add", "ann")
    assert "first user" in bridge.cli("user", "add", "ann", stdin="first-secret\n").stderr
    assert "exists already" in refusal(bridge, "user", "add", "ann", "--no-password")
    assert "did you mean 'ann'?" in refusal(bridge, "user", "passwd", "anne", stdin="x\n")
    secret.write_text("first-secret\n")
    assert "unauthorized" in refusal(bridge, "send", "A", "x", *login)
    assert "ann" in refusal(bridge, "explain", "A", "--user", "ann")
    bridge.cli("user", "update", "ann", "--group", "tills", "--group", "night")
    bridge.cli("send", "A", "x", *login)

    for again, status in (("mistyped", 2), ("second-secret", 0)):
        with on_terminal(bridge, "user", "passwd", "ann") as terminal:
            terminal.question("Password: ")
            terminal.type("second-secret")
            terminal.question("Again: ")
            terminal.type(again)
            assert terminal.status() == status
    refusal(bridge, "send", "A", "x", *login)
    secret.write_text("second-secret")
    bridge.cli("send", "A", "x", *login)
    assert bridge.json("user", "list") == [
        {"name": "ann", "groups": ["tills", "night"], "password": True}
    ]
    assert "the last one" in refusal(bridge, "user", "delete", "ann")
    bridge.cli("user", "delete", "ann", "--force")
    assert bridge.depth("A") == 2
    assert "-secret" not in bridge.log()
    assert "argon2" not in bridge.log()


@pytest.mark.parametrize("running", [True, False])
def test_a_list_longer_than_a_slice_is_whole_and_in_order(make_bridge, running):
    names = [f"Q{number:04}" for number in range(3000)]
    queues = ", ".join(f"{{name: {name}}}" for name in names)
    bridge = make_bridge(f"- {{name: Orders, queues: [{queues}]}}", start=running)
    assert [row["name"] for row in bridge.json("destination", "list")][:-2] == names


@pytest.fixture
def overflowing(make_bridge):
    """Subscription `slow` holds 2 publications from a link, and its overflow 3 more."""
    remote = make_bridge(bus("B", ["Expired"], topic_spaces=[{"name": "S", "max_depth": 2}]))
    remote.cli("subscription", "create", "slow", "t?topicSpace=S")
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    local.cli("send", "topic://t?topicSpace=S&busName=B", "x", "--count", 5)
    wait_problem(remote, "3 messages from links wait in the overflow")
    return remote, local


@pytest.mark.parametrize(
    "command", ["destination purge S", "destination delete S", "subscription delete slow"]
)
def test_what_waits_in_an_overflow_is_counted_and_removed(overflowing, command):
    remote, _ = overflowing
    assert " 5 messages" in refusal(remote, *command.split())
    assert remote.json(*command.split(), "--force")["messages"] == 5
    assert remote.json("status")["depth"] == 0


def test_an_overflow_follows_a_new_expiry_destination(overflowing):
    remote, local = overflowing
    remote.cli("destination", "update", "S", "--expiry-destination", "Expired")

    expiring = ("topic://t?topicSpace=S&busName=B", "short", "--ttl", 500)

    def arrived():
        """On a loaded machine one may expire on its way, so it is sent again."""
        local.cli("send", *expiring)
        return remote.depth("Expired")

    eventually(arrived)


@pytest.mark.parametrize(
    "command, cause",
    [
        ("destination delete A --bus Typo --if-exists", "no bus 'Typo'"),
        ("destination update A --expiry-destination topic://t", "needs a queue"),
        ("message show A --max-bytes 8388609", "at most 8 MiB"),
        ("migration status", "no foreign bus has kind jms"),
    ],
)
def test_a_mistake_is_not_taken_for_success(make_bridge, command, cause):
    assert cause in refusal(make_bridge(ORDERS), *command.split())
