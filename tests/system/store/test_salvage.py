"""`store salvage` on damaged files: which messages arrive after its backup is restored."""

import contextlib
import random
import sqlite3

import pytest
from ledger.proxy import Proxy
from linking import EXCEPTIONS, at, bodies, bus, receive, send, wait_depth, wait_link
from proton import ConnectionException, Message
from rawamqp import Client, message, target
from secure import add_user, logged_in
from xa_client import ask, prepare, recover, xid

PAGE = 8192
LOCK = "_SYSTEM.Locked"
SMALL = [f"<small {n:03}>" + "s" * 900 for n in range(60)]
LARGE = ["<medium>" + "m" * 70_000, "<large>" + "l" * 3_000_000]
SENT = SMALL + LARGE


@pytest.fixture
def bridge(make_bridge):
    bridge = make_bridge(bus("A", ["Q"]))
    connection = bridge.connect()
    sender = connection.create_sender("Q")
    for body in SENT:
        sender.send(Message(body, durable=True))
    return bridge


def store_of(bridge, suffix=""):
    return bridge.folder / f"data/store.db{suffix}"


def overwrite(path, place, data):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(data)


def zero_root(bridge, table):
    with contextlib.closing(sqlite3.connect(store_of(bridge))) as database:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
        (page,) = database.execute(query, [table]).fetchone()
    overwrite(store_of(bridge), (page - 1) * PAGE, bytes(PAGE))


def salvage(bridge):
    """Returns the report, and the bodies that then arrive from Q and the exception destination."""
    folder, backup = bridge.folder / "data", bridge.folder / "salvaged.db"
    before = {path: path.read_bytes() for path in folder.glob("store.db*")}
    report = bridge.json("store", "salvage", backup)
    assert {path: path.read_bytes() for path in folder.glob("store.db*")} == before
    assert bridge.json("store", "check", backup)["messages"] == report["messages"]
    bridge.cli("store", "restore", backup, "--force")
    if report["login_locked"]:
        bridge.cli("user", "delete", LOCK, "--force")
    connection = bridge.start().connect()
    depths = {name: bridge.depth(name) for name in ("Q", EXCEPTIONS)}
    assert sum(depths.values()) == report["entries"]
    found = [bodies(receive(connection, name, n)) if n else [] for name, n in depths.items()]
    send(connection, "Q", "new")
    assert bodies(receive(connection, "Q", 1)) == ["new"]
    bridge.stop()
    bridge.cli("store", "check")
    return report, *found


def test_a_running_store_is_refused_and_a_killed_ones_log_is_read(bridge):
    assert "in use" in bridge.cli("store", "salvage", bridge.folder / "x", status=2).stderr
    bridge.kill()
    assert "may return" in bridge.cli("store", "salvage", bridge.folder / "x").stdout
    assert "exists" in bridge.cli("store", "salvage", bridge.folder / "x", status=2).stderr
    report, queued, aside = salvage(bridge)
    assert (queued, aside) == (SENT, [])
    assert not report["records_damaged"] and not report["index_damaged"]


@pytest.mark.parametrize("table", ["records", "holds"])
def test_messages_that_lose_their_queue_go_to_the_exception_destination(bridge, table):
    bridge.stop()
    zero_root(bridge, table)
    assert "store salvage" in bridge.cli("serve", status=2).stderr
    report, queued, aside = salvage(bridge)
    assert (queued, aside, report["moved"]) == ([], SENT, len(SENT))


@pytest.mark.parametrize("table", [None, "parts", "history"])
def test_a_lost_first_page_or_root_costs_no_message(bridge, table):
    bridge.stop()
    if table:
        zero_root(bridge, table)
    else:
        overwrite(store_of(bridge), 0, bytes(PAGE))
    assert salvage(bridge)[1:] == (SENT, [])


@pytest.mark.parametrize("seed", [1, 2, 3, "truncated"])
def test_every_message_that_is_still_in_the_file_arrives(bridge, seed):
    bridge.stop()
    store = store_of(bridge)
    pages = store.stat().st_size // PAGE
    if seed == "truncated":
        store.write_bytes(store.read_bytes()[: (pages - 3) * PAGE])
    else:
        for page in random.Random(seed).sample(range(pages), 4):
            overwrite(store, page * PAGE, bytes(PAGE))
    data = store.read_bytes()
    # Only leaves: a page that has become an interior one keeps traces of its former rows.
    left = b"".join(data[at : at + PAGE] for at in range(0, len(data), PAGE) if data[at] == 13)
    expected = [body for body in SMALL if body.encode() in left]
    report, queued, aside = salvage(bridge)
    assert [body for body in queued + aside if body in SMALL] == expected
    if not report["index_damaged"]:
        assert report["lost"] + len(queued + aside) == len(SENT)


def test_a_damaged_definition_comes_back_from_the_file_with_its_messages(bridge):
    bridge.stop()
    with contextlib.closing(sqlite3.connect(store_of(bridge))) as database, database:
        database.execute("UPDATE records SET checksum = 7 WHERE CAST(kind AS TEXT) = 'definition'")
    report, queued, aside = salvage(bridge)
    assert (queued, aside, report["records_damaged"]) == (SENT, [], True)


