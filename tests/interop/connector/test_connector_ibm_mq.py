"""The connector with the destinations and exceptions of IBM MQ: see driver/MqFacade.java."""

from types import SimpleNamespace

import pytest
from connectors import EXCEPTIONS, OWN_QUEUES, JarConnector, link, link_settings, wait_until_linked
from harness import Bridge, eventually
from jms_application import DRIVER
from linking import send, take, wait_depth
from providers import ArtemisProvider

from peers.java import compile_java, maven_classpath

CLIENTS = ("com.ibm.mq:com.ibm.mq.allclient:9.4.1.0", "org.apache.qpid:qpid-jms-client:1.13.0")
BUSES = """
- name: Orders
  foreign_buses:
    - {name: Legacy, kind: jms, pull: [{from: "topic://prices/eur", to: "topic://"}]}
"""


@pytest.fixture(scope="module")
def mq(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mq")
    bridge = Bridge(folder / "bridge", BUSES).start()
    classpath = compile_java([DRIVER / "MqFacade.java"], maven_classpath(*CLIENTS))
    queues = {"PAY": None, "SMALL": None}
    with ArtemisProvider(folder / "provider", queues, ["prices/eur"]) as provider:
        jndi = {"java.naming.factory.initial": "MqFacade", "broker": provider.server.url}
        settings = {f"jndi.{key}": value for key, value in (jndi | OWN_QUEUES).items()}
        settings |= link_settings(bridge) | {"provider_classpath": classpath.replace(":", ",")}
        with JarConnector(folder / "connector", settings, "javax") as connector:
            wait_until_linked(bridge)
            yield SimpleNamespace(bridge=bridge, jms=provider.application, folder=connector.folder)
    bridge.stop()


def texts(mq, queue, count):
    return [message["text"] for message in mq.jms.receive(f"queue:{queue}", count)]


def test_a_full_queue_makes_its_messages_wait(mq):
    (mq.folder / "PAY.full").touch()
    send(mq.bridge.connect(), "PAY?busName=Legacy", "one", "two")
    eventually(lambda: "MQRC_Q_FULL" in str(link(mq.bridge)), "the reason")
    (mq.folder / "PAY.full").unlink()
    assert texts(mq, "PAY", 2) == ["one", "two"]
    assert mq.jms.depth(f"queue:{EXCEPTIONS}") == 0


def test_a_message_that_is_too_big_holds_up_no_other(mq):
    for_the_queue, for_the_manager = "x" * 101, "x" * 10001
    messages = ["one", for_the_queue, "two", for_the_manager, "three"]
    send(mq.bridge.connect(), "SMALL?busName=Legacy", *messages)
    assert texts(mq, "SMALL", 3) == ["one", "two", "three"]
    assert texts(mq, EXCEPTIONS, 1) == [for_the_queue]
    wait_depth(mq.bridge, "_SYSTEM.Exception.Destination", 1)


@pytest.mark.parametrize(
    ("address", "opened"),
    [
        ("PAY@QM1?busName=Legacy", "QM1 0 1208"),
        ("PAY?busName=Legacy&targetClient=1&CCSID=500", " 1 500"),
    ],
)
def test_the_address_says_how_the_queue_is_opened(mq, address, opened):
    send(mq.bridge.connect(), address, "paid")
    assert mq.jms.receive("queue:PAY")[0]["properties"]["opened"][1] == opened


def test_a_pulled_publication_keeps_its_bare_topic(mq):
    receiver = mq.bridge.connect().create_receiver("topic://prices/eur")
    mq.jms.send("topic:prices/eur", {"text": "1.10"})
    assert take(receiver, 1)[0].body == "1.10"
