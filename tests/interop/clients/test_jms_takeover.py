"""A Qpid JMS failover URL follows a bridge to its standby."""

import subprocess

from client_installs import QPID_JMS, java_classpath
from harness import PATIENCE
from linking import bus
from postgres import Postgres

from peers.java import SMALL_JVM


def test_a_failover_url_follows_the_takeover(make_bridge):
    java = [*SMALL_JVM, "-cp", java_classpath(QPID_JMS, "takeover/*.java"), "JmsTakeover"]
    with Postgres() as cluster:
        store = f"store: {cluster.new_url()}"
        active = make_bridge(bus("A"), top=store)
        standby = make_bridge(bus("A"), top=store, start=False).start(wait=False)
        url = f"failover:({standby.url},{active.url})?jms.clientID=c"
        with subprocess.Popen(
            [*java, f"{url}&failover.maxReconnectAttempts=10"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as client:
            try:
                assert client.stdout.readline() == "sent\n"
                active.kill()
                assert client.communicate("\n", PATIENCE)[0].split() == ["before", "after"]
            finally:
                client.kill()
        standby.wait_ready().stop()
