"""TLS on listeners and links."""

import json
import os
import shutil
import ssl
import warnings
from pathlib import Path

import pytest
import rawamqp as amqp
from harness import eventually
from proton import Message, SSLDomain
from rawamqp import Client, Refused, Symbol, frame
from secure import Authority, add_user, logged_in, password_of

FAR = """
- name: Far
  connectors: [alice, Near]
  senders: [alice, Near]
  receivers: [alice]
  queues: [{name: Q}]
"""


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


@pytest.fixture
def other(tmp_path):
    return Authority(tmp_path / "theirs")


def served_name(bridge, authority):
    with Client(bridge.port, authority.context()) as client:
        return client.socket.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_and_small_messages_cross_both_versions(make_bridge, authority, version):
    bridge = make_bridge(FAR, listeners=[authority.issue("server")])
    add_user(bridge, "alice")
    context = authority.context()
    context.minimum_version = context.maximum_version = version
    bodies = [os.urandom(size) for size in (1, 16384, 6_000_000, 3)]
    with logged_in(bridge, "alice", tls=context) as client:
        sender = client.attach(amqp.target("Q"))
        for body in bodies:
            client.send(sender, amqp.message(body))
        stream = b"".join(client.drain(client.attach(amqp.source("Q"))))
    assert all(amqp.section(amqp.DATA, body) in stream for body in bodies)


def test_proton_logs_in_over_tls(make_bridge, authority):
    bridge = make_bridge(FAR, listeners=[authority.issue("server")])
    add_user(bridge, "alice")
    domain = SSLDomain(SSLDomain.MODE_CLIENT)
    domain.set_trusted_ca_db(authority.file)
    domain.set_peer_authentication(SSLDomain.VERIFY_PEER)
    connection = bridge.connect(ssl_domain=domain, user="alice", password=password_of("alice"))
    connection.create_sender("Q").send(Message("private"))
    assert connection.create_receiver("Q").receive().body == "private"


def test_old_versions_and_the_wrong_scheme_are_refused_and_explained(make_bridge, authority):
    bridge = make_bridge(FAR, listeners=[authority.issue("server"), {}])
    old = authority.context()
    old.set_ciphers("ALL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore"):
        old.minimum_version, old.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        Client(bridge.port, old)
    with pytest.raises(ssl.SSLError):
        Client(bridge.ports[1], authority.context())
    with Client(bridge.port) as client:
        client.write(amqp.SASL_HEADER)
        assert b"AMQP" not in client.wait_closed()
    for reason in ("the client speaks TLS", "does not speak TLS"):
        eventually(lambda reason=reason: reason in bridge.log(), reason)


def test_client_certificates_count_only_from_the_configured_authority(
    make_bridge, authority, other
):
    server = authority.issue("server")
    listeners = [{**server, "ca_file": authority.file}, server]
    bridge = make_bridge(FAR, listeners=listeners, env={"SSL_CERT_FILE": other.file})
    add_user(bridge, "alice")
    add_user(bridge, "bob")

    def external(identity, listener=0):
        with Client(bridge.ports[listener], authority.context(identity)) as client:
            client.write(amqp.SASL_HEADER, frame(amqp.SASL_INIT, [Symbol("EXTERNAL"), b"alice"]))
            if client.expect(amqp.OUTCOME).fields[0] != 0:
                return False
            return bool(client.open())

    assert external(authority.issue("alice"))
    assert not external(None)
    assert not external(authority.issue("stranger"))
    assert not external(authority.issue("alice/CN=bob"))
    assert not external(other.issue("alice"), listener=1)
    with pytest.raises(Refused, match="user 'bob' may not connect"):
        external(authority.issue("bob"))
    with pytest.raises((ssl.SSLError, EOFError, ConnectionError)):
        external(other.issue("alice"))
    eventually(lambda: "certificate is refused" in bridge.log())
    logged_in(bridge, "alice", tls=authority.context()).close()


