"""Stand-ins for brokers that cannot run in tests. Each enforces its product's documented rules,
and notes whatever breaks one in `violations`."""

import contextlib
import re
import socket
import threading
import uuid
from collections import deque

import rawamqp as amqp
from harness import free_port
from proton import Message
from rawamqp import Described, Symbol

ACCEPTED, RELEASED = Described(amqp.ACCEPTED, []), Described(amqp.RELEASED, [])


class Refusal(Exception):
    """A detach. Its arguments are a condition and a description."""


class EndSession(Refusal):
    pass


class CloseConnection(Refusal):
    pass


class CutConnection(Refusal):
    pass


def error(condition, description):
    return Described(amqp.ERROR, [Symbol(condition), description])


def rejected(condition, description, **info):
    why = error(condition, description)
    why.value.append({Symbol(key): value for key, value in info.items()} or None)
    return Described(amqp.REJECTED, [why])


def decoded(payload):
    message = Message()
    message.decode(payload)
    return message


def field(terminus, index):
    return [*terminus.value, *[None] * 11][index]


def capabilities(terminus):
    found = field(terminus, 10 if terminus.code == amqp.SOURCE else 6) or []
    return [found] if isinstance(found, str) else found


class Link:
    def __init__(self, channel, handle, node, sends):
        self.channel, self.handle, self.node, self.sends = channel, handle, node, sends
        self.count = self.limit = 0
        self.parts, self.first = [], None
        self.unsettled = {}


class Peer(amqp.Client):
    """The broker's end of one connection."""

    def __init__(self, broker, accepted):
        self.broker, self.socket, self.input = broker, accepted, accepted.makefile("rb")
        self.links, self.next_ids, self.begun = {}, {}, 0

    def say(self, channel, code, fields, payload=b""):
        self.write(amqp.frame(code, fields, payload, channel))

    def serve(self):
        self.broker.require(self.take(8) == amqp.SASL_HEADER, "SASL comes first")
        mechanism = amqp.frame(amqp.MECHANISMS, [Symbol("PLAIN")])
        self.write(amqp.SASL_HEADER, mechanism)
        known = self.read().fields[1] == "\0{}\0{}".format(*self.broker.LOGIN).encode()
        self.write(amqp.frame(amqp.OUTCOME, [amqp.ubyte(0 if known else 1)]))
        if not known:
            return
        self.take(8)
        self.write(amqp.AMQP_HEADER)
        names = ["open", "begin", "attach", "flow", "transfer", "disposition", "detach", "end"]
        while True:
            head = self.take(8)
            if body := self.take(int.from_bytes(head[:4], "big") - 8):
                (code, fields), end = amqp.decode(body)
                if code == amqp.CLOSE:
                    return self.say(0, amqp.CLOSE, [])
                with self.broker.lock:
                    handler = getattr(self, f"on_{names[code - amqp.OPEN]}")
                    handler(int.from_bytes(head[6:], "big"), fields + [None] * 14, body[end:])
                    self.broker.deliver()

    def on_open(self, channel, fields, _):
        self.container = fields[0]
        self.broker.check_open(*fields[:2])
        self.say(0, amqp.OPEN, ["mock", None, 65536])

    def on_begin(self, channel, fields, _):
        self.begun += 1
        self.broker.require(self.begun <= self.broker.SESSIONS, "too many sessions")
        self.next_ids[channel] = 0
        own = amqp.Raw(b"\x60" + channel.to_bytes(2, "big"))
        self.say(channel, amqp.BEGIN, [own, 0, amqp.WINDOW, amqp.WINDOW])

    def on_end(self, channel, fields, _):
        pass

    def on_attach(self, channel, fields, _):
        name, handle, sends = fields[:3]
        terminus = fields[5 if sends else 6]
        self.broker.require(fields[3] != 1, "deliveries must be unsettled")
        answer = [name, handle, not sends, None, None, None, None, None, None, 0]
        try:
            dynamic = sends and field(terminus, 4)
            node = (
                self.broker.temporary()
                if dynamic
                else self.broker.resolve(self.container, name, terminus)
            )
        except Refusal as refusal:
            self.say(channel, amqp.ATTACH, answer)
            return self.say(channel, amqp.DETACH, [handle, True, error(*refusal.args)])
        address = node if dynamic else field(terminus, 0)
        answer[5:7] = amqp.source(address), amqp.target(address)
        size = self.broker.STATED_SIZE
        self.say(channel, amqp.ATTACH, [*answer, size and amqp.Raw(b"\x80" + size.to_bytes(8))])
        self.links[channel, handle] = Link(channel, handle, node, sends)
        if not sends:
            self.say(channel, amqp.FLOW, [None, amqp.WINDOW, 0, amqp.WINDOW, handle, 0, 100_000])

    def on_flow(self, channel, fields, _):
        if link := self.links.get((channel, fields[4])):
            link.limit = (fields[5] or 0) + fields[6]

    def on_transfer(self, channel, fields, payload):
        if not (link := self.links.get((channel, fields[0]))):
            return
        link.first = fields[1] if not link.parts else link.first
        link.parts.append(payload)
        if fields[5]:
            return
        message, link.parts = b"".join(link.parts), []
        try:
            outcome = self.broker.take(link.node, message)
        except Refusal as refusal:
            return self.refuse(link, refusal)
        if outcome:
            self.say(channel, amqp.DISPOSITION, [True, link.first, None, True, outcome])

    def refuse(self, link, refusal):
        if type(refusal) is Refusal:
            return self.detach_link(link, *refusal.args)
        for other in list(self.links.values()):
            if other.channel == link.channel or not isinstance(refusal, EndSession):
                self.drop(other)
        if isinstance(refusal, EndSession):
            return self.say(link.channel, amqp.END, [error(*refusal.args)])
        if isinstance(refusal, CloseConnection):
            return self.say(0, amqp.CLOSE, [error(*refusal.args)])
        raise EOFError

    def on_disposition(self, channel, fields, _):
        for link in self.links.values():
            for number in range(fields[1], (fields[2] or fields[1]) + 1):
                if link.channel == channel and fields[0] and number in link.unsettled:
                    self.broker.require(fields[4] == ACCEPTED, "only accepted is expected")
                    del link.unsettled[number]

    def on_detach(self, channel, fields, _):
        if link := self.links.get((channel, fields[0])):
            self.drop(link)
            if fields[1] and link.sends:
                self.broker.unsubscribe(link.node)
            self.say(channel, amqp.DETACH, fields[:2])

    def drop(self, link):
        del self.links[link.channel, link.handle]
        if link.sends:
            self.broker.queues[link.node].extendleft(reversed(link.unsettled.values()))

    def detach_link(self, link, condition, description):
        self.drop(link)
        self.say(link.channel, amqp.DETACH, [link.handle, True, error(condition, description)])

    def deliver(self):
        for link in self.links.values():
            while link.sends and link.count < link.limit and self.broker.queues[link.node]:
                number = self.next_ids[link.channel]
                self.next_ids[link.channel] += 1
                link.count += 1
                link.unsettled[number] = self.broker.queues[link.node].popleft()
                transfer = [link.handle, number, number.to_bytes(4), 0, False]
                payload = self.broker.garbled.pop(link.unsettled[number], link.unsettled[number])
                self.say(link.channel, amqp.TRANSFER, transfer, self.broker.outgoing(payload))


