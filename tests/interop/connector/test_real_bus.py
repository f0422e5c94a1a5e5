"""What the real service integration bus does, where busbridge follows it or imports from it."""

import pytest
from jms_application import JmsError
from liberty import LibertyBus

DESTINATIONS = """
    <fileStore logFileSize="50" fileStoreSize="2000"/>
    <queue id="Plain"/> <queue id="Deep"/> <queue id="Target"/>
    <queue id="Three" maxRedeliveryCount="3"/>
    <queue id="Blank" exceptionDestination=""/>
    <queue id="Strict" maintainStrictOrder="true"/>
    <queue id="Discard" failedDeliveryPolicy="DISCARD"/>
    <queue id="Keep" failedDeliveryPolicy="KEEP_TRYING" redeliveryInterval="1"/>
    <queue id="Closed" sendAllowed="false"/>
    <queue id="Withheld" receiveAllowed="false"/>
    <queue id="Weak" forceReliability="ReliablePersistent"/>
    <queue id="Misspelt" maxQueueDepth="1"/>
    <alias id="Reopened" targetDestination="Closed" sendAllowed="true"/>
    <alias id="Alias" targetDestination="Target"/>
    <alias id="Chain" targetDestination="Alias"/>
    <alias id="Bare"/>
"""

# A pattern, topics that it matches, and topics that it does not. "" is the root topic.
WILDCARDS = [
    ("A/B", ["A/B"], ["a/b"]),
    ("A", ["A"], ["A/B"]),
    ("", [""], ["A"]),
    (".", [""], ["A"]),
    ("*", ["A"], ["A/B", ""]),
    ("A/*", ["A/B"], ["A", "A/B/C"]),
    ("A/*/B", ["A/X/B"], ["A/B"]),
    ("A//.", ["A", "A/B/C"], ["AB"]),
    ("A//*", ["A/B/C"], ["A"]),
    ("A//B", ["A/B", "A/X/Y/B"], ["A/XB", "A/B/C"]),
    ("//A", ["A", "X/Y/A"], ["A/B"]),
    ("//*", ["A/B"], [""]),
    ("//*/B", ["A/B", "A/X/Y/B"], ["B"]),
    ("//.", ["", "A/B"], []),
    ("A/./B", ["A/B"], ["A/X/B"]),
    ("A.B", ["A.B"], ["A/B"]),
    ("A/#", ["A/#"], ["A/B"]),
    # The engine takes B as a substring here. busbridge matches whole levels only.
    ("A//B//C", ["A/X/B/Y/C", "A/XBX/C"], ["A/C"]),
]
INVALID_PATTERNS = ["/A", "A/", "A//", "//", "A///B", "A*", "*A", "A/.B", "A..B", "A:B"]


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    with LibertyBus(tmp_path_factory.mktemp("liberty"), DESTINATIONS) as liberty:
        yield liberty.application


def topic(name):
    return f"topic:topic://{name}?topicSpace=Default.Topic.Space"


@pytest.mark.parametrize(("pattern", "matched", "unmatched"), WILDCARDS)
def test_wildcards(bus, pattern, matched, unmatched):
    bus.call("listen", topic(pattern))
    for name in unmatched + matched:
        bus.send(topic(name), {"text": name})
    assert [message["text"] for message in bus.waiting(topic(pattern))] == matched
    bus.call("unlisten", topic(pattern))


@pytest.mark.parametrize("pattern", INVALID_PATTERNS)
def test_invalid_patterns(bus, pattern):
    with pytest.raises(JmsError, match="SIDiscriminatorSyntaxException"):
        bus.call("listen", topic(pattern))


@pytest.mark.parametrize("name", [*INVALID_PATTERNS, "A/*", "A//B", "A/./B", "."])
def test_invalid_published_topics(bus, name):
    with pytest.raises(JmsError, match="SIDiscriminatorSyntaxException"):
        bus.send(topic(name), {})


@pytest.mark.parametrize(
    ("queue", "attempts", "reasons"),
    [
        ("Plain", 5, ["35"]),
        ("Three", 3, ["35"]),
        ("Blank", 5, ["35"]),
        ("Strict", 5, ["35"]),
        ("Discard", 5, []),
    ],
)
def test_failed_deliveries(bus, queue, attempts, reasons):
    bus.send(f"queue:{queue}", {})
    assert bus.call("fail", f"queue:{queue}", count=attempts, wait_ms=60000) == attempts
    assert bus.waiting(f"queue:{queue}") == []
    dead = bus.waiting("queue:_SYSTEM.Exception.Destination")
    assert [message["properties"]["JMS_IBM_ExceptionReason"][1] for message in dead] == reasons


def test_keep_trying_never_gives_up(bus):
    bus.send("queue:Keep", {})
    assert bus.call("fail", "queue:Keep", count=7, wait_ms=60000) == 7


def test_a_queue_holds_50000_messages(bus):
    bus.produce("queue:Deep", 0, 50000, size=1)
    with pytest.raises(JmsError, match="CWSIK0025E"):
        bus.send("queue:Deep", {})


@pytest.mark.parametrize(
    ("queue", "code"),
    [
        ("Closed", "CWSIK0017E"),
        ("Reopened", "CWSIK0017E"),
        ("Chain", "CWSIK0017E"),
        ("Weak", "CWSIK0033E"),
        ("plain", "CWSIK0015E"),
    ],
)
def test_refused_sends(bus, queue, code):
    with pytest.raises(JmsError, match=code):
        bus.send(f"queue:{queue}", {})


@pytest.mark.parametrize(
    ("sent_to", "read_from", "count"),
    [
        ("Alias", "Target", 2),
        ("Bare", "Default.Queue", 2),
        ("Misspelt", "Misspelt", 2),
        ("Withheld", "Withheld", 0),
    ],
)
def test_where_messages_arrive(bus, sent_to, read_from, count):
    bus.send(f"queue:{sent_to}", {})
    bus.send(f"queue:{sent_to}", {})
    assert len(bus.waiting(f"queue:{read_from}")) == count
