"""config check, diff, apply, export and schema, SIGHUP, and who owns a definition."""

import json
import signal
import socket

import pytest
from commanding import ORDERS, bodies, refusal, run
from harness import eventually, free_port
from proton import Message

CHANGED = """
- name: Orders
  queues:
    - {name: A, max_depth: 7}
    - name: C
  topic_spaces:
    - name: Prices
  aliases:
    - {name: Sales, target: A}
"""
WITHOUT_B = ORDERS.replace("    - name: B\n", "")


def names(bridge):
    return {row["name"] for row in bridge.json("destination", "list") if row["origin"] != "system"}


def test_check_locates_every_mistake_and_touches_no_store(make_bridge):
    bridge = make_bridge(ORDERS, start=False)
    assert "ok: 1 listener, 1 bus, 4 destinations" in bridge.cli("config", "check").stdout
    bridge.configure(ORDERS.replace("target: A", "target: Prises") + "  colour: red\n")
    errors = refusal(bridge, "config", "check")
    located = [line for line in errors.splitlines() if line.startswith(f"{bridge.config}:")]
    assert len(located) == 2
    assert "  hint: did you mean 'Prices'?" in errors.splitlines()
    assert not (bridge.folder / "data").exists()


@pytest.mark.parametrize("running", [True, False])
def test_diff_previews_apply(make_bridge, running):
    bridge = make_bridge(ORDERS, start=running)
    bridge.cli("config", "apply")
    assert bridge.cli("config", "diff").stdout == ""
    bridge.configure(CHANGED)
    preview = [
        "update queue 'A' on bus 'Orders'",
        "    max_depth: - -> 7",
        "remove queue 'B' on bus 'Orders'",
        "add queue 'C' on bus 'Orders'",
    ]
    for _ in range(2):
        assert bridge.cli("config", "diff", status=1).stdout.splitlines() == preview
    assert "name: C" not in bridge.cli("config", "export").stdout
    assert bridge.cli("config", "apply").stdout.splitlines() == [*preview, "Applied 3 changes"]
    assert bridge.json("config", "diff") == []
    assert names(bridge) == {"A", "C", "Prices", "Sales"}


def test_sighup_applies_the_file_and_keeps_connections(make_bridge):
    bridge = make_bridge(ORDERS)
    sender = bridge.connect().create_sender("A")
    bridge.configure(CHANGED + "  colour: red\n")
    bridge.process.send_signal(signal.SIGHUP)
    eventually(lambda: "colour" in bridge.log())
    assert "colour" in refusal(bridge, "config", "apply")
    assert "colour" in refusal(bridge, "config", "diff")
    assert names(bridge) == {"A", "B", "Prices", "Sales"}

    bridge.configure(CHANGED)
    bridge.process.send_signal(signal.SIGHUP)
    eventually(lambda: "C" in names(bridge))
    sender.send(Message(body="same link"))
    assert bodies(bridge, "A") == ["same link"]


def test_apply_is_all_or_nothing_when_a_port_is_taken(make_bridge):
    bridge = make_bridge(ORDERS)
    url = f"amqp://127.0.0.1:{(port := free_port())}"
    bridge.urls.append(url)
    bridge.listeners = ({}, {})
    bridge.configure(CHANGED)
    assert url in bridge.cli("config", "diff", status=1).stdout
    with socket.create_server(("127.0.0.1", port)):
        assert str(port) in refusal(bridge, "config", "apply")
    assert "C" not in names(bridge)
    bridge.cli("send", "B", "the old listener stays")
    bridge.cli("config", "apply")
    bridge.cli("send", "C", "x", "--url", url)
    bridge.cli("config", "diff")


def test_the_file_and_commands_each_own_their_definitions(make_bridge):
    bridge = make_bridge(ORDERS)
    bridge.cli("destination", "create", "queue", "Mine", "--max-depth", 3)
    bridge.cli("destination", "update", "Default.Topic.Space", "--default-priority", 1)
    bridge.cli("config", "diff")
    bridge.cli("destination", "update", "A", "--max-depth", 1)
    bridge.cli("destination", "delete", "B", "--force")
    assert len(bridge.json("config", "apply")["changes"]) == 2
    bridge.stop()
    bridge.start()
    assert names(bridge) == {"A", "B", "Mine", "Prices", "Sales", "Default.Topic.Space"}
    assert bridge.json("destination", "show", "A")["attributes"] == {}
    assert bridge.json("destination", "show", "Mine")["attributes"] == {"max_depth": 3}