class MockBroker:
    """A node is a queue's name, or ("topic", NAME). `answers` overrides the next outcomes,
    and `judge` any others that it returns one for. `garbled` maps messages to what is sent in their
    place, once."""

    KIND = None
    LOGIN = ("bridge", "sesame")
    SESSIONS = 1000
    STATED_SIZE = None

    def __init__(self, queues, tls=None):
        self.queues = {name: deque() for name in queues}
        self.subscriptions, self.violations, self.peers = {}, [], []
        self.answers, self.offered, self.garbled = deque(), [], {}
        self.judge = lambda node, message: ACCEPTED
        self.lock, self.tls = threading.RLock(), tls
        port = free_port()
        self.url = f"amqps://localhost:{port}" if tls else f"amqp://127.0.0.1:{port}"
        self.listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def cut(self):
        for peer in self.peers[:]:
            with contextlib.suppress(OSError):
                peer.socket.shutdown(socket.SHUT_RDWR)

    def _listen(self):
        with contextlib.suppress(OSError):
            while True:
                accepted, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[accepted], daemon=True).start()

    def _serve(self, accepted):
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError, EOFError):
            if self.tls:
                accepted = self.tls.wrap_socket(accepted, server_side=True)
            with Peer(self, accepted) as peer:
                self.peers.append(peer)
                try:
                    peer.serve()
                finally:
                    with self.lock:
                        self.peers.remove(peer)
                        for link in list(peer.links.values()):
                            peer.drop(link)

    def require(self, held, rule):
        if not held:
            self.violations.append(rule)

    def links(self):
        return [(peer, link) for peer in self.peers for link in peer.links.values()]

    def deliver(self):
        for peer in self.peers:
            peer.deliver()

    def put(self, node, message):
        with self.lock:
            topic = node[1] if isinstance(node, tuple) else None
            names = [n for n, t in self.subscriptions.items() if t == topic] if topic else [node]
            for name in names:
                self.queues[name].append(message)
            self.deliver()

    def take(self, node, message):
        self.offered.append(message)
        outcome = self.answers.popleft() if self.answers else self.check(node, message)
        if isinstance(outcome, Refusal):
            raise outcome
        if outcome == ACCEPTED:
            self.put(node, message)
        return outcome

    def check(self, node, message):
        return self.judge(node, message)

    def outgoing(self, message):
        return message

    def temporary(self):
        raise Refusal("amqp:not-implemented", "no dynamic nodes")

    def unsubscribe(self, name):
        if self.subscriptions.pop(name, None):
            del self.queues[name]

    def queue(self, name):
        if name not in self.queues:
            raise Refusal("amqp:not-found", f"no queue {name}")
        return name

    def subscribe(self, name, topic):
        self.subscriptions[name] = topic
        self.queues.setdefault(name, deque())
        return name

    def check_open(self, container, hostname):
        pass

    def resolve(self, container, name, terminus):
        raise NotImplementedError


