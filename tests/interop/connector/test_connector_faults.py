"""The jar with lost acknowledgements, a second connector, TLS and login, and bad settings."""

import base64
import subprocess
from pathlib import Path

import pytest
from connectors import (
    EXCEPTIONS,
    OWN_QUEUES,
    JarConnector,
    archive,
    link,
    link_settings,
    released_jar,
    wait_until_linked,
    write_properties,
)
from harness import PATIENCE, eventually, free_port
from ledger.proxy import Proxy
from linking import bodies, bus, receive, send, wait_depth
from proton import Message
from providers import FACTORY, ArtemisProvider
from secure import Authority, add_user, password_of

from peers.java import SMALL_JVM, maven_classpath

BUSES = """
- name: Orders
  queues: [{name: FromLegacy}]
  foreign_buses:
    - {name: Legacy, kind: jms, pull: [{from: Out, to: FromLegacy}]}
"""
TO_IN = "queue://In?busName=Legacy"


@pytest.fixture(scope="module")
def artemis(tmp_path_factory):
    queues = {"In": None, "Out": None}
    with ArtemisProvider(tmp_path_factory.mktemp("artemis"), queues, ["news"]) as running:
        yield running


@pytest.fixture
def provider(artemis):
    """An earlier test's connector may have ended before it committed its last pull."""

    def emptied():
        artemis.application.waiting("queue:Out")
        return artemis.server.depth("Out") == 0

    eventually(emptied, "an empty queue")
    return artemis


def texts(messages):
    return [message["text"] for message in messages]


def test_lost_acknowledgements_double_nothing(provider, make_bridge, tmp_path):
    bridge, jms = make_bridge(BUSES), provider.application
    triggers = [b"sent once"]

    def stall_behind_the_message(data):
        if triggers and triggers[0] in data:
            triggers.clear()
            proxy.stall(PATIENCE)
        return data

    with (
        Proxy(bridge.port, stall_behind_the_message) as proxy,
        provider.connector(tmp_path / "c", link_settings(bridge) | {"url": proxy.url}) as connector,
    ):
        wait_until_linked(bridge)
        send(bridge.connect(), TO_IN, "sent once")
        eventually(lambda: provider.server.depth("In") == 1, "the commit on the provider")
        assert link(bridge)["depth"] == 1
        connector.kill()
        proxy.cut()
        connector.start()
        send(bridge.connect(), TO_IN, "next")
        assert texts(jms.receive("queue:In", 2)) == ["sent once", "next"]

        wait_until_linked(bridge)
        proxy.deafen()
        jms.send("queue:Out", {"text": "pulled once"})
        wait_depth(bridge, "FromLegacy", 1)
        bridge.stop()
        assert provider.server.depth("Out") == 1
        bridge.start()
        jms.send("queue:Out", {"text": "next"})
        assert bodies(receive(bridge.connect(), "FromLegacy", 2)) == ["pulled once", "next"]
        eventually(lambda: provider.server.depth("Out") == 0, "the commit on the provider")


def test_a_second_connector_stands_by_and_takes_over(provider, make_bridge, tmp_path):
    bridge, jms = make_bridge(BUSES), provider.application
    urls = {"url": f"amqp://127.0.0.1:{free_port()}, {bridge.url}"}
    with provider.connector(tmp_path / "first", link_settings(bridge)) as first:
        wait_until_linked(bridge)
        with provider.connector(tmp_path / "second", link_settings(bridge) | urls) as second:
            second.wait_for_log(lambda log: "standing by" in log)
            numbers = [str(number) for number in range(50)]
            connection = bridge.connect()
            for number in numbers:
                send(connection, TO_IN, number)
            assert texts(jms.receive("queue:In", len(numbers))) == numbers
            assert "connected" not in second.log()

            first.stop()
            send(bridge.connect(), TO_IN, "by the second")
            assert texts(jms.receive("queue:In")) == ["by the second"]