def test_a_missing_body_file_costs_only_its_messages(bridge):
    bridge.stop()
    store_of(bridge, "-bodies").unlink()
    report, queued, aside = salvage(bridge)
    assert (queued, report["lost"], report["damaged"], len(aside)) == (SMALL, 1, 1, 1)


def test_a_short_body_file_costs_only_its_last_message(bridge):
    bridge.stop()
    file = store_of(bridge, "-bodies")
    file.write_bytes(file.read_bytes()[:1_000_000])
    report, queued, aside = salvage(bridge)
    assert (queued, report["damaged"], len(aside)) == (SENT[:-1], 1, 1)


@pytest.mark.parametrize("salvaged", [False, True])
@pytest.mark.parametrize(("size", "suffix"), [(0, ""), (25_000, "-bodies")])
def test_one_bad_byte_in_a_segment_costs_one_message(make_bridge, salvaged, size, suffix):
    bridge = make_bridge(bus("A", ["Q"]))
    sent = [b"<message %d>" % n + b"m" * size for n in range(10)]
    with logged_in(bridge, None) as client:
        link, transaction = client.attach(target("Q")), client.declare()
        for text in sent:  # One commit, so that they share a segment.
            client.send(link, message(text, durable=True), transaction)
        client.commit(transaction)
    bridge.stop()
    store = store_of(bridge, suffix)
    store.write_bytes(store.read_bytes().replace(b"<message 4>", b"<messAge 4>"))
    del sent[4]
    if salvaged:
        _, queued, aside = salvage(bridge)
    else:
        queued = bodies(receive(bridge.start().connect(), "Q", 9))
        aside = bodies(receive(bridge.connect(), EXCEPTIONS, 1))
    assert queued == sent
    assert [b"<messAge 4>" in body for body in aside] == [True]


def replace_with_salvage(bridge):
    report = bridge.json("store", "salvage", bridge.folder / "salvaged.db")
    bridge.cli("store", "restore", bridge.folder / "salvaged.db", "--force")
    bridge.start()
    return report


@pytest.mark.parametrize("table", ["records", "holds"])
def test_login_stays_on(bridge, table):
    add_user(bridge, "ada")
    bridge.stop()
    zero_root(bridge, table)
    assert replace_with_salvage(bridge)["login_locked"] == (table == "records")
    assert [user["name"] for user in bridge.json("user", "list")] == [
        LOCK if table == "records" else "ada"
    ]
    with pytest.raises(ConnectionException):
        bridge.connect()


def test_what_was_found_of_a_damaged_message_can_be_exported(bridge):
    bridge.stop()
    file = store_of(bridge, "-bodies")
    file.write_bytes(file.read_bytes().replace(b"<medium>", b"<mEdium>"))
    assert replace_with_salvage(bridge)["damaged"] == 1
    assert len(bridge.cli("message", "export", EXCEPTIONS).stdout.splitlines()) == 1


@pytest.mark.parametrize(
    "table, verb, after",
    [
        ("history", "commit", [0, 1, 0]),
        ("history", "rollback", [1, 0, 0]),
        ("holds", "commit", [0, 0, 2]),
        ("records", None, [0, 0, 2]),
    ],
)
def test_a_prepared_branch_is_kept_or_its_messages_are_set_aside(make_bridge, table, verb, after):
    bridge = make_bridge(bus("A", ["In", "Out"]))
    send(bridge.connect(), "In", "order")
    with Client(bridge.port).open() as client:
        prepare(client, xid(1), ["In"], ["Out"])
    bridge.stop()
    zero_root(bridge, table)
    if replace_with_salvage(bridge)["login_locked"]:
        bridge.cli("user", "delete", LOCK, "--force")
    with Client(bridge.port).open() as client:
        assert recover(client) == ([xid(1)] if verb else [])
        if verb:
            assert bridge.depth("Out") == 0
            ask(client, verb, xid(1))
    for queue, depth in zip(("In", "Out", EXCEPTIONS), after):
        wait_depth(bridge, queue, depth)


@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_messages_in_doubt_on_a_link_arrive_once(make_bridge, side):
    far = make_bridge(bus("B", ["Q"], [{"name": "A", "inbound": True}]))
    with Proxy(far.port) as proxy:
        near = make_bridge(bus("A", [], [at("B", proxy.port)]))
        send(near.connect(), "Q?busName=B", "settled")
        wait_link(near, "B", depth=0)
        proxy.deafen()
        send(near.connect(), "Q?busName=B", "in doubt")
        wait_depth(far, "Q", 2)
        wait_link(near, "B", depth=1)
        damaged = near if side == "sender" else far
        damaged.stop()
        proxy.cut()
        zero_root(damaged, "history")
        assert replace_with_salvage(damaged)["history_lost"]
        send(near.connect(), "Q?busName=B", "new")
        wait_link(near, "B", depth=0)
        assert bodies(receive(far.connect(), "Q", 3)) == ["settled", "in doubt", "new"]
        wait_depth(far, "Q", 0)