@pytest.mark.parametrize("ending", ["drained", "deleted", "restored"])
def test_a_queue_that_leaves_the_file_keeps_its_messages(make_bridge, ending):
    bridge = make_bridge(ORDERS)
    bridge.cli("send", "B", "owed")
    bridge.configure(WITHOUT_B)
    assert "orphan queue 'B'" in bridge.cli("config", "apply").stdout
    bridge.kill()
    bridge.start().cli("config", "diff")
    assert " orphaned\n" in bridge.cli("destination", "list").stdout
    assert "has left the file" in bridge.cli("status").stdout

    if ending == "restored":
        bridge.configure(ORDERS)
        bridge.cli("config", "apply")
        assert not bridge.json("destination", "show", "B")["orphaned"]
        assert bodies(bridge, "B") == ["owed"]
        return
    if ending == "drained":
        assert bridge.cli("receive", "B").stdout == "owed\n"
    else:
        assert "with 1 message?" in refusal(bridge, "destination", "delete", "B")
        assert bridge.cli("destination", "delete", "B", "--force").stderr == ""
    eventually(lambda: "B" not in names(bridge))


def test_export_then_apply_changes_nothing(make_bridge):
    bridge = make_bridge(ORDERS, top="limits: {message_size: 1MiB}")
    for name in ("no", "1e3", "a: b #c", "'\"", "日本語"):
        bridge.cli("destination", "create", "queue", name, "--description", f"{name}\nnull")
    bridge.cli("send", "B", "owed")
    bridge.configure(WITHOUT_B, top="limits: {message_size: 1MiB}")
    bridge.cli("config", "apply")
    exported = bridge.cli("config", "export").stdout
    copy = bridge.folder / "exported.yaml"
    copy.write_text(exported)

    assert run("config", "diff", "-c", copy).stdout == ""
    assert run("config", "apply", "-c", copy).stdout == "Applied 0 changes\n"
    assert bridge.cli("config", "export").stdout == exported
    assert bodies(bridge, "B") == ["owed"]


def test_export_of_an_unused_store_gives_the_file(make_bridge):
    assert "name: Sales" in make_bridge(ORDERS, start=False).cli("config", "export").stdout


def test_schema_and_import_need_no_file(tmp_path):
    assert "max_failed_deliveries" in json.dumps(json.loads(run("config", "schema").stdout))
    server = tmp_path / "server.xml"
    server.write_text(
        '<server><messagingEngine><queue id="Jobs"/></messagingEngine>'
        '<jmsQueue jndiName="jms/Jobs"><properties.wasJms queueName="Jobs"/></jmsQueue></server>'
    )
    done = run("config", "import", server, "--bus", "Old", "--jndi", tmp_path / "jndi.properties")
    (tmp_path / "bus.yaml").write_text(done.stdout)
    row = json.loads(
        run("destination", "show", "Jobs", "--json", "-c", tmp_path / "bus.yaml").stdout
    )
    assert row["bus"] == "Old"
    assert "jms/Jobs" in (tmp_path / "jndi.properties").read_text()
    assert "absent.xml" in run("config", "import", tmp_path / "absent.xml", status=2).stderr


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_listener_moves_to_a_host_name(make_bridge, by_signal):
    bridge = make_bridge(ORDERS)
    bridge.urls = [f"amqp://localhost:{free_port()}"]
    bridge.configure(ORDERS)
    if by_signal:
        bridge.process.send_signal(signal.SIGHUP)
        eventually(lambda: "on SIGHUP" in bridge.log())
    else:
        bridge.cli("config", "apply")
    bridge.cli("send", "A", "found")
    assert bridge.depth("A") == 1


def test_properties_keep_their_names_and_types_through_an_export(make_bridge):
    rules = "[{set: {'null': TRUE, '<<': 'True', rate: 1E3, word: Hello}}]"
    bridge = make_bridge(f"- {{name: A, queues: [{{name: Q, mediations: {rules}}}]}}")
    bridge.config.write_text(bridge.cli("config", "export").stdout)
    bridge.cli("config", "diff")
    (rule,) = bridge.json("destination", "show", "Q")["attributes"]["mediations"]
    assert rule["set"] == {"null": True, "<<": "True", "rate": 1000.0, "word": "Hello"}
