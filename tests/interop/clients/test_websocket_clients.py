"""Qpid JMS and rhea over WebSocket."""

import re
import subprocess

from client_driver import Driver, jms_command
from harness import PATIENCE, ROOT
from linking import bus, wait_depth

from peers.cache import cached, run

WS = {"scheme": "ws"}
PACKAGES = ("rhea@3.0.5", "ws@8.18.3")
CASES = (
    "MessageCases.allFiveBodiesArrive",
    "MessageCases.aLargeBodyArrives",
    "TransactionCases.aTransactionCanExceedTheCreditAndThePrefetch",
)


def test_qpid_jms(make_bridge):
    bridge = make_bridge(bus("Orders", [case.partition(".")[2] for case in CASES]), listeners=[WS])
    with Driver(jms_command(), bridge, url="amqp" + bridge.url) as driver:
        for case in CASES:
            driver.run(case)


def test_the_manuals_example_for_rhea(make_bridge):
    def install(folder):
        run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", *PACKAGES)

    bridge = make_bridge(bus("Orders", ["NewOrders"]), listeners=[WS])
    example = re.search(r"```js\n(.*?)```", (ROOT / "docs/websocket.md").read_text(), re.S)[1]
    done = subprocess.run(
        ["node", "-e", example.replace("ws://127.0.0.1:5680", bridge.url)],
        cwd=cached("node-websocket", PACKAGES, install),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.stdout == "an order\n", done.stderr
    wait_depth(bridge, "NewOrders", 0)
