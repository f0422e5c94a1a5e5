"""Helpers for the tests of foreign bus links."""

import contextlib
import json
import sqlite3

from harness import eventually
from proton import Message

EXCEPTIONS = "_SYSTEM.Exception.Destination"


def bus(name, queues=(), foreign=(), **more):
    """The YAML of one bus. A queue is a name or its attributes."""
    queues = [{"name": queue} if isinstance(queue, str) else queue for queue in queues]
    lists = {"queues": queues, "foreign_buses": list(foreign), **more}
    return f"- {json.dumps({'name': name} | {k: v for k, v in lists.items() if v})}\n"


def to(name, peer, **more):
    """A foreign bus at anything that has a `url`."""
    return {"name": name, "url": peer.url, **more}


def at(name, port, **more):
    return {"name": name, "url": f"amqp://127.0.0.1:{port}", **more}


def link(bridge, name, on=None):
    """What `link list` says of a foreign bus."""
    (row,) = (
        r for r in bridge.json("link", "list") if r["name"] == name and on in (None, r["bus"])
    )
    return row


def wait_link(bridge, name, on=None, **wanted):
    def reached():
        row = link(bridge, name, on)
        return wanted.items() <= row.items() and row

    return eventually(reached, f"link {name} to show {wanted}")


def wait_error(bridge, name, text):
    eventually(lambda: text in (link(bridge, name)["last_error"] or ""), f"the error {text!r}")


def wait_problem(bridge, text):
    """Returns the line of `status` that holds `text`."""

    def found():
        return next((line for line in bridge.json("status")["problems"] if text in line), None)

    return eventually(found, f"status to say {text!r}")


def link_records(bridge):
    """The kinds of what a stopped bridge's store holds about links."""
    with contextlib.closing(sqlite3.connect(bridge.folder / "data/store.db")) as store:
        return store.execute("SELECT kind FROM records WHERE kind LIKE 'link-%'").fetchall()


def wait_depth(bridge, queue, depth, on=None):
    eventually(lambda: bridge.depth(queue, on) == depth, f"{depth} messages on {queue}")


def send(connection, address, *bodies, **fields):
    """Sends durable messages, and returns once all are accepted."""
    sender = connection.create_sender(address)
    messages = (b if isinstance(b, Message) else Message(b, durable=True, **fields) for b in bodies)
    deliveries = [sender.link.send(message) for message in messages]
    connection.wait(lambda: all(delivery.settled for delivery in deliveries))
    assert all(delivery.remote_state == delivery.ACCEPTED for delivery in deliveries)
    sender.close()


def take(receiver, count):
    messages = []
    for _ in range(count):
        messages.append(receiver.receive())
        receiver.accept()
    return messages


def receive(connection, address, count):
    receiver = connection.create_receiver(address, credit=min(count, 500))
    messages = take(receiver, count)
    receiver.close()
    return messages


def bodies(messages):
    return [message.body for message in messages]


def reason(dead_letter):
    properties = dead_letter.properties
    return properties["JMS_IBM_ExceptionReason"], properties["JMS_IBM_ExceptionMessage"]
