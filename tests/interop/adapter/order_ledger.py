"""Places orders in the shop while it and the bridge are killed, and then audits its database."""

import contextlib
import http.client
import itertools
import signal
import threading
import time
from dataclasses import dataclass, field

from harness import eventually

PLACERS, BATCH = 3, 10
STEPS = ("processed", "invoiced", "audited")


@dataclass
class Findings:
    """Each lists (step, order)."""

    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    never_ordered: list = field(default_factory=list)
    in_doubt: int = 0


@contextlib.contextmanager
def frozen(peer):
    process = peer.process
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def kill_when_prepared(server, bridge, victim, users=()):
    """With the server frozen, a branch that the bridge lists is prepared and not committed."""

    def strike():
        with frozen(server):
            found = {row["user"] for row in bridge.json("transaction", "list")}
            if caught := found and found.issuperset(users):
                victim.kill()
        return caught

    eventually(strike, "a moment with a prepared branch")


class OrderLedger:
    """Orders flow while it is entered."""

    def __init__(self, shop, bridge):
        self.shop, self.bridge = shop, bridge
        self.numbers = itertools.count(1, BATCH)
        self.confirmed = []
        self.done = threading.Event()
        self.placers = [threading.Thread(target=self.place) for _ in range(PLACERS)]
        shop.call("sql", "DELETE FROM events")

    def __enter__(self):
        for placer in self.placers:
            placer.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        for placer in self.placers:
            placer.join()

    def place(self):
        while not self.done.is_set():
            first = next(self.numbers)
            try:
                self.shop.call("place-many", first, first + BATCH)
                self.confirmed += range(first, first + BATCH)
            except (OSError, http.client.HTTPException):
                self.done.wait(0.2)

    def flow(self, orders):
        """Waits until that many more are confirmed, and the beans are at work."""
        goal, invoiced = len(self.confirmed) + orders, self.shop.count("invoiced")
        while (so_far := len(self.confirmed)) < goal:
            eventually(lambda: len(self.confirmed) > so_far, f"orders; see {self.shop.log_file}")
        self.shop.wait_for("invoiced", invoiced + 1)

    def in_doubt(self):
        return len(self.bridge.json("transaction", "list"))

    def kill_between_phases(self, victim):
        kill_when_prepared(self.shop, self.bridge, victim)
        victim.start()

    def kill_shop_while_the_bridge_is_slow(self):
        """The database has prepared, and the bridge has yet to read what the shop asked of it."""

        def strike():
            with frozen(self.bridge):
                time.sleep(0.3)  # The threads run until they need the bridge.
                if caught := self.shop.prepared():
                    self.shop.kill()
            return caught

        eventually(strike, "a moment with a prepared row")
        self.shop.start()

    def kill_at_once(self, victim):
        victim.kill()
        victim.start()

    def waiting(self):
        rows = self.bridge.json("destination", "list")
        return sum(
            row["depth"] for row in rows if row["name"] in ("NewOrders", "Invoices", "Events")
        )

    def findings(self):
        """After the orders have stopped."""
        while (left := self.waiting()) > 0:
            eventually(lambda: self.waiting() < left, f"the beans; see {self.shop.log_file}")
        with contextlib.suppress(AssertionError):
            eventually(lambda: self.in_doubt() + self.shop.prepared() + self.waiting() == 0)
        found = Findings(in_doubt=self.in_doubt() + self.shop.prepared())
        if found.in_doubt:
            return found
        events = self.shop.events()
        found.lost = [("ordered", n) for n in self.confirmed if n not in events["ordered"]]
        for step in STEPS:
            found.lost += [(step, n) for n in events["ordered"] if n not in events[step]]
            found.doubled += [(step, n) for n, times in events[step].items() if times > 1]
            found.never_ordered += [(step, n) for n in events[step] if n not in events["ordered"]]
        return found
