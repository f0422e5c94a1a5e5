"""`config import` on whole servers and cells, and the result at work."""

import re
import subprocess
from xml.etree import ElementTree

import yaml
from commanding import run
from harness import BINARY, ROOT

FIXTURES = ROOT / "tests/system/fixtures"


def run_import(folder, path, tmp_path):
    """Returns the buses by name, the JNDI file and the notes."""
    jndi = tmp_path / "jndi.properties"
    command = [BINARY, "config", "import", path, "--jndi", jndi]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert "not-for-export" not in done.stdout + done.stderr + jndi.read_text()
    (tmp_path / "imported.yaml").write_text(done.stdout)
    subprocess.run([BINARY, "config", "check", "-c", tmp_path / "imported.yaml"], check=True)
    return by_name(yaml.safe_load(done.stdout)["buses"]), jndi.read_text(), done.stderr


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def start(make_bridge, buses):
    listeners = [{"bus": name} for name in buses]
    return make_bridge(yaml.safe_dump(list(buses.values())), listeners=listeners)


def test_a_liberty_server(make_bridge, tmp_path):
    buses, jndi, notes = run_import(FIXTURES / "liberty", "server.xml", tmp_path)
    bus = buses["defaultBus"]
    assert by_name(bus["queues"])["NewOrders"] == {
        "name": "NewOrders",
        "max_depth": 2000,
        "max_failed_deliveries": 3,
        "exception_destination": "Failed",
        "senders": ["shop"],
        "receivers": ["group:warehouse"],
        "browsers": ["group:warehouse"],
    }
    assert by_name(bus["topic_spaces"])["Prices"]["topics"] == [
        {"name": "drinks", "receivers": ["shop"]}
    ]
    assert (bus["connectors"], bus["creators"]) == (["shop", "group:warehouse"], ["shop"])
    assert "senders" not in bus

    manual = (ROOT / "docs/import.md").read_text()
    assert re.search(r"```properties\n(.*?)```", manual, re.S)[1] == jndi
    assert re.search(r"```text\n(.*?)```", manual, re.S)[1] in notes

    bridge = start(make_bridge, buses)
    bridge.cli("send", re.search(r"queue.jms/Orders = (.*)", jndi)[1], "an order")
    assert bridge.cli("receive", "NewOrders").stdout == "an order\n"

    bridge.cli("send", "NewOrders", "low", "--priority", 1)
    bridge.cli("send", "NewOrders", "normal")
    assert bridge.cli("receive", "NewOrders", "--count", 2).stdout == "normal\nlow\n"


def test_the_adapters_xml_keeps_names_and_text_and_no_password(tmp_path):
    (tmp_path / "server.xml").write_text(
        """<server>
        <featureManager>
          <feature>servlet-5.0</feature><feature>messagingServer-3.0</feature>
        </featureManager>
        <jmsQueueConnectionFactory jndiName="jms/F" containerAuthDataRef="login">
          <connectionManager maxPoolSize="${pool}"/>
          <properties.wasJms userName="shop" password="not-for-export"/>
        </jmsQueueConnectionFactory>
        <jmsTopic id="T"><properties.wasJms topicName="a/b" priority="2"/></jmsTopic>
        <jmsActivationSpec id="shop/Bean">
          <properties.wasJms destinationRef="T" messageSelector="n &lt; 3 AND s = '&quot;'"
                             password="${env.SECRET}" maxBatchSize="9"/>
        </jmsActivationSpec>
        <jmsActivationSpec id="other"><properties.wmqJms/></jmsActivationSpec>
        </server>"""
    )
    command = [BINARY, "config", "import", "server.xml", "--adapter", "adapter.xml"]
    notes = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    server = ElementTree.parse(tmp_path / "adapter.xml")

    assert server.findtext("featureManager/feature") == "messaging-3.0"
    assert [e.attrib for e in server.find("jmsQueueConnectionFactory").iter()] == [
        {"jndiName": "jms/F", "containerAuthDataRef": "login"},
        {"maxPoolSize": "${pool}"},
        {"clientID": "clientID", "userName": "shop"},
    ]
    assert server.find("jmsTopic")[0].attrib == {"address": "a/b?priority=2"}
    (activation,) = server.findall("jmsActivationSpec")
    assert activation[0].attrib == {
        "destinationRef": "T",
        "messageSelector": "n < 3 AND s = '\"'",
        "password": "${env.SECRET}",
    }
    assert all(word in notes for word in ("'password'", "'maxBatchSize'", "another provider"))


