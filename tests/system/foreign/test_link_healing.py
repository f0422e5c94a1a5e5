"""Links that heal, say what is wrong, and notice a store that went back in time."""

import shutil
import socket

from harness import eventually, free_port
from ledger import Proxy
from linking import (
    at,
    bodies,
    bus,
    link,
    receive,
    send,
    to,
    wait_depth,
    wait_error,
    wait_link,
)

FAR_QUEUE = "queue://Q?busName=B"


def test_it_tries_each_url_and_says_why_it_is_down(make_bridge):
    remote = make_bridge(bus("B", ["Q"]), start=False)
    urls = [f"amqp://127.0.0.1:{free_port()}", f"amqp://localhost:{remote.port}"]
    local = make_bridge(bus("A", foreign=[{"name": "B", "url": urls}]))
    send(local.connect(), FAR_QUEUE, "waited")

    wait_error(local, "B", "refused")
    row = wait_link(local, "B", state="down", depth=1)
    assert row["retry_in_seconds"] >= 0
    assert row["oldest_seconds"] >= 0
    assert "refused" in local.cli("link", "show", "B").stdout

    assert bodies(receive(remote.start().connect(), "Q", 1)) == ["waited"]
    wait_link(local, "B", state="up", url=urls[1], depth=0, retry_in_seconds=None)


def test_nothing_goes_to_a_bus_of_another_name(make_bridge):
    other = make_bridge(bus("Other", ["Q"]))
    local = make_bridge(bus("A", foreign=[to("B", other)]))
    send(local.connect(), FAR_QUEUE, "stays")
    wait_error(local, "B", "the foreign side is bus 'Other', not 'B'")
    assert (link(local, "B")["depth"], other.depth("Q")) == (1, 0)


def test_silent_peers_are_given_up(make_bridge):
    limits = "limits: {idle_seconds: 1, handshake_seconds: 1}"
    remote = make_bridge(bus("B", ["Q"]))
    with Proxy(remote.port) as proxy, socket.create_server(("127.0.0.1", 0)) as mute:
        routes = [to("B", proxy), at("Mute", mute.getsockname()[1])]
        local = make_bridge(bus("A", foreign=routes), top=limits)
        wait_link(local, "B", state="up")
        proxy.stall(3600)
        send(local.connect(), FAR_QUEUE, "round the stall")
        assert bodies(receive(remote.connect(), "Q", 1)) == ["round the stall"]
        assert link(local, "B")["last_error"]
        assert eventually(lambda: link(local, "Mute")["last_error"])


def test_stop_lasts_across_a_restart_until_start(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    wait_link(local, "B", state="up")
    local.cli("link", "stop", "B")
    send(local.connect(), FAR_QUEUE, "held")
    local.kill()
    wait_link(local.start(), "B", state="stopped", depth=1)
    assert remote.depth("Q") == 0
    local.cli("link", "start", "B")
    assert bodies(receive(remote.connect(), "Q", 1)) == ["held"]


def test_a_changed_url_takes_effect_live(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    local = make_bridge(bus("A", foreign=[at("B", free_port())]))
    send(local.connect(), FAR_QUEUE, "moved")
    local.configure(bus("A", foreign=[to("B", remote)]))
    local.cli("config", "apply")
    assert bodies(receive(remote.connect(), "Q", 1)) == ["moved"]
    wait_link(local, "B", depth=0)
    local.configure(bus("A"))
    local.cli("config", "apply")
    eventually(lambda: not local.json("link", "list") and not remote.json("connection", "list")[1:])


def test_waiting_messages_follow_a_new_next_hop(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    middle = make_bridge(bus("M", foreign=[to("B", remote)]))
    local = make_bridge(bus("A", foreign=[at("B", free_port())]))
    send(local.connect(), FAR_QUEUE, *range(50))
    local.configure(bus("A", foreign=[to("M", middle), {"name": "B", "next_hop": "M"}]))
    local.cli("config", "apply")
    assert bodies(receive(remote.connect(), "Q", 50)) == list(range(50))


def test_a_link_made_by_the_foreign_side_carries_both_ways(make_bridge):
    centre = make_bridge(bus("A", ["Q"], [{"name": "B", "inbound": True}]))
    send(centre.connect(), FAR_QUEUE, "out")
    wait_link(centre, "B", state="waiting", depth=1)

    branch = make_bridge(bus("B", ["Q"], [to("A", centre)]))
    assert bodies(receive(branch.connect(), "Q", 1)) == ["out"]
    send(branch.connect(), "queue://Q?busName=A", "in")
    assert bodies(receive(centre.connect(), "Q", 1)) == ["in"]

    centre.cli("link", "stop", "B")
    wait_error(branch, "A", "has stopped its link")
    send(centre.connect(), FAR_QUEUE, "again")
    centre.cli("link", "start", "B")
    assert bodies(receive(branch.connect(), "Q", 1)) == ["again"]


def copy_store(bridge, name):
    bridge.stop()
    shutil.copytree(bridge.folder / "data", bridge.folder / name)
    bridge.start()


def put_back_store(bridge, name=None):
    bridge.stop()
    shutil.rmtree(bridge.folder / "data")
    if name:
        shutil.copytree(bridge.folder / name, bridge.folder / "data")
    bridge.start()


def wait_warning(bridge, text):
    eventually(lambda: text in (link(bridge, "B")["warning"] or ""), f"the warning {text!r}")
    assert text in bridge.log()


def cross(local, *numbers):
    send(local.connect(), FAR_QUEUE, *numbers)
    wait_link(local, "B", depth=0)


def test_a_sender_that_gives_out_ids_again_drops_nothing(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    copy_store(local, "backup")
    sent = 0
    for earlier in (None, "backup", None):
        if sent:
            put_back_store(local, earlier)
        cross(local, *range(sent, sent + 20))
        if sent:
            wait_warning(local, "this bridge's store was replaced or restored")
        sent += 20
    assert bodies(receive(remote.connect(), "Q", 60)) == list(range(60))
    assert remote.depth("Q") == 0


def test_a_receiver_that_went_back_is_noticed(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    cross(local, 0, 1)
    copy_store(remote, "backup")
    cross(local, 2, 3, 4)
    assert link(local, "B")["warning"] is None
    put_back_store(remote, "backup")
    cross(local, 5)
    wait_warning(local, "lacks at least 3 messages")
    assert bodies(receive(remote.connect(), "Q", 3)) == [0, 1, 5]


def test_an_idle_transmission_queue_is_forgotten_and_a_restore_still_shows(make_bridge):
    remote = make_bridge(bus("B", ["Q"]), start=False)
    local = make_bridge(bus("A", foreign=[to("B", remote)]))
    send(local.connect(), FAR_QUEUE, "in the backup")
    copy_store(local, "backup")
    remote.start()
    wait_link(local, "B", lanes=[])

    put_back_store(local, "backup")
    wait_warning(local, "may get some messages twice")
    wait_depth(remote, "Q", 2)
