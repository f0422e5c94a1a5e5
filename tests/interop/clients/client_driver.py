"""Keeps one client process running, and has it run one named case after another.

We write `CASE<tab>NAME`, where NAME is for the case's own queue and topics. The process answers
`passed` or `failed<tab>WHY`. Before that it may write `ask<tab>QUESTION<tab>…` and read our reply.
The case `*` or `CLASS.*` passes if NAME lists all the cases that the process really has.
"""

import contextlib
import json
import re
import subprocess
import threading

from client_installs import HERE, MQLIGHT_JAVA, SPRING, java_classpath, node_command
from harness import PATIENCE, Bridge, eventually
from ledger import Proxy

from peers.java import SMALL_JVM


def java_cases(folder):
    """CLASS.METHOD for each public method in the folder's *Cases.java."""
    return [
        f"{source.stem}.{method}"
        for source in sorted((HERE / folder).glob("*Cases.java"))
        for method in re.findall(r"public\s+void\s+(\w+)\(\)", source.read_text())
    ]


def node_cases():
    return re.findall(r"^  async (\w+)\(", (HERE / "mqlight/cases.js").read_text(), re.MULTILINE)


def check_java_cases(driver, folder):
    cases = [case.partition(".") for case in java_cases(folder)]
    for source in (HERE / folder).glob("*Cases.java"):
        found = ",".join(method for owner, _, method in cases if owner == source.stem)
        driver.run(f"{source.stem}.*", found)


def jms_command():
    return [*SMALL_JVM, "-cp", java_classpath(SPRING, "java/*.java", "jms/*.java"), "CaseRunner"]


def mqlight_java_command():
    classpath = java_classpath(MQLIGHT_JAVA, "java/*.java", "mqlight/*.java")
    return [*SMALL_JVM, "-cp", classpath, "CaseRunner"]


def mqlight_node_command():
    return node_command(HERE / "mqlight/runner.js")


class Driver:
    """`bridge` has a standard listener first and an MQ Light one last. `facts` are answers."""

    def __init__(self, command, bridge, **facts):
        self.command, self.bridge = command, bridge
        self.facts = {"url": bridge.urls[0], "mqlight_url": bridge.urls[-1], **facts}
        self.process = self.proxy = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.proxy:
            self.proxy.__exit__()
            self.proxy = None
        if self.process:
            process, self.process = self.process, None
            process.kill()
            process.communicate()

    def answer(self, question, argument=""):
        if question == "crash":
            self.bridge.kill()
            self.bridge.start()
            return "restarted"
        if question == "proxy":
            self.proxy = self.proxy or Proxy(self.bridge.port)
            return self.proxy.url
        if question == "cut":
            self.proxy.cut()
            eventually(lambda: not self.in_flight(argument))
            return "cut"
        if question == "depth":
            return self.bridge.depth(argument)
        if question == "subscriptions":
            rows = self.bridge.json("subscription", "list")
            return sum(argument in json.dumps(row) for row in rows)
        return self.facts[question]

    def in_flight(self, name):
        rows = self.bridge.json("destination", "list")
        return sum(row["in_flight"] for row in rows if row["name"] == name)

    def converse(self, request):
        """Returns the result; an empty one if the process ended."""
        print(request, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            kind, *words = line.rstrip("\n").split("\t")
            if kind in ("passed", "failed"):
                return "\n".join([kind, *words])
            if kind == "ask":
                print(self.answer(*words), file=self.process.stdin, flush=True)
        return ""

    def run(self, case, name=None):
        self.process = self.process or subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        logged = len(self.bridge.log())
        watchdog = threading.Timer(2 * PATIENCE, self.process.kill)
        watchdog.start()
        result = ""
        try:
            result = self.converse(f"{case}\t{name or case.rpartition('.')[2]}")
        finally:
            watchdog.cancel()
            if not result:
                self.__exit__()
        if result != "passed":
            raise AssertionError(
                f"{case}: {result or 'the client hung or died'}\n{self.bridge.log()[logged:]}"
            )


@contextlib.contextmanager
def serving(folder, buses, listeners=({}, {"dialect": "mqlight"})):
    """A bridge that outlasts one test."""
    bridge = Bridge(folder, buses, listeners=listeners)
    try:
        yield bridge.start()
    finally:
        bridge.stop()
