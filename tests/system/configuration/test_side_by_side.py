"""The files for the start of a migration, and the checks on its attributes."""

import re
import subprocess

import pytest
import yaml
from commanding import run
from harness import BINARY, ROOT
from linking import EXCEPTIONS, bus

LEGACY = {"name": "Legacy", "kind": "jms"}


def import_server(folder, features, name="Legacy"):
    listed = "".join(f"<feature>{feature}</feature>" for feature in features.split())
    (folder / "server.xml").write_text(
        f"""<server><featureManager>{listed}</featureManager><messagingEngine>
        <queue id="NewOrders"/><queue id="Busbridge.State"/>
        <alias id="A" targetDestination="NewOrders"/></messagingEngine></server>"""
    )
    command = [BINARY, "config", "import", "server.xml", "--bus", "Orders", "--side-by-side", name]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_every_destination_stays_on_the_old_bus(tmp_path):
    (imported,) = yaml.safe_load(import_server(tmp_path, "wasJmsServer-1.0").stdout)["buses"]
    hosts = {queue["name"]: queue.get("hosted_on") for queue in imported["queues"]}
    assert hosts == {"NewOrders": "Legacy", "Default.Queue": "Legacy"}
    assert [space["shared_with"] for space in imported["topic_spaces"]] == ["Legacy"]
    assert imported["foreign_buses"] == [LEGACY]
    settings = (tmp_path / "busbridge-connector.properties").read_text()
    assert settings.endswith("bus=Orders\nforeign_bus=Legacy\n")
    assert "'Orders' is taken" in import_server(tmp_path, "wasJmsServer-1.0", "Orders").stderr


def test_each_bus_of_a_cell_gets_its_own_connector(tmp_path):
    cell = ROOT / "tests/system/fixtures/cell"
    done = run("config", "import", cell, "--side-by-side", "Old", cwd=tmp_path)
    buses = yaml.safe_load(done.stdout)["buses"]
    assert [imported["name"] for imported in buses] == ["Orders", "Warehouse"]
    for port, imported in enumerate(buses, 5672):
        name, queues = imported["name"], imported["queues"]
        hosts = {queue.get("hosted_on") for queue in queues if queue["name"] != EXCEPTIONS}
        assert hosts | {space["shared_with"] for space in imported["topic_spaces"]} == {
            f"Old-{name}"
        }
        settings = (tmp_path / f"busbridge-connector-{name}.properties").read_text()
        assert settings.endswith(f":{port}\nbus={name}\nforeign_bus=Old-{name}\n")
    assert "topic_space_mappings" not in done.stdout
    assert "mapping of 'Stock' from bus 'Warehouse' is left to the old buses" in done.stderr


@pytest.mark.parametrize(
    ("features", "added", "archive"),
    [
        ("wasJmsServer-1.0 wasJmsClient-2.0 servlet-3.1", "jndi-1.0", "javax"),
        ("javaee-7.0", "jndi-1.0", "javax"),
        ("jakartaee-8.0", "jndi-1.0", "javax"),
        ("wasJmsServer-1.0 mdb-3.2 cdi-1.2", "jndi-1.0 servlet-3.1 wasJmsClient-2.0", "javax"),
        ("wasJmsServer-1.0 cdi-2.0", "jndi-1.0 servlet-4.0 wasJmsClient-2.0", "javax"),
        ("messagingServer-3.0 cdi-3.0", "jndi-1.0 servlet-5.0 messagingClient-3.0", "jakarta"),
        ("messagingServer-3.0", "jndi-1.0 servlet-6.0 messagingClient-3.0", "jakarta"),
        ("jakartaee-10.0", "jndi-1.0", "jakarta"),
        ("messagingServer", "jndi servlet messagingClient", "jakarta"),
    ],
)
def test_the_xml_adds_only_features_that_fit(tmp_path, features, added, archive):
    assert import_server(tmp_path, features).returncode == 0
    xml = (tmp_path / "busbridge-connector.xml").read_text()
    assert re.findall("<feature>(.*)</feature>", xml) == added.split()
    assert f"busbridge-connector-{archive}.war" in xml


@pytest.mark.parametrize(
    ("queue", "foreign", "complaint"),
    [
        ({"hosted_on": "Legcy"}, {}, "unknown foreign bus 'Legcy'"),
        ({"hosted_on": "Legacy", "moved_from": "Legacy"}, {}, "has both"),
        ({"moved_from": "Legacy"}, {"kind": "artemis", "url": "amqp://127.0.0.1"}, "kind jms"),
        ({"moved_from": "Legacy"}, {"pull": [{"from": "Q", "to": "Q"}]}, "already"),
        ({"hosted_on": "Legacy"}, {"pull": [{"from": "queue://Q", "to": "Q"}]}, "needs a selector"),
        ({}, {"pull": [{"from": "Q", "to": "Q", "selector": "a ="}]}, "invalid selector"),
    ],
)
def test_mistakes_are_named(make_bridge, queue, foreign, complaint):
    bridge = make_bridge(bus("Orders", [{"name": "Q", **queue}], [LEGACY | foreign]), start=False)
    assert complaint in bridge.cli("config", "check", status=2).stderr


def test_a_move_that_cannot_finish_says_why_and_keeps_its_messages(make_bridge):
    bridge = make_bridge(bus("Orders", [{"name": "Q", "hosted_on": "Legacy"}], [LEGACY]))
    assert "hosted on bus 'Legacy'" in bridge.cli("explain", "Q").stdout
    bridge.cli("send", "Q", "first")
    bridge.configure(bus("Orders", [{"name": "Q", "moved_from": "Legacy"}], [LEGACY]))
    bridge.cli("config", "apply")
    bridge.cli("send", "Q", "second")
    bridge.kill()
    bridge.start()
    assert "wait for earlier messages to reach the old bus" in str(bridge.json("status"))
    shown = bridge.cli("migration", "status", status=1).stdout
    assert "has 2 messages in transit" in shown and "the connector is not connected" in shown


def test_an_orphan_keeps_its_held_messages_and_its_old_bus(make_bridge):
    bridge = make_bridge(bus("Orders", [{"name": "Q", "moved_from": "Legacy"}], [LEGACY]))
    bridge.cli("send", "Q", "held")
    bridge.configure(bus("Orders"))
    bridge.cli("config", "apply")
    bridge.configure(bus("Orders", ["Q"]))
    bridge.cli("config", "apply")
    assert "held" in bridge.cli("receive", "Q").stdout
