"""One application archive on Open Liberty's own bus, and then on busbridge."""

import contextlib

import yaml
from harness import eventually
from order_ledger import Findings, OrderLedger, kill_when_prepared
from postgres import Postgres
from secure import Authority, add_user, password_of
from shop_application import HERE, Shop, check_behaviour, write_war

from peers.cache import run

WATCHERS = {
    "Kept1": 'subscriptionDurability="Durable" subscriptionName="kept"',
    "Kept2": 'subscriptionDurability="DurableShared" subscriptionName="kept"',
    "Live1": 'subscriptionDurability="NonDurableShared" subscriptionName="live" clientId="w"',
    "Live2": 'subscriptionDurability="NonDurableShared" subscriptionName="live" clientId="w"',
}


def use_container_login(shop):
    """Only what is looked up directly has the adapter's own login, which may receive nothing."""
    text = shop.server_xml.read_text()
    for factory in ("<jmsConnectionFactory ", "<jmsQueueConnectionFactory "):
        text = text.replace(factory, f'{factory}containerAuthDataRef="shop" ')
    text = text.replace("<jmsActivationSpec ", '<jmsActivationSpec authDataRef="shop" ')
    login = f'<authData id="shop" user="shop" password="{password_of("shop")}"/>'
    shop.server_xml.write_text(text.replace("</server>", f"{login}</server>"))


def add_resources(shop):
    sources = [shop.home / f"{bean}.java" for bean in WATCHERS]
    for source in sources:
        source.write_text((HERE / "Watcher.java").read_text().replace("Watcher", source.stem))
    write_war(shop.home / "watchers.war", sources, shop.flavour)
    xml = """<jmsConnectionFactory jndiName="jms/Plain">
        <properties.busbridge transactionLevel="NoTransaction"/></jmsConnectionFactory>
        <webApplication location="${server.config.dir}/watchers.war"/>"""
    for bean, properties in WATCHERS.items():
        xml += f"""<jmsActivationSpec id="watchers/{bean}" authDataRef="shop">
            <properties.busbridge destinationRef="News" maxConcurrency="1" {properties}/>
            </jmsActivationSpec>"""
    text = shop.adapter_xml.read_text()
    shop.adapter_xml.write_text(text.replace("</server>", f"{xml}</server>"))


def check_subscriptions(shop, bridge):
    def named():
        rows = bridge.json("subscription", "list")
        return {r["name"]: (r["client"], r["consumers"]) for r in rows}

    wanted = {"audit": ("shop", 5), "kept": ("", 2), "live": ("w", 2)}
    eventually(lambda: named().items() >= wanted.items(), f"subscriptions, not {named()}")
    for number, factory in ((-1, "jms/Shop"), (-2, "jms/Plain"), (3, "jms/Shop")):
        shop.call("announce", number, factory)
    shop.wait_for("news", 2)
    assert shop.events()["news"] == {-2: 1, 3: 1}
    assert sorted(shop.call("take", "jms/Journal", 4)) == ["Kept-2", "Kept3", "Live-2", "Live3"]


def test_jakarta_with_tls_container_login_and_a_standby(make_bridge, tmp_path):
    with contextlib.ExitStack() as stack:
        shop = stack.enter_context(Shop(tmp_path / "liberty", "jakarta"))
        shop.create_table()
        check_behaviour(shop)
        shop.stop()

        use_container_login(shop)
        (bus,) = yaml.safe_load(shop.import_buses())
        bus |= {role: ["shop", "guest"] for role in ("connectors", "senders")}
        bus |= {role: ["shop"] for role in ("receivers", "creators")}
        authority, trust = Authority(tmp_path / "authority"), tmp_path / "trust.p12"
        keytool = ["keytool", "-importcert", "-noprompt", "-storepass", "public"]
        run(*keytool, "-file", authority.file, "-keystore", trust)
        settings = {
            "top": f"store: {stack.enter_context(Postgres()).new_url()}",
            "listeners": [authority.issue("bridge")],
        }
        active = make_bridge(yaml.safe_dump([bus]), **settings)
        standby = make_bridge(yaml.safe_dump([bus]), **settings, start=False).start(wait=False)
        stack.callback(standby.stop)
        stack.callback(active.stop)
        for user in ("shop", "guest"):
            add_user(active, user)
        nested = "failover.nested.transport.trustStore"
        options = f"{nested}Location={trust}&{nested}Password=public"
        url = f"failover:({active.url},{standby.url})?{options}"
        shop.switch_to(url, userName="guest", password=password_of("guest"))
        add_resources(shop)
        defined = len(active.json("destination", "list"))
        check_behaviour(shop.start())
        assert len(active.json("destination", "list")) == defined, "a temporary queue is left"
        check_subscriptions(shop, active)
        assert active.json("destination", "show", "NewOrders")["consumers"] == 4

        with OrderLedger(shop, active) as ledger:
            ledger.flow(50)
            kill_when_prepared(shop, active, active)
            ledger.bridge = standby.wait_ready()
            ledger.flow(50)
            # An injected JMSContext has the adapter's login, from the same factory.
            kill_when_prepared(shop, standby, shop, users=["shop", "guest"])
            shop.start()
        assert ledger.findings() == Findings()
        assert not any(password_of(user) in shop.log() for user in ("shop", "guest"))