def test_a_traditional_cell(make_bridge, tmp_path):
    buses, jndi, notes = run_import(FIXTURES, "cell", tmp_path)
    orders = buses["Orders"]
    depths = {queue["name"]: queue["max_depth"] for queue in orders["queues"]}
    assert depths == {
        "NewOrders": 2000,
        "NewOrders.Mediation": 80000,
        "Failed": 80000,
        "Dispatch": 80000,
    }
    assert by_name(orders["queues"])["NewOrders"]["delivery_mode"] == "persistent"
    assert orders["foreign_buses"] == [
        {
            "name": "Bank",
            "kind": "ibm-mq",
            "url": ["amqp://localhost:5672"],
            "default_priority": 6,
            "exception_destination": "Failed",
            "senders": [],
        },
        {"name": "Clearing", "next_hop": "Warehouse", "send_allowed": False, "senders": []},
        {
            "name": "Warehouse",
            "senders": ["group:packers"],
            "topic_space_mappings": [{"remote": "Stock", "local": "Prices"}],
        },
    ]
    assert orders["foreign_destinations"] == [
        {"name": "PAY@QM1", "bus": "Bank", "default_priority": 9}
    ]
    assert "connectionfactory.jms/Warehouse = amqp://127.0.0.1:5673\n" in jndi
    assert "queue.jms/Picks = Picks?busName=Warehouse&timeToLive=60000\n" in jndi
    assert "cell/buses/Orders/sib-destinations.xml:7: note: the mediation of queue" in notes

    assert (orders["connectors"], orders["receivers"]) == (["shop", "group:packers"], ["everyone"])
    assert by_name(orders["queues"])["NewOrders"]["senders"] == ["group:packers", "shop"]
    assert by_name(orders["queues"])["Failed"]["receivers"] == []

    orders["foreign_buses"][0] = {"name": "Bank", "kind": "jms"}  # No queue manager runs here.
    bridge = start(make_bridge, buses)
    everything = re.search(r"topic.jms/AllPrices = (.*)", jndi)[1]
    bridge.cli("subscription", "create", "all", "topic://" + everything, "--bus", "Orders")
    bridge.cli("send", "topic://eur?topicSpace=Prices", "1.08", "--bus", "Orders")
    assert bridge.json("subscription", "show", "all", "--bus", "Orders")["depth"] == 1
    bridge.cli("send", "NewOrders", "raw", "--bus", "Orders")
    assert [bridge.depth(name) for name in ("NewOrders", "NewOrders.Mediation")] == [0, 1]
    assert by_name(orders["queues"])["NewOrders.Mediation"]["receivers"] == []
    for address in ("Picking", "Dispatch"):
        bridge.cli("send", address, f"by {address}", "--bus", "Orders")
    received = bridge.cli("receive", "Picks", "--bus", "Warehouse", "--count", 2)
    assert received.stdout == "by Picking\nby Dispatch\n"


def import_files(tmp_path, files):
    for name, text in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    buses, _, notes = run_import(tmp_path, "in", tmp_path)
    (bus,) = buses.values()
    return bus, notes


def test_a_mapping_from_outside_the_cell_becomes_a_pull(tmp_path):
    bus, notes = import_files(
        tmp_path,
        {
            "Main/sib-bus.xml": """<s:SIBus><foreignBus name="Other"><virtualLink>
                <topicSpaceMapping>
                  <topicSpaceMapEntry localTopicSpace="Here" remoteTopicSpace="There"/>
                </topicSpaceMapping></virtualLink></foreignBus></s:SIBus>""",
            "Main/sib-destinations.xml": """<s:SIBTopicSpace identifier="Here">
                <destinationMediationRef enabled="false"/></s:SIBTopicSpace>""",
            "Main/sib-authorisations.xml": """<s:SIBAuthSpace><topicSpace identifier="Here">
                <topicSpaceRoot><identityAdopter/></topicSpaceRoot>
                </topicSpace></s:SIBAuthSpace>""",
        },
    )
    assert bus["foreign_buses"][0]["pull"] == [
        {"from": "topic:////.?topicSpace=There", "to": "topic://?topicSpace=Here"}
    ]
    assert "queues" not in bus and "it is disabled" in notes
    assert "'identityAdopter'" in notes


def test_the_full_profile_brings_a_messaging_engine(tmp_path):
    server = "<server><featureManager><feature>javaee-8.0</feature></featureManager></server>"
    bus, _ = import_files(tmp_path, {"server.xml": server})
    assert "Default.Queue" in by_name(bus["queues"])


def test_a_second_import_keeps_the_connectors_edited_settings(tmp_path):
    settings = tmp_path / "busbridge-connector.properties"
    settings.write_text("user=edited")
    done = run("config", "import", FIXTURES / "liberty", "--side-by-side", "Old", cwd=tmp_path)
    assert settings.read_text() == "user=edited"
    assert f"kept {settings.name}" in done.stderr
