"""Runs the examples of the command line's two manual pages, and the store commands."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from commanding import ORDERS, bodies, on_terminal, refusal
from harness import BINARY, PATIENCE, ROOT, eventually, free_port


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pattern_of(shown):
    """`...` stands for any text. Ids, ages and sizes vary in tables, and with them the spacing."""
    words = [".*" if word == "..." else re.escape(word) for word in shown.split()]
    pattern = r"\s*".join(words)
    return re.sub(r"\d+", r"\\d+", pattern) if "  AGE  " in shown else pattern


@pytest.mark.parametrize("page", ["cli.md", "operations.md"])
def test_the_examples_print_what_the_page_shows(make_bridge, page):
    bridge = make_bridge("", start=False)
    (file,) = blocks("operations.md", "yaml")
    bridge.config.write_text(
        file.replace(":5672", f":{bridge.port}").replace(":5673", f":{free_port()}")
    )
    bridge.start()
    eventually(lambda: bridge.json("link", "list")[0]["last_error"])
    environment = {
        **bridge.env,
        "BUSBRIDGE_CONFIG": str(bridge.config),
        "PATH": f"{Path(BINARY).resolve().parent}{os.pathsep}{os.environ['PATH']}",
    }
    steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]
    assert len(steps) > 5
    for step in steps:
        command, shown = step.split("\n", 1)
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=bridge.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, f"{command}: {done.stderr}"
        # The link that is down may be in the middle of a retry.
        printed = re.sub(r"\bconnecting\b", "down", done.stdout.strip())
        assert re.fullmatch(pattern_of(shown), printed, re.DOTALL), done.stdout


def test_restore_asks_before_it_replaces_a_store(make_bridge, tmp_path):
    bridge = make_bridge(ORDERS)
    backup = tmp_path / "bus.db"
    bridge.cli("send", "A", "saved")
    assert bridge.json("store", "backup", backup)["messages"] == 1
    bridge.cli("send", "A", "later")
    bridge.stop()
    assert "--force" in refusal(bridge, "store", "restore", backup)
    assert "--to takes" in refusal(bridge, "store", "copy", "--to", "elsewhere")
    assert bridge.json("store", "check")["messages"] == 2
    with on_terminal(bridge, "store", "restore", backup) as terminal:
        terminal.question("[y/N] ")
        terminal.type("yes")
        assert terminal.status() == 0
    assert bodies(bridge, "A") == ["saved"]
