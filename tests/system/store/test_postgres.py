"""The store on PostgreSQL. Faults that take seconds to notice are in tests/interop/postgres."""

import os
import subprocess
from pathlib import Path

import pytest
import rawamqp as amqp
import xa_client
from harness import BINARY, PATIENCE, eventually, free_port
from ledger import Findings, Ledger, Producer, Proxy, drain
from linking import bodies, bus, receive, send
from postgres import Postgres, health, url_of
from secure import Authority

BUS = bus("A", ["Q"])


@pytest.fixture(scope="module")
def cluster():
    with Postgres() as running:
        yield running


# First, because recovery syncs every database that the cluster has.
def test_a_database_crash_only_pauses_producers(cluster, make_bridge):
    ledger = Ledger()
    bridge = make_bridge(BUS, top=f"store: {cluster.new_url()}\nlimits: {{cache_memory: 1MiB}}")
    with Producer(ledger, [bridge.port], "Q") as producer:
        producer.allow(12000)
        eventually(lambda: ledger.accepted > 1000, "traffic")
        cluster.kill()
        producer.allow(100)
        cluster.start()
        producer.wait()
    drain(ledger, bridge.port, "Q")
    assert (ledger.accepted, ledger.findings()) == (12100, Findings())


def test_the_unit_tests_of_the_store_pass(cluster):
    done = subprocess.run(
        [Path(BINARY).with_name("test_store"), "-j1", "--filter=@(commit|format|maintenance)/*"],
        env={**os.environ, "BUSBRIDGE_TEST_DATABASE": cluster.new_url()},
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "Tested: 0" not in done.stderr


def test_a_standby_takes_over_with_all_that_the_store_holds(cluster, make_bridge):
    store, http = f"store: {cluster.new_url()}", free_port()
    active = make_bridge(BUS, top=store)
    standby = make_bridge(BUS, top=f"{store}\nhttp: 127.0.0.1:{http}", start=False)
    standby.start(wait=False)
    eventually(lambda: health(http) == "standby", "the standby to report")
    assert "standby" in standby.cli("status").stdout
    with pytest.raises(ConnectionRefusedError):
        amqp.Client(standby.port)

    active.cli("destination", "create", "queue", "Made")
    active.connect().create_receiver("dsub://news", name="reader").close()
    send(active.connect(), "Made", "queued")
    send(active.connect(), "topic://news", "published")
    active.kill()

    connection = standby.wait_ready().connect()
    assert health(http) == "active"
    assert bodies(receive(connection, "Made", 1)) == ["queued"]
    assert connection.create_receiver("dsub://news", name="reader").receive().body == "published"


def test_users_move_with_the_store(cluster, make_bridge):
    store = f"store: {cluster.new_url()}"
    active = make_bridge(BUS, top=store)
    standby = make_bridge(BUS, top=store, start=False).start(wait=False)
    active.cli("user", "add", "ann", stdin="a long password\n")
    active.kill()
    standby.wait_ready()
    for password, outcome in (("a long password", 0), ("a wrong one", 1)):
        with amqp.Client(standby.port) as client:
            assert client.login("ann", password) == outcome


def test_an_owner_whose_epoch_has_passed_accepts_nothing(cluster, make_bridge):
    database = cluster.new_database()
    bridge = make_bridge(BUS, top=f"store: {url_of(database, cluster.port)}")
    with amqp.Client(bridge.port) as client, pytest.raises((amqp.Refused, EOFError, OSError)):
        sender = client.open().attach(amqp.target("Q"))
        cluster.sql("UPDATE busbridge.control SET epoch = epoch + 1", database=database)
        client.send(sender, amqp.message(durable=True))
    assert bridge.wait_ready().depth("Q") == 0
    assert "taken it over" in bridge.log()


@pytest.mark.parametrize("outcome", ["committed", "lost"])
def test_a_commit_of_unknown_outcome_happens_once(cluster, make_bridge, outcome):
    database = cluster.new_database()

    def stored():
        return cluster.sql("SELECT count(*) FROM busbridge.holds", database=database)

    with Proxy(cluster.port) as proxy:
        bridge = make_bridge(BUS, top=f"store: {url_of(database, proxy.port)}")
        with amqp.Client(bridge.port) as client:
            sender = client.open().attach(amqp.target("Q"))
            # Gets past the first heartbeat, which would otherwise meet the fault instead.
            client.send(sender, amqp.message(durable=True))
            if outcome == "committed":
                proxy.deafen()
            else:
                proxy.stall(PATIENCE)
            client.transfer(sender, amqp.message(durable=True))
            eventually(lambda: bridge.depth("Q") == 2, "the message to arrive")
            if outcome == "committed":
                eventually(lambda: stored() == "2", "the commit")
            proxy.cut()
            assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
        bridge.stop()
    assert stored() == "2"


def test_copy_moves_a_stopped_bridge_there_and_back(cluster, make_bridge):
    url, ledger, bridge = cluster.new_url(), Ledger(), make_bridge(BUS)

    def add_messages():
        with Producer(ledger, [bridge.port], "Q") as producer:
            producer.allow(500)
            producer.wait()

    add_messages()
    assert "in use" in bridge.cli("store", "copy", "--to", url, status=2).stderr
    bridge.stop()
    assert bridge.json("store", "copy", "--to", url)["messages"] == 500
    bridge.configure(BUS, f"store: {url}")
    bridge.start()
    add_messages()
    bridge.stop()

    bridge.cli("store", "copy", "--to", "sqlite", status=2)
    assert bridge.json("store", "copy", "--to", "sqlite", "--force")["messages"] == 1000
    bridge.configure(BUS)
    drain(ledger, bridge.start().port, "Q")
    assert (ledger.accepted, ledger.findings()) == (1000, Findings())


def test_start_up_says_what_is_wrong_with_the_database(cluster, make_bridge):
    def complaint(url):
        return make_bridge(BUS, top=f"store: {url}", start=False).cli("serve", status=2).stderr

    assert "Connection refused" in complaint(url_of("bus", free_port()))
    assert '"absent" does not exist' in complaint(url_of("absent", cluster.port))
    assert "permission denied" in complaint(url_of("postgres", cluster.port))
    cluster.configure("fsync", "off")
    try:
        assert "fsync off" in complaint(cluster.new_url())
    finally:
        cluster.configure("fsync", "on")


@pytest.fixture
def dead_end():
    """Accepts connections and closes them."""
    with Proxy(free_port()) as proxy:
        yield proxy


def test_a_password_file_and_a_list_of_hosts_work(cluster, dead_end, make_bridge, tmp_path):
    database, passwords = cluster.new_database(), tmp_path / "pgpass"
    rules = cluster.data / "pg_hba.conf"
    rules.write_text(f"host {database} bridge 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    cluster.sql("ALTER ROLE bridge PASSWORD 'sesame'", "SELECT pg_reload_conf()")
    passwords.touch(0o600)
    ports = [free_port(), dead_end.port, cluster.port]
    store = f"store: {url_of(database, *ports)}?passfile={passwords}"
    bridge = make_bridge(BUS, top=store, start=False)

    passwords.write_text("*:*:*:bridge:wrong\n")
    assert "authentication failed" in bridge.cli("serve", status=2).stderr
    passwords.write_text("*:*:*:bridge:sesame\n")
    send(bridge.start().connect(), "Q", "in")
    assert "sesame" not in bridge.log() + bridge.cli("status").stdout


def test_tls_to_the_database_checks_its_certificate(make_bridge, tmp_path):
    authority, stranger = Authority(tmp_path / "ca"), Authority(tmp_path / "other")
    with Postgres() as cluster:
        cluster.serve_tls(**authority.issue("database"))
        store = f"store: {cluster.new_url()}?sslmode=verify-full&sslrootcert="
        bridge = make_bridge(BUS, top=store + stranger.file, start=False)
        assert "certificate verify failed" in bridge.cli("store", "check", status=2).stderr

        bridge.configure(BUS, top=store + authority.file)
        send(bridge.start().connect(), "Q", "sealed")
        bridge.kill()
        assert bodies(receive(bridge.start().connect(), "Q", 1)) == ["sealed"]
        joined = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'bridge'"
        assert cluster.sql(f"SELECT DISTINCT ssl FROM {joined}") == "t"
        bridge.stop()


def test_losing_the_database_while_loading_makes_a_standby(cluster, make_bridge):
    database = cluster.new_database()
    bridge = make_bridge(BUS, top=f"store: {url_of(database, cluster.port)}")
    bridge.stop()
    loading = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with cluster.table_locked(database, "busbridge.holds"):
        bridge.start(wait=False)
        pid = eventually(lambda: cluster.sql(loading), "loading to reach the table")
        cluster.sql(f"SELECT pg_terminate_backend({pid})")
    send(bridge.wait_ready().connect(), "Q", "served")


def test_a_publication_of_all_tables_does_no_harm(cluster, make_bridge):
    database = cluster.new_database()
    bridge = make_bridge(BUS, top=f"store: {url_of(database, cluster.port)}")
    cluster.sql("CREATE PUBLICATION everything FOR ALL TABLES", database=database)
    send(bridge.connect(), "Q", "one")
    bridge.stop()
    # As release 0.1 made it.
    cluster.sql("ALTER TABLE busbridge.control REPLICA IDENTITY DEFAULT", database=database)
    send(bridge.start().connect(), "Q", "two")
    assert bodies(receive(bridge.connect(), "Q", 2)) == ["one", "two"]
    bridge.cli("destination", "purge", "Q", "--force")


def test_the_servers_time_outs_do_not_apply(cluster, make_bridge):
    database = cluster.new_database()
    bridge = make_bridge(BUS, top=f"store: {url_of(database, cluster.port)}", start=False)
    names = "name ~ '^(statement|lock|transaction|idle_.*)_timeout$'"
    for name in cluster.sql(f"SELECT name FROM pg_settings WHERE {names}").split():
        cluster.sql(f"ALTER ROLE bridge IN DATABASE {database} SET {name} = '700ms'")
    waiting = "wait_event_type = 'Lock' AND now() - xact_start > '1 s'"
    with amqp.Client(bridge.start().port) as client:
        sender = client.open().attach(amqp.target("Q"))
        with cluster.table_locked(database, "busbridge.holds"):
            client.transfer(sender, amqp.message(durable=True))
            eventually(lambda: cluster.sql(f"SELECT pid FROM pg_stat_activity WHERE {waiting}"))
        assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
    assert "warning" not in bridge.log()


def test_a_standby_takes_over_a_prepared_transaction(cluster, make_bridge):
    store, branch = f"store: {cluster.new_url()}", xa_client.xid(1)
    active = make_bridge(BUS, top=store)
    standby = make_bridge(BUS, top=store, start=False).start(wait=False)
    send(active.connect(), "Q", "order")
    with amqp.Client(active.port).open() as client:
        xa_client.prepare(client, branch, ["Q"], ["Q"])
    active.kill()

    with amqp.Client(standby.wait_ready().port).open() as client:
        assert client.drain(client.attach(amqp.source("Q", browse=True))) == []
        assert xa_client.recover(client) == [branch]
        xa_client.ask(client, "commit", branch)
    assert [bytes(body) for body in bodies(receive(standby.connect(), "Q", 1))] == [branch.encode()]
    eventually(lambda: standby.depth("Q") == 0)
