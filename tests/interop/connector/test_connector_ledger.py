"""Nothing is lost, doubled or reordered while the connector, the bridge and the provider die.

CONNECTOR_MESSAGES sets the count in each direction, and CONNECTOR_ROUNDS how often each is killed.
"""

import contextlib
import functools
import os
import random

import pytest
from connectors import EXCEPTIONS, link, link_settings, wait_until_linked
from harness import eventually
from numbered import receive_numbered, send_numbered
from providers import PROVIDERS

MESSAGES = int(os.environ.get("CONNECTOR_MESSAGES", "4500"))
ROUNDS = int(os.environ.get("CONNECTOR_ROUNDS", "1"))
PRIORITIES = (4, 0, 9)
BUSES = """
- name: Orders
  queues: [{name: FromLegacy}]
  foreign_buses:
    - {name: Legacy, kind: jms, pull: [{from: Out, to: FromLegacy}]}
"""


def check(numbers, total):
    lost, doubled = total - len(set(numbers)), len(numbers) - len(set(numbers))
    assert (lost, doubled) == (0, 0)
    for level in range(len(PRIORITIES)):
        stream = [number for number in numbers if number % len(PRIORITIES) == level]
        assert stream == sorted(stream)


def reach(measure, goal, what):
    """Waits for as long as the measure keeps rising."""
    while (seen := measure()) < goal:
        eventually(lambda: measure() > seen, what)


@pytest.mark.parametrize("name", PROVIDERS)
def test_ledger(name, make_bridge, tmp_path):
    bridge = make_bridge(BUSES)
    pulled = functools.partial(bridge.depth, "FromLegacy")

    def moved():
        """Rises with each message that crosses, either way."""
        return pulled() - link(bridge)["depth"]

    with contextlib.ExitStack() as stack:
        provider = PROVIDERS[name](tmp_path / "provider", {"In": None, "Out": None})
        jms = stack.enter_context(provider).application
        connector = provider.connector(tmp_path / "connector", link_settings(bridge))
        stack.enter_context(connector)
        victims = [connector, bridge, provider.server] * ROUNDS
        share = -(-MESSAGES // len(victims))
        chance = random.Random(5)

        for step, victim in enumerate(victims):
            # Both backlogs are loaded behind a stopped link, so the kill meets them in flight.
            bridge.cli("link", "stop", "Legacy")
            send_numbered(bridge, "In?busName=Legacy", step * share, share, PRIORITIES)
            jms.produce("queue:Out", step * share, share, priorities=PRIORITIES)
            goal = moved() + chance.randrange(1, share // 2)
            bridge.cli("link", "start", "Legacy")
            reach(moved, goal, "traffic")
            victim.kill()
            if victim is provider.server:
                eventually(
                    lambda: "JMS provider" in (link(bridge)["last_error"] or ""), "the error"
                )
            left = (step + 1) * share - pulled(), link(bridge)["depth"]
            print(f"killed {type(victim).__name__} with {left} left to pull and push")
            victim.start()
            wait_until_linked(bridge)

        total = share * len(victims)
        reach(lambda: -link(bridge)["depth"], 0, "the transmission queue to drain")
        # Behind everything of its own priority, and so behind every repeat.
        jms.produce("queue:Out", total, 1, priorities=(0,))
        reach(pulled, total + 1, "the pull to drain")
        arrived = receive_numbered(bridge, "FromLegacy", until=total)
        assert bridge.depth("FromLegacy") == 0
        check(arrived[:-1], total)
        check(jms.drain("queue:In", total) + jms.drain("queue:In", total, wait_ms=0), total)
        assert jms.depth(f"queue:{EXCEPTIONS}") == 0
