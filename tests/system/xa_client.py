"""Two-phase transactions frame by frame, as docs/xa.md describes them."""

import rawamqp as amqp
from rawamqp import Described, section, source, target


def xid(number):
    return f"1:{number:04x}:01"


def body_of(payload):
    at = 0
    while at < len(payload):
        last, at = amqp.decode(payload, at)
    return last.value


def request(verb, branch, **more):
    return section(amqp.PROPERTIES, [None, None, None, verb]) + section(
        amqp.APPLICATION, {"xid": branch, **more}
    )


def finish(client, transaction, verb, branch, **more):
    """Ends `transaction` with a request. Raises Refused with the XA code."""
    client.send(client.attach(target("$xa")), request(verb, branch, **more), transaction)
    client.commit(transaction)


def ask(client, verb, branch):
    finish(client, client.declare(), verb, branch)


def recover(client):
    client.credit(client.attach(source("$xa")), 1)
    return body_of(client.expect(amqp.TRANSFER).payload).split()


def send_in(client, transaction, address, *bodies):
    link = client.attach(target(address))
    for body in bodies:
        client.send(link, amqp.message(body, durable=True), transaction)


def consume_in(client, transaction, address):
    """Takes one message, and acknowledges it in the transaction."""
    client.credit(client.attach(source(address)), 1)
    transfer = client.expect(amqp.TRANSFER)
    state = Described(amqp.TRANSACTIONAL, [transaction, Described(amqp.ACCEPTED, [])])
    client.write(amqp.frame(amqp.DISPOSITION, [True, transfer.fields[1], None, True, state]))
    return body_of(transfer.payload)


def prepare(client, branch, consumes=(), sends=()):
    """Consumes one message from each of `consumes`, and sends the XID to each of `sends`."""
    transaction = client.declare()
    for address in consumes:
        consume_in(client, transaction, address)
    for address in sends:
        send_in(client, transaction, address, branch.encode())
    finish(client, transaction, "prepare", branch)
