"""The last part of docs/migration.md: the javax shop leaves its own bus, with messages waiting."""

import os
import re
import subprocess
from pathlib import Path

import yaml
from connectors import archive, link_settings, wait_until_linked, write_properties
from harness import BINARY, ROOT, eventually
from shop_application import Shop, check_behaviour, check_default_factory

from peers.cache import run

SECTION = (ROOT / "docs/migration.md").read_text().split("## 7. Move the application server")[1]


def install_connector(shop, bridge):
    """As the guide's earlier parts leave things, with every queue and the subscription moved."""
    command = [BINARY, "config", "import", shop.server_xml, "--bus", "Orders", "--side-by-side"]
    done = subprocess.run([*command, "Legacy"], cwd=shop.home, capture_output=True, check=True)
    buses = yaml.safe_dump(yaml.safe_load(done.stdout)["buses"])
    bridge.configure(buses.replace("hosted_on", "moved_from"))
    bridge.cli("config", "apply")
    audit = ["audit", "topic://orders/placed?topicSpace=Events", "--client-id", "shop"]
    bridge.cli("subscription", "create", *audit, "--moved-from", "Legacy")
    shop.adapter_xml.parent.mkdir(parents=True)
    xml = "busbridge-connector.xml"
    (shop.home / xml).rename(shop.adapter_xml.with_name(xml))
    write_properties(shop.home / "busbridge-connector.properties", link_settings(bridge))
    (shop.home / "busbridge-connector-javax.war").symlink_to(archive("javax.war"))


def test_the_guide_ends_with_the_application_running_and_the_old_bus_off(make_bridge, tmp_path):
    installing, checking, removing = re.findall(
        r"^```sh\n(.*?)^```", SECTION, re.DOTALL | re.MULTILINE
    )
    shop = Shop(tmp_path / "liberty", "javax")
    final = shop.import_buses("--bus", "Orders")
    bridge = make_bridge(final)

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
        eventually(lambda: bridge.json("status")["problems"] == [], "the moves to finish")
        shell(checking)
        bridge.configure(final)
        bridge.cli("config", "apply")
        eventually(lambda: bridge.json("link", "list") == [], "the link to finish")
        check_default_factory(shop)
        assert "CWWKG0074E" not in shop.log()
        shop.stop()

        shell(removing)
        shop.remove_bus_features()
        before = len(shop.log())
        shop.start()
        assert shop.call("take", "jms/NewOrders", 1) == ["{order=5}"]
        check_behaviour(shop)
        (features,) = re.findall("CWWKF0012I.*", shop.log()[before:])
        assert "jms-2.0" in features and "wasJms" not in features
