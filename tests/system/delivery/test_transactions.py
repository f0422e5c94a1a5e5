"""Local transactions, frame by frame."""

import pytest
import rawamqp as amqp
from harness import eventually
from rawamqp import Client, Described, Refused, message, source, target

BUSES = """
- name: A
  queues: [{name: In}, {name: Out}, {name: Small, max_depth: 2}]
  foreign_buses: [{name: B, inbound: true}]
"""


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(BUSES)


def depths(bridge):
    (link,) = bridge.json("link", "list")
    return (bridge.depth("In"), bridge.depth("Out"), link["depth"])


def begin_work(client):
    """Consumes from In, and sends to Out and over the link, in one transaction."""
    client.send(client.attach(target("In")), message(durable=True))
    transaction = client.declare()
    assert len(client.drain(client.attach(source("In")))) == 1
    state = Described(amqp.TRANSACTIONAL, [transaction, Described(amqp.ACCEPTED, [])])
    client.write(amqp.frame(amqp.DISPOSITION, [True, 0, None, True, state]))
    for address in ("Out", "Q?busName=B"):
        client.send(client.attach(target(address)), message(durable=True), transaction)
    return transaction


@pytest.mark.parametrize("commit, after", [(True, (0, 1, 1)), (False, (1, 0, 0))])
def test_all_or_nothing_through_a_crash(bridge, commit, after):
    with Client(bridge.port).open() as client:
        transaction = begin_work(client)
        assert depths(bridge) == (1, 0, 0)
        if commit:
            client.commit(transaction)
        bridge.kill()
    assert depths(bridge.start()) == after


def test_a_lost_connection_rolls_back_and_counts_a_failure(bridge):
    with Client(bridge.port).open() as client:
        begin_work(client)
    with Client(bridge.port).open() as client:
        (payload,) = eventually(lambda: client.drain(client.attach(source("In"))))
    assert amqp.decode(payload)[0].value[4] == 1
    assert depths(bridge) == (1, 0, 0)


@pytest.mark.parametrize("address, cause", [("Small", "is full"), ("Gone", "no queue 'Gone'")])
def test_one_refused_send_fails_the_whole_commit(bridge, address, cause):
    with Client(bridge.port).open() as client:
        transaction = begin_work(client)
        link = client.attach(target(address))
        for _ in range(3):
            client.transfer(link, message(), state=Described(amqp.TRANSACTIONAL, [transaction]))
            client.expect(amqp.DISPOSITION)
        with pytest.raises(Refused, match=f"amqp:transaction:rollback.*{cause}"):
            client.commit(transaction)
    assert (*depths(bridge), bridge.depth("Small")) == (1, 0, 0, 0)


def test_a_send_that_its_link_outruns_is_accepted_only_with_an_outcome(bridge):
    with Client(bridge.port).open() as client:
        link = client.attach(target("In"))
        client.write(
            amqp.transfer_frame(link, 0, message(durable=True)),
            amqp.frame(amqp.DETACH, [link, True]),
        )
        client.expect(amqp.DETACH)
        assert client.expect(amqp.DISPOSITION).fields[4].code == amqp.ACCEPTED
        bridge.kill()
    assert bridge.start().depth("In") == 1
