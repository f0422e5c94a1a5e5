"""What the console shows of the bridge's state, on a desk and on a telephone."""

from itertools import combinations

from browser import TELEPHONE, frozen
from harness import eventually, free_port
from linking import at, bus, send, to
from postgres import Postgres, health
from proton import Message
from web import Web, reject

MARKUP = "<img src=x onerror=alert(1)><b id=planted>&amp;'\""
BOXES = """return [...document.querySelectorAll(arguments[0])]
    .map((node) => node.getBoundingClientRect().toJSON())"""


def overlap(a: dict, b: dict) -> bool:
    return all(a[i] < b[j] and b[i] < a[j] for i, j in (("left", "right"), ("top", "bottom")))


def test_the_overview_shows_each_links_state_and_all_that_waits(make_bridge, page, web):
    warehouse = make_bridge(bus("Warehouse", [{"name": "Full", "max_depth": 1}]))
    foreign = [
        to("Warehouse", warehouse),
        {"name": "Depot", "next_hop": "Warehouse"},
        at("Cloud", free_port(), kind="rabbitmq"),
        {"name": "Legacy", "kind": "jms"},
        {"name": "Billing"},
    ]
    queues = [{"name": "Pay", "exception_destination": "Pay.Failed"}, "Pay.Failed"]
    buses = bus("Orders", queues, foreign) + bus("Billing", [], [{"name": "Orders"}])
    bridge = make_bridge(buses, top=web.setting, listeners=[{"bus": "Orders"}])
    connection = bridge.connect()
    send(connection, "audit?busName=Cloud", *"abc")
    send(connection, "Old?busName=Legacy", "a")
    send(connection, "Full?busName=Warehouse", *"abc")
    reject(bridge, "Pay", "no funds", "a", "b")

    page.driver.get(web.url)
    page.shows("down · 3", ".route.bad")
    page.shows("blocked · 2", ".route.bad")
    assert sorted(page.texts(".node .name")) == [
        "Billing",
        "Cloud",
        "Depot",
        "Legacy",
        "Orders",
        "Warehouse",
    ]
    page.shows("Dead letters2", ".tile.bad")
    page.shows("'Legacy' is waiting with 1 waiting", ".notice")
    page.check("overview")

    page.click("Cloud", ".route text")
    page.shows("audit", "td")
    page.shows("s ago)", "dd")
    page.check("link")


def test_ten_buses_keep_apart_and_fit_a_telephone(make_bridge, page, web):
    names, port = [f"Bus{number}" for number in range(10)], free_port()
    local = names[:5]
    buses = "".join(
        bus(
            name,
            [{"name": "Held", "receive_allowed": False}],
            [
                {"name": other} if other in local and name != "Bus4" else at(other, port)
                for other in names[index % 3 :: 2]
                if other != name
            ],
        )
        for index, name in enumerate(local)
    )
    bridge = make_bridge(buses, top=web.setting, listeners=[{"bus": "Bus0"}])
    page.enter(bridge)
    page.shows("Bus9", ".node .name")
    for picture in ("ten-buses", "telephone-overview"):
        assert sorted(page.texts(".node .name")) == names
        for selector in (".map text", ".node > rect"):
            assert not any(overlap(*pair) for pair in combinations(page.run(BOXES, selector), 2))
        page.check(picture)
        page.resize(*TELEPHONE)
        page.lacks("", ".edge")

    def in_view(selector):
        boxes = page.run(BOXES, selector)
        return boxes and all(box["left"] >= 0 and box["right"] <= TELEPHONE[0] for box in boxes)

    assert in_view("nav a") and in_view(".route .state")
    for tab, state in (("Links", "up"), ("Destinations", "paused")):
        page.click(tab, "nav a")
        page.shows(state, "td .badge")
        assert in_view("td .badge")
        page.check(f"telephone-{tab.lower()}")


