"""/metrics, the alert rules and the dashboard, as Prometheus's promtool sees them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, free_port
from linking import at, bus, send
from web import Web

from peers.cache import cached, run

MONITORING = ROOT / "deploy/monitoring"


@pytest.fixture(scope="module")
def promtool():
    def unpack(folder):
        # Installing the package would start a server.
        run("apt-get", "download", "prometheus", cwd=folder)
        run("dpkg-deb", "-x", *folder.glob("*.deb"), folder)

    return cached("promtool", None, unpack) / "usr/bin/promtool"


@pytest.fixture
def scrape(make_bridge):
    web = Web()
    bridge = make_bridge(bus("Orders", ['q"'], [at("Far", free_port())]), top=web.setting)
    connection = bridge.connect()
    connection.create_receiver("dsub://t", name='a\n"b"\\')
    connection.create_receiver("topic://t")
    for address in ('q"', "topic://t", "q?busName=Far"):
        send(connection, address, "x")
    return web.get("/metrics").text


def test_metrics_pass_promtool(promtool, scrape):
    check = [promtool, "check", "metrics"]
    done = subprocess.run(check, input=scrape, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def test_rules_dashboard_and_manual_name_real_metrics(scrape):
    served = set(re.findall(r"^# TYPE (\w+)", scrape, re.MULTILINE))

    def named_in(path):
        return set(re.findall(r"\b(?:busbridge|process)_\w+", path.read_text()))

    for path in MONITORING.iterdir():
        assert named_in(path) and named_in(path) <= served
    assert named_in(ROOT / "docs/monitoring.md") == served


def test_alerts_fire_when_they_should(promtool):
    run(promtool, "check", "rules", MONITORING / "alerts.yml")
    run(promtool, "test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_dashboard_queries_parse(promtool, tmp_path):
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    rules = [
        {"record": f"panel{panel['id']}:{target['refId']}", "expr": target["expr"]}
        for panel in panels
        for target in panel["targets"]
    ]
    text = json.dumps({"groups": [{"name": "dashboard", "rules": rules}]})
    (tmp_path / "rules.yml").write_text(text.replace("$__rate_interval", "1m"))
    assert f"{len(rules)} rules found" in run(promtool, "check", "rules", tmp_path / "rules.yml")