class IbmMq(MockBroker):
    """The AMQP channel: one session; a topic unless the capability says `queue`; a topic is named
    by the link, and a subscription is an MQ Light destination. It refuses message annotations, and
    ids that are a uuid or a ulong."""

    KIND = "ibm-mq"
    SESSIONS = 1

    def check(self, node, payload):
        message = decoded(payload)
        ids = (message.id, message.correlation_id)
        if message.annotations or any(isinstance(one, int | uuid.UUID) for one in ids):
            return rejected("amqp:not-implemented", "not supported by the AMQP channel")
        return super().check(node, payload)

    @staticmethod
    def made_by_mq(body, to, reply_to=None):
        """As the channel sends what an MQ program put: with a user, and the highest ttl."""
        properties = [bytes(24), b"mqm", to, None, reply_to]
        return (
            amqp.section(amqp.HEADER, [True, None, 0xFFFFFFFF])
            + amqp.section(amqp.PROPERTIES, properties)
            + amqp.section(amqp.VALUE, body)
        )

    def check_open(self, container, hostname):
        self.require(re.fullmatch(r"[A-Za-z0-9%/._]{1,256}", container), "bad client id")

    def resolve(self, container, name, terminus):
        address = field(terminus, 0)
        if "queue" in capabilities(terminus):
            self.require(re.fullmatch(r"[A-Za-z0-9%/._]{1,48}", address), "bad queue name")
            return self.queue(address)
        self.require(name == address, "the link's name must be the topic")
        if terminus.code == amqp.TARGET:
            return "topic", address
        self.require(address.startswith("private:"), "not a destination")
        self.require(field(terminus, 3), "with no time to live, it ends with its link")
        return self.subscribe(f"{container}/{address}", address.removeprefix("private:"))


class Solace(MockBroker):
    """Prefixes give the type. A durable topic endpoint is named by its link. A consumer
    creates its queue; a producer learns that one is missing only from each rejection."""

    KIND = "solace"

    def check(self, node, message):
        if isinstance(node, str) and node not in self.queues:
            return rejected("amqp:not-allowed", "SMF AD ack response error")
        return super().check(node, message)

    def temporary(self):
        name = f"#P2P/QTMP/v:router/{uuid.uuid4()}"
        self.queues[name] = deque()
        return name

    def resolve(self, container, name, terminus):
        self.require(not capabilities(terminus), "capabilities override the prefix")
        kind, _, address = field(terminus, 0).partition("://")
        self.require(kind in ("queue", "topic", "dsub"), "no prefix")
        if kind == "queue":
            if terminus.code == amqp.SOURCE:
                self.queues.setdefault(address, deque())
            return address
        if terminus.code == amqp.TARGET:
            return "topic", address
        durable = field(terminus, 1) in (1, 2) and field(terminus, 2) == "never"
        self.require(durable or kind == "dsub", "the subscription is temporary")
        return self.subscribe(name, address)


class ServiceBus(MockBroker):
    """Bare entity names over TLS, 256 KB, and duplicate detection by a message-id. What it sends
    is never marked durable."""

    KIND = "service-bus"
    STATED_SIZE = 256 * 1024

    def __init__(self, queues, tls):
        super().__init__(queues, tls)
        self.ids = set()
        self.subscribe("news/subscriptions/A", "news")

    def outgoing(self, payload):
        message = decoded(payload)
        message.durable = False
        return message.encode()

    def unsubscribe(self, name):
        pass

    def check_open(self, container, hostname):
        self.require(hostname == "localhost", "the hostname must be the namespace")

    def resolve(self, container, name, terminus):
        address = field(terminus, 0)
        self.require("://" not in address and not capabilities(terminus), "not an entity path")
        if terminus.code == amqp.TARGET and address in self.subscriptions.values():
            return "topic", address
        return self.queue(address)

    def put(self, node, message):
        at = message.index(b"\0\x53\x73")
        identity = amqp.decode(message, at)[0].value[0]
        self.require(identity and len(identity) <= 128, "bad message-id")
        self.require(len(message) <= self.STATED_SIZE, "too large")
        if identity not in self.ids:
            self.ids.add(identity)
            super().put(node, message)
