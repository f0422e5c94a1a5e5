"""Workloads that hold busbridge against its own small case, or under a competing load."""

from dataclasses import replace
from functools import partial

from bench.brokers import Busbridge
from bench.load import background_load, peak_resident_bytes, plan_for, run_load
from bench.rates import one_queue, selective
from bench.rounds import BYTES, TIME, figure_of
from peers.cache import run


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def busy_queues(count, links_each, sender=None, **bounds):
    """A producer and a consumer on every queue, with `links_each` links on a connection."""

    def define(broker):
        routes = [broker.queue() for _ in range(count)]
        receivers = [route.sources[0] | {"credit": 100} for route in routes]
        senders = [route.target | (sender or {}) for route in routes]
        return bounds | {
            "connections": [
                {"port": broker.node.port, role: links}
                for role, every in (("receivers", receivers), ("senders", senders))
                for links in batches(every, links_each)
            ]
        }

    return define


def queues(bench):
    """10,000 queues: one of them busy, then all"""
    count = bench.scaled(10_000)

    def one_busy(broker):
        return plan_for([broker.queue() for _ in range(count)][count // 2])

    bench.grow("10,000 queues, one of them busy", "60%", one_queue(), one_busy)
    bench.grow("10,000 queues, all busy", "", one_queue(), busy_queues(count, 1000))


def connections(bench):
    """1,000 active connections"""
    for total, burst in ((1000, 1), (20_000, 1), (20_000, 40)):
        shape = {"in_flight": total, "lead": 30_000, "sender": {"burst": burst}}
        many = busy_queues(bench.scaled(500), 1, **shape)
        title = f"{connections.__doc__}, {total:,} in flight in all, {burst} to a write"
        bench.grow(title, "60%", one_queue(**shape), many)


def wildcards(bench):
    """100,000 wildcard subscriptions of which one matches"""

    def among(others):
        def define(broker):
            route = broker.fan_out(1)
            route.target = {"address": "topic://prices/eu/0/bid"}
            route.sources = [{"address": "dsub://prices/*/0/*"}]
            plan = plan_for(route)
            # No message has this key, so one that reached these would fail the run.
            idle = {"key": 1, "credit": 1}
            links = [{"address": f"topic://prices/*/{n + 1}/*", **idle} for n in range(others)]
            plan["connections"] += [
                {"port": route.port, "receivers": batch} for batch in batches(links, 500)
            ]
            return plan

        return define

    bench.grow(wildcards.__doc__, "60%", among(0), among(bench.scaled(99_999)))


def selectors_1000(bench):
    """1,000 selective consumers on one queue"""
    bench.grow(selectors_1000.__doc__, "50%", selective(1), selective(bench.scaled(1000)))


def tls(bench):
    """TLS"""
    files = {"certificate_file": str(bench.folder / "crt"), "key_file": str(bench.folder / "key")}
    request = "openssl req -x509 -nodes -newkey rsa:2048 -days 1 -subj /CN=localhost"
    request += " -addext subjectAltName=IP:127.0.0.1"
    run(*request.split(), "-out", files["certificate_file"], "-keyout", files["key_file"])

    def define(broker):
        broker.add_node(listeners=[files])
        transport = {"scheme": "amqps", "ca_file": files["certificate_file"]}
        return plan_for(replace(broker.queue(), transport=transport))

    bench.grow(tls.__doc__, "70%", one_queue(), define)


def websocket(bench):
    """WebSocket"""

    def define(broker):
        broker.add_node(listeners=[{"scheme": "ws"}])
        return plan_for(replace(broker.queue(), transport={"scheme": "ws"}))

    bench.grow(websocket.__doc__, "70%", one_queue(), define)


def mediations(bench):
    """Three mediation rules that test and change properties"""
    rules = [
        {"when": "key = 0", "set": {"checked": True}},
        {"set": {"region": "EU"}},
        {"when": "region = 'EU'", "remove": ["key"]},
    ]

    def define(broker):
        route = broker.queue()
        broker.buses[0]["queues"][-1]["mediations"] = rules
        return plan_for(route, sender={"keys": 1})

    bench.grow(mediations.__doc__, "75%", one_queue(sender={"keys": 1}), define)


def history(bench):
    """History on, against off"""

    def without(broker):
        broker.top = "history: {keep_days: 0}"
        return plan_for(broker.queue())

    bench.grow(history.__doc__, "90%", without, one_queue())


def transactions(bench):
    """Transactions of 100, 10 producers"""
    plain = one_queue(producers=10, sender={"window": 100})
    transacted = one_queue(producers=10, sender={"transaction": 100})
    bench.grow(transactions.__doc__, "70%", plain, transacted)


def urgent(bench):
    """Priority 9 behind a saturating priority 0 stream, locally and over a link"""
    for broker in bench.chosen(Busbridge):
        for where, define in (("locally", Busbridge.queue), ("over a link", Busbridge.hop)):
            route = bench.prepare(broker, define)
            plan = plan_for(route, sender={"priority": 0}, receiver={"credit": 100}, lead=100_000)
            plan["connections"].append(route.sending(priority=9, rate=200))
            (results,) = bench.alternate([(broker, plan)])
            title = f"Median latency of priority 9 behind saturating priority 0, {where}"
            bench.add_alone(title, "under 20 ms", TIME, figure_of(results, TIME).value)
            broker.reset()


def huge(bench):
    """100 MiB messages, and 1 GiB over a link, with small ones on other connections"""

    def define(broker, make_route):
        broker.top = "limits: {message_size: 2000MiB}"
        return make_route(broker), broker.queue()

    for broker in bench.chosen(Busbridge):
        for what, make_route, size, count, memory_target, latency_target in (
            ("100 MiB, two at a time", Busbridge.queue, 100 << 20, 6, "", ""),
            ("1 GiB over a link", Busbridge.hop, 1 << 30, 1, "under 64 MiB", "under 20 ms"),
        ):
            big, small = bench.prepare(broker, partial(define, make_route=make_route))
            sender = {"size": bench.scaled(size)}
            plan = plan_for(big, sender=sender, in_flight=2, lead=2, send=count)
            with broker.awake():
                with background_load(plan_for(small, sender={"rate": 1000})) as beside:
                    result = run_load(plan)
                memory = max(map(peak_resident_bytes, broker.pids()))
            for title, *row in (
                ("time for each message", "", TIME, result["seconds"] / result["messages"]),
                ("peak resident memory of a bridge", memory_target, BYTES, memory),
                ("median of small durable sends", "", TIME, beside["median"]),
                ("99th percentile of small durable sends", latency_target, TIME, beside["p99"]),
                ("longest of small durable sends", "", TIME, beside["longest"]),
            ):
                bench.add_alone(f"{what}: {title}", *row)
            broker.reset()


WORKLOADS = [
    queues,
    connections,
    wildcards,
    selectors_1000,
    tls,
    websocket,
    mediations,
    history,
    transactions,
    urgent,
    huge,
]
