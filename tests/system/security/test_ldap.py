"""Login against a real OpenLDAP server."""

import json
import signal
import subprocess

import pytest
import yaml
from harness import BINARY, eventually
from openldap import BASE, GROUPS, ODD_NAME, PEOPLE, READER, OpenLdap
from rawamqp import (
    OUTCOME,
    SASL_HEADER,
    Client,
    Refused,
    message,
    plain,
    source,
    target,
)
from secure import Authority, add_user, logged_in, password_of
from web import Web

OK, REFUSED, TRY_LATER = 0, 1, 4
BUS = """
- name: Main
  connectors: [group:apps, local]
  administrators: [group:traders]
  senders: [everyone]
  queues: [{name: Trades, senders: [group:traders], receivers: [alice]}]
  topic_spaces: [{name: Default.Topic.Space, receivers: [group:traders]}]
"""


@pytest.fixture
def directory(tmp_path, request):
    server = OpenLdap(tmp_path / "ldap", getattr(request, "param", "offered")).start()
    yield server
    server.stop()


def settings(directory, **keys):
    ldap = {"url": directory.url, "user_base": PEOPLE, "group_base": GROUPS, **keys}
    return f"login: {json.dumps({'ldap': ldap})}"


def outcome(bridge, user, password=None):
    with Client(bridge.port) as client:
        return client.login(user, password_of(user) if password is None else password)


def test_the_directory_checks_passwords_and_gives_groups(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory))
    with logged_in(bridge, "alice") as alice, logged_in(bridge, "bob") as bob:
        alice.send(alice.attach(target("queue://Trades")), message())
        with pytest.raises(Refused, match="user 'bob' may not send to 'Trades'"):
            bob.attach(target("queue://Trades"))
    with pytest.raises(Refused, match="user 'carol' may not connect"):
        logged_in(bridge, "carol")
    with Client(bridge.port) as anonymous:
        assert anonymous.mechanisms() == ["PLAIN"]
    # This server takes a name with no password for an anonymous bind, which succeeds.
    assert [outcome(bridge, "alice", wrong) for wrong in ("", "guess")] == [REFUSED] * 2
    assert outcome(bridge, "nobody") == REFUSED
    assert "s3cret" not in bridge.log() and "nobody" not in bridge.log()


def test_a_name_stays_text_and_gets_the_spelling_of_its_entry(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory))
    for pattern in ("al*", "*", "alice)(uid=*", "\\61lice"):
        assert outcome(bridge, pattern, password_of("alice")) == REFUSED
    logged_in(bridge, ODD_NAME).close()
    with Client(bridge.port) as client:
        assert client.login(" ALICE", password_of("alice")) == OK
        client.open().attach(source("Trades"))
        assert [row["user"] for row in bridge.json("connection", "list")] == ["alice"]


def test_a_local_user_is_never_the_directorys(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory))
    bridge.cli("user", "add", "alice", stdin="local password\n")
    assert outcome(bridge, "alice", "local password") == OK
    assert outcome(bridge, "alice") == outcome(bridge, "ALICE", password_of("alice")) == REFUSED


def test_a_bind_user_and_a_filter_over_tls(make_bridge, directory, tmp_path):
    secret = tmp_path / "reader"
    secret.write_text(password_of("reader") + "\n")
    keys = {"url": directory.tls_url, "user_filter": "(|(mail={user})(sn={user}))"}
    keys |= {"bind_dn": READER, "bind_password_file": str(secret)}
    bridge = make_bridge(BUS, top=settings(directory, **keys, ca_file=directory.authority.file))
    with Client(bridge.port) as client:
        assert client.login("alice@example.test", password_of("alice")) == OK
        client.open().attach(target("queue://Trades"))
    assert outcome(bridge, "Same", password_of("alice")) == REFUSED
    eventually(lambda: "several entries" in bridge.log())

    secret.write_text("stale\n")
    assert outcome(bridge, "alice@example.test", password_of("alice")) == TRY_LATER
    eventually(lambda: "binding as bind_dn: Invalid credentials" in bridge.log())
    bridge.configure(BUS, settings(directory, **keys, ca_file=Authority(tmp_path / "other").file))
    bridge.cli("config", "apply")
    assert outcome(bridge, "alice@example.test", password_of("alice")) == TRY_LATER
    eventually(lambda: "certificate is refused" in bridge.log())


def as_if_remote(directory):
    """The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback."""
    return f"ldap://127.1:{directory.port}"


@pytest.mark.parametrize("directory", ["required"], indirect=True)
def test_start_tls_is_used_off_loopback(make_bridge, directory, tmp_path):
    url = as_if_remote(directory)
    bridge = make_bridge(BUS, top=settings(directory, url=url, ca_file=directory.authority.file))
    with logged_in(bridge, "alice") as alice:
        alice.attach(target("queue://Trades"))
    assert outcome(bridge, "alice", "guess") == REFUSED
    for cause, keys in (
        ("certificate is refused", {"url": url, "ca_file": Authority(tmp_path / "other").file}),
        ("cannot use ca_file", {"url": url, "ca_file": str(bridge.config)}),
        ("Confidentiality required", {}),
    ):
        bridge.configure(BUS, settings(directory, **keys))
        bridge.cli("config", "apply")
        assert outcome(bridge, "alice") == TRY_LATER
        eventually(lambda cause=cause: cause in bridge.log(), cause)


