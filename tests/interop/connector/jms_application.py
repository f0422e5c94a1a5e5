"""Drives the JMS application in driver/, which uses a provider's own client."""

import functools
import json
import urllib.request
from pathlib import Path

from harness import PATIENCE

from peers.cache import cached
from peers.java import compile_java, maven_classpath

DRIVER = Path(__file__).with_name("driver")
GSON = "com.google.code.gson:gson:2.11.0"


@functools.cache
def compile_application(main, flavour, classpath):
    """A class path with the application, whose entry point is `main`, for javax or jakarta."""
    sources = {
        f"{name}.java": (DRIVER / f"{name}.java")
        .read_text()
        .replace("javax.jms", f"{flavour}.jms")
        .replace("javax.servlet", f"{flavour}.servlet")
        for name in ("Application", "JsonMessages", main)
    }

    def write(folder):
        for name, text in sources.items():
            (folder / name).write_text(text)

    folder = cached("jms-application", sources, write)
    return compile_java(sorted(folder.glob("*.java")), f"{maven_classpath(GSON)}:{classpath}")


class JmsError(Exception):
    """The provider refused; the text is its stack trace."""


class Application:
    """See driver/Application.java for the names of destinations."""

    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, operation, destination, **arguments):
        body = json.dumps({"operation": operation, "destination": destination, **arguments})
        request = urllib.request.Request(self.url, body.encode(), {"Content-Type": "text/plain"})
        with self._opener.open(request, timeout=10 * PATIENCE) as response:
            answer = json.load(response)
        if "error" in answer:
            raise JmsError(answer["error"])
        return answer["result"]

    def send(self, destination, *messages):
        """Returns the ids that the provider gave them."""
        return self.call("send", destination, messages=messages)

    def receive(self, destination, count=1):
        messages = self.call("receive", destination, count=count, wait_ms=PATIENCE * 1000)
        assert len(messages) == count, f"{destination} gave only {messages}"
        return messages

    def waiting(self, destination):
        """Takes what is there now."""
        return self.call("receive", destination, count=1000, wait_ms=0)

    def depth(self, queue):
        return self.call("depth", queue)

    def produce(self, queue, first, count, size=64, priorities=(4,), batch=1000):
        self.call(
            "produce",
            queue,
            first=first,
            count=count,
            size=size,
            priorities=priorities,
            batch=batch,
        )

    def drain(self, queue, count, wait_ms=PATIENCE * 1000):
        return self.call("drain", queue, count=count, wait_ms=wait_ms)
