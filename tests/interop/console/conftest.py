import pytest
from browser import DESKTOP, Page, chromium
from web import Web


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def page(driver):
    page = Page(driver)
    page.resize(*DESKTOP)
    yield page
    driver.get("about:blank")
    page.assert_no_errors()


@pytest.fixture
def web():
    return Web()