def test_the_released_connector_works_and_its_successor_goes_on(provider, make_bridge, tmp_path):
    news = '{from: "topic://news", to: FromLegacy}, '
    bridge, jms = make_bridge(BUSES.replace("pull: [", f"pull: [{news}")), provider.application
    with Proxy(bridge.port) as proxy:
        settings = link_settings(bridge) | {"url": proxy.url}
        with provider.connector(tmp_path / "old", settings, released_jar()):
            wait_until_linked(bridge)
            assert_messages_cross(bridge, jms)
            send(bridge.connect(), TO_IN, Message("ping", id="r-1", reply_to="FromLegacy"))
            (request,) = jms.receive("queue:In")
            eventually(lambda: link(bridge)["depth"] == 0, "the acceptance")
            proxy.mute()
            send(bridge.connect(), TO_IN, "unconfirmed")
            eventually(lambda: provider.server.depth("In") == 1, "the commit on the provider")

    jms.send("topic:news", {"text": "while away"})
    jms.send(f"reply:{request['id']}", {"text": "pong", "correlation_id": request["id"]})
    with provider.connector(tmp_path / "new", link_settings(bridge)):
        send(bridge.connect(), TO_IN, "next")
        assert texts(jms.receive("queue:In", 2)) == ["unconfirmed", "next"]
        assert sorted(bodies(receive(bridge.connect(), "FromLegacy", 2))) == ["pong", "while away"]


def test_a_selector_works_through_the_connector_and_over_amqp(provider, make_bridge, tmp_path):
    def pulling(region, **link):
        pull = {"from": "Out", "to": "Here", "selector": f"region = '{region}'"}
        return make_bridge(bus("Orders", ["Here"], [{"name": "Legacy", "pull": [pull], **link}]))

    regions = ("Asia", "EU", "US")
    orders = ({"text": name, "properties": {"region": ["String", name]}} for name in regions)
    provider.application.send("queue:Out", *orders)
    direct = pulling("US", kind="artemis", url=provider.server.url)
    assert bodies(receive(direct.connect(), "Here", 1)) == ["US"]
    joined = pulling("EU", kind="jms")
    with provider.connector(tmp_path / "c", link_settings(joined)):
        assert bodies(receive(joined.connect(), "Here", 1)) == ["EU"]


def test_errors_reach_link_show(provider, make_bridge, tmp_path):
    bridge = make_bridge(BUSES.replace("from: Out", "from: Absent"))
    wrong = link_settings(bridge) | {"state_queue": "jms/Typo"}
    with provider.connector(tmp_path / "wrong", wrong):
        eventually(lambda: "'jms/Typo'" in (link(bridge)["last_error"] or ""), "the JNDI error")

    def pull_errors():
        return [pull["last_error"] or "" for pull in link(bridge)["pulls"]]

    with provider.connector(tmp_path / "right", link_settings(bridge)):
        eventually(lambda: any("Absent" in error for error in pull_errors()), "the pull's error")


def test_a_message_above_the_bridges_limit_is_kept(provider, make_bridge, tmp_path):
    bridge, jms = make_bridge(BUSES, top="limits: {message_size: 64KiB}"), provider.application
    with provider.connector(tmp_path / "c", link_settings(bridge)):
        jms.send("queue:Out", {"text": "x" * 70000}, {"text": "small"})
        assert bodies(receive(bridge.connect(), "FromLegacy", 1)) == ["small"]
        (kept,) = jms.receive(f"queue:{EXCEPTIONS}")
        assert kept["text"] == "x" * 70000
        assert "limit of 65536" in kept["properties"]["BusbridgeExceptionMessage"][1]


def test_a_message_too_large_for_the_heap_stays_on_the_bridge(provider, make_bridge, tmp_path):
    bridge = make_bridge(BUSES)
    with provider.connector(tmp_path / "c", link_settings(bridge)):
        send(bridge.connect(), TO_IN, bytes(25 << 20), "small")
        assert texts(provider.application.receive("queue:In")) == ["small"]
        wait_depth(bridge, "_SYSTEM.Exception.Destination", 1)


