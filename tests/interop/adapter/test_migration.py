"""The last part of docs/migration.md: the javax shop leaves its own bus, with messages waiting."""

import os
import re
from pathlib import Path

import yaml
from connectors import archive, link_settings, wait_until_linked, write_properties
from harness import BINARY, ROOT, eventually
from shop_application import Shop, check_behaviour

from peers.cache import run
from peers.java import SMALL_JVM

SECTION = (ROOT / "docs/migration.md").read_text().split("## Move the application server")[1]
CONNECTOR = """<server>
  <messagingEngine>
    <queue id="Busbridge.State" failedDeliveryPolicy="KEEP_TRYING"/><queue id="Busbridge.Replies"/>
  </messagingEngine>
  <jmsConnectionFactory jndiName="jms/busbridge/ConnectionFactory">
    <properties.wasJms persistentMapping="AssuredPersistent"/>
  </jmsConnectionFactory>
  {}
</server>"""
QUEUE = '<jmsQueue jndiName="jms/busbridge/{}"><properties.wasJms queueName="{}"/></jmsQueue>'


def install_connector(shop, bridge):
    """As the guide's earlier parts leave the server."""
    queues = QUEUE.format("State", "Busbridge.State") + QUEUE.format("Replies", "Busbridge.Replies")
    queues += QUEUE.format("Exceptions", "_SYSTEM.Exception.Destination")
    shop.adapter_xml.parent.mkdir(parents=True)
    shop.adapter_xml.with_name("busbridge.xml").write_text(CONNECTOR.format(queues))
    write_properties(shop.home / "connector.properties", link_settings(bridge))
    (shop.dropins / "busbridge-connector-javax.war").symlink_to(archive("javax.war"))


def test_the_guide_ends_with_the_application_running_and_the_old_bus_off(make_bridge, tmp_path):
    installing, checking, removing = re.findall(
        r"^```sh\n(.*?)^```", SECTION, re.DOTALL | re.MULTILINE
    )
    jvm = [*SMALL_JVM, "-Dbusbridge.connector.settings=connector.properties"]
    shop = Shop(tmp_path / "liberty", "javax", jvm)
    final = shop.import_buses("--bus", "Orders")
    (bus,) = yaml.safe_load(final)
    pulls = [{"from": name, "to": name} for name in ("NewOrders", "Journal")]
    bus["foreign_buses"] = [{"name": "Legacy", "kind": "jms", "pull": pulls}]
    bridge = make_bridge(yaml.safe_dump([bus]))

    def shell(commands):
        names = {
            "PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}",
            "SERVER": str(shop.home),
            "ARCHIVES": str(archive("javax.rar", "adapter").parent),
            "BUSBRIDGE_CONFIG": "busbridge.yaml",
        }
        run("sh", "-ec", commands, cwd=bridge.folder, env=bridge.env | names)

    with shop:
        shop.create_table()
        check_behaviour(shop)
        shop.call("note", 1)
        shop.call("place", 5, "US")
        shop.wait_for("audited", 5)
        shop.stop()

        install_connector(shop, bridge)
        shell(installing)
        shop.point_at(bridge.url)
        shop.remove_old_resources()
        shop.start()
        wait_until_linked(bridge)
        assert shop.call("take", "jms/Journal", 1) == ["note 1"]
        eventually(lambda: bridge.depth("NewOrders") == 1, "the backlog")
        shell(checking)
        shop.stop()

        bridge.configure(final)
        shell(removing)
        shop.remove_bus_features()
        before = len(shop.log())
        shop.start()
        assert shop.call("take", "jms/NewOrders", 1) == ["{order=5}"]
        check_behaviour(shop)
        (features,) = re.findall("CWWKF0012I.*", shop.log()[before:])
        assert "jms-2.0" in features and "wasJms" not in features