@pytest.mark.parametrize("directory", ["absent"], indirect=True)
def test_a_directory_without_tls_lets_nobody_in_off_loopback(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory, url=as_if_remote(directory)))
    assert outcome(bridge, "alice") == TRY_LATER
    eventually(lambda: "it refuses StartTLS" in bridge.log())


def test_all_who_wait_for_a_silent_directory_are_told_to_try_later(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory, timeout_seconds=1))
    directory.process.send_signal(signal.SIGSTOP)
    # One after another, their time-outs would outlast limits.handshake_seconds.
    waiting = [Client(bridge.port) for _ in range(250)]
    for number, client in enumerate(waiting):
        client.write(SASL_HEADER, plain(f"user{number}", "password"))
    for client in waiting:
        with client:
            assert client.expect(OUTCOME).fields[0] == TRY_LATER
    directory.process.send_signal(signal.SIGCONT)
    eventually(lambda: outcome(bridge, "alice") == OK)


def test_a_silent_or_absent_directory_holds_up_nobody_else(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory, timeout_seconds=60))
    add_user(bridge, "local")
    assert outcome(bridge, "alice") == OK
    directory.process.send_signal(signal.SIGSTOP)
    waiting = [Client(bridge.port) for _ in range(20)]
    for number, client in enumerate(waiting):
        client.write(
            SASL_HEADER, plain(f"user{number}" if number else "alice", password_of("alice"))
        )
    with logged_in(bridge, "local") as local:
        local.send(local.attach(target("topic://news")), message())
    directory.process.send_signal(signal.SIGCONT)
    assert [client.expect(OUTCOME).fields[0] for client in waiting] == [OK] + [REFUSED] * 19
    for client in waiting:
        client.close()

    bridge.configure(BUS, settings(directory, timeout_seconds=1))
    bridge.cli("config", "apply")
    directory.process.send_signal(signal.SIGSTOP)
    assert outcome(bridge, "alice") == TRY_LATER
    directory.stop()
    assert [outcome(bridge, "alice") for _ in range(12)] == [TRY_LATER] * 12
    directory.start()
    eventually(lambda: outcome(bridge, "alice") == OK)


def test_guessing_is_throttled_however_the_name_is_spelt(make_bridge, directory):
    bridge = make_bridge(BUS, top=settings(directory))
    assert [outcome(bridge, "bob", "stale") for _ in range(15)] == [REFUSED] * 15
    assert outcome(bridge, "bob") == OK
    assert TRY_LATER in [outcome(bridge, "Alice" + " " * n, f"guess {n}") for n in range(20)]


def test_a_durable_subscription_collects_by_its_owners_groups_after_a_restart(
    make_bridge, directory
):
    bridge = make_bridge(BUS, top=settings(directory))
    news = source("news", durable=True, capability="topic")
    with logged_in(bridge, "alice") as alice:
        alice.detach(alice.attach(news, name="mine"), closed=False)
    bridge.stop()
    with logged_in(bridge.start(), "bob") as bob:
        bob.send(bob.attach(target("topic://news")), message(durable=True))
    with logged_in(bridge, "alice") as alice:
        assert len(alice.drain(alice.attach(news, name="mine"))) == 1


def test_removing_the_directory_ends_its_users_logins(make_bridge, directory):
    web = Web()
    bridge = make_bridge(BUS, top=f"{web.setting}\n{settings(directory)}")
    add_user(bridge, "local")
    assert web.get("/api/v1/user/list", login=("bob", password_of("bob"))).status == 403
    token = web.post("/api/v1/session/open", {}, login=("alice", password_of("alice"))).json()[
        "token"
    ]
    session = {"Authorization": f"Session {token}"}
    assert web.get("/api/v1/user/list", headers=session).status == 200
    with logged_in(bridge, "alice") as alice:
        bridge.configure(BUS, web.setting)
        bridge.cli("config", "apply")
        assert "amqp:unauthorized-access" in str(alice.refusal())
    assert web.get("/api/v1/user/list", headers=session).status == 401


def test_libertys_registry_is_imported_and_logs_in(make_bridge, directory, tmp_path):
    (tmp_path / "server.xml").write_text(f"""<server>
      <ldapRegistry host="127.0.0.1" port="{directory.port}" baseDN="{BASE}" ldapType="Custom"
                    bindDN="{READER}" bindPassword="not-for-export">
        <customFilters userFilter="(&amp;(uid=%v)(objectclass=inetOrgPerson))"/>
      </ldapRegistry></server>""")
    done = subprocess.run(
        [BINARY, "config", "import", tmp_path], capture_output=True, text=True, check=True
    )
    assert "not-for-export" not in done.stdout + done.stderr
    login = yaml.safe_load(done.stdout)["login"]
    bridge = make_bridge(BUS, top=f"login: {json.dumps(login)}")
    (bridge.folder / login["ldap"]["bind_password_file"]).write_text(password_of("reader"))
    with logged_in(bridge, "alice") as alice:
        alice.attach(target("queue://Trades"))
