"""The main system tests again, with each bridge's store in PostgreSQL."""

import os
import subprocess
import sys

from harness import ROOT

MAIN = [
    "delivery/test_delivery.py",
    "delivery/test_subscriptions.py",
    "delivery/test_transactions.py",
    "foreign/test_link_ledger.py",
]


def test_the_main_system_tests_pass(tmp_path):
    files = [f"tests/system/{name}" for name in MAIN]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "on_postgres",
            f"--basetemp={tmp_path}",
            *files,
        ],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=1200,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
