"""One application archive on Open Liberty's own bus, and then on busbridge."""

import shutil

import yaml
from secure import Authority, add_user, password_of
from shop_application import Shop, check_behaviour

from peers.cache import run


def test_jakarta_with_tls_login_and_a_second_address(make_bridge, tmp_path):
    with Shop(tmp_path / "liberty", "jakarta") as shop:
        shop.create_table()
        check_behaviour(shop)
        shop.stop()

        (bus,) = yaml.safe_load(shop.import_buses())
        bus |= {role: ["shop"] for role in ("connectors", "senders", "receivers", "creators")}
        authority, trust = Authority(tmp_path / "authority"), tmp_path / "trust.p12"
        run(
            "keytool",
            "-importcert",
            "-noprompt",
            "-file",
            authority.file,
            "-keystore",
            trust,
            "-storepass",
            "public",
        )
        listeners = [authority.issue("bridge")]
        first, second = (
            make_bridge(yaml.safe_dump([bus]), listeners=listeners, start=False) for _ in "12"
        )
        add_user(first.start(), "shop")
        nested = "failover.nested.transport.trustStore"
        url = (
            f"failover:({first.url},{second.url})?{nested}Location={trust}&{nested}Password=public"
        )
        shop.switch_to(url, userName="shop", password=password_of("shop"))
        plain = """<jmsConnectionFactory jndiName="jms/Plain">
            <properties.busbridge transactionLevel="NoTransaction"/></jmsConnectionFactory>"""
        shop.adapter_xml.write_text(
            shop.adapter_xml.read_text().replace("</server>", f"{plain}</server>")
        )
        check_behaviour(shop.start())
        for number, factory in ((-1, "jms/Shop"), (-2, "jms/Plain"), (3, "jms/Shop")):
            shop.call("announce", number, factory)
        shop.wait_for("news", 2)
        assert shop.events()["news"] == {-2: 1, 3: 1}
        (audit,) = (row for row in first.json("subscription", "list") if row["client"] == "shop")
        assert (audit["client"], audit["name"], audit["consumers"]) == ("shop", "audit", 5)
        consumers = {row["name"]: row["consumers"] for row in first.json("destination", "list")}
        assert consumers["NewOrders"] == 4

        # To a client this is what a standby is: the same store, at another address.
        first.kill()
        shutil.copytree(
            first.folder / "data", second.folder / "data", ignore=shutil.ignore_patterns("*.sock")
        )
        second.start()
        check_behaviour(shop)
        assert password_of("shop") not in shop.log()
