"""The console in headless Chromium. $SCREENSHOTS names a folder to keep pictures of it in."""

import os
import shutil
import signal
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from harness import PATIENCE
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from peers.cache import cached, run

AXE = "axe-core@4.14.1"
DESKTOP, TELEPHONE = (1320, 900), (390, 844)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
FIND = """return [...document.querySelectorAll(arguments[0])]
    .findLast((node) => node.checkVisibility() && node.textContent.includes(arguments[1]))"""
VIOLATIONS = """const open = [...document.querySelectorAll("dialog[open]")].at(-1);
    return axe.run(open ?? document, {resultTypes: ["violations"]}).then(({violations}) =>
        violations.map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`))"""


@cache
def axe_source() -> str:
    def install(folder):
        run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", AXE)

    return (cached("axe", AXE, install) / "node_modules/axe-core/axe.min.js").read_text()


@contextmanager
def chromium(profile: Path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.accept_insecure_certs = True  # The test's own authority signs the bridge's.
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
    for flag in flags + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@contextmanager
def frozen(bridge):
    bridge.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        bridge.process.send_signal(signal.SIGCONT)


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script
        passing = (
            exceptions.NoSuchElementException,
            exceptions.StaleElementReferenceException,
            exceptions.ElementClickInterceptedException,
        )
        self.until = WebDriverWait(driver, PATIENCE, 0.03, passing).until

    def resize(self, width: int, height: int):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def enter(self, bridge, place: str = ""):
        """Follows a login link, and goes on to `place`."""
        self.driver.get(bridge.cli("console").stdout.strip())
        self.shows("Log out", "#account")
        if place:
            self.go(place)

    def go(self, place: str):
        self.run("location.hash = arguments[0]", place)

    def find(self, selector: str):
        return self.until(lambda driver: driver.find_element(By.CSS_SELECTOR, selector), selector)

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)"
        return self.run(script, selector)

    def shows(self, text: str, selector: str = "main"):
        """The last visible element that matches and holds the text."""
        try:
            return self.until(lambda _: self.run(FIND, selector, text))
        except exceptions.TimeoutException:
            raise AssertionError(f"no {text!r} in {selector}: {self.texts('body')}") from None

    def lacks(self, text: str, selector: str = "main"):
        self.until(lambda _: not self.run(FIND, selector, text), f"{text!r} to leave {selector}")

    def click(self, text: str, selector: str = "a, button:not([aria-disabled])"):
        def press(_):
            element = self.shows(text, selector)
            self.run("arguments[0].scrollIntoView({block: 'nearest'})", element)
            element.click()
            return True

        self.until(press, f"a click on {text!r}")

    def type(self, selector: str, text: str):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def submit(self, verb: str, **fields: str):
        """Fills the open dialog, and presses its button."""
        self.shows(verb, "dialog[open] .primary")
        for name, value in fields.items():
            control = self.find(f"dialog [name={name}]")
            if control.tag_name != "select":
                control.clear()
            control.send_keys(value)
        self.click(verb, "dialog[open] .primary")

    def log_in(self, user: str, password: str):
        self.click("Log in", "#account")
        self.submit("Log in", user=user, password=password)

    def focused(self) -> str:
        return self.run("return document.activeElement.textContent")

    def polled(self):
        """Returns once the page has drawn a newer status."""
        before = self.texts("#server")
        self.until(lambda _: self.texts("#server") != before)

    def check(self, name: str):
        """No user's text became an element, no script failed, nothing runs off the side, and the
        accessibility checker finds no fault."""
        assert not self.driver.find_elements(By.CSS_SELECTOR, "#planted, main img")
        self.assert_no_errors()
        if folder := os.environ.get("SCREENSHOTS"):
            self.driver.save_screenshot(str(Path(folder) / f"{name}.png"))
        assert self.run("return document.documentElement.scrollWidth <= innerWidth")
        self.lacks("", "body.stale")
        if not self.run("return 'axe' in window"):
            self.run(axe_source())
        assert self.run(VIOLATIONS) == []

    def assert_no_errors(self):
        assert not [line for line in self.driver.get_log("browser") if line["source"] != "network"]
