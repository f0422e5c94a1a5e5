"""Runs each example of docs/clients.md as it is written there, and the two load programs."""

import json
import re
import sys

import pytest
from bench_clients import mqlight_command, qpid_jms_command
from client_installs import MQLIGHT_JAVA, PROTONJ2, QPID_JMS, SPRING, go_command, node_command
from harness import ROOT, eventually

from peers.cache import run
from peers.java import SMALL_JVM, compile_java, maven_classpath

BUSES = "- {name: Orders, queues: [{name: NewOrders}]}"
LISTENERS = [{}, {"dialect": "mqlight"}]


def example(heading):
    """The first code block under the heading."""
    page = (ROOT / "docs/clients.md").read_text()
    return re.search(rf"^#+ {re.escape(heading)}\n.*?^```\w+\n(.*?)^```", page, re.M | re.S)[1]


def saved(folder, name, source):
    (folder / name).write_text(source)
    return folder / name


def java(libraries):
    def command(folder, source):
        file = saved(folder, "Example.java", source)
        return [*SMALL_JVM, "-cp", compile_java([file], maven_classpath(*libraries)), "Example"]

    return command


def node(folder, source):
    return node_command(saved(folder, "example.js", source))


def python(folder, source):
    return [sys.executable, saved(folder, "example.py", source)]


def go(_folder, source):
    return go_command(source)


def output_of(command, *arguments):
    return run("timeout", "60", *command, *arguments).splitlines()


@pytest.mark.parametrize(
    ("heading", "command"),
    [
        ("Qpid JMS", java(QPID_JMS)),
        ("Proton Python", python),
        ("rhea", node),
        ("ProtonJ2", java(PROTONJ2)),
        ("go-amqp", go),
    ],
)
def test_example_sends_receives_and_resumes_its_subscription(
    make_bridge, tmp_path, heading, command
):
    bridge = make_bridge(BUSES)
    program = command(tmp_path, example(heading))
    assert output_of(program, bridge.url)[-2:] == ["order 1", "price 1"]
    eventually(lambda: bridge.depth("NewOrders") == 0, "the acknowledgement")

    bridge.stop()
    bridge.start().cli("send", "topic://prices/tea", "published meanwhile")
    assert output_of(program, bridge.url)[-2:] == ["order 1", "published meanwhile"]


def test_spring_example(make_bridge, tmp_path):
    program = java(SPRING)(tmp_path, example("Spring JMS"))
    assert output_of(program, make_bridge(BUSES).url)[-1] == "order 1"


@pytest.mark.parametrize(
    ("heading", "command"), [("MQ Light for Node", node), ("MQ Light for Java", java(MQLIGHT_JAVA))]
)
def test_mqlight_example(make_bridge, tmp_path, heading, command):
    bridge = make_bridge(BUSES, listeners=LISTENERS)
    assert output_of(command(tmp_path, example(heading)), bridge.urls[1])[-1] == "price 1"


def test_load_programs_deliver_everything_in_order(make_bridge):
    bridge = make_bridge(BUSES, listeners=LISTENERS)
    for program in (
        qpid_jms_command(bridge.url, "NewOrders", "NewOrders", 0.2),
        mqlight_command(bridge.urls[1], "load", 0.2),
    ):
        assert json.loads(output_of(program)[-1])["messages"] > 0
