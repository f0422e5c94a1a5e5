"""Helpers for the tests of the HTTP listener."""

import base64
import http.client
import json
from dataclasses import dataclass

from harness import PATIENCE, eventually, free_port
from linking import EXCEPTIONS, send
from proton import Condition, Delivery

OPERATOR = ("olga", "correct horse ü")
OPEN_TO_ALL = {role: ["everyone"] for role in ("connectors", "senders", "receivers", "browsers")}
ROLES = {**OPEN_TO_ALL, "administrators": [OPERATOR[0]]}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self, status=200):
        assert self.status == status, self.text
        return json.loads(self.text)


class Web:
    """A port for a bridge's HTTP listener, and a client for it."""

    def __init__(self, tls=None):
        self.port = free_port()
        self.setting = f"http: 127.0.0.1:{self.port}"
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls = tls

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def request(self, method, path, body=None, login=None, headers=None):
        headers = dict(headers or {})
        if login:
            headers["Authorization"] = b"Basic " + base64.b64encode(":".join(login).encode())
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, arguments, login=OPERATOR, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.request("POST", path, json.dumps(arguments), login, headers)


def add_user(bridge, login=OPERATOR):
    bridge.cli("user", "add", login[0], stdin=f"{login[1]}\n")


def reject(bridge, queue, reason, *bodies):
    """Sends the messages to an empty queue, and rejects them."""
    connection = bridge.connect()
    send(connection, queue, *bodies)
    receiver = connection.create_receiver(queue)
    for _ in bodies:
        receiver.receive()
        receiver.fetcher.unsettled[0].local.condition = Condition("amqp:internal-error", reason)
        receiver.settle(Delivery.REJECTED)
    receiver.close()
    connection.close()


def dead_letter(bridge, queue, *bodies, on=None):
    before = bridge.depth(EXCEPTIONS, on)
    reject(bridge, queue, "no good", *bodies)
    eventually(lambda: bridge.depth(EXCEPTIONS, on) == before + len(bodies), "the dead letters")
