"""Checks a bridge's history against its queues and a ledger that has ids."""

from collections import defaultdict

from .book import ACCEPTED, PAGE


def journeys(ledger, bridge):
    """The events of each message by its number, and the numbers that history says are waiting."""
    events, waiting = defaultdict(list), []
    for page in range(len(ledger) // PAGE + 1):
        answer = bridge.json("history", f"page-{page}", "--full")
        assert not answer["truncated"]
        for row in answer["events"]:
            events[int(row["message_id"].removeprefix("ledger-"))].append(row["event"])
        waiting += (int(row["message_id"].removeprefix("ledger-")) for row in answer["now"])
    return events, waiting


def check_history(ledger, bridge, ending, depth=0):
    """Each accepted message arrived once, and has either left once or is one of `depth` that wait.
    Returns the numbers that came here."""
    events, waiting = journeys(ledger, bridge)
    assert {n for n, outcome in enumerate(ledger.outcomes) if outcome == ACCEPTED} <= set(events)
    assert len(waiting) == depth
    waiting = set(waiting)
    for number, names in events.items():
        assert names == (["accepted"] if number in waiting else ["accepted", ending]), number
    return set(events)
