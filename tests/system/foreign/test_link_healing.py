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
    far = make_bridge(bus("B", ["Q"]), start=False)
    urls = [f"amqp://127.0.0.1:{free_port()}", f"amqp://localhost:{far.port}"]
    near = make_bridge(bus("A", foreign=[{"name": "B", "url": urls}]))
    send(near.connect(), FAR_QUEUE, "waited")

    wait_error(near, "B", "refused")
    row = wait_link(near, "B", state="down", depth=1)
    assert row["retry_in_seconds"] >= 0
    assert row["oldest_seconds"] >= 0
    assert "refused" in near.cli("link", "show", "B").stdout

    assert bodies(receive(far.start().connect(), "Q", 1)) == ["waited"]
    wait_link(near, "B", state="up", url=urls[1], depth=0, retry_in_seconds=None)


def test_nothing_goes_to_a_bus_of_another_name(make_bridge):
    other = make_bridge(bus("Other", ["Q"]))
    near = make_bridge(bus("A", foreign=[to("B", other)]))
    send(near.connect(), FAR_QUEUE, "stays")
    wait_error(near, "B", "the foreign side is bus 'Other', not 'B'")
    assert (link(near, "B")["depth"], other.depth("Q")) == (1, 0)


def test_silent_peers_are_given_up(make_bridge):
    limits = "limits: {idle_seconds: 1, handshake_seconds: 1}"
    far = make_bridge(bus("B", ["Q"]))
    with Proxy(far.port) as proxy, socket.create_server(("127.0.0.1", 0)) as mute:
        routes = [to("B", proxy), at("Mute", mute.getsockname()[1])]
        near = make_bridge(bus("A", foreign=routes), top=limits)
        wait_link(near, "B", state="up")
        proxy.stall(3600)
        send(near.connect(), FAR_QUEUE, "round the stall")
        assert bodies(receive(far.connect(), "Q", 1)) == ["round the stall"]
        assert link(near, "B")["last_error"]
        assert eventually(lambda: link(near, "Mute")["last_error"])


def test_stop_lasts_across_a_restart_until_start(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    wait_link(near, "B", state="up")
    near.cli("link", "stop", "B")
    send(near.connect(), FAR_QUEUE, "held")
    near.kill()
    wait_link(near.start(), "B", state="stopped", depth=1)
    assert far.depth("Q") == 0
    near.cli("link", "start", "B")
    assert bodies(receive(far.connect(), "Q", 1)) == ["held"]


def test_a_changed_url_takes_effect_live(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    near = make_bridge(bus("A", foreign=[at("B", free_port())]))
    send(near.connect(), FAR_QUEUE, "moved")
    near.configure(bus("A", foreign=[to("B", far)]))
    near.cli("config", "apply")
    assert bodies(receive(far.connect(), "Q", 1)) == ["moved"]
    wait_link(near, "B", depth=0)
    near.configure(bus("A"))
    near.cli("config", "apply")
    eventually(lambda: not near.json("link", "list") and not far.json("connection", "list")[1:])


def test_waiting_messages_follow_a_new_next_hop(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    middle = make_bridge(bus("M", foreign=[to("B", far)]))
    near = make_bridge(bus("A", foreign=[at("B", free_port())]))
    send(near.connect(), FAR_QUEUE, *range(50))
    near.configure(bus("A", foreign=[to("M", middle), {"name": "B", "next_hop": "M"}]))
    near.cli("config", "apply")
    assert bodies(receive(far.connect(), "Q", 50)) == list(range(50))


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


def cross(near, *numbers):
    send(near.connect(), FAR_QUEUE, *numbers)
    wait_link(near, "B", depth=0)


def test_a_sender_that_gives_out_ids_again_drops_nothing(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    copy_store(near, "backup")
    sent = 0
    for earlier in (None, "backup", None):
        if sent:
            put_back_store(near, earlier)
        cross(near, *range(sent, sent + 20))
        if sent:
            wait_warning(near, "this bridge's store was replaced or restored")
        sent += 20
    assert bodies(receive(far.connect(), "Q", 60)) == list(range(60))
    assert far.depth("Q") == 0


def test_a_receiver_that_went_back_is_noticed(make_bridge):
    far = make_bridge(bus("B", ["Q"]))
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    cross(near, 0, 1)
    copy_store(far, "backup")
    cross(near, 2, 3, 4)
    assert link(near, "B")["warning"] is None
    put_back_store(far, "backup")
    cross(near, 5)
    wait_warning(near, "lacks at least 3 messages")
    assert bodies(receive(far.connect(), "Q", 3)) == [0, 1, 5]


def test_an_idle_transmission_queue_is_forgotten_and_a_restore_still_shows(make_bridge):
    far = make_bridge(bus("B", ["Q"]), start=False)
    near = make_bridge(bus("A", foreign=[to("B", far)]))
    send(near.connect(), FAR_QUEUE, "in the backup")
    copy_store(near, "backup")
    far.start()
    wait_link(near, "B", lanes=[])

    put_back_store(near, "backup")
    wait_warning(near, "may get some messages twice")
    wait_depth(far, "Q", 2)