def test_certificates_reload_live_and_a_bad_file_keeps_the_old_one(make_bridge, authority):
    files = authority.issue("first")
    bridge = make_bridge(FAR, listeners=[files])
    renewed = authority.issue("second")
    with logged_in(bridge, None, tls=authority.context()) as early:
        shutil.copy(renewed["certificate_file"], files["certificate_file"])
        assert served_name(bridge, authority) == "first"
        assert "is not the key of" in bridge.log()
        shutil.copy(renewed["key_file"], files["key_file"])
        assert served_name(bridge, authority) == "second"

        Path(files["certificate_file"]).write_text("not PEM")
        assert "cannot use certificate_file" in bridge.cli("config", "apply", status=2).stderr
        assert served_name(bridge, authority) == "second"
        early.send(early.attach(amqp.target("Q")), amqp.message())
    bridge.stop()
    assert "cannot use certificate_file" in bridge.cli("serve", status=2).stderr


def test_a_listener_for_the_network_never_runs_open(make_bridge, authority):
    """The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback."""
    bridge = make_bridge(FAR, listeners=[authority.issue("server")], start=False)
    bridge.config.write_text(bridge.config.read_text().replace("127.0.0.1", "127.1"))
    assert "no user exists" in bridge.cli("serve", status=2).stderr
    add_user(bridge, "alice")
    bridge.start()
    with logged_in(bridge, "alice", tls=authority.context()) as alice:
        bridge.cli("user", "delete", "alice", "--force")
        assert alice.refusal().condition == "amqp:unauthorized-access"
    with Client(bridge.port, authority.context()) as client:
        assert client.login("any", "thing") == 1
    with Client(bridge.port, authority.context()) as client:
        client.write(amqp.AMQP_HEADER)
        assert client.take(8) == amqp.SASL_HEADER


def send_to_far(make_bridge, url, env=None, **keys):
    foreign = json.dumps([{"name": "Far", "url": url, **keys}])
    near = make_bridge(f"- name: Near\n  foreign_buses: {foreign}", env=env)
    near.connect().create_sender("Q?busName=Far").send(Message("across", durable=True))
    return near


def test_a_link_logs_in_by_password_or_certificate(make_bridge, authority, tmp_path):
    far = make_bridge(FAR, listeners=[{**authority.issue("server"), "ca_file": authority.file}])
    add_user(far, "Near", "links")
    secret = tmp_path / "secret"
    secret.write_text(password_of("Near") + "\n")
    password = {"user": "Near", "password_file": str(secret)}
    ways = [
        (far.url, None, {"ca_file": authority.file, **password}),
        (f"amqps://localhost:{far.port}", {"SSL_CERT_FILE": authority.file}, password),
        (far.url, None, {"ca_file": authority.file, **authority.issue("Near")}),
    ]
    for count, (url, env, keys) in enumerate(ways, 1):
        near = send_to_far(make_bridge, url, env, **keys)
        eventually(lambda count=count: far.depth("Q") == count, keys)
        near.stop()
        assert password_of("Near") not in near.log()


@pytest.mark.parametrize(
    ("host", "hosts", "trusted", "reason"),
    [
        ("127.0.0.1", "DNS:localhost", True, "IP address mismatch"),
        ("localhost", "DNS:elsewhere.test,IP:127.0.0.1", True, "hostname mismatch"),
        ("localhost", "DNS:localhost", False, "unable to get local issuer certificate"),
    ],
)
def test_a_link_refuses_an_impostor(make_bridge, authority, other, host, hosts, trusted, reason):
    far = make_bridge(FAR, listeners=[authority.issue("localhost", hosts)])
    near = send_to_far(
        make_bridge,
        f"amqps://{host}:{far.port}",
        env={"SSL_CERT_FILE": authority.file},
        ca_file=(authority if trusted else other).file,
    )
    eventually(lambda: reason in near.log(), reason)
    assert far.depth("Q") == 0
