"""Dates follow the wall clock, and time-outs do not."""

import time
from pathlib import Path

import pytest
import rawamqp as amqp
from harness import eventually
from rawamqp import Client, Raw, section
from secure import logged_in
from web import Web
from xa_client import ask, prepare, xid

BUSES = "- {name: Bus, queues: [{name: Q, acknowledge_timeout_seconds: 100}, {name: Probe}]}"
DAY = 24 * 3600


@pytest.fixture
def stepped(make_bridge, tmp_path):
    """A bridge, and a function that sets its wall clock off by some seconds."""
    offset = tmp_path / "offset"
    offset.write_text("+0")
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    env = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }

    def make(**options):
        bridge = make_bridge(BUSES, env=env, **options)

        def step(seconds):
            (tmp_path / "next").write_text(f"{seconds:+}")
            (tmp_path / "next").replace(offset)
            wait_for_a_sweep(bridge)

        return bridge, step

    return make


def expiring(body, ttl, date=None):
    date = date and Raw(b"\x83" + int(date * 1000).to_bytes(8, "big"))
    return (
        section(amqp.HEADER, [True, None, ttl])
        + section(amqp.PROPERTIES, [*[None] * 8, date])
        + section(amqp.DATA, body)
    )


def wait_for_a_sweep(bridge):
    bridge.cli("send", "Probe", "x", "--ttl", 1)
    eventually(lambda: bridge.depth("Probe") == 0)


def test_the_highest_ttl_is_no_limit(stepped):
    bridge, step = stepped()
    with logged_in(bridge, None) as client:
        link = client.attach(amqp.target("Q"))
        client.send(link, expiring(b"a", 2**32 - 1))
        client.send(link, expiring(b"b", 2**32 - 1, time.time() + 70 * DAY))
        client.send(link, expiring(b"c", 2**32 - 1, time.time() + 55 * DAY))
        client.send(link, expiring(b"d", 2**32 - 2))
    step(60 * DAY)
    with logged_in(bridge, None) as client:
        payloads = client.drain(client.attach(amqp.source("Q")))
    headers = {payload[-1:]: amqp.decode(payload)[0].value + [None] for payload in payloads}
    days = {body: header[2] and round(header[2] / 1000 / DAY) for body, header in headers.items()}
    assert days == {b"a": None, b"b": 10}


def test_a_prepared_transaction_never_times_out_but_shows_its_age(stepped):
    web = Web()
    bridge, step = stepped(top=web.setting)
    with logged_in(bridge, None) as client:
        prepare(client, xid(1), sends=["Q"])
    assert (bridge.json("status")["in_doubt"], bridge.json("status")["problems"]) == (0, [])
    step(30 * DAY)
    (problem,) = bridge.json("status")["problems"]
    assert "has been in doubt for 2592" in problem
    metrics = web.get("/metrics").text
    assert 'busbridge_transactions_prepared{bus="Bus"} 1\n' in metrics
    assert 'busbridge_transaction_oldest_age_seconds{bus="Bus"} 2592' in metrics
    with logged_in(bridge, None) as client:
        ask(client, "commit", xid(1))
    assert (bridge.depth("Q"), bridge.json("status")["in_doubt"]) == (1, 0)


def test_a_step_forward_runs_out_no_time_out(stepped):
    bridge, step = stepped(top="limits: {handshake_seconds: 100, idle_seconds: 100}")
    with logged_in(bridge, None) as client, Client(bridge.port) as logging_in:
        link = client.attach(amqp.target("Q"))
        client.send(link, amqp.message())
        assert len(client.drain(client.attach(amqp.source("Q")))) == 1
        transaction = client.declare()
        client.send(link, amqp.message(), transaction)
        lasting = amqp.source("private:t")
        lasting.value[3] = 100
        client.detach(client.attach(lasting), closed=False)
        logging_in.mechanisms()

        step(600)
        client.commit(transaction)
        logging_in.write(amqp.plain("a", "b"))
        logging_in.open(container="late")
        assert len(bridge.json("subscription", "list")) == 1
        assert bridge.json("destination", "show", "Q")["in_flight"] == 1


def test_a_step_back_holds_up_no_time_out(stepped):
    bridge, step = stepped(top="limits: {transaction_seconds: 1}")
    with logged_in(bridge, None) as client:
        client.send(client.attach(amqp.target("Q")), amqp.message(), client.declare())
        lasting = amqp.source("private:t")
        lasting.value[3] = 1
        client.detach(client.attach(lasting), closed=False)
        step(-DAY)
        eventually(lambda: "transaction_seconds" in bridge.log())
        eventually(lambda: bridge.json("subscription", "list") == [])
