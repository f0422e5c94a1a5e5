"""Orders through Liberty, an XA database and the bridge, with kills.

The long run: XA_ORDERS=20000 XA_KILLS=30 tests/run interop -k no_order_is_lost
"""

import os

import pytest
from harness import Bridge
from order_ledger import Findings, OrderLedger
from shop_application import Shop

ORDERS = int(os.environ.get("XA_ORDERS", "600"))
KILLS = int(os.environ.get("XA_KILLS", "4"))


@pytest.fixture(scope="module")
def ledger_parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledger")
    shop = Shop(folder / "liberty", "javax")
    bridge = Bridge(folder / "bridge", shop.import_buses()).start()
    try:
        shop.switch_to(bridge.url)
        with shop:
            shop.create_table()
            yield shop, bridge
    finally:
        bridge.stop()


def test_no_order_is_lost_doubled_or_left_in_doubt(ledger_parts):
    shop, bridge = ledger_parts
    with OrderLedger(shop, bridge) as ledger:
        faults = [
            lambda: ledger.kill_between_phases(bridge),
            lambda: ledger.kill_between_phases(shop),
            lambda: ledger.kill_at_once(bridge),
            ledger.kill_shop_while_the_bridge_is_slow,
            lambda: ledger.kill_between_phases(bridge),
            lambda: ledger.kill_at_once(shop),
        ]
        for kill in range(KILLS):
            ledger.flow(ORDERS // (KILLS + 1))
            faults[kill % len(faults)]()
        ledger.flow(max(ORDERS - len(ledger.confirmed), 1))
    assert ledger.findings() == Findings()
    assert bridge.depth("Failed") == bridge.depth("_SYSTEM.Exception.Destination") == 0
    print(f"\n{len(ledger.confirmed)} confirmed orders and {KILLS} kills: {Findings()}")


def test_without_prepare_the_same_kill_breaks_the_ledger(ledger_parts):
    shop, bridge = ledger_parts
    shop.stop()
    local = '<properties.busbridge transactionLevel="LocalTransaction" clientID'
    text = shop.adapter_xml.read_text()
    shop.adapter_xml.write_text(text.replace("<properties.busbridge clientID", local))
    shop.start()
    for _ in range(5):
        with OrderLedger(shop, bridge) as ledger:
            ledger.flow(50)
            ledger.kill_shop_while_the_bridge_is_slow()
        if (findings := ledger.findings()) != Findings():
            break
    print(f"\nwithout prepare: {findings}")
    assert findings.doubled or findings.never_ordered
