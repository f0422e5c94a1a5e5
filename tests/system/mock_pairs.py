"""A bridge that is linked to a mock broker, named Remote."""

import ssl

import mock_brokers as mocks
import pytest
from linking import bus, to
from proton import Message
from secure import Authority

OUT = "queue://OUT?busName=Remote"


@pytest.fixture
def make_pair(make_bridge, tmp_path):
    """A mock with the queues OUT and IN, and a bridge that is linked to it."""
    brokers = []

    def make(product=mocks.Solace, queue="Q", password="sesame", top="", beside=None, **more):
        tls = None
        if product is mocks.ServiceBus:
            authority = Authority(tmp_path / "ca")
            issued = authority.issue("localhost")
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(issued["certificate_file"], issued["key_file"])
            more["ca_file"] = authority.file
        broker = product(["OUT", "IN"], tls)
        brokers.append(broker)
        (tmp_path / "secret").write_text(f"{password}\n")
        login = {"user": "bridge", "password_file": str(tmp_path / "secret")}
        broker.entry = to("Remote", broker, kind=product.KIND, **login, **more)
        return broker, make_bridge(
            bus("A", foreign=[broker.entry], **{"queues": [queue], **(beside or {})}), top=top
        )

    yield make
    for broker in brokers:
        broker.close()
        assert broker.violations == []


def decoded(payloads):
    return [mocks.decoded(payload) for payload in list(payloads)]


def encoded(body, **fields):
    return Message(body, id=f"id-{body}", durable=True, priority=6, **fields).encode()
