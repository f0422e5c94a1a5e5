"""Producers, unruly consumers, operators and kills at random, judged by a ledger.

For a soak: WORKLOAD_STEPS=5000 WORKLOAD_SEED=N pytest -s -k random_workload
"""

import os
import random
import re
import subprocess

import rawamqp as amqp
from consuming import ACCEPT, FAIL, REJECT, Consumer
from harness import PATIENCE, eventually
from ledger import Findings, Ledger, Producer, drain

STEPS = int(os.environ.get("WORKLOAD_STEPS", "120"))
SEED = int(os.environ.get("WORKLOAD_SEED", "1"))

DEAD = "_SYSTEM.Exception.Destination"
QUEUES = ["In", "Side", "Small", DEAD]
BUSES = """
- name: A
  queues:
    - {name: In, max_failed_deliveries: 2}
    - {name: Side, exception_destination: Small}
    - {name: Small, max_size: 16KiB}
  foreign_buses: [{name: B}]
- name: B
  queues: [{name: Remote}]
  foreign_buses: [{name: A}]
"""


class Workload:
    """Each public method is one kind of step. None may lose or double a message."""

    def __init__(self, bridge, ledger):
        self.bridge, self.ledger, self.dice = bridge, ledger, random.Random(SEED)

    def _take(self, consumer):
        """The transfers of up to 50 messages."""
        consumer.drain(consumer.handle, self.dice.randint(1, 50))
        return [got for got in consumer.skipped if got.code == amqp.TRANSFER]

    def _consumer(self):
        return Consumer(self.bridge.port, self.dice.choice(QUEUES), credit=0)

    def _settle(self, consumer, transfer, state):
        consumer.write(amqp.frame(amqp.DISPOSITION, [True, transfer.fields[1], None, True, state]))

    def _command(self, *words):
        """Some fail on a full target, which is part of the test."""
        command = [self.bridge.binary, *map(str, words), "--bus", "A", "-c", self.bridge.config]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=False
        )
        assert done.returncode == 0 or re.search("is full|already", done.stderr), done.stderr

    def consume(self):
        with self._consumer() as consumer:
            for transfer in self._take(consumer):
                outcome = self.dice.choice([ACCEPT, ACCEPT, FAIL, REJECT])
                self._settle(consumer, transfer, outcome)
                if outcome is ACCEPT:
                    self.ledger.arrived(transfer.payload)
            consumer.leave()

    def crash_a_consumer(self):
        with self._consumer() as consumer:
            self._take(consumer)

    def forward_in_a_transaction(self):
        with self._consumer() as consumer:
            transfers, transaction = self._take(consumer), consumer.begin()
            sender = consumer.attach(amqp.target(self.dice.choice(["Side", "Small"])))
            for transfer in transfers:
                state = amqp.Described(amqp.TRANSACTIONAL, [transaction, ACCEPT])
                self._settle(consumer, transfer, state)
                consumer.send(sender, transfer.payload, transaction)
            discharge = amqp.Described(amqp.DISCHARGE, [transaction, self.dice.random() < 0.3])
            consumer.transfer(consumer.coordinator, amqp.section(amqp.VALUE, discharge))
            if self.dice.random() < 0.2:
                self.kill()

    def move(self):
        source, target = (
            self.dice.choice(QUEUES),
            self.dice.choice(["In", "Small", "Remote?busName=B"]),
        )
        self._command("message", "move", source, "--to", target, "--limit", 40, "--force")

    def replay(self):
        self._command("message", "replay", "--force")

    def change_an_attribute(self):
        flag = self.dice.choice(["--strict-order", "--receive-exclusive"])
        value = self.dice.choice(["true", "false", "false"])
        self._command("destination", "update", "Side", flag, value)

    def apply_the_file(self):
        self.bridge.cli("config", "apply")

    def stop_or_start_the_link(self):
        self._command("link", self.dice.choice(["stop", "start"]), "B")

    def kill(self):
        self.bridge.kill()
        self.bridge.start()


def test_a_random_workload_loses_and_doubles_nothing(make_bridge):
    bridge = make_bridge(
        BUSES, top="limits: {cache_memory: 1MiB}", listeners=[{"bus": "A"}, {"bus": "B"}]
    )
    ledger = Ledger(SEED)
    workload = Workload(bridge, ledger)
    steps = [getattr(workload, name) for name in vars(Workload) if not name.startswith("_")]
    with Producer(ledger, [bridge.port], "In") as producer:
        for _ in range(STEPS):
            producer.allow(40)
            try:
                workload.dice.choice(steps)()
            except amqp.Refused as refused:  # The consumer before may not be known as lost yet.
                assert refused.condition == "amqp:resource-locked"
        producer.wait()

    bridge.cli("link", "start", "B", "--bus", "A")
    eventually(lambda: all(link["depth"] == 0 for link in bridge.json("link", "list")))

    def drained():
        for name in QUEUES:
            drain(ledger, bridge.port, name)
        drain(ledger, bridge.ports[1], "Remote")
        return bridge.json("status")["depth"] == 0

    eventually(drained)
    print(ledger)
    assert ledger.accepted > STEPS * 20
    assert ledger.findings()._replace(out_of_order=0) == Findings()
