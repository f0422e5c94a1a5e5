"""The connector follows a bridge to its standby, in the middle of traffic both ways."""

import contextlib

from connectors import link, link_settings, wait_until_linked
from harness import eventually
from linking import bus
from numbered import receive_numbered, send_numbered
from postgres import Postgres
from providers import ArtemisProvider

COUNT = 2000
LEGACY = {"name": "Legacy", "kind": "jms", "pull": [{"from": "Out", "to": "FromLegacy"}]}


def test_the_connector_follows_the_takeover(make_bridge, tmp_path):
    with contextlib.ExitStack() as stack:
        store = f"store: {stack.enter_context(Postgres()).new_url()}"
        buses = bus("Orders", ["FromLegacy"], [LEGACY])
        active = make_bridge(buses, top=store)
        standby = make_bridge(buses, top=store, start=False).start(wait=False)
        stack.callback(standby.stop)
        provider = ArtemisProvider(tmp_path / "provider", {"In": None, "Out": None})
        jms = stack.enter_context(provider).application

        send_numbered(active, "In?busName=Legacy", 0, COUNT)
        jms.produce("queue:Out", 0, COUNT)
        settings = link_settings(active) | {"url": f"{active.url},{standby.url}"}
        stack.enter_context(provider.connector(tmp_path / "connector", settings))
        eventually(lambda: active.depth("FromLegacy") > 0, "traffic")
        active.kill()

        wait_until_linked(standby.wait_ready())
        eventually(lambda: link(standby)["depth"] == 0, "the transmission queue to drain")
        jms.produce("queue:Out", COUNT, 1)
        assert receive_numbered(standby, "FromLegacy", until=COUNT) == list(range(COUNT + 1))
        delivered = jms.drain("queue:In", COUNT) + jms.drain("queue:In", COUNT, wait_ms=0)
        assert delivered == list(range(COUNT))
