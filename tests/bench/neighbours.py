"""How one client's small durable sends fare while another client is at its worst."""

import contextlib
import socket
import time

import rawamqp as amqp

from bench.brokers import Busbridge
from bench.load import background_load, drain, fill, plan_for
from bench.rounds import TIME

STALLED_CLIENTS = 12
LARGE = 16 << 20  # More than the sockets' buffers hold.
FRAME_PAYLOAD = 60_000


def connect(route, number):
    return amqp.Client(route.port).open(container=f"neighbour-{number}")


# Each neighbour prepares its queue, and returns what to do while the sends are timed.
# That is given an ExitStack, for the connections that must stay open.


def usual(bench, broker, route):
    """with no neighbour"""
    return lambda clients: None


def stalled_senders(bench, broker, route):
    """while 12 senders stall halfway through 16 MiB messages"""
    half = amqp.message(bytes(LARGE), durable=True)[: LARGE // 2]

    def act(clients):
        for number in range(bench.scaled(STALLED_CLIENTS)):
            client = clients.enter_context(connect(route, number))
            link = client.attach(amqp.target(route.target["address"]))
            for at in range(0, len(half), FRAME_PAYLOAD):
                client.write(amqp.transfer_frame(link, 0, half[at : at + FRAME_PAYLOAD], more=True))

    return act


def stalled_consumers(bench, broker, route):
    """while 12 consumers stall in 16 MiB messages"""
    count = bench.scaled(STALLED_CLIENTS)
    fill(route, count, size=LARGE, window=2)

    def act(clients):
        for number in range(count):
            client = clients.enter_context(connect(route, number))
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.credit(client.attach(amqp.source(route.target["address"])), 1)
            client.expect(amqp.TRANSFER)

    return act


def backlog_reader(bench, broker, route):
    """while a backlog of 300,000 x 1 KiB is read"""
    count = bench.scaled(300_000)
    fill(route, count)
    return lambda clients: drain(route, count)


def purge(bench, broker, route):
    """while a queue of 300,000 x 1 KiB is purged"""
    fill(route, bench.scaled(300_000))
    address = route.target["address"]
    return lambda clients: broker.node.cli("destination", "purge", address, "--force")


def bad_neighbours(bench):
    """Small durable sends beside stalled clients, a backlog's reader and a purge"""
    for broker in bench.chosen(Busbridge):
        for neighbour in (usual, stalled_senders, stalled_consumers, backlog_reader, purge):
            own, other = bench.prepare(broker, lambda broker: (broker.queue(), broker.queue()))
            with broker.awake():
                act = neighbour(bench, broker, other)
                plan = plan_for(own, sender={"rate": 1000})
                with contextlib.ExitStack() as clients, background_load(plan) as sends:
                    act(clients)
                    time.sleep(bench.options.seconds)  # The stall, or the reclaiming of space.
            target = "" if neighbour is usual else "at most 50 ms more"
            title = f"99th percentile of small durable sends {neighbour.__doc__}"
            bench.add_alone(title, target, TIME, sends["p99"])
            broker.reset()


WORKLOADS = [bad_neighbours]
