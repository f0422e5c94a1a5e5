"""A frame-level AMQP 1.0 client, for saying what a well-behaved library would not.

Python values encode as the obvious AMQP type; an int is a uint. Decoding gives plain values.
"""

import itertools
import socket
import struct
from typing import Any, NamedTuple

from harness import PATIENCE

AMQP_HEADER, SASL_HEADER = b"AMQP\0\1\0\0", b"AMQP\3\1\0\0"
OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
ERROR, ACCEPTED, REJECTED, RELEASED, MODIFIED, SOURCE, TARGET = 0x1D, *range(0x24, 0x2A)
COORDINATOR, DECLARE, DISCHARGE, DECLARED, TRANSACTIONAL = range(0x30, 0x35)
MECHANISMS, SASL_INIT, CHALLENGE, RESPONSE, OUTCOME = range(0x40, 0x45)
HEADER, DELIVERY_ANNOTATIONS, ANNOTATIONS, PROPERTIES, APPLICATION, DATA = range(0x70, 0x76)
VALUE = 0x77
WINDOW = 2**31 - 1
_link_numbers = itertools.count()  # A second link of the same name would steal the first.


class Symbol(str):
    pass


class Raw(bytes):
    """Bytes that are already encoded."""


class Described(NamedTuple):
    code: Any
    value: Any


class Frame(NamedTuple):
    code: int
    fields: list  # Padded with None, so that every field can be indexed.
    payload: bytes
    size: int
    channel: int


class Refused(Exception):
    """The bridge closed the link, session or connection, or rejected a message."""

    def __init__(self, error):
        fields = error.value + [None] if error else (None, "", None)
        self.condition, self.description, self.info = fields[:3]
        super().__init__(f"{self.condition}: {self.description}")


def ubyte(number):
    return Raw(bytes([0x50, number]))


def symbols(*names):
    content = b"".join(bytes([len(name)]) + name.encode() for name in names)
    return Raw(bytes([0xE0, len(content) + 2, len(names), 0xA3]) + content)


def sized(code, content):
    if len(content) < 256:
        return bytes([code, len(content)]) + content
    return struct.pack(">BI", code + 0x10, len(content)) + content


def compound(code, items):
    content = b"".join(map(encode, items))
    if len(content) < 255:
        return bytes([code, len(content) + 1, len(items)]) + content
    return struct.pack(">BII", code + 0x10, len(content) + 4, len(items)) + content


def encode(value):
    match value:
        case None:
            return b"\x40"
        case bool():
            return b"\x41" if value else b"\x42"
        case int():
            return struct.pack(">BI", 0x70, value)
        case Raw():
            return value
        case bytes():
            return sized(0xA0, value)
        case str():
            return sized(0xA3 if isinstance(value, Symbol) else 0xA1, value.encode())
        case Described(code, inner):
            descriptor = bytes([0x53, code]) if isinstance(code, int) else encode(code)
            return b"\0" + descriptor + encode(inner)
        case dict():
            return compound(0xC1, [item for pair in value.items() for item in pair])
    return compound(0xC0, value)


def decode(data, at=0, code=None):
    """Returns a value and the offset after it. `code` is given for the items of an array."""
    if code is None:
        code, at = data[at], at + 1
    if code == 0:
        descriptor, at = decode(data, at)
        value, at = decode(data, at)
        return Described(descriptor, value), at
    width = (0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4)[(code >> 4) - 4]
    number, at = int.from_bytes(data[at : at + width], "big"), at + width
    if code < 0xA0:
        return {0x40: None, 0x41: True, 0x42: False, 0x45: []}.get(code, number), at
    end = at + number
    if code < 0xC0:
        return data[at:end] if code & 0xF == 0 else data[at:end].decode(errors="replace"), end
    count, at = int.from_bytes(data[at : at + width], "big"), at + width
    shared, at = (data[at], at + 1) if code >= 0xE0 else (None, at)
    items = []
    for _ in range(count):
        item, at = decode(data, at, shared)
        items.append(item)
    return dict(zip(items[::2], items[1::2])) if code & 0xF == 1 else items, end


def frame(code, fields, payload=b"", channel=0):
    body = encode(Described(code, fields)) + payload
    return struct.pack(">IBBH", len(body) + 8, 2, code >= MECHANISMS, channel) + body


def section(code, value):
    return encode(Described(code, value))


def message(body=b"x", to=None, user_id=None, durable=False):
    return (
        section(HEADER, [durable]) + section(PROPERTIES, [None, user_id, to]) + section(DATA, body)
    )


def plain(user, password):
    return frame(SASL_INIT, [Symbol("PLAIN"), f"\0{user}\0{password}".encode()])


def open_frame(container="raw", hostname=None, properties=None, max_frame=None):
    return frame(OPEN, [container, hostname, max_frame, *[None] * 6, properties])


def begin_frame(channel=0, handle_max=None):
    return frame(BEGIN, [None, 0, WINDOW, WINDOW, handle_max], channel=channel)


def source(address, durable=False, dynamic=False, browse=False, selector=None, capability=None):
    kind = Symbol("apache.org:selector-filter:string")
    filters = selector and {Symbol("jms-selector"): Described(kind, selector)}
    expiry = Symbol("never" if durable else "link-detach")
    mode = Symbol("copy") if browse else None
    fields = [address, 2 * durable, expiry, 0, dynamic, None, mode, filters, None, None]
    return Described(SOURCE, [*fields, capability and Symbol(capability)])


