"""SASL, users and the time before login."""

import os
import stat
from contextlib import ExitStack

import pytest
import rawamqp as amqp
from harness import eventually
from proton import ConnectionException, Message
from rawamqp import Client, Refused, Symbol, frame
from secure import add_user, logged_in, password_of

OK, WRONG, THROTTLED = 0, 1, 4
BUS = """
- name: Bus
  connectors: [everyone]
  senders: [everyone]
  receivers: [everyone]
  queues: [{name: Q}]
"""
SUBSCRIBE = b"".join(
    [
        amqp.open_frame(),
        amqp.begin_frame(),
        amqp.attach_frame(0, amqp.source("dsub://news"), "link-0"),
    ]
)


@pytest.fixture
def bridge(make_bridge):
    bridge = make_bridge(BUS, listeners=[{}, {"anonymous": True}])
    add_user(bridge, "alice")
    return bridge


def outcome(bridge, user, password, bind=None):
    with Client(bridge.port, bind=bind) as client:
        return client.login(user, password)


def test_without_users_every_kind_of_client_gets_in(make_bridge):
    bridge = make_bridge(BUS)
    for options in (
        {},
        {"sasl_enabled": False},
        {"user": "any", "password": "thing", "allowed_mechs": "PLAIN"},
    ):
        bridge.connect(**options).create_sender("Q").send(Message("hello"))
    assert bridge.depth("Q") == 3


def test_a_user_turns_anonymous_access_off_unless_the_listener_asks(bridge):
    with Client(bridge.port) as client:
        assert client.mechanisms() == ["PLAIN"]
        client.write(frame(amqp.SASL_INIT, [Symbol("ANONYMOUS")]))
        assert client.expect(amqp.OUTCOME).fields[0] == WRONG
    with Client(bridge.port) as client:
        client.write(amqp.AMQP_HEADER, amqp.open_frame())
        assert client.wait_closed() == amqp.SASL_HEADER
    with pytest.raises(ConnectionException):
        bridge.connect(reconnect=False)

    bridge.connect(1).create_sender("Q").send(Message("anonymous"))
    alice = bridge.connect(user="alice", password=password_of("alice"))
    assert alice.create_receiver("Q").receive().body == "anonymous"
    with Client(bridge.ports[1]) as client:
        assert client.login("alice", "wrong") == WRONG


def test_password_changes_take_effect_at_once_and_last(bridge):
    assert outcome(bridge, "alice", password_of("alice")) == OK
    assert outcome(bridge, "alice", "new one") == WRONG
    bridge.cli("user", "passwd", "alice", stdin="new one\n")
    assert outcome(bridge, "alice", password_of("alice")) == WRONG
    assert outcome(bridge, "alice", "new one") == OK
    bridge.kill()
    bridge.start()
    assert outcome(bridge, "alice", "new one") == OK


def test_the_first_user_and_a_deletion_close_connections_that_lose_their_right(make_bridge):
    bridge = make_bridge(BUS)
    with logged_in(bridge, None) as anonymous:
        add_user(bridge, "alice")
        assert anonymous.refusal().condition == "amqp:unauthorized-access"
    add_user(bridge, "bob")
    with logged_in(bridge, "bob") as bob:
        bridge.cli("user", "delete", "bob", "--force")
        assert bob.refusal().condition == "amqp:unauthorized-access"
    assert outcome(bridge, "bob", password_of("bob")) == WRONG


def test_deleting_the_last_user_closes_that_users_connections(make_bridge):
    bridge = make_bridge(BUS)
    add_user(bridge, "alice")
    with logged_in(bridge, "alice") as opened, Client(bridge.port) as unopened:
        assert unopened.login("alice", password_of("alice")) == OK
        bridge.cli("user", "delete", "alice", "--force")
        unopened.write(amqp.AMQP_HEADER, amqp.open_frame())
        for client in (opened, unopened):
            assert "unauthorized-access: user 'alice' was deleted" in str(client.refusal())


def test_turning_anonymous_access_off_reaches_open_connections(make_bridge):
    bridge = make_bridge(BUS, listeners=[{"anonymous": True}])
    add_user(bridge, "alice")
    with (
        logged_in(bridge, None) as anonymous,
        logged_in(bridge, "alice") as alice,
        Client(bridge.port) as logging_in,
    ):
        assert "ANONYMOUS" in logging_in.mechanisms()
        bridge.listeners = [{}]
        bridge.configure(BUS)
        bridge.cli("config", "apply")
        logging_in.write(frame(amqp.SASL_INIT, [Symbol("ANONYMOUS")]))
        logging_in.write(amqp.AMQP_HEADER, amqp.open_frame())
        for client in (anonymous, logging_in):
            assert "anonymous access is off" in client.refusal().description
        alice.attach(amqp.source("Q"))


def test_temporary_destinations_follow_the_roles(make_bridge):
    buses = "- {name: Bus, connectors: [everyone], senders: [bob], creators: %s}"
    bridge = make_bridge(buses % "[alice]")
    add_user(bridge, "alice")
    with logged_in(bridge, "alice") as named, logged_in(bridge, "alice") as dynamic:
        named.attach(amqp.source("mine", capability="temporary-queue"))
        with pytest.raises(Refused, match="unauthorized-access"):
            dynamic.attach(amqp.target("queue://mine"))
        dynamic.attach(amqp.target(None, dynamic=True))
        bridge.configure(buses % "[]")
        bridge.cli("config", "apply")
        for client in (named, dynamic):
            assert client.refusal().condition == "amqp:unauthorized-access"


