"""`busbridge history`: what is recorded, who may see it, and how long it stays."""

import contextlib
import json
import random
import time
import uuid

import pytest
import rawamqp as amqp
from commanding import started
from harness import eventually
from ledger import Findings, Ledger, Producer, drain
from ledger.history import check_history
from linking import EXCEPTIONS, bus, receive, send, to, wait_depth, wait_link
from messaging import Taker, flush, settle
from postgres import Postgres, url_of
from proton import Delivery, Message, int32, symbol, ulong
from web import Web, add_user, dead_letter
from xa_client import ask, finish, xid

BUS = bus("A", ["Q", "Other", {"name": "Fragile", "max_failed_deliveries": 2}])


@pytest.fixture(scope="module")
def cluster():
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request):
    if request.param == "sqlite":
        return ""
    return f"store: {request.getfixturevalue('cluster').new_url()}"


def order(id="4711", **fields):
    return Message("a secret body", id=id, durable=True, **fields)


def story(bridge, text, *keys, options=()):
    rows = bridge.json("history", text, *options)
    return [tuple(row.get(key) for key in ("event", "destination", *keys)) for row in rows]


def now(bridge, text):
    return [line for line in bridge.cli("history", text).stdout.splitlines() if "Now:" in line]


def test_a_message_is_followed_to_its_end_through_a_crash(make_bridge, store):
    bridge = make_bridge(BUS, top=store)
    with amqp.Client(bridge.port) as client:
        client.send(client.open(container="shop").attach(amqp.target("Q")), order().encode())
    assert bridge.cli("history", "4711").stdout.endswith("Now: ready on bus A, on Q\n")
    bridge.kill()

    with amqp.Client(bridge.start().port) as client:
        client.drain(client.open(container="billing").attach(amqp.source("Q")))
        assert now(bridge, "4711") == ["Now: in-flight on bus A, on Q"]
        client.write(
            amqp.frame(amqp.DISPOSITION, [True, 0, 0, True, amqp.Described(amqp.ACCEPTED, [])])
        )
        wait_depth(bridge, "Q", 0)
    told = [("accepted", "Q", "4711", "shop"), ("acknowledged", "Q", "4711", "billing")]
    assert story(bridge, "4711", "message_id", "by") == told
    assert now(bridge, "4711") == ["Now: on no queue here"]
    assert bridge.json("history", "471") == []
    bridge.stop()
    assert story(bridge, "4711", "message_id", "by") == told


def test_failures_dead_letters_and_an_operators_changes(make_bridge):
    bridge = make_bridge(BUS)
    connection = bridge.connect()
    send(connection, "Fragile", order(), order("bystander"))
    taker = Taker(connection, "Fragile")
    for _ in range(2):
        settle(taker.take(1)[0], Delivery.MODIFIED, failed=True)
        flush(connection)
    connection.close()
    wait_depth(bridge, EXCEPTIONS, 1)
    assert now(bridge, "4711") == [f"Now: ready on bus A, on {EXCEPTIONS}"]
    bridge.cli("message", "replay", "--force")
    bridge.cli("message", "move", "Fragile", "--to", "Other", "--force")
    bridge.cli("destination", "purge", "Other", "--force")

    assert story(bridge, "4711", "to") == [
        ("accepted", "Fragile", None),
        ("failed", "Fragile", None),
        ("failed", "Fragile", None),
        ("dead-lettered", "Fragile", EXCEPTIONS),
        ("moved", EXCEPTIONS, "Fragile"),
        ("moved", "Fragile", "Other"),
        ("deleted", "Other", None),
    ]
    rows = bridge.json("history", "4711")
    assert "failed 2 times" in rows[3]["detail"]
    assert all(row["by"].startswith("uid ") for row in rows[4:])
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)


def test_expiry_and_the_end_of_a_subscription(make_bridge):
    bridge = make_bridge(bus("A", ["Q", "Late", {"name": "Kept", "expiry_destination": "Late"}]))
    for queue in ("Q", "Kept"):
        send(bridge.connect(), queue, order(queue, ttl=0.05))
        wait_depth(bridge, queue, 0)
    subscriber = bridge.connect().create_receiver("topic://news", credit=0)
    send(bridge.connect(), "topic://news", order())
    subscriber.close()
    assert story(bridge, "Q", "to")[1:] == [("expired", "Q", None)]
    assert story(bridge, "Kept", "to")[1:] == [("expired", "Kept", "Late")]
    assert [row[0] for row in story(bridge, "4711")] == ["accepted", "deleted"]


