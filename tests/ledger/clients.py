"""A producer and a consumer for a ledger. They speak frames, as Proton's binding is too slow."""

import itertools
import threading
import time

import rawamqp as amqp
from harness import PATIENCE

IN_FLIGHT = 1000


class Producer:
    """Sends in the background, and reconnects to each of `ports` in turn whenever it is cut off.

    `allow(n)` lets it send n more, and `wait()` returns once each is answered or unknown.
    """

    def __init__(self, ledger, ports, address):
        self.ledger, self.address = ledger, address
        self.ports = itertools.cycle(ports)
        self.quota = self.finished = len(ledger)
        self.closed, self.failure = False, None
        self.changed = threading.Condition()
        self.thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self._change(closed=True)
        self.thread.join(PATIENCE)

    def allow(self, count):
        self._change(quota=self.quota + count)

    def wait(self):
        with self.changed:
            while self.finished < self.quota:
                assert self.failure is None, self.failure
                assert self.changed.wait(PATIENCE), f"the producer is stuck: {self.ledger}"

    def _change(self, **values):
        with self.changed:
            vars(self).update(values)
            self.changed.notify_all()

    def _run(self):
        while not self.closed:
            try:
                with amqp.Client(next(self.ports)) as client:
                    self._send(client.open())
            except (OSError, EOFError, amqp.Refused):
                if self.finished < len(self.ledger):
                    self._change(finished=len(self.ledger))
                time.sleep(0.02)
            except Exception as failure:
                self._change(failure=repr(failure), closed=True)

    def _send(self, client):
        ledger, first = self.ledger, len(self.ledger)
        sent = answered = credit_limit = 0
        client.write(amqp.attach_frame(0, amqp.target(self.address)))
        while not self.closed:
            count = min(credit_limit, answered + IN_FLIGHT, self.quota - first) - sent
            if count > 0:
                numbers = range(sent, sent + count)
                sent += count
                client.write(*(amqp.transfer_frame(0, n, ledger.compose()) for n in numbers))
            if answered == sent == self.quota - first:
                with self.changed:
                    self.changed.wait_for(lambda: self.closed or self.quota > len(ledger))
                continue

            got = client.read()
            if got.code == amqp.FLOW and got.fields[4] is not None:
                credit_limit = (got.fields[5] or 0) + got.fields[6]
            elif got.code == amqp.DISPOSITION:
                low, high = got.fields[1], got.fields[2] or got.fields[1]
                ledger.answered(first + low, first + high, got.fields[4].code == amqp.ACCEPTED)
                answered += high + 1 - low
                self._change(finished=first + answered)
            elif got.code in (amqp.DETACH, amqp.END, amqp.CLOSE):
                raise amqp.Refused(None)


def drain(ledger, port, address):
    """Consumes all that is on a queue now into the ledger, and returns how many that was.

    Call it once the faults are over: a consumer that is cut off gets its messages again, which
    would count as duplicates.
    """
    accepted = amqp.Described(amqp.ACCEPTED, [])
    with amqp.Client(port) as client:
        handle = client.open().attach(amqp.source(address))
        taken, numbers = 0, range(IN_FLIGHT)
        while len(numbers) == IN_FLIGHT:
            client.credit(handle, IN_FLIGHT, delivered=taken, drain=True)
            numbers = []
            while len(numbers) < IN_FLIGHT:
                got = client.read()
                if got.code == amqp.TRANSFER:
                    numbers.append(got.fields[1])
                    ledger.arrived(got.payload)
                elif got.code == amqp.FLOW and got.fields[5] == taken + IN_FLIGHT:
                    break
            if numbers:
                settled = [True, numbers[0], numbers[-1], True, accepted]
                client.write(amqp.frame(amqp.DISPOSITION, settled))
            taken += len(numbers)
        client.detach(handle)
    return taken
