"""Numbered durable messages to and from a bridge, as the JMS application writes and reads them."""

from harness import PATIENCE
from proton import Delivery, Message


def send_numbered(bridge, address, first, count, priorities=(4,), size=64):
    connection = bridge.connect()
    sender = connection.create_sender(address).link
    message = Message(bytes(size), durable=True, inferred=True)
    for start in range(first, first + count, 1000):
        deliveries = []
        for number in range(start, min(start + 1000, first + count)):
            message.properties = {"number": number}
            message.priority = priorities[number % len(priorities)]
            deliveries.append(sender.send(message))
        for delivery in deliveries:
            connection.wait(lambda delivery=delivery: delivery.settled, PATIENCE)
            assert delivery.remote_state == Delivery.ACCEPTED
            delivery.settle()
    connection.close()


def receive_numbered(bridge, address, until):
    """The numbers of the messages up to and including the one numbered `until`."""
    connection = bridge.connect()
    receiver = connection.create_receiver(address, credit=1000)
    numbers = []
    while not numbers or numbers[-1] != until:
        numbers.append(receiver.receive().properties["number"])
        receiver.accept()
    receiver.close()
    connection.close()
    return numbers