def test_a_publication_shows_each_subscription_or_that_there_was_none(make_bridge):
    bridge = make_bridge(BUS)
    for name in ("audit", "billing"):
        bridge.connect().create_receiver("dsub://news", name=name).close()
    send(bridge.connect(), "topic://news", order())
    send(bridge.connect(), "topic://other", order("unheard"))
    bridge.cli("message", "delete", "--subscription", "audit", "--force")
    assert sorted((row[0], *row[2:]) for row in story(bridge, "4711", "subscription", "topic")) == [
        ("accepted", "audit", "news"),
        ("accepted", "billing", "news"),
        ("deleted", "audit", "news"),
    ]
    assert [line.endswith("(subscription billing)") for line in now(bridge, "4711")] == [True]
    assert [row[2] for row in story(bridge, "unheard", "detail")] == ["no subscription takes it"]


def test_only_what_a_transaction_commits_is_recorded(make_bridge):
    bridge = make_bridge(BUS)
    with amqp.Client(bridge.port) as client:
        sender = client.open().attach(amqp.target("Q"))
        transaction = client.declare()
        client.send(sender, order().encode(), transaction)
        client.send(sender, Message("x", id="volatile").encode())
        assert story(bridge, "4711") == []
        client.commit(transaction)
    assert story(bridge, "4711", "by") == [("accepted", "Q", "raw")]
    assert story(bridge, "volatile") == []


def test_each_kind_of_id_and_the_recorded_properties_match(make_bridge):
    bridge = make_bridge(BUS, top="history: {properties: [orderId, region]}")
    token, hostile = uuid.uuid4(), "'; DROP TABLE history; --\x1b[2J"
    send(
        bridge.connect(),
        "Q",
        order(token, correlation_id=b"bytes"),
        order(ulong(17), correlation_id=b"\xab\xcd"),
        order(hostile, correlation_id="x" * 1000),
        order("plain", properties={"orderId": int32(4711), "region": "EU", "card": "1234"}),
    )
    texts = {
        str(token): [str(token), f"ID:AMQP_UUID:{token}", "bytes"],
        "17": ["17", "ID:AMQP_ULONG:17", "ID:AMQP_BINARY:ABCD", "ID:abcd", "0xabcd"],
        hostile: [hostile, "x" * 1000],
        "plain": ["ID:AMQP_NO_PREFIX:plain", "4711", "EU"],
    }
    for message_id, spellings in texts.items():
        for text in spellings:
            assert story(bridge, text, "message_id") == [("accepted", "Q", message_id)], text
    assert bridge.json("history", "EU")[0]["properties"] == {"orderId": "4711", "region": "EU"}
    assert story(bridge, "1234") == story(bridge, "orderId") == []
    assert "\x1b" not in bridge.cli("history", hostile).stdout
    assert "is empty" in bridge.cli("history", "", status=2).stderr


def test_since_and_until_narrow_it(make_bridge):
    bridge = make_bridge(BUS)
    send(bridge.connect(), "Q", order())
    (accepted,) = bridge.json("history", "4711")
    receive(bridge.connect(), "Q", 1)
    acknowledged = bridge.json("history", "4711")[1]

    def between(*options):
        return [row[0] for row in story(bridge, "4711", options=options)]

    assert between("--until", accepted["time"]) == ["accepted"]
    assert between("--since", acknowledged["time"]) == ["acknowledged"]
    assert len(between("--since", "1h", "--until", acknowledged["time"][:10])) == 2
    assert between("--until", "1h") == between("--since", "2999-01-01") == []
    assert "2026-03-01" in bridge.cli("history", "4711", "--since", "noon", status=2).stderr
    assert f"reaches back to {accepted['time']}" in bridge.cli("history", "none").stdout


