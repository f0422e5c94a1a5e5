"""IBM's MQ Light clients: alone, with each other and JMS, and over TLS with a login."""

import contextlib
import itertools

import pytest
from client_driver import (
    Driver,
    check_java_cases,
    java_cases,
    jms_command,
    mqlight_java_command,
    mqlight_node_command,
    node_cases,
    serving,
)

from peers.cache import run

# How to start each client, and where its steps and its login case are.
CLIENTS = {
    "jms": (jms_command, "JmsSteps.", "JmsLogin."),
    "java": (mqlight_java_command, "LightSteps.", "LightSteps."),
    "node": (mqlight_node_command, "", ""),
}
PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        bridge = stack.enter_context(serving(tmp_path_factory.mktemp("mqlight"), "- name: Orders"))
        yield {
            client: stack.enter_context(Driver(command(), bridge))
            for client, (command, _, _) in CLIENTS.items()
        }


@pytest.mark.parametrize("case", node_cases())
def test_node_client(drivers, case):
    drivers["node"].run(case, f"node-{case}")


@pytest.mark.parametrize("case", java_cases("mqlight"))
def test_java_client(drivers, case):
    drivers["java"].run(case)


def test_every_case_is_run(drivers):
    drivers["node"].run("*", ",".join(node_cases()))
    check_java_cases(drivers["java"], "mqlight")


@pytest.mark.parametrize(("sender", "receiver"), list(itertools.product(CLIENTS, repeat=2)))
def test_text_bytes_and_json_cross_between_clients(drivers, sender, receiver):
    drivers[receiver].facts["sender"] = sender
    steps = (receiver, "leaveSubscription"), (sender, "sendSamples"), (receiver, "expectSamples")
    for client, step in steps:
        drivers[client].run(CLIENTS[client][1] + step, f"{sender}-to-{receiver}")


@pytest.mark.parametrize("receiver", ["java", "node"])
def test_other_jms_bodies_do_not_stop_a_subscriber(drivers, receiver):
    steps, name = CLIENTS[receiver][1], f"others-to-{receiver}"
    drivers[receiver].run(steps + "leaveSubscription", name)
    drivers["jms"].run("JmsSteps.sendBodiesThatMqLightLacks", name)
    drivers[receiver].run(steps + "expectFiveOthersThenText", name)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A bridge with TLS and one user, and the facts that a client needs to log in."""
    folder = tmp_path_factory.mktemp("secured")
    certificate, key, trust_store = folder / "cert.pem", folder / "key.pem", folder / "trust.p12"
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"),
        *("-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"),
        *("-keyout", key, "-out", certificate),
    )
    run(
        *("keytool", "-importcert", "-noprompt", "-file", certificate),
        *("-keystore", trust_store, "-storepass", PASSWORD),
    )
    tls = {"certificate_file": str(certificate), "key_file": str(key), "anonymous": False}
    buses = """
        - name: Orders
          connectors: [ann]
          senders: [ann]
          receivers: [ann]
          queues: [{name: Restricted, senders: []}]
    """
    with serving(folder, buses, [tls, {**tls, "dialect": "mqlight"}]) as bridge:
        bridge.cli("user", "add", "ann", stdin=PASSWORD + "\n")
        facts = {"certificate": certificate, "trust_store": trust_store}
        yield bridge, {"user": "ann", "password": PASSWORD, **facts}


@pytest.mark.parametrize("client", CLIENTS)
def test_login_over_tls(secured, client):
    bridge, facts = secured
    command, _, login = CLIENTS[client]
    with Driver(command(), bridge, **facts) as driver:
        driver.run(login + "logInOverTls", client)