def test_markup_in_names_and_bodies_stays_text(make_bridge, page, web):
    bridge = make_bridge(bus(MARKUP, [{"name": MARKUP, "description": MARKUP}]), top=web.setting)
    connection = bridge.connect()
    connection.create_receiver("dsub://prices", name=MARKUP)
    send(connection, MARKUP, Message(f"1 {MARKUP}", id=MARKUP, properties={MARKUP: MARKUP}))

    page.enter(bridge)
    page.shows(MARKUP[:15], ".map")
    page.click("Subscriptions")
    page.click(MARKUP, "td a")
    page.click("Browse messages")
    page.shows("No messages.")
    assert page.texts("h1") == [MARKUP]
    page.click("Destinations")
    page.shows("Dead-lettered", "th")
    page.check("destinations")
    page.click(MARKUP, "td a")
    page.shows(MARKUP, "dd")
    page.click("Browse messages")
    page.click("", "td a")
    page.shows(f"1 {MARKUP}", "pre")
    page.check("markup")


def test_a_frozen_server_looks_stale_and_browse_outlives_a_restart(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    send(bridge.connect(), "New", "order 1")
    page.enter(bridge)
    page.shows("active", "#server")
    with frozen(bridge):
        page.shows("no answer", "#server")
        page.shows("out of date", "body.stale #trouble")
    bridge.stop()
    page.go("messages?bus=Orders&queue=New")
    page.shows("Loading")
    bridge.start()
    page.shows("order 1", "td")
    page.shows("active", "#server")
    page.lacks("", "body.stale")


def test_charts_show_what_happened_before_the_first_visit(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    send(bridge.connect(), "New", *"x" * 70)
    samples = "/api/v1/status?samples=true"
    eventually(lambda: any(each["depth"] == 70 for each in web.get(samples).json()["samples"]))
    bridge.cli("destination", "purge", "New", "--force")
    for place in ("overview", "destination?bus=Orders&name=New"):
        page.driver.get("about:blank")
        page.driver.get(f"{web.url}/#{place}")
        page.shows("Waiting0", ".tile")
        page.shows("80", "[data-key='Messages waiting'] text")


def test_full_disk_stalled_and_standby_notices(make_bridge, page, web):
    buses = bus("Orders", ["New"])
    make_bridge(buses, top=f"{web.setting}\nlimits: {{free_disk: 1000TiB}}")
    page.driver.get(web.url)
    page.shows("disk full", "#server")
    page.shows("disk", ".notice")

    with Postgres() as database:
        active, waiting = Web(), Web()
        single = make_bridge(buses, top=f"{active.setting}\nstore: {database.new_url()}")
        store = f"store: {database.new_url()}"
        owner = make_bridge(buses, top=store)
        standby = make_bridge(buses, top=f"{waiting.setting}\n{store}", start=False).start(False)
        eventually(lambda: health(waiting.port) == "standby")
        page.driver.get(f"{waiting.url}/#destinations")
        page.shows("Another process owns the store")
        page.shows("standby", "#server")
        page.check("standby")
        owner.stop()
        page.shows("New", "td")
        standby.stop()

        page.driver.get(active.url)
        sender = single.connect().create_sender("New")
        database.stop()
        sender.link.send(Message("x", durable=True))
        sender.connection.wait(lambda: sender.link.queued == 0)
        page.shows("stalled", "#server")
        page.shows("nothing durable is accepted", ".notice")
        single.kill()


def test_migration_status_says_what_keeps_the_old_bus_running(make_bridge, page, web):
    queues = [{"name": "Invoices", "hosted_on": "Legacy"}]
    bridge = make_bridge(
        bus("Orders", queues, [{"name": "Legacy", "kind": "jms"}]), top=web.setting
    )
    send(bridge.connect(), "Invoices", *"abc")
    page.enter(bridge)
    page.click("Migration", "nav a")
    page.shows("not safe to stop", ".notice")
    page.shows("What could not be seen", "h2")
    row = dict(zip(page.texts("th"), page.texts("td")))
    assert (row["Name"], row["Phase"], row["In transit"]) == ("Invoices", "away", "3")
    page.check("migration")
