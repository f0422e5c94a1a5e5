"""Once only over two hops, judged by a ledger, while processes die and connections break.

For a soak: LEDGER_MESSAGES=1000000 LEDGER_KILLS=200 LEDGER_SEED=N pytest -s -k two_hops
"""

import os
import random
import time

import pytest
from ledger import Findings, Ledger, Producer, Proxy, drain
from ledger.history import check_history
from ledger.proxy import spoil_marks
from linking import EXCEPTIONS, bus, send, to, wait_depth, wait_link

MESSAGES = int(os.environ.get("LEDGER_MESSAGES", "24000"))
KILLS = int(os.environ.get("LEDGER_KILLS", "6"))
SEED = int(os.environ.get("LEDGER_SEED", "1"))


def wait_for_traffic(proxy, size):
    """So that a fault finds messages on their way. The link may be healing, so it gives up."""
    goal, deadline = proxy.forwarded + size, time.monotonic() + 1
    while proxy.forwarded < goal and time.monotonic() < deadline:
        time.sleep(0.001)


def break_connection(proxy, dice):
    fault = dice.choice(["cut", "stall", "deafen", "abandon"])
    if fault == "stall":
        proxy.stall(dice.uniform(0.02, 0.2))
    elif fault == "abandon":
        proxy.abandon(dice.uniform(0.1, 0.4))
    else:
        if fault == "deafen":
            proxy.deafen()
            time.sleep(0.02)
        proxy.cut()


def test_two_hops_lose_repeat_and_reorder_nothing(make_bridge):
    dice, ledger = random.Random(SEED), Ledger(SEED, ids=True)
    last = make_bridge(bus("C", ["Q"]))
    with Proxy(last.port) as second_hop:
        middle = make_bridge(bus("B", foreign=[to("C", second_hop)]))
        with Proxy(middle.port) as first_hop:
            routes = [to("B", first_hop), {"name": "C", "next_hop": "B"}]
            first = make_bridge(bus("A", foreign=routes))
            bridges, share = [first, middle, last], MESSAGES // (2 * KILLS)

            with Producer(ledger, [first.port], "queue://Q?busName=C") as producer:
                for round_ in range(2 * KILLS):
                    producer.allow(share)
                    proxy = dice.choice([first_hop, second_hop])
                    wait_for_traffic(proxy, dice.randrange(share * ledger.size))
                    if round_ % 2:
                        break_connection(proxy, dice)
                    else:
                        if round_ % (2 * len(bridges)) == 0:
                            dice.shuffle(bridges)
                        victim = bridges[round_ // 2 % len(bridges)]
                        victim.kill()
                        victim.start()
                    producer.wait()
            wait_link(first, "B", depth=0)
            wait_link(middle, "C", depth=0)

    drain(ledger, last.port, "Q")
    print(ledger)
    assert ledger.findings() == Findings()
    assert ledger.accepted > MESSAGES * 0.8
    for bridge in bridges:
        assert bridge.depth(EXCEPTIONS) == 0
        assert "restored" not in bridge.log()
        seen = check_history(ledger, bridge, "acknowledged" if bridge is last else "forwarded")
        assert seen == {number for number, count in enumerate(ledger.arrivals) if count}


@pytest.mark.parametrize("edit", [None, spoil_marks], ids=["marks", "no-marks"])
@pytest.mark.parametrize("fault", ["cut", "kill-sender", "kill-receiver"])
def test_lost_acceptances_repeat_only_without_marks(make_bridge, fault, edit):
    ledger = Ledger()
    remote = make_bridge(bus("B", ["Q", "Other"]))
    with Proxy(remote.port, edit) as proxy:
        local = make_bridge(bus("A", foreign=[to("B", proxy)]))
        with Producer(ledger, [local.port], "queue://Q?busName=B") as producer:
            producer.allow(1)
            producer.wait()
            wait_link(local, "B", depth=0)
            proxy.deafen()
            producer.allow(10)
            producer.wait()
        wait_depth(remote, "Q", 11)
        send(remote.connect(), "Other", "accepted only once all before it is committed")
        victim = {"kill-sender": local, "kill-receiver": remote}.get(fault)
        if victim:
            victim.kill()
            victim.start()
        proxy.cut()
        wait_link(local, "B", depth=0)

    drain(ledger, remote.port, "Q")
    found = ledger.findings()
    assert found._replace(duplicated=0) == Findings()
    assert (found.duplicated > 0) == (edit is not None)


def test_the_ledger_sees_each_kind_of_fault():
    ledger = Ledger()
    sent = [ledger.compose() for _ in range(40)]
    ledger.answered(0, 37, accepted=True)
    ledger.answered(38, 38, accepted=False)
    late = next(n for n in range(2, 38) if ledger.priorities[n] in ledger.priorities[n + 1 : 38])
    for number in [*(n for n in range(1, 39) if n != late), late, 1]:
        ledger.arrived(sent[number])
    ledger.arrived(sent[5][:-1] + b"?")
    assert ledger.findings() == Findings(1, 1, 1, 1, 1)
