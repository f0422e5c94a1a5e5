"""What was sent, what the bridge answered, and what arrived."""

import random
from typing import NamedTuple

from rawamqp import DATA, HEADER, PROPERTIES, decode, section, ubyte

UNKNOWN, ACCEPTED, REFUSED = range(3)
PAGE = 4000  # With ids, so many messages share a correlation id.


class Findings(NamedTuple):
    """`Findings()` is a clean result."""

    lost: int = 0  # Accepted, and never arrived.
    duplicated: int = 0
    out_of_order: int = 0  # Arrived after a later message of its priority.
    refused_but_arrived: int = 0
    damaged: int = 0  # Arrived with another body or priority than any that was sent.


class Ledger:
    """Messages are numbered from 0, durable, and of random priority. None is sent twice, so one
    whose answer was lost stays unknown, and may arrive once or not at all."""

    def __init__(self, seed=0, size=100, ids=False):
        self.random = random.Random(seed)
        self.size, self.ids = size, ids
        self.outcomes, self.priorities, self.arrivals = bytearray(), bytearray(), bytearray()
        self.arrived_priorities = bytearray()
        self.latest = [-1] * 10
        self.out_of_order = self.damaged = 0
        self.headers = [section(HEADER, [True, ubyte(priority)]) for priority in range(10)]

    def __len__(self):
        return len(self.outcomes)

    def body(self, number):
        return number.to_bytes(8, "big") * (self.size // 8)

    def compose(self):
        """Enters the next message, and returns it encoded."""
        priority = self.random.randrange(10)
        self.priorities.append(priority)
        self.arrivals.append(0)
        self.outcomes.append(UNKNOWN)
        number = len(self) - 1
        ids = [f"ledger-{number}", None, None, None, None, f"page-{number // PAGE}"]
        properties = section(PROPERTIES, ids) if self.ids else b""
        return self.headers[priority] + properties + section(DATA, self.body(number))

    def answered(self, first, last, accepted):
        self.outcomes[first : last + 1] = bytes([ACCEPTED if accepted else REFUSED]) * (
            last + 1 - first
        )

    def arrived(self, encoded):
        sections, at = {}, 0
        while at < len(encoded):
            (code, value), at = decode(encoded, at)
            sections[code] = value
        priority = [*sections.get(HEADER, []), None, None][1]
        priority = 4 if priority is None else priority
        body = sections.get(DATA, b"")
        number = int.from_bytes(body[:8], "big")

        if number >= len(self) or (body, priority) != (self.body(number), self.priorities[number]):
            self.damaged += 1
            return
        self.arrived_priorities.append(priority)
        if not self.arrivals[number]:
            self.out_of_order += number < self.latest[priority]
            self.latest[priority] = max(self.latest[priority], number)
        self.arrivals[number] = min(self.arrivals[number] + 1, 255)

    @property
    def accepted(self):
        return self.outcomes.count(ACCEPTED)

    def findings(self):
        rows = list(zip(self.outcomes, self.arrivals))
        return Findings(
            lost=sum(outcome == ACCEPTED and not count for outcome, count in rows),
            duplicated=sum(count - 1 for count in self.arrivals if count),
            out_of_order=self.out_of_order,
            refused_but_arrived=sum(outcome == REFUSED and count > 0 for outcome, count in rows),
            damaged=self.damaged,
        )

    def __str__(self):
        counts = (self.outcomes.count(outcome) for outcome in (ACCEPTED, REFUSED, UNKNOWN))
        return "{} accepted, {} refused, {} unknown: {}".format(*counts, self.findings())
