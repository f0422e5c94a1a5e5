"""Apache Artemis from Maven: AMQP and its core protocol on one port, with a syncing journal."""

import itertools
import re
from pathlib import Path

from peers.java import SMALL_JVM, compile_java, maven_classpath
from peers.process import Peer

VERSION = "2.57.0"
JARS = (
    f"org.apache.artemis:artemis-jakarta-server:{VERSION}",
    f"org.apache.artemis:artemis-amqp-protocol:{VERSION}",
    "org.slf4j:slf4j-simple:2.0.16",
)


def install():
    """The class path of the broker and its launcher."""
    return compile_java([Path(__file__).with_name("ArtemisPeer.java")], maven_classpath(*JARS))


class Artemis(Peer):
    """No login, and nothing is created automatically. `settings` are Artemis broker properties."""

    READY = "artemis peer ready"

    def __init__(self, folder, settings=None, jvm=SMALL_JVM, env=None):
        super().__init__(folder, env)
        self.core_url = f"tcp://127.0.0.1:{self.port}"
        self.jvm = jvm
        self._requests = itertools.count()
        lines = (f"{key}={value}\n" for key, value in (settings or {}).items())
        (self.folder / "broker.properties").write_text("".join(lines))

    def command(self):
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        return [*self.jvm, quiet, "-cp", install(), "ArtemisPeer", self.port]

    def ask(self, *words):
        number = next(self._requests)
        print(number, *words, sep="\t", file=self.process.stdin, flush=True)
        answer = self.wait_for_log(lambda log: re.search(rf"answer {number}: (.*)\n", log))[1]
        assert not answer.startswith("failed"), f"{words}: {answer}"
        return answer

    def create_queue(self, name, topic=None):
        """Returns its address. With `topic`, it is a durable subscription to that topic."""
        if topic:
            self.ask("subscription", name, topic)
            return f"{topic}::{name}"
        self.ask("queue", name)
        return name

    def create_topic(self, name):
        self.ask("topic", name)
        return name

    def delete_queue(self, name):
        self.ask("delete", name)

    def depth(self, name):
        return int(self.ask("depth", name))
