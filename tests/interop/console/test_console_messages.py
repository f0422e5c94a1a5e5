"""Finding, reading and mending messages in the console."""

import random

from browser import TELEPHONE, frozen
from harness import eventually
from linking import EXCEPTIONS, bus, send
from proton import Message, symbol
from selenium.webdriver import ActionChains, Keys
from web import reject

LONG = 1234567890123456789
DEAD = f"messages?bus=Orders&queue={EXCEPTIONS}"


def fields(page) -> dict[str, str]:
    return dict(zip(page.texts("#message dt"), page.texts("#message dd")))


def test_a_confirmation_runs_only_the_action_that_it_names(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    reject(bridge, "New", "no good", *"abc")
    page.enter(bridge, DEAD)
    page.click("Select all", "label")
    page.shows("3 ticked")
    with frozen(bridge):
        page.click("Delete ticked")
        page.shows("Delete ticked", "button[aria-busy]")
        page.click("Replay ticked", "button[aria-disabled]")
    page.shows("Delete 3 messages", "dialog")
    page.check("confirm")
    page.click("Cancel")
    page.lacks("", "dialog")
    assert bridge.depth(EXCEPTIONS) == 3

    page.click("Replay ticked")
    page.submit("Replay")
    page.shows("Replayed 3 messages", "#outcome")
    assert (bridge.depth("New"), bridge.depth(EXCEPTIONS)) == (3, 0)


def test_dead_letters_are_replayed_by_group_and_a_partial_replay_shows(make_bridge, page, web):
    queues = ["New", {"name": "Pay", "exception_destination": "Failed"}, "Failed"]
    bridge = make_bridge(bus("Orders", queues), top=web.setting)
    reject(bridge, "New", "no such customer", "first", "second")
    reject(bridge, "New", "it's late", "late")
    reject(bridge, "Pay", "no funds", "payment")
    page.enter(bridge)
    page.click("Review the dead letters")
    page.shows("no funds", "[data-key='Failed on Orders'] td")
    page.check("dead-letters")
    page.click("Replay", "tr[data-key*=late] button")
    page.submit("Replay")
    page.lacks("it's late", "td")
    assert (bridge.depth("New"), bridge.depth(EXCEPTIONS)) == (1, 2)

    bridge.cli("destination", "update", "New", "--max-depth", 2)
    page.go(DEAD)
    page.click("Select all", "label")
    page.click("Replay ticked")
    page.submit("Replay")
    page.shows("replayed 1 and left 1", "#outcome .bad")
    page.lacks("first", "td")
    page.shows("second", "td")


def test_ticked_messages_or_all_of_them_are_moved(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New", "Parked"]), top=web.setting)
    send(bridge.connect(), "New", *(f"order {number}" for number in range(120)))
    page.enter(bridge, "messages?bus=Orders&queue=New")
    page.click("Show more")
    page.shows("order 99", "td")
    page.click("", "td input")
    page.click("Delete ticked")
    page.submit("Delete")
    notice = page.shows("Deleted 1 message", "#outcome")
    box = page.run("return arguments[0].getBoundingClientRect().toJSON()", notice)
    assert box["top"] >= 0 and box["bottom"] < page.run("return innerHeight")
    page.lacks("order 99", "td")

    page.click("Select all", "label")
    page.click("Tick those not shown too")
    page.click("Move ticked")
    page.submit("Next", to="Parkd")
    page.shows("'Parkd'", "dialog .error")
    page.submit("Next", to="Parked")
    page.submit("Move")
    page.shows("No messages.")
    assert (bridge.depth("New"), bridge.depth("Parked")) == (0, 119)


def test_a_message_is_shown_whole(make_bridge, page, web, tmp_path):
    bridge = make_bridge(
        bus("Orders", ["New"], [{"name": "Out", "inbound": True}]), top=web.setting
    )
    properties = {"long": LONG, "nothing": None, "a name": "  two  spaces "}
    whole = Message({"sum": LONG}, id=LONG, ttl=3600, delivery_count=2, properties=properties)
    whole.annotations = {symbol("x-opt-delivery-time"): 4102444800000}
    large = random.Random(1).randbytes(5 << 20)
    connection = bridge.connect()
    send(connection, "Invoices?busName=Out", whole)
    send(connection, "New", f'{{"2":{LONG}1.50,"1":[]}}', "<a><b x='>'>c d</b><e/></a>", large)

    page.enter(bridge, "messages?bus=Orders&link=Out")
    page.shows(str(LONG), "td")
    page.click("", "td a")
    page.shows(f'{{\n  "sum": {LONG}\n}}', "pre")
    shown = fields(page)
    assert shown["expires"].startswith("20")
    assert {
        "goes to": "queue://Invoices?busName=Out",
        "delayed until": "2100-01-01T00:00:00.000Z",
        "delivery count": "2",
        "message_id": str(LONG),
        "long": str(LONG),
        "nothing": "null",
    }.items() <= shown.items()
    assert page.shows("spaces", "dd").text == '"  two  spaces "'
    page.check("message")
    page.resize(*TELEPHONE)
    page.check("telephone-message")

    json, xml, binary = (row["id"] for row in bridge.json("message", "list", "New"))
    page.go(f"messages?bus=Orders&queue=New&open={json}")
    page.shows(f'{{\n  "2": {LONG}1.50,\n  "1": []\n}}', "pre")
    page.go(f"messages?bus=Orders&queue=New&open={xml}")
    page.shows("<a>\n  <b x='>'>c d</b>\n  <e/>\n</a>", "pre")
    page.click("text", "#message a")
    page.shows("<a><b x='>'>c d</b><e/></a>", "pre")
    page.click("hex", "#message a")
    page.shows("00000000  3c 61 3e 3c", "pre")

    behaviour = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    page.go(f"messages?bus=Orders&queue=New&open={binary}")
    page.shows("5 MiB, of which the start", "#message")
    page.click("Download")
    saved = tmp_path / f"message-{binary}.bin"
    eventually(lambda: saved.exists() and saved.stat().st_size, "the download")
    assert saved.read_bytes() == large


def test_one_box_finds_a_message_and_back_retraces_the_steps(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New", "Other"]), top=web.setting)
    wanted = Message("tea", id="order-4711", properties={"region": "eu"})
    send(bridge.connect(), "New", wanted, Message("coffee", id="order-4712"))
    page.enter(bridge, "destinations")
    page.type("main [type=search]", "oth")
    page.lacks("New", "td")

    page.type("#search input", "order-4711\n")
    page.shows("tea", "td")
    page.check("search")
    page.click("queue 'New'", "td a")
    page.shows("tea", "pre")
    page.driver.refresh()
    page.shows("tea", "pre")
    page.type("main [name=match]", "4712\n")
    page.lacks("tea", "td")
    page.shows("coffee", "td")
    page.type("main [name=match]", "")
    page.click("Advanced", "summary")
    page.shows("For example: region = 'eu'")
    page.type("[name=selector]", "region = 'eu'\n")
    page.lacks("coffee", "td")
    page.shows("tea", "td")

    page.driver.back()
    page.shows("coffee", "td")
    assert page.find("main [name=match]").get_property("value") == "4712"
    for _ in range(3):
        page.driver.back()
    page.shows("Other", "td")
    assert page.find("main [type=search]").get_property("value") == "oth"
    assert "New" not in page.texts("td")


def test_the_search_tells_a_messages_history_even_after_it_has_left(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    reject(bridge, "New", "no stock", Message("tea", id="order-4711", durable=True))
    page.enter(bridge, "search?q=4711")
    page.shows(EXCEPTIONS, "[data-key='Where it is now'] td")
    page.shows("no stock", "[data-key=History] td")
    page.check("history")

    bridge.cli("message", "replay", "--force")
    bridge.cli("receive", "New")
    page.type("#search input", "order-4711\n")
    page.shows("It waits on no queue")
    page.shows("acknowledged", "td")
    events = [event["event"] for event in bridge.json("history", "order-4711")]
    assert page.texts("td[data-label=Event]") == events
    assert (events[0], events[-1]) == ("accepted", "acknowledged") and "dead-lettered" in events


def test_focus_follows_the_open_message_and_survives_a_refresh(make_bridge, page, web):
    bridge = make_bridge(bus("Orders", ["A", "B"]), top=web.setting)
    send(bridge.connect(), "B", "one")
    page.enter(bridge, "destinations")
    page.run("arguments[0].focus()", page.shows("B", "td:first-child a"))
    send(bridge.connect(), "A", "one", "two")
    page.until(lambda _: page.texts("td:first-child")[:2] == ["A", "B"])
    assert page.focused() == "B"

    def press(*keys):
        ActionChains(page.driver).send_keys(*keys).perform()

    press(Keys.TAB, Keys.ENTER)
    (entry,) = (row["id"] for row in bridge.json("message", "list", "B"))
    page.shows(entry, "td a").send_keys(Keys.ENTER)
    page.until(lambda _: page.focused() == f"Message {entry}")
    page.polled()
    assert page.focused() == f"Message {entry}"
    press(Keys.TAB, Keys.ENTER)
    page.until(lambda _: page.focused() == entry)