def test_forwarding_names_the_next_bus(make_bridge):
    last = make_bridge(bus("C", ["Q"]))
    routes = [{"name": "B"}, {"name": "C", "next_hop": "B"}]
    first = make_bridge(
        bus("A", foreign=routes) + bus("B", foreign=[to("C", last)]), listeners=[{"bus": "A"}]
    )
    first.cli("link", "stop", "C", "--bus", "B")
    send(first.connect(), "queue://Q?busName=C", order())
    wait_link(first, "C", on="B", depth=1)
    assert now(first, "4711") == ["Now: ready on bus B, on the link to C, for Q on C"]
    first.cli("link", "start", "C", "--bus", "B")
    wait_link(first, "C", on="B", depth=0)

    assert story(first, "4711", "bus", "next_bus", "next_id") == [
        ("accepted", "Q", "A", None, None),
        ("forwarded", "Q", "A", "B", "4711"),
        ("accepted", "Q", "B", None, None),
        ("forwarded", "Q", "B", "C", "4711"),
    ]
    assert len(story(first, "4711", options=["--bus", "B"])) == 2
    assert story(last, "4711", "bus") == [("accepted", "Q", "C")]


def test_http_shows_only_what_the_user_may_browse(make_bridge):
    web = Web()
    queues = [{"name": "Q", "browsers": ["bea", "root"]}, "Other"]
    everyone = {role: ["everyone"] for role in ("connectors", "senders", "receivers")}
    roles = {**everyone, "administrators": ["root"], "browsers": ["root"]}
    bridge = make_bridge(bus("A", queues, **roles), top=web.setting)
    dead_letter(bridge, "Q", order())
    for user in ("bea", "ned", "root"):
        add_user(bridge, (user, "secret"))
    send(bridge.connect(user="ned", password="secret", allow_insecure_mechs=True), "Other", order())

    def seen_by(user):
        answer = web.get("/api/v1/history?id=4711&full=true", login=(user, "secret")).json()
        return [[row["destination"] for row in answer[part]] for part in ("events", "now")]

    assert web.get("/api/v1/history?id=4711").status == 401
    assert seen_by("ned") == [[], []]
    assert seen_by("bea") == [["Q", "Q"], []]
    assert seen_by("root")[0] == ["Q", "Q", "Other"]
    events = web.get("/api/v1/history?id=4711", login=("root", "secret")).json()
    assert events == bridge.json("history", "4711")
    assert events[-1]["user"] == "ned"


def test_it_travels_in_a_backup_and_a_copy_and_holds_no_bodies(make_bridge, cluster, tmp_path):
    bridge, backup = make_bridge(BUS), tmp_path / "backup.db"
    send(bridge.connect(), "Q", order())
    receive(bridge.connect(), "Q", 1)
    told = bridge.json("history", "4711")
    bridge.cli("store", "backup", backup)
    assert b"a secret body" not in backup.read_bytes()

    other, url = make_bridge(BUS, start=False), cluster.new_url()
    other.cli("store", "restore", backup)
    other.cli("store", "copy", "--to", url)
    other.configure(BUS, f"store: {url}")
    send(other.start().connect(), "Q", order())
    assert other.json("history", "4711")[:-1] == told


def test_the_oldest_goes_at_max_size_and_all_of_it_when_it_is_turned_off(make_bridge, store):
    bridge, ledger = (
        make_bridge(BUS, top=f"{store}\nhistory: {{max_size: 32KiB}}"),
        Ledger(ids=True),
    )
    send(bridge.connect(), "Q", order())
    start = bridge.json("history", "4711", "--full")["reaches_back_to"]
    with Producer(ledger, [bridge.port], "Other") as producer:
        for _ in range(50):
            producer.allow(100)
            producer.wait()
    eventually(lambda: story(bridge, "4711") == [], "the oldest to go")
    answer = bridge.json("history", "ledger-4999", "--full")
    assert len(answer["events"]) == 1
    assert answer["reaches_back_to"] > start

    bridge.configure(BUS, f"{store}\nhistory: {{keep_days: 0}}")
    assert "keep_days: 0" in bridge.cli("config", "apply").stdout
    send(bridge.connect(), "Q", order())
    eventually(lambda: "History is empty" in bridge.cli("history", "4711").stdout, "all to go")
    assert "history is off" in bridge.cli("history", "4711").stderr


