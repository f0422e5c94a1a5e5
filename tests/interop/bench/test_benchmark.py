"""The benchmark runs, and its load generator notices what it claims to."""

import os
import sys
import xml.etree.ElementTree as ET

import pytest
from bench.brokers import queue_route
from bench.load import drain, fill
from harness import ROOT
from linking import bus, receive, send

from peers.cache import run


def bench(tmp_path, *arguments):
    env = os.environ | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/system"}
    return run(
        sys.executable, "-m", "bench.main", "--smoke", "--data", tmp_path, *arguments, env=env
    )


def test_every_workload_runs(tmp_path):
    output = bench(tmp_path, "--brokers", "busbridge")
    assert output.count("\n## ") == 4


def test_the_peers_are_compared_and_drawn(tmp_path):
    output = bench(tmp_path, "slow-sync", "fan-out", "--chart", tmp_path / "chart.svg")
    assert "| Against RabbitMQ | Against Artemis |" in output
    bars = ET.parse(tmp_path / "chart.svg").findall("{*}rect[@rx]")
    assert len(bars) == 6


def flip_a_byte(messages):
    body = bytes(messages[1].body)
    messages[1].body = body[:-1] + bytes([body[-1] ^ 1])


def cut_short(messages):
    messages[1].body = bytes(messages[1].body)[:-1]


def lower_priority(messages):
    for message in messages:
        message.priority = 3


@pytest.mark.parametrize(
    ("tamper", "complaint"),
    [
        (lambda messages: messages.pop(1), "message 2 of stream 0 arrived where 1 was due"),
        (lambda messages: messages.insert(0, messages[0]), "message 0 .* where 1 was due"),
        (list.reverse, "message 3 .* where 0 was due"),
        (flip_a_byte, "a body was changed"),
        (cut_short, "a body was changed"),
        (lower_priority, "priority 4 arrived as 3"),
    ],
)
def test_the_generator_notices_tampering(make_bridge, tamper, complaint):
    bridge = make_bridge(bus("Bus", ["In", "Intact", "Tampered"]))
    fill(queue_route(bridge.port, "In"), 4)
    connection = bridge.connect()
    messages = receive(connection, "In", 4)
    send(connection, "Intact", *messages)
    tamper(messages)
    send(connection, "Tampered", *messages)

    assert drain(queue_route(bridge.port, "Intact"), 4)["messages"] == 4
    with pytest.raises(AssertionError, match=complaint):
        drain(queue_route(bridge.port, "Tampered"), len(messages))