def target(address, dynamic=False):
    return Described(TARGET, [address, None, None, None, dynamic])


def attach_frame(handle, terminus, name=None, outcomes=None, max_size=None, channel=0):
    """Attaches a receiver to a source, and a sender to anything else."""
    receives = terminus.code == SOURCE
    own = Described(SOURCE, [*[None] * 9, outcomes and symbols(*outcomes)])
    ends = [terminus, target(None)] if receives else [own, terminus]
    name = name or f"link-{next(_link_numbers)}"
    fields = [name, handle, receives, None, None, *ends, None, None, 0]
    size = max_size and Raw(struct.pack(">BQ", 0x80, max_size))
    return frame(ATTACH, [*fields, size], channel=channel)


def transfer_frame(handle, number, payload, settled=False, more=False, state=None):
    tag = struct.pack(">I", number)
    return frame(TRANSFER, [handle, number, tag, 0, settled, more, None, state], payload)


class Client:
    """One connection with one session. `tls` is an ssl.SSLContext."""

    def __init__(self, port, tls=None, bind=None):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, bind and (bind, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.input = self.socket.makefile("rb")
        self.handles = self.deliveries = 0
        self.skipped = []  # Frames that `expect` passed over.

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.close()

    def close(self):
        self.input.close()
        self.socket.close()

    def write(self, *parts):
        self.socket.sendall(b"".join(parts))

    def take(self, size):
        data = self.input.read(size)
        if len(data) < size:
            raise EOFError("the bridge closed the socket")
        return data

    def read(self):
        """The next frame, past protocol headers and heartbeats."""
        while True:
            head = self.take(8)
            if head in (AMQP_HEADER, SASL_HEADER):
                continue
            if body := self.take(int.from_bytes(head[:4], "big") - 8):
                (code, fields), end = decode(body)
                return Frame(code, fields + [None] * 14, body[end:], len(body) + 8, head[7])

    def expect(self, code):
        """The next frame of this kind. Raises Refused if something is closed first."""
        while (got := self.read()).code != code:
            if got.code in (DETACH, END, CLOSE):
                raise Refused(got.fields[2 if got.code == DETACH else 0])
            self.skipped.append(got)
        return got

    def refusal(self):
        """Reads until something is closed, and returns why."""
        try:
            self.expect(None)
        except Refused as refused:
            return refused
        raise AssertionError("a frame without a code")

    def wait_closed(self):
        """Returns whatever arrives before the bridge closes the socket."""
        try:
            return self.input.read()
        except ConnectionResetError:
            return b""

    def mechanisms(self):
        self.write(SASL_HEADER)
        return self.expect(MECHANISMS).fields[0]

    def login(self, user, password):
        """Returns the SASL outcome: 0 is success."""
        self.write(SASL_HEADER, plain(user, password))
        return self.expect(OUTCOME).fields[0]

    def open(self, handle_max=None, **options):
        self.write(AMQP_HEADER, open_frame(**options), begin_frame(handle_max=handle_max))
        self.expect(BEGIN)
        return self

    def attach(self, terminus, name=None, **options):
        """Returns the handle; a sender then has credit. `answer` is the bridge's terminus."""
        handle, self.handles = self.handles, self.handles + 1
        self.write(attach_frame(handle, terminus, name, **options))
        self.answer = self.expect(ATTACH).fields[5 if terminus.code == SOURCE else 6]
        if self.answer is None:
            refused = self.refusal()
            self.write(frame(DETACH, [handle, True]))
            raise refused
        if terminus.code != SOURCE:
            self.expect(FLOW)
        return handle

    def detach(self, handle, closed=True):
        self.write(frame(DETACH, [handle, closed]))
        return self.expect(DETACH)

    def credit(self, handle, count, delivered=0, drain=False, echo=False):
        session = [0, WINDOW, self.deliveries, WINDOW]
        self.write(frame(FLOW, [*session, handle, delivered, count, None, drain, echo]))

    def transfer(self, handle, payload, chunk=60000, **options):
        """Writes one delivery, whatever the credit, and does not wait."""
        for at in range(0, max(len(payload), 1), chunk):
            part, more = payload[at : at + chunk], at + chunk < len(payload)
            self.write(transfer_frame(handle, self.deliveries, part, more=more, **options))
        self.deliveries += 1

    def send(self, handle, payload, transaction=None):
        """Returns the outcome, or raises Refused."""
        state = transaction and Described(TRANSACTIONAL, [transaction])
        self.transfer(handle, payload, state=state)
        outcome = self.expect(DISPOSITION).fields[4]
        if outcome.code == TRANSACTIONAL:
            outcome = outcome.value[1]
        if outcome.code == REJECTED:
            raise Refused(outcome.value[0])
        return outcome

    def drain(self, handle, count=1000):
        """The payloads that a new receiver can get now, left unsettled."""
        self.skipped.clear()
        self.credit(handle, count, drain=True)
        while self.expect(FLOW).fields[6] != 0:
            pass
        return [got.payload for got in self.skipped if got.code == TRANSFER]

    def declare(self):
        """Starts a transaction, and returns its id."""
        self.coordinator = self.attach(Described(COORDINATOR, []))
        return self.send(self.coordinator, section(VALUE, Described(DECLARE, []))).value[0]

    def commit(self, transaction):
        self.send(self.coordinator, section(VALUE, Described(DISCHARGE, [transaction, False])))
