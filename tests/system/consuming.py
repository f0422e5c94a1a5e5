"""A consumer that speaks frames, so that it can crash, hang or acknowledge as a test says."""

from typing import NamedTuple

import rawamqp as amqp
from rawamqp import Described

ACCEPT = Described(amqp.ACCEPTED, [])
FAIL = Described(amqp.MODIFIED, [True])
REJECT = Described(amqp.REJECTED, [])


class Received(NamedTuple):
    id: int
    body: bytes
    delivery_count: int


def put(port: int, address: str, bodies, durable: bool = True) -> None:
    """Sends within its credit, and waits until all are accepted."""
    with amqp.Client(port).open() as client:
        client.write(amqp.attach_frame(0, amqp.target(address)))
        limit = answered = 0

        def read():
            nonlocal limit, answered
            got = client.read()
            assert got.code != amqp.DETACH, got
            if got.code == amqp.FLOW and got.fields[4] is not None:
                limit = (got.fields[5] or 0) + got.fields[6]
            elif got.code == amqp.DISPOSITION:
                assert got.fields[4].code == amqp.ACCEPTED, got
                answered += (got.fields[2] or got.fields[1]) - got.fields[1] + 1

        for body in bodies:
            while client.deliveries >= limit:
                read()
            client.transfer(0, amqp.message(body, durable=durable))
        while answered < client.deliveries:
            read()


def numbers(count: int) -> list[bytes]:
    return [b"%d" % number for number in range(count)]


class Consumer(amqp.Client):
    """Leaving its `with` block drops the socket, as a crash does."""

    def __init__(self, port: int, address: str, credit: int = 1000, **source):
        super().__init__(port)
        self.handle = self.open().attach(amqp.source(address, **source))
        self.coordinator = None
        self.credit(self.handle, credit)

    def next_transfer(self) -> amqp.Frame:
        while self.skipped:
            if (got := self.skipped.pop(0)).code == amqp.TRANSFER:
                return got
        return self.expect(amqp.TRANSFER)

    def receive(self) -> Received:
        frames = [self.next_transfer()]
        while frames[-1].fields[5]:
            frames.append(self.next_transfer())
        payload, sections, at = b"".join(got.payload for got in frames), {}, 0
        while at < len(payload):
            (code, value), at = amqp.decode(payload, at)
            sections[code] = value
        count = [*sections[amqp.HEADER], *[None] * 5][4]
        return Received(frames[0].fields[1], sections[amqp.DATA], count or 0)

    def settle(self, received: Received, outcome=ACCEPT, transaction=None) -> None:
        state = Described(amqp.TRANSACTIONAL, [transaction, outcome]) if transaction else outcome
        self.write(amqp.frame(amqp.DISPOSITION, [True, received.id, None, True, state]))

    def begin(self) -> bytes:
        """Like declare, but on one coordinator however often."""
        if self.coordinator is None:
            return self.declare()
        request = amqp.section(amqp.VALUE, Described(amqp.DECLARE, []))
        return self.send(self.coordinator, request).value[0]

    def leave(self) -> None:
        """Closes in order, after which its acknowledgements are safe."""
        self.write(amqp.frame(amqp.CLOSE, []))
        self.expect(amqp.CLOSE)
