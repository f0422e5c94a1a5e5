"""Getting into the console, and what each user then sees."""

import json

from linking import bus, send
from secure import Authority
from web import OPERATOR, ROLES, add_user

NEW = "messages?bus=Orders&queue=New"


def test_a_login_link_works_once_and_a_reload_keeps_the_login(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    send(bridge.connect(), "New", "private")
    page.driver.get(f"{web.url}/#{NEW}")
    page.click("Log in", "main button")
    page.shows("run busbridge console", "dialog")
    page.submit("OK")

    link = bridge.cli("console").stdout.strip()
    page.driver.get(link)
    page.shows("Log out", "#account")
    assert "link=" not in page.driver.current_url
    page.go(NEW)
    page.driver.refresh()
    page.shows("private", "td")
    bridge.cli("send", "New", "clients still need no login")

    page.click("Log out")
    page.shows("Log in to see this")
    assert "private" not in page.texts("main")[0]
    page.driver.get(link)
    page.shows("was used", "#outcome")
    assert page.texts("#account") == ["Log in"]


def test_each_user_sees_only_what_the_roles_allow(make_bridge, page, web):
    queues = ["New", {"name": "Secret", "browsers": []}]
    roles = {"connectors": ["reader"], "browsers": ["reader"], "administrators": ["boss"]}
    bridge = make_bridge(bus("Orders", queues, **roles), top=web.setting)
    for queue in ("New", "Secret"):
        send(bridge.connect(), queue, "private")
    for user in ("reader", "stranger"):
        add_user(bridge, (user, "secret"))

    page.driver.get(web.url)
    page.log_in("stranger", "secret")
    page.shows("You may not see any bus")
    page.click("Destinations")
    page.shows("No destinations on the buses that you may see.")
    page.go("connections")
    page.shows("You may not see connections")
    page.click("Log out")

    page.log_in("reader", "secret")
    page.shows("Log out reader", "#account")
    page.click("Destinations")
    page.shows("Browse", "td")
    assert page.texts("td:last-child a") == ["Browse"]
    assert page.texts("main button") == [] and "Connections" not in page.texts("nav a")
    page.click("New", "td a")
    page.shows("Attributes in force")
    assert page.texts("main button") == []
    page.click("Browse messages")
    page.shows("private", "td")
    assert page.texts("main .action") == []
    page.go("messages?bus=Orders&queue=Secret")
    page.shows("You may not see this")

    bridge.cli("user", "delete", "reader", "--force")
    page.shows("Your login has ended", "#outcome")
    page.shows("Log in", "#account")


def test_over_https_everything_needs_a_login(make_bridge, page, web, tmp_path):
    buses = bus("Orders", ["New"], **ROLES)
    bridge = make_bridge(buses)
    send(bridge.connect(), "New", "private")
    add_user(bridge)
    # The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback.
    files = json.dumps(Authority(tmp_path / "authority").issue("bridge"))
    bridge.configure(buses, f"http: '127.1:{web.port}'\nhttp_tls: {files}")
    bridge.cli("config", "apply")

    page.driver.get(f"https://127.0.0.1:{web.port}/#{NEW}")
    page.shows("Log in to see this")
    page.log_in(OPERATOR[0], "wrong")
    page.shows("wrong user or password", "dialog")
    page.check("login")
    page.submit("Log in", password=OPERATOR[1])
    page.shows("private", "td")
    page.driver.refresh()
    page.click("Select all", "label")
    page.click("Delete ticked")
    page.submit("Delete")
    page.shows("No messages.")
    page.click("Log out")
    page.shows("Log in to see this")

    page.enter(bridge)
    assert page.driver.current_url.startswith("https://")
    page.shows("Buses and links")
