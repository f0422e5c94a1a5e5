"""Builds the connector outside the tree, and runs it as a program."""

import functools
import shutil

from harness import ROOT, eventually

from peers.cache import cached, run
from peers.java import SMALL_JVM
from peers.process import Peer
from peers.released import COMMIT, released_source

SOURCE = ROOT / "bridge/jms"
ADDRESS_CASES = "tests/unit/address_cases.tsv"
STATE, REPLIES, EXCEPTIONS = "Busbridge.State", "Busbridge.Replies", "Busbridge.Exceptions"
OWN_QUEUES = {
    "jms/busbridge/State": STATE,
    "jms/busbridge/Replies": REPLIES,
    "jms/busbridge/Exceptions": EXCEPTIONS,
}


def copy_source(folder):
    """Copies what Maven reads, in the tree's layout. Returns the folder of the pom."""
    (folder / ADDRESS_CASES).parent.mkdir(parents=True)
    shutil.copy(ROOT / ADDRESS_CASES, folder / ADDRESS_CASES)
    return shutil.copytree(SOURCE, folder / "bridge/jms", ignore=shutil.ignore_patterns("target"))


@functools.cache
def archive(name, product="connector"):
    """The path of busbridge-PRODUCT-NAME, where NAME is such as "javax.war"."""

    def build(folder):
        run("mvn", "-B", "-q", "-Dmaven.test.skip", "package", cwd=copy_source(folder))

    files = [*sorted(SOURCE.glob("*.xml")), *sorted(SOURCE.glob("src/main/**/*.*"))]
    folder = cached("connector", [file.read_text() for file in files], build)
    return folder / f"bridge/jms/target/busbridge-{product}-{name}"


@functools.cache
def released_jar():
    """The jakarta jar of release 0.1.0."""

    def build(folder):
        shutil.copytree(released_source() / "bridge/jms", folder, dirs_exist_ok=True)
        run("mvn", "-B", "-q", "package", cwd=folder)

    return cached("released-connector", COMMIT, build) / "target/busbridge-connector-jakarta.jar"


def write_properties(file, values):
    file.write_text("".join(f"{key}={value}\n" for key, value in values.items()))
    return file


def link_settings(bridge):
    """Every test calls its bus Orders and the provider Legacy."""
    return {"url": bridge.url, "bus": "Orders", "foreign_bus": "Legacy"}


def link(bridge):
    return bridge.json("link", "show", "Legacy")


def wait_until_linked(bridge):
    def ready():
        shown = link(bridge)
        return shown["state"] == "up" and all(pull["state"] == "up" for pull in shown["pulls"])

    eventually(ready, f"the connector's link to the bridge that logs to {bridge.log_file}")


class JarConnector(Peer):
    READY = "linking bus"

    def __init__(self, folder, settings, flavour="jakarta", jvm=SMALL_JVM, jar=None):
        super().__init__(folder)
        self.settings = write_properties(self.folder / "connector.properties", settings)
        self.arguments = [*jvm, "-jar", jar or archive(f"{flavour}.jar"), self.settings]

    def command(self):
        return self.arguments
