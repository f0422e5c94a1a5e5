"""A pytest plug-in that gives each bridge a PostgreSQL database in place of SQLite.

PYTHONPATH=tests:tests/system pytest -p on_postgres tests/system/SUBJECT/test_NAME.py
"""

import textwrap

import pytest
from harness import Bridge
from postgres import Postgres, url_of


@pytest.fixture(scope="session", autouse=True)
def stores_on_postgres():
    configure, databases = Bridge.configure, {}  # By folder, as an SQLite store would be.

    def configure_with_store(bridge, buses, top=""):
        if bridge.folder not in databases:
            databases[bridge.folder] = cluster.new_database()
        url = url_of(databases[bridge.folder], cluster.port)
        configure(bridge, buses, f"store: {url}\n{textwrap.dedent(top)}")

    with Postgres() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bridge, "configure", configure_with_store)
        yield
        assert databases, "no test used PostgreSQL"
