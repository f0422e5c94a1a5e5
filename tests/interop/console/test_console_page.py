"""The console in headless Chromium. $SCREENSHOTS names a folder to keep pictures of it in."""

import os
import shutil
from pathlib import Path

import pytest
from harness import PATIENCE, eventually, free_port
from linking import EXCEPTIONS, at, bus, send, to, wait_link
from proton import Message
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from web import OPERATOR, ROLES, Web, add_user, dead_letter

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1320,1000"
)
FIND = """return [...document.querySelectorAll(arguments[0])]
    .find((node) => node.checkVisibility() && node.textContent.includes(arguments[1]))"""
MARKUP = "<img src=x onerror=alert(1)><b id=planted>&amp;'\""


class Page:
    def __init__(self, driver):
        self.driver = driver
        passing = (NoSuchElementException, StaleElementReferenceException)
        self.until = WebDriverWait(driver, PATIENCE, 0.05, passing).until

    def find(self, selector):
        return self.until(lambda driver: driver.find_element(By.CSS_SELECTOR, selector))

    def shows(self, text, selector="main"):
        """The first visible element that matches and holds the text."""
        return self.until(
            lambda driver: driver.execute_script(FIND, selector, text),
            f"{selector} to show {text!r}",
        )

    def click(self, text, selector="a, button"):
        self.until(lambda _: self.shows(text, selector).click() or True)

    def log_in(self, user, password):
        self.shows("Password", "#login")
        for name, value in (("user", user), ("password", password)):
            self.find(f"[name={name}]").clear()
            self.find(f"[name={name}]").send_keys(value)
        self.click("Log in", "#login button")

    def check(self, name):
        """No user's text became an element, and no script failed."""
        assert not self.driver.find_elements(By.CSS_SELECTOR, "#planted, main img")
        assert not [line for line in self.driver.get_log("browser") if line["source"] != "network"]
        if folder := os.environ.get("SCREENSHOTS"):
            self.driver.save_screenshot(str(Path(folder) / f"{name}.png"))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    for flag in flags + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield Page(driver)


def test_the_map_shows_each_links_state_and_backlog(make_bridge, page):
    web = Web()
    warehouse = make_bridge(bus("Warehouse", ["Picks"]))
    foreign = [
        to("Warehouse", warehouse),
        {"name": "Depot", "next_hop": "Warehouse"},
        at("Cloud", free_port(), kind="rabbitmq"),
        {"name": "Billing"},
    ]
    buses = bus("Orders", ["New"], foreign, **ROLES) + bus("Billing", [], [{"name": "Orders"}])
    bridge = make_bridge(buses, top=web.setting, listeners=[{"bus": "Orders"}])
    connection = bridge.connect()
    send(connection, "audit?busName=Cloud", *"abc")
    wait_link(bridge, "Warehouse", state="up")

    page.driver.get(web.url)
    page.shows("down · 3", ".edge.bad")
    names = page.driver.find_elements(By.CSS_SELECTOR, ".node .name")
    assert {name.text for name in names} == {"Orders", "Billing", "Warehouse", "Depot", "Cloud"}
    assert len(page.driver.find_elements(By.CSS_SELECTOR, ".edge.good")) == 3
    send(connection, "New", *"abcd")
    page.shows("7", ".tile b")
    page.until(lambda _: page.find(".series.in polyline").get_attribute("points"))
    page.check("overview")

    add_user(bridge)
    page.find(".edge.bad text").click()
    page.shows("audit")
    page.click("Stop")
    page.log_in(*OPERATOR)
    page.shows("stopped", ".tile")
    page.check("link")
    assert wait_link(bridge, "Cloud", state="stopped")["depth"] == 3

    bridge.stop()
    page.shows("does not answer", "#trouble")


def test_markup_in_names_and_bodies_stays_text(make_bridge, page):
    web = Web()
    buses = bus(MARKUP, [{"name": MARKUP, "description": MARKUP}], **ROLES)
    bridge = make_bridge(buses, top=web.setting)
    connection = bridge.connect()
    connection.create_receiver("dsub://prices", name=MARKUP)
    message = Message(f"<script>alert(1)</script>{MARKUP}", id=MARKUP, properties={MARKUP: MARKUP})
    send(connection, MARKUP, message, b"\x00\xff")
    add_user(bridge)

    page.driver.get(web.url)
    page.shows(MARKUP[:15], ".map")
    page.check("markup-overview")
    page.click("Subscriptions")
    page.shows(MARKUP, "td")
    page.check("subscriptions")
    page.click("Destinations")
    page.shows("Dead-lettered", "th")
    page.check("destinations")
    page.find("input[type=search]").send_keys("no such name")
    page.shows("None.")
    page.driver.refresh()
    page.click(MARKUP, "td a")
    page.shows(MARKUP, "dd")
    page.check("destination")

    page.click("Browse messages")
    page.log_in(OPERATOR[0], "wrong")
    page.shows("wrong user or password", "#login")
    page.check("login")
    assert "script" not in page.find("main").text
    page.log_in(*OPERATOR)
    page.click("", "td button")
    page.shows(message.body, "pre")
    page.check("message")
    bridge.connect(user=OPERATOR[0], password=OPERATOR[1], allow_insecure_mechs=True)
    page.click("Connections")
    page.shows(OPERATOR[0], "td")
    page.check("connections")


def test_dead_letters_are_replayed_after_confirming(make_bridge, page):
    web = Web()
    bridge = make_bridge(bus("Orders", ["New"], **ROLES), top=web.setting)
    dead_letter(bridge, "New", *(f"order {number}" for number in range(52)))
    add_user(bridge)

    page.driver.get(web.url)
    page.click("Orders (52)")
    page.log_in(*OPERATOR)
    page.click("Show more")
    page.shows("order 51", "td")
    page.find("td input").click()
    page.click("Replay ticked")
    page.shows("Replay 1 message", "#confirm")
    page.check("confirm")
    page.click("Go ahead")
    page.shows("Replayed 1 message")
    page.click("Replay all")
    page.click("Cancel", "#confirm button")
    assert (bridge.depth("New"), bridge.depth(EXCEPTIONS)) == (1, 51)

    page.click("Replay all")
    page.click("Go ahead")
    page.shows("No messages.")
    eventually(lambda: bridge.depth("New") == 52)
    page.check("replayed")
