"""Short ways to send and receive with Proton Python, with nothing left to timing."""

import uuid

from proton import Delivery, Message, Terminus, symbol
from proton.reactor import LinkOption


class Asking(LinkOption):
    """Sets up the terminus that names the destination."""

    def __init__(self, *capabilities, durable=False, expiry=None, ttl=None, dynamic=False):
        self.capabilities, self.durable, self.dynamic = capabilities, durable, dynamic
        self.expiry = Terminus.EXPIRE_NEVER if durable and expiry is None else expiry
        self.ttl = ttl

    def apply(self, link):
        terminus = link.target if link.is_sender else link.source
        if self.capabilities:
            terminus.capabilities.put_array(False, terminus.capabilities.SYMBOL)
            terminus.capabilities.enter()
            for capability in self.capabilities:
                terminus.capabilities.put_symbol(symbol(capability))
        terminus.dynamic = self.dynamic
        if self.durable:
            terminus.durability = Terminus.DELIVERIES
        if self.expiry is not None:
            terminus.expiry_policy = self.expiry
        if self.ttl is not None:
            terminus.timeout = self.ttl


def sender(connection, address, *options):
    return connection.create_sender(address, name=str(uuid.uuid4()), options=list(options))


def send(connection, address, *messages):
    """Sends messages, or durable ones with these bodies, and waits until all are accepted."""
    link = sender(connection, address)
    deliveries = [
        link.link.send(m if isinstance(m, Message) else Message(body=m, durable=True))
        for m in messages
    ]
    connection.wait(lambda: deliveries[-1].settled and all(d.settled for d in deliveries))
    assert {d.remote_state for d in deliveries} == {Delivery.ACCEPTED}
    link.close()


def rejection(link, message):
    """Sends a message that must be rejected, and returns the condition."""
    delivery = link.send(message, error_states=[])
    assert delivery.remote_state == Delivery.REJECTED
    return delivery.remote.condition


class Taker:
    """A receiver that takes messages only when asked, and settles only when told."""

    def __init__(self, connection, address, *options, name=None):
        self.connection, self.arrived = connection, []
        self.blocking = connection.create_receiver(
            address,
            name=name or str(uuid.uuid4()),
            handler=self,
            options=list(options),
            credit=0,
        )
        self.link = self.blocking.link

    def on_delivery(self, event):
        delivery = event.delivery
        if delivery.readable and not delivery.partial:
            message = Message()
            message.decode(self.link.recv(delivery.pending))
            message.delivery = delivery
            self.link.advance()
            self.arrived.append(message)

    def take(self, most=10000):
        """Whatever is there now, unsettled: it drains the link."""
        self.link.drain(most)
        self.connection.wait(lambda: self.link.credit == 0)
        taken, self.arrived = self.arrived, []
        return taken

    def bodies(self, most=10000):
        """Takes and accepts."""
        messages = self.take(most)
        for message in messages:
            settle(message)
        return [message.body for message in messages]

    def leave(self, closed):
        """Detaches or closes, and waits for the answer."""
        answered = []
        self.on_link_remote_detach = self.on_link_remote_close = answered.append
        self.link.close() if closed else self.link.detach()
        self.connection.wait(lambda: answered)


def settle(message, state=Delivery.ACCEPTED, failed=False, undeliverable=False):
    message.delivery.local.failed = failed
    message.delivery.local.undeliverable = undeliverable
    message.delivery.update(state)
    message.delivery.settle()


def flush(connection):
    """Returns once the bridge has handled all that was said so far."""
    sender(connection, None).close()
