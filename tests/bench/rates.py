"""Workloads that compare busbridge's rate or latency with its peers'."""

from bench.brokers import ArtemisBroker, Busbridge, RabbitBroker
from bench.load import plan_for
from bench.rounds import TIME

WITH_RABBITMQ = (Busbridge, RabbitBroker)
# Over AMQP 1.0, RabbitMQ's queues have neither transactions nor selectors.
WITH_ARTEMIS = (Busbridge, ArtemisBroker)


def one_queue(kind=None, **plan):
    return lambda broker: plan_for(broker.queue(kind), **plan)


def selective(consumers):
    """One connection of consumers, each selecting its own share of one queue."""

    def define(broker):
        route = broker.queue()
        credit = max(10, 1000 // consumers)
        receivers = [
            route.sources[0] | {"selector": f"key = {key}", "key": key, "credit": credit}
            for key in range(consumers)
        ]
        receiving = {"port": route.port, "receivers": receivers}
        return {"connections": [receiving, route.sending(keys=consumers)]}

    return define


def durable(bench):
    """Durable 1 KiB, 1,000 in flight"""
    bench.compare(durable.__doc__, "5x quorum, 3x Artemis", one_queue())


def priorities(bench):
    """Durable 1 KiB, ten priorities"""
    define = one_queue("priority", sender={"priority": 0, "priorities": 10})
    bench.compare(priorities.__doc__, "15x priority queue, 3x Artemis", define)


def mixed(bench):
    """Durable 1 KiB, ten priorities, against quorum"""
    define = one_queue(sender={"priority": 0, "priorities": 10})
    bench.compare(mixed.__doc__, "3x quorum", define, WITH_RABBITMQ)


def one_at_a_time(bench):
    """Durable, one send at a time, 1 producer"""
    bench.compare(one_at_a_time.__doc__, "2.5x quorum", one_queue(sender={"window": 1}))


def one_at_a_time_32(bench):
    """Durable, one send at a time, 32 producers"""
    bench.compare(
        one_at_a_time_32.__doc__, "3x quorum", one_queue(producers=32, sender={"window": 1})
    )


def one_at_a_time_1000(bench):
    """Durable, one send at a time, 1,000 producers"""
    define = one_queue(producers=bench.scaled(1000), sender={"window": 1})
    bench.compare(one_at_a_time_1000.__doc__, "2x the better peer", define)


def presettled(bench):
    """Pre-settled, not durable, 100 B"""
    sender = {"size": 100, "durable": False, "settled": True}
    define = one_queue("classic", sender=sender, receiver={"settled": True})
    bench.compare(presettled.__doc__, "7x classic", define)


def sized(size):
    """Keeps about 16 MiB in flight, and at least 4 messages."""
    in_flight = max(4, min(1000, (16 << 20) // size))
    return {"sender": {"size": size}, "in_flight": in_flight, "lead": 4 * in_flight}


def sizes(bench):
    """Durable, from 4 KiB to 8 MiB"""
    for kib in (4, 16, 64, 256, 1024, 8192):
        size = f"{kib} KiB" if kib < 1024 else f"{kib // 1024} MiB"
        bench.compare(f"Durable {size}", "2x the better peer", one_queue(**sized(kib << 10)))


def fan_out(bench):
    """Durable fan-out to 10 subscriptions, publications"""
    bench.compare(fan_out.__doc__, "8x quorum", lambda b: plan_for(b.fan_out(10), lead=3000))


def large_fan_out(bench):
    """Durable 64 KiB fan-out to 10 subscriptions, publications"""
    plan = sized(64 << 10)
    bench.compare(
        large_fan_out.__doc__, "2x the better peer", lambda b: plan_for(b.fan_out(10), **plan)
    )


def latency(bench):
    """Median latency at 5,000 durable messages a second"""
    bench.compare(latency.__doc__, "3x quorum", one_queue(sender={"rate": 5000}), unit=TIME)


def slow_sync(bench):
    """Durable 1 KiB with 1 ms added to each sync"""

    def play(broker, plan):
        before = bench.syncs.count()
        with bench.syncs.slowed(0.001):
            result = bench.load(broker, plan)
        assert bench.syncs.count() > before, f"{broker.name} made no sync that could be slowed"
        return result

    bench.compare(slow_sync.__doc__, "4x quorum", one_queue(), play=play)


def transacted(bench):
    """Transactions of 100 sends, 1 producer"""
    bench.compare(transacted.__doc__, "", one_queue(sender={"transaction": 100}), WITH_ARTEMIS)


def selectors(bench):
    """10 selective consumers on one queue"""
    bench.compare(selectors.__doc__, "", selective(10), WITH_ARTEMIS)


def hop(bench):
    """Durable 1 KiB through one hop (RabbitMQ: a shovel)"""
    bench.compare(hop.__doc__, "3x shovel", lambda broker: plan_for(broker.hop()), WITH_RABBITMQ)


def large_hop(bench):
    """Durable 64 KiB through one hop (RabbitMQ: a shovel)"""
    plan = sized(64 << 10)
    bench.compare(
        large_hop.__doc__, "3x shovel", lambda b: plan_for(b.hop(), **plan), WITH_RABBITMQ
    )


def far_hop(bench):
    """One hop with a 50 ms round trip"""

    def define(broker):
        return plan_for(broker.hop(round_trip=0.05), lead=30000)

    bench.compare(far_hop.__doc__, "20,000/s", define, WITH_RABBITMQ)


def pull(bench):
    """Durable 1 KiB through a pull link"""
    bench.compare(pull.__doc__, "", lambda broker: plan_for(broker.pull()), [Busbridge])


def postgresql(bench):
    """Durable 1 KiB on PostgreSQL, whose CPU and memory count as ours"""

    def define(broker):
        if isinstance(broker, Busbridge):
            broker.use_postgres()
        return plan_for(broker.queue())

    bench.compare(postgresql.__doc__, "1x quorum", define, WITH_RABBITMQ)


WORKLOADS = [
    *(
        durable,
        priorities,
        mixed,
        one_at_a_time,
        one_at_a_time_32,
        one_at_a_time_1000,
        presettled,
        sizes,
        fan_out,
        large_fan_out,
        latency,
        slow_sync,
    ),
    *(transacted, selectors, hop, large_hop, far_hop, pull, postgresql),
]
