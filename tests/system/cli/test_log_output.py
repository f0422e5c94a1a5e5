"""The server's log when its reader stalls."""

import re
import subprocess
import threading

import pytest
import rawamqp as amqp
from harness import PATIENCE, eventually
from linking import bus


@pytest.fixture
def unread(make_bridge):
    """A bridge that has logged 2 MB to a pipe that nobody reads."""
    bridge = make_bridge(bus("A", ["Q"]), start=False)
    bridge.log_file.touch()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [bridge.binary, "serve", "-c", bridge.config]
    bridge.process = subprocess.Popen(command, env=bridge.env, text=True, **pipes)
    with bridge.process.stderr:
        with amqp.Client(bridge.wait_ready().port) as client:
            client.open()
            for number in range(2000):
                with pytest.raises(amqp.Refused):
                    client.attach(amqp.target(f"queue://missing-{number}"), name=f"{number:0900}")
        yield bridge


def test_a_stalled_reader_stops_neither_messages_nor_shutdown(unread):
    with amqp.Client(unread.port) as client:
        sender = client.open().attach(amqp.target("Q"))
        assert client.send(sender, amqp.message(durable=True)).code == amqp.ACCEPTED
    assert unread.depth("Q") == 1
    unread.stop()


def test_the_log_says_how_many_lines_it_dropped(unread):
    lines, log = [], unread.process.stderr
    reader = threading.Thread(target=lambda: [lines.append(line) for line in log])
    reader.start()
    eventually(lambda: len(lines) > 200, "the queued lines")
    unread.stop()
    reader.join(PATIENCE)
    dropped = sum(map(int, re.findall(r"dropped (\d+) log lines", "".join(lines))))
    shown = sum("missing-" in line for line in lines)
    assert 200 < shown < 2000 <= shown + dropped <= 2003