def test_history_and_queues_agree_after_crashes(make_bridge, store):
    bridge, ledger, dice = make_bridge(BUS, top=store), Ledger(ids=True), random.Random(1)
    with Producer(ledger, [bridge.port], "Q") as producer:
        for attempt in range(4):
            goal = ledger.accepted + dice.randrange(1, 900)
            producer.allow(2000)
            eventually(lambda goal=goal: ledger.accepted >= goal, "traffic")
            bridge.kill()
            bridge.start()
            producer.wait()
            check_history(ledger, bridge, "acknowledged", bridge.depth("Q"))
            if attempt % 2:
                drain(ledger, bridge.port, "Q")
    assert ledger.findings() == Findings()
    assert len(check_history(ledger, bridge, "acknowledged")) == sum(ledger.arrivals)


def test_traffic_flows_while_a_search_waits_for_the_database(make_bridge, cluster):
    database = cluster.new_database()
    bridge = make_bridge(BUS, top=f"store: {url_of(database, cluster.port)}")
    connection = bridge.connect()
    for message in (order(), order("other")):  # By the second, the first index step is over.
        send(connection, "Other", message)
    blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with contextlib.ExitStack() as lock:
        lock.enter_context(cluster.table_locked(database, "busbridge.history_index"))
        with started(bridge, "history", "4711", "--json") as search:
            eventually(lambda: cluster.sql(blocked).strip() == "1", "the search to wait")
            send(connection, "Q", *map(str, range(100)))
            assert len(receive(connection, "Q", 100)) == 100
            assert search.poll() is None
            lock.close()
            assert [row["event"] for row in json.load(search.stdout)] == ["accepted"]


def test_each_mediated_message_keeps_its_own_place_and_rules(make_bridge):
    queues = [{"name": name, "mediations": [{"set": {"by": name}}]} for name in ("One", "Two")]
    bridge = make_bridge(bus("A", queues))
    addresses = ["One", "One", "Two", "One", "Two", "Two"]
    orders = [order(f"id-{n}", correlation_id="all", address=a) for n, a in enumerate(addresses)]
    send(bridge.connect(), None, *orders)
    assert story(bridge, "all", "message_id", "detail") == [
        row
        for n, name in enumerate(addresses)
        for row in (
            ("mediated", name, f"id-{n}", f"queue '{name}': rule 1"),
            ("accepted", name, f"id-{n}", None),
        )
    ]


def test_a_search_that_matches_too_much_says_so(make_bridge):
    bridge = make_bridge(BUS)
    with amqp.Client(bridge.port) as client:
        client.open().attach(amqp.target("Q"))
        message = order().encode()
        for _ in range(21):
            for _ in range(499):
                client.transfer(0, message, settled=True)
            client.send(0, message)
    done = bridge.cli("history", "4711", "--json")
    assert len(json.loads(done.stdout)) == 10000
    assert "--since" in done.stderr


@pytest.mark.parametrize("verb, ending", [("commit", "forwarded"), ("rollback", "deleted")])
def test_a_prepared_send_shows_its_outcome(make_bridge, verb, ending):
    buses = bus("A", foreign=[{"name": "B"}]) + bus("B", ["Q"])
    bridge = make_bridge(buses, listeners=[{"bus": "A"}])
    with amqp.Client(bridge.port).open() as client:
        transaction = client.declare()
        client.send(client.attach(amqp.target("Q?busName=B")), order().encode(), transaction)
        finish(client, transaction, "prepare", xid(1))
        assert [row["state"] for row in bridge.json("history", "4711", "--full")["now"]] == [
            "prepared"
        ]
        ask(client, verb, xid(1))
    wait_link(bridge, "B", depth=0)
    assert [row[0] for row in story(bridge, "4711", options=["--bus", "A"])] == ["accepted", ending]


def test_waiting_out_a_delay_before_a_broker_is_no_event(make_bridge):
    remote = make_bridge(bus("B", ["Q"]))
    bridge = make_bridge(bus("A", foreign=[to("B", remote, kind="generic")]))
    due = {symbol("x-opt-delivery-time"): int(time.time() * 1000) + 300}
    send(bridge.connect(), "queue://Q?busName=B", order(annotations=due))
    eventually(lambda: len(story(bridge, "4711")) > 1, "the message to leave")
    assert story(bridge, "4711") == [("accepted", "Q"), ("forwarded", "Q")]
