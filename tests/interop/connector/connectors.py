"""Builds the connector outside the tree, and runs it as a program."""

import functools
import shutil

from harness import ROOT, eventually

from peers.cache import cached, run
from peers.java import SMALL_JVM
from peers.process import Peer

SOURCE = ROOT / "bridge/jms"
STATE, REPLIES, EXCEPTIONS = "Busbridge.State", "Busbridge.Replies", "Busbridge.Exceptions"
OWN_QUEUES = {
    "jms/busbridge/State": STATE,
    "jms/busbridge/Replies": REPLIES,
    "jms/busbridge/Exceptions": EXCEPTIONS,
}


@functools.cache
def archive(name):
    """The path of busbridge-connector-NAME, such as "javax.war"."""

    def build(folder):
        shutil.copy(SOURCE / "pom.xml", folder)
        shutil.copytree(SOURCE / "src", folder / "src")
        run("mvn", "-B", "-q", "package", cwd=folder)

    files = [SOURCE / "pom.xml", *sorted(SOURCE.glob("src/**/*.java"))]
    folder = cached("connector", [file.read_text() for file in files], build)
    return folder / f"target/busbridge-connector-{name}"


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

    def __init__(self, folder, settings, flavour="jakarta", jvm=SMALL_JVM):
        super().__init__(folder)
        self.settings = write_properties(self.folder / "connector.properties", settings)
        self.arguments = [*jvm, "-jar", archive(f"{flavour}.jar"), self.settings]

    def command(self):
        return self.arguments
