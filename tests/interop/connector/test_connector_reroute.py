"""The connector goes from one bridge to another, which becomes the first one's next hop."""

from connectors import link_settings, wait_until_linked
from harness import eventually
from ledger import Proxy
from linking import bus, to, wait_link, wait_problem
from numbered import send_numbered
from providers import ArtemisProvider

LEGACY, ADDRESS = {"name": "Legacy", "kind": "jms"}, "In?busName=Legacy"


def test_what_was_in_flight_is_not_repeated(make_bridge, tmp_path):
    hub = make_bridge(bus("Hub", foreign=[LEGACY]))
    first = make_bridge(bus("Orders", foreign=[to("Hub", hub), LEGACY]))
    with ArtemisProvider(tmp_path / "provider", {"In": None}) as provider:
        jms = provider.application
        with (
            Proxy(first.port) as proxy,
            provider.connector(tmp_path / "direct", link_settings(first) | {"url": proxy.url}),
        ):
            wait_until_linked(first)
            send_numbered(first, ADDRESS, 0, 1)
            wait_link(first, "Legacy", depth=0)
            proxy.mute()
            send_numbered(first, ADDRESS, 1, 9)
            eventually(lambda: jms.depth("queue:In") == 10, "the unconfirmed messages")

            first.configure(
                bus("Orders", foreign=[to("Hub", hub), {"name": "Legacy", "next_hop": "Hub"}])
            )
            first.cli("config", "apply")
            send_numbered(first, ADDRESS, 10, 5)
            wait_problem(first, "must connect directly once more")
            proxy.cut()
            wait_link(first, "Legacy", state="indirect", depth=0)

        with provider.connector(tmp_path / "indirect", link_settings(hub) | {"bus": "Hub"}):
            wait_link(hub, "Legacy", state="up", depth=0)
        assert jms.drain("queue:In", 30, wait_ms=500) == list(range(15))
