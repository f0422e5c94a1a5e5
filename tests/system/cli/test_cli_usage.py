"""Words, flags, help, exit codes, and how a command finds its server."""

import json
import os
import re
import socket
import stat
import struct
import subprocess

import pytest
from commanding import ORDERS, refusal, run
from harness import BINARY, PATIENCE, ROOT, Bridge


def commands():
    listed = run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\S+(?: \S+)?)  +\S", listed, re.MULTILINE)


def test_every_command_has_help_and_is_in_the_manual():
    manual = (ROOT / "docs/cli.md").read_text()
    assert {"serve", "send", "config check", "message replay", "store copy"} <= set(commands())
    for command in commands():
        text = run(*command.split(), "--help").stdout
        assert text.startswith(f"Usage:\n  busbridge {command} ")
        assert "--config=FILE" in text
        assert f"`{command}" in manual
        for flag in re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE):
            assert re.search(rf"{flag}\b", manual), f"{command} {flag}"


def test_version_and_other_ways_to_ask_for_help():
    assert re.fullmatch(r"busbridge \d+\.\d+\.\d+\n", run("--version").stdout)
    assert "link stop" in run("link", "--help").stdout
    assert "receive" not in run("link", "-h").stdout
    assert run("help", "send").stdout == run("send", "--help").stdout
    assert "Commands:" in run(status=2).stderr
    assert "link stop" in run("link", status=2).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("destinaton list", "did you mean 'destination'?"),
        ("destination lsit", "did you mean 'destination list'?"),
        ("destination list --frob", "--frob"),
        ("destination list extra", "unexpected 'extra'"),
        ("destination show", "NAME is missing"),
        ("destination show A --bus X --bus Y", "--bus is given twice"),
        ("message move A", "--to is missing"),
        ("message list A --limit -3", "whole number"),
        ("message list A --limit 99999999999999999999", "whole number"),
        ("status --count 2", "need --watch"),
        ("status -c /nonexistent/bus.yaml", "/nonexistent/bus.yaml"),
    ],
)
def test_a_usage_mistake_names_its_cause(words, cause):
    done = run(*words.split(), status=2)
    assert cause in done.stderr
    assert done.stdout == ""


def test_flags_stand_anywhere_and_the_file_comes_from_the_environment(make_bridge):
    bridge = make_bridge(ORDERS)
    want = bridge.json("destination", "show", "A")
    for words in (
        ["-c", bridge.config, "--json", "--bus", "Orders", "destination", "show", "A"],
        ["destination", f"--config={bridge.config}", "show", "--json", "A"],
    ):
        assert json.loads(run(*words).stdout) == want
    environment = {**bridge.env, "BUSBRIDGE_CONFIG": str(bridge.config), "LC_ALL": "C"}
    run("--max-depth", 3, "destination", "create", "queue", "Größe", env=environment)
    run("destination", "create", "queue", "--", "-dash", env=environment)
    assert bridge.json("destination", "show", "Größe")["attributes"] == {"max_depth": 3}
    assert bridge.depth("-dash") == 0
    assert "not valid UTF-8" in refusal(bridge, "destination", "show", os.fsdecode(b"\xff"))


def test_the_socket_is_private_under_a_long_path(tmp_path):
    bridge = Bridge(tmp_path / ("deep" * 40), ORDERS).start()
    path = bridge.folder / "data/admin.sock"
    try:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert bridge.json("status")["pid"] == bridge.process.pid
    finally:
        bridge.stop()
    assert not path.exists()


def test_commands_work_after_a_crash_and_while_the_file_has_mistakes(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "A", "kept")
    bridge.configure("- {name: Orders, qeues: []}")
    assert bridge.depth("A") == 1
    bridge.configure(ORDERS)
    bridge.kill()
    assert bridge.depth("A") == 1
    for command in ("status", "trace A", "connection list"):
        assert "no server is running" in refusal(bridge, *command.split())
    assert bridge.start().json("status")["state"] == "active"


def test_a_malformed_request_ends_only_its_own_session(make_bridge, monkeypatch):
    bridge = make_bridge(ORDERS)
    monkeypatch.chdir(bridge.folder)

    def answer(frame, length=None):
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(PATIENCE)
            channel.connect("data/admin.sock")
            channel.sendall(struct.pack(">I", length or len(frame)) + frame)
            return channel.recv(4096)[4:].decode()

    assert answer(b"not json") == answer(b"") == answer(b"{}") == answer(b"x", 2**32 - 1) == ""
    assert "no operation 'nope'" in answer(b'{"operation": "nope"}')
    assert "JSON object" in answer(b'{"operation": "status", "arguments": 1}')
    assert "no argument 'x'" in answer(b'{"operation": "status", "arguments": {"x": 1}}')
    assert "needs the argument 'name'" in answer(b'{"operation": "link show"}')
    assert bridge.json("status")["state"] == "active"


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [BINARY, "config", "schema"], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 2
    assert b"No space left" in done.stderr
