"""A page in a real browser, speaking AMQP over its own WebSocket."""

import rawamqp as amqp
from harness import eventually
from linking import bus, wait_depth

OPEN = """const [url, opening, done] = arguments;
    window.bridge = new WebSocket(url, "amqp");
    bridge.onopen = () => bridge.send(new Uint8Array(opening));
    bridge.onmessage = () => done(bridge.protocol);
    bridge.onclose = () => done("refused");"""


def test_a_page_connects_only_from_a_listed_origin(make_bridge, driver, web):
    listeners = [{"scheme": "ws", "origins": [web.url]}, {"scheme": "ws"}]
    bridge = make_bridge(bus("Main", ["Q"]), top=web.setting, listeners=listeners)
    # Any page of that origin will do, but its policy would forbid the connection.
    driver.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    try:
        driver.get(f"{web.url}/healthz")
        opening = amqp.AMQP_HEADER + amqp.open_frame() + amqp.begin_frame()
        opening += amqp.attach_frame(0, amqp.target("queue://Q"))
        assert driver.execute_async_script(OPEN, bridge.urls[1], list(opening)) == "refused"
        eventually(lambda: "not among the listener's origins" in bridge.log())

        assert driver.execute_async_script(OPEN, bridge.urls[0], list(opening)) == "amqp"
        eventually(lambda: any(row["links"] for row in bridge.json("connection", "list")))
        transfer = amqp.transfer_frame(0, 0, amqp.message(b"from a page"))
        driver.execute_script("bridge.send(new Uint8Array(arguments[0]))", list(transfer))
        wait_depth(bridge, "Q", 1)
    finally:
        driver.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})
        driver.get("about:blank")
        driver.get_log("browser")  # The refusal is no later test's error.
