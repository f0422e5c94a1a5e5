"""The jakarta adapter on WildFly, set up as docs/resource-adapter.md says."""

import re
import shutil

from connectors import archive
from harness import ROOT, eventually
from linking import bodies, bus, receive, send
from order_ledger import kill_when_prepared
from secure import add_user, password_of
from shop_application import HERE, write_war
from wildfly import WildFly


def test_a_bean_relays_in_one_transaction_also_through_a_kill(make_bridge, tmp_path):
    roles = {role: ["shop"] for role in ("connectors", "senders", "receivers")}
    bridge = make_bridge(bus("A", ["In", "Out"], **roles))
    add_user(bridge, "shop")
    section = (ROOT / "docs/resource-adapter.md").read_text().split("## WildFly")[1]
    adapters, *others = re.findall(r"^```xml\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    server = WildFly(
        tmp_path / "wildfly",
        adapters.replace("amqp://127.0.0.1:5672", bridge.url),
        *others,
        {"SHOP_PASSWORD": password_of("shop")},
    )
    shutil.copy(archive("jakarta.rar", "adapter"), server.deployments)
    write_war(tmp_path / "relay.war", [HERE / "Relay.java"], "jakarta")
    shutil.copy(tmp_path / "relay.war", server.deployments)

    with server:
        assert not re.search("with errors|FATAL|recovery disabled", server.log())
        for order in ("before", "after"):
            connection = bridge.connect(
                user="shop", password=password_of("shop"), allow_insecure_mechs=True
            )
            send(connection, "In", order)
            assert bodies(receive(connection, "Out", 1)) == [f"{order}, attempt 2"]
            eventually(lambda: bridge.depth("In") == bridge.depth("Out") == 0)
            eventually(lambda: bridge.json("transaction", "list") == [])
            bridge.stop()
            bridge.start()

        orders = [f"order {number}" for number in range(300)]
        connection = bridge.connect(
            user="shop", password=password_of("shop"), allow_insecure_mechs=True
        )
        send(connection, "In", *orders)
        kill_when_prepared(server, bridge, server)
        assert bridge.json("transaction", "list") != []
        server.start()
        eventually(lambda: bridge.json("transaction", "list") == [], "the recovery")
        eventually(lambda: bridge.depth("In") == 0 and bridge.json("transaction", "list") == [])
        relayed = bodies(receive(connection, "Out", bridge.depth("Out")))
        assert sorted(body.split(",")[0] for body in relayed) == sorted(orders)
