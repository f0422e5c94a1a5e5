"""One client or queue does its worst, and the others go on."""

import contextlib

import rawamqp as amqp
from consuming import REJECT, Consumer, numbers, put
from harness import eventually
from messaging import rejection, sender
from proton import Message
from web import Web

DEAD = "_SYSTEM.Exception.Destination"
BUSES = """
- name: A
  queues:
    - {name: Q}
    - {name: Other}
    - {name: Bounded, max_size: 10KiB}
"""


def commits(bridge):
    return bridge.json("status")["store"]["commits"]


def test_max_size_holds_across_a_restart_and_frees_up(make_bridge):
    bridge = make_bridge(BUSES)
    put(bridge.port, "Bounded", [b"x" * 4000, b"x" * 3000, b"x" * 3000])
    held = bridge.json("destination", "show", "Bounded")["bytes"]
    assert 10000 < held <= 10240
    bridge.kill()
    assert bridge.start().json("destination", "show", "Bounded")["bytes"] == held

    link = sender(bridge.connect(), "Bounded")
    assert "is full: its max_size" in rejection(link, Message(b"x" * 1000)).description
    assert "queue 'Bounded' on bus 'A' is full at 3" in bridge.json("status")["problems"]
    with Consumer(bridge.port, "Bounded", credit=1) as consumer:
        consumer.settle(consumer.receive())
        consumer.leave()
    put(bridge.port, "Bounded", [b"x" * 4000])


def test_a_burst_of_dead_letters_takes_many_small_commits(make_bridge):
    bridge = make_bridge(BUSES, top="limits: {buffer_memory: 1MiB}")
    count, size = 200, 100_000
    put(bridge.port, "Q", [b"x" * size] * count)
    with Consumer(bridge.port, "Q") as consumer:
        last = [consumer.receive() for _ in range(count)][-1]
        before = commits(bridge)
        consumer.write(amqp.frame(amqp.DISPOSITION, [True, 0, last.id, True, REJECT]))
        consumer.leave()
    eventually(lambda: bridge.depth(DEAD) == count)
    assert commits(bridge) - before >= count * size // (1 << 19)


def test_the_largest_transaction_gives_way_when_memory_runs_short(make_bridge):
    bridge = make_bridge(BUSES, top="limits: {total_memory: 16MiB, buffer_memory: 1MiB}")
    payload, refusals = amqp.message(b"x" * 50_000, durable=True), []
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(amqp.Client(bridge.port).open()) for _ in range(3)]
        jobs = [(client, client.declare(), client.attach(amqp.target("Q"))) for client in clients]
        for _ in range(200):
            for job in list(jobs):
                client, transaction, handle = job
                try:
                    client.send(handle, payload, transaction)
                except amqp.Refused as refused:
                    refusals.append(refused.description)
                    jobs.remove(job)
        ((client, transaction, _),) = jobs
        client.commit(transaction)
    assert len(refusals) == 2 and all("limits.total_memory" in text for text in refusals)
    assert bridge.depth("Q") == 200


def test_a_stalled_subscriber_is_ended_before_producers_must_wait(make_bridge):
    bridge = make_bridge(BUSES, top="limits: {total_memory: 8MiB, cache_memory: 1MiB}")
    with Consumer(bridge.port, "topic://ticks", credit=0) as stalled:
        put(bridge.port, "topic://ticks", [b"x"] * 70_000, durable=False)
        assert "is not durable, and its subscriber fell" in stalled.refusal().description
    assert bridge.json("subscription", "list") == []


def test_a_forgotten_queue_makes_no_other_traffic_sync(make_bridge):
    bridge = make_bridge(BUSES, top="limits: {cache_memory: 1MiB}")
    put(bridge.port, "Other", [b"x" * 1000] * 2000, durable=False)
    before = commits(bridge)
    with Consumer(bridge.port, "Q") as client:
        handle = client.attach(amqp.target("Q"))
        for _ in range(100):
            client.send(handle, amqp.message(b"x" * 1000))
            client.settle(client.receive())
    assert commits(bridge) == before


def test_a_hung_owner_of_a_group_holds_up_no_other_group(make_bridge):
    bridge = make_bridge(BUSES)
    stuck = amqp.section(amqp.PROPERTIES, [*[None] * 10, "stuck"]) + amqp.section(amqp.DATA, b"")
    with Consumer(bridge.port, "Q", credit=1) as hung:
        handle = hung.attach(amqp.target("Q"))
        for _ in range(4200):
            hung.send(handle, stuck)
        with Consumer(bridge.port, "Q") as healthy:
            put(bridge.port, "Q", numbers(10))
            assert [healthy.receive().body for _ in range(10)] == numbers(10)
            (problem,) = bridge.json("status")["problems"]
            assert "does not keep up with its message groups" in problem


def test_status_the_log_and_a_metric_name_who_fills_the_memory(make_bridge):
    web = Web()
    top = f"{web.setting}\nlimits: {{cache_memory: 64MiB, total_memory: %s}}"
    bridge = make_bridge(BUSES, top=top % "1GiB")
    put(bridge.port, "Other", [b"x" * 50_000] * 10, durable=False)
    put(bridge.port, "Q", [b"x" * 50_000] * 400, durable=False)
    bridge.configure(BUSES, top.replace("64MiB", "1MiB") % "16MiB")
    bridge.cli("config", "apply")

    notice = "(limits.total_memory), so producers wait; queue 'Q' on bus 'A' holds the most"
    status = bridge.json("status")
    assert status["producers_wait_for"] == "memory" and notice in status["problems"][0]
    eventually(lambda: notice in bridge.log())
    metrics = web.get("/metrics").text
    assert 'busbridge_producers_waiting{cause="memory"} 1\n' in metrics
    assert (
        """busbridge_biggest_holder_bytes{bus="A",cause="memory",holder="queue 'Q'"}""" in metrics
    )

    bridge.cli("destination", "purge", "Q", "--force")
    assert bridge.json("status")["producers_wait_for"] is None
