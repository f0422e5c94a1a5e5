"""ActiveMQ Classic from Maven."""

from pathlib import Path

from peers.java import SMALL_JVM, compile_java, maven_classpath
from peers.process import Peer

VERSION = "6.3.3"
PARTS = ("broker", "amqp", "kahadb-store")
JARS = (
    *(f"org.apache.activemq:activemq-{part}:{VERSION}" for part in PARTS),
    "org.slf4j:slf4j-simple:2.0.16",
)


class ActiveMQ(Peer):
    """No login. Destinations appear when they are first used."""

    READY = "activemq peer ready"

    def command(self):
        launcher = Path(__file__).with_name("ActiveMqPeer.java")
        classpath = compile_java([launcher], maven_classpath(*JARS))
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        return [*SMALL_JVM, quiet, "-cp", classpath, "ActiveMqPeer", self.port]

    def create_queue(self, name):
        return f"queue://{name}"