def test_a_pipelined_handshake_works(bridge):
    with Client(bridge.port) as client:
        login = amqp.plain("alice", password_of("alice"))
        client.write(amqp.SASL_HEADER, login, amqp.AMQP_HEADER, SUBSCRIBE)
        client.expect(amqp.ATTACH)
    assert len(bridge.json("subscription", "list")) == 1


def test_plain_may_come_a_byte_at_a_time_and_after_a_challenge(bridge):
    with Client(bridge.port) as client:
        for byte in amqp.SASL_HEADER + frame(amqp.SASL_INIT, [Symbol("PLAIN")]):
            client.write(bytes([byte]))
        client.expect(amqp.CHALLENGE)
        client.write(frame(amqp.RESPONSE, [f"alice\0alice\0{password_of('alice')}".encode()]))
        assert client.expect(amqp.OUTCOME).fields[0] == OK


def test_no_frame_has_any_effect_before_login(bridge):
    def init(mechanism, response):
        return amqp.SASL_HEADER + frame(amqp.SASL_INIT, [Symbol(mechanism), response])

    right = password_of("alice").encode()
    openings = {
        "anonymous access is off": b"",
        "AMQP frame before logging in": amqp.SASL_HEADER + SUBSCRIBE,
        "wrong password for user 'alice'": init("PLAIN", b"\0alice\0wrong"),
        "no such user": init("PLAIN", b"\0nobody\0" + right),
        "act as another user": init("PLAIN", b"bob\0alice\0" + right),
        "malformed PLAIN": init("PLAIN", b"\0alice\0" + right + b"\0"),
        "needs a client certificate": init("EXTERNAL", b"alice"),
        "not offered": init("CRAM-MD5", b""),
        "over 4096 bytes": init("PLAIN", bytes(40960)),
        "out of order": amqp.SASL_HEADER + frame(amqp.OUTCOME, [amqp.ubyte(0)]),
        "malformed SASL frame": amqp.SASL_HEADER + b"\0\0\0\x09\x02\x01\0\0\xff",
        "does not speak AMQP 1.0": b"AMQP\0\0\x09\x01",
    }
    for reason, opening in openings.items():
        with Client(bridge.port) as client:
            client.write(opening, amqp.AMQP_HEADER, SUBSCRIBE)
            assert b"link-0" not in client.wait_closed()
        eventually(lambda reason=reason: reason in bridge.log(), reason)
    assert bridge.json("subscription", "list") == []


def test_guessing_is_throttled_for_that_host_and_user_alone(bridge):
    add_user(bridge, "bob")
    assert outcome(bridge, "alice", password_of("alice")) == OK
    guesses = (outcome(bridge, "alice", f"guess {n}") for n in range(40))
    assert next(result for result in guesses if result != WRONG) == THROTTLED
    assert outcome(bridge, "bob", password_of("bob")) == OK
    assert outcome(bridge, "alice", password_of("alice"), bind="127.0.0.2") == OK


def test_a_stale_password_and_a_burst_of_reconnects_lock_nobody_out(bridge):
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(bridge.port)) for _ in range(400)]
        for client, password in zip(clients, ["stale", password_of("alice")] * 200):
            client.write(amqp.SASL_HEADER, amqp.plain("alice", password))
        assert [client.expect(amqp.OUTCOME).fields[0] for client in clients] == [WRONG, OK] * 200


def test_clients_may_vanish_while_their_passwords_are_checked(bridge):
    for number in range(8):
        with Client(bridge.port) as client:
            client.write(amqp.SASL_HEADER, amqp.plain(f"user{number}", "wrong"))
            client.expect(amqp.MECHANISMS)
    bridge.stop()
    assert "alice" in bridge.cli("user", "list").stdout


def test_files_are_private_and_hold_no_password(make_bridge):
    umask = os.umask(0)
    try:
        bridge = make_bridge(BUS, top="log_level: debug")
    finally:
        os.umask(umask)
    add_user(bridge, "alice")
    logged_in(bridge, "alice").close()
    assert outcome(bridge, password_of("alice"), "in the wrong field") == WRONG

    files = list((bridge.folder / "data").iterdir())
    assert any(file.is_socket() for file in files)
    for file in [bridge.folder / "data", *files]:
        assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0, file
    stored = b"".join(file.read_bytes() for file in files if file.is_file())
    assert b"$argon2id$" in stored
    assert password_of("alice").encode() not in stored
    shown = bridge.log() + str(bridge.json("user", "list")) + bridge.cli("config", "export").stdout
    assert password_of("alice") not in shown
    assert "argon2" not in shown


def test_a_password_saved_on_windows_is_read_or_refused_with_the_cause(bridge, tmp_path):
    file = tmp_path / "password"
    login = ("send", "Q", "x", "--user", "bob", "--password-file", file)
    bridge.cli("user", "add", "bob", stdin="\ufeffsecret\r\n")
    assert outcome(bridge, "bob", "secret") == OK
    file.write_text("secret\r\n", encoding="utf-8-sig")
    bridge.cli(*login)
    file.write_text("secret\r\n", encoding="utf-16")
    assert "it is UTF-16; save it as UTF-8" in bridge.cli(*login, status=2).stderr