def test_other_providers_deserialize_only_listed_classes(provider, make_bridge, tmp_path):
    bridge, jms = make_bridge(BUSES), provider.application
    client = maven_classpath("org.apache.qpid:qpid-jms-client:1.13.0")
    jndi = {
        "java.naming.factory.initial": "org.apache.qpid.jms.jndi.JmsInitialContextFactory",
        f"connectionfactory.{FACTORY}": provider.server.url,
        **{f"queue.{name}": queue for name, queue in OWN_QUEUES.items()},
    }
    settings = link_settings(bridge) | {f"jndi.{key}": value for key, value in jndi.items()}
    settings |= {"provider_classpath": client.replace(":", ","), "object_classes": "java.lang.*"}

    def serialized(value):
        jms.send("queue:Out", {"object": value})
        return receive(bridge.connect(), "FromLegacy", 1)[0]

    with provider.connector(tmp_path / "copying", link_settings(bridge)):
        unlisted = serialized(["ArrayList", "[a]"])
        eventually(lambda: provider.server.depth("Out") == 0, "the commit on the provider")

    with JarConnector(tmp_path / "deserializing", settings, "javax"):
        jms.send("queue:Out", {"object": ["ArrayList", "[b]"]})
        listed = serialized(["Long", "7"])
        send(bridge.connect(), TO_IN, unlisted, listed, Message("plain"))
        number, text = jms.receive("queue:In", 2)
        assert (number["object"], text["text"]) == (["Long", "7"], "plain")

        pulled, pushed = jms.receive(f"queue:{EXCEPTIONS}", 2)
        assert pulled["object"] == ["ArrayList", "[b]"]
        assert unlisted.body in base64.b64decode(pushed["bytes"])
        for kept in (pulled, pushed):
            reason = kept["properties"]["BusbridgeExceptionMessage"][1]
            assert "java.util.ArrayList is not in object_classes" in reason


def secured(make_bridge, folder):
    """A bridge whose second listener has TLS and login, and the authority behind it."""
    authority = Authority(folder / "authority")
    roles = "\n  connectors: [everyone]\n  senders: [everyone]\n  receivers: [everyone]\n"
    tls = authority.issue("bridge", "IP:127.0.0.1") | {"ca_file": authority.file}
    bridge = make_bridge(BUSES.rstrip() + roles, listeners=[{"anonymous": True}, tls])
    add_user(bridge, "Legacy")
    return bridge, authority


def assert_messages_cross(bridge, jms):
    jms.send("queue:Out", {"text": "up"})
    assert bodies(receive(bridge.connect(), "FromLegacy", 1)) == ["up"]
    send(bridge.connect(), TO_IN, "down")
    assert texts(jms.receive("queue:In")) == ["down"]


def test_tls_and_password_are_both_checked(provider, make_bridge, tmp_path):
    bridge, authority = secured(make_bridge, tmp_path)
    trusted, password = tmp_path / "trusted.pem", tmp_path / "password"
    trusted.write_text(Path(Authority(tmp_path / "stranger").file).read_text())
    password.write_text("wrong\n")
    # The certificate has the address but not the name.
    urls = f"amqps://localhost:{bridge.ports[1]}, {bridge.urls[1]}"
    settings = {"url": urls, "ca_file": trusted, "user": "Legacy", "password_file": password}

    with provider.connector(tmp_path / "c", link_settings(bridge) | settings) as connector:
        connector.wait_for_log(lambda log: "PKIX path" in log)
        trusted.write_text(Path(authority.file).read_text())
        connector.wait_for_log(lambda log: "refused the login" in log)
        assert "No name matching localhost" in connector.log()
        assert link(bridge)["state"] == "waiting"

        password.write_text(password_of("Legacy") + "\n")
        assert_messages_cross(bridge, provider.application)
        assert password_of("Legacy") not in connector.log()


def test_login_by_certificate(provider, make_bridge, tmp_path):
    bridge, authority = secured(make_bridge, tmp_path)
    settings = {"url": bridge.urls[1], "ca_file": authority.file, **authority.issue("Legacy")}
    with provider.connector(tmp_path / "c", link_settings(bridge) | settings):
        assert_messages_cross(bridge, provider.application)


@pytest.mark.parametrize(
    ("settings", "complaints"),
    [
        (
            {"url": "amqp://me:hunter2@127.0.0.1", "bus": "B", "usr": "x", "password_file": "no"},
            ["'foreign_bus' is required", "go together", "cannot read", "login", "key 'usr'"],
        ),
        (
            {"url": "http://127.0.0.1", "bus": "B", "foreign_bus": "L", "remembered_requests": 0},
            ["must be amqp://", "must be a number"],
        ),
        (
            {"url": "amqp://127.0.0.1", "bus": "B", "foreign_bus": "L"},
            ["provider_classpath lacks jakarta.jms.Connection"],
        ),
    ],
)
def test_every_mistake_in_the_settings_is_named(tmp_path, settings, complaints):
    file = write_properties(tmp_path / "connector.properties", settings)
    command = [*SMALL_JVM, "-jar", archive("jakarta.jar"), file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 2
    assert [text for text in complaints if text not in done.stderr] == []
    assert "hunter2" not in done.stderr
