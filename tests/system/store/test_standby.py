"""Which configuration a standby serves once it takes over."""

import pytest
from harness import eventually
from linking import bodies, receive, send
from postgres import Postgres

OLD = "[{name: A, queues: [{name: Q}]}]"
NEW = "[{name: A, queues: [{name: Q}, {name: New}], topic_spaces: [{name: S}]}]"
OTHER = "[{name: A, queues: [{name: Q}, {name: Other}]}]"
NOT_APPLIED = "another machine has applied a newer file"


@pytest.fixture(scope="module")
def cluster():
    with Postgres() as running:
        yield running


class Pair:
    def __init__(self, store, make_bridge):
        self.store = store
        self.owner = make_bridge(OLD, top=store)
        self.standby = make_bridge(OLD, top=store, start=False)
        self.stand_by()

    def stand_by(self):
        before = self.standby.log().count("standing by") if self.standby.log_file.exists() else 0
        self.standby.start(wait=False)
        eventually(lambda: self.standby.log().count("standing by") > before, "a standby")

    def apply(self, bridge, buses):
        bridge.configure(buses, self.store)
        return bridge.cli("config", "apply")

    def take_over(self):
        self.owner.kill()
        return queues(self.standby.wait_ready())


def queues(bridge):
    return {row["name"] for row in bridge.json("destination", "list")} & {"Q", "New", "Other"}


@pytest.fixture
def pair(cluster, make_bridge):
    return Pair(f"store: {cluster.new_url()}", make_bridge)


@pytest.mark.parametrize("standby", ["applies too", "is left alone", "reloads", "restarts"])
def test_what_the_owner_applied_stays(pair, standby):
    pair.apply(pair.owner, NEW)
    pair.owner.connect().create_receiver("dsub://t?topicSpace=S", name="reader").close()
    if standby == "restarts":
        pair.standby.stop()
        pair.stand_by()
    elif standby != "is left alone":
        pair.apply(pair.standby, NEW if standby == "applies too" else OLD)

    assert pair.take_over() == {"Q", "New"}
    assert (NOT_APPLIED in pair.standby.log()) == (standby != "applies too")
    connection = pair.standby.connect()
    send(connection, "topic://t?topicSpace=S", "published")
    reader = connection.create_receiver("dsub://t?topicSpace=S", name="reader")
    assert reader.receive().body == "published"
    pair.standby.stop()
    assert queues(pair.standby.start()) == {"Q", "New"}


def test_of_two_files_the_one_applied_last_is_served(cluster, pair, make_bridge):
    pair.apply(pair.owner, NEW)
    assert "takes over" in pair.apply(pair.standby, OTHER).stdout
    assert queues(pair.owner) == {"Q", "New"}
    assert pair.take_over() == {"Q", "Other"}

    pair = Pair(f"store: {cluster.new_url()}", make_bridge)
    pair.apply(pair.standby, OTHER)
    pair.apply(pair.owner, NEW)
    assert pair.take_over() == {"Q", "New"}
    pair.standby.cli("config", "apply")
    assert queues(pair.standby) == {"Q", "Other"}


def test_a_new_file_can_be_rolled_out_by_restarts(pair):
    pair.standby.stop()
    pair.standby.configure(NEW, pair.store)
    pair.stand_by()
    assert pair.take_over() == {"Q", "New"}


def test_a_copy_of_the_owners_file_brings_its_limits(pair):
    pair.apply(pair.owner, NEW)
    pair.standby.configure(NEW, pair.store + "\nlimits: {hops: 3}")
    pair.take_over()
    assert "hops: 3" in pair.standby.cli("config", "export").stdout
    send(pair.standby.connect(), "New", "served")
    assert bodies(receive(pair.standby.connect(), "New", 1)) == ["served"]
