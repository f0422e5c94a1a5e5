"""A pytest plug-in that gives each bridge a PostgreSQL database in place of SQLite.

PYTHONPATH=tests:tests/system pytest -p on_postgres tests/system/test_NAME.py
"""

import textwrap

import pytest
from harness import Bridge
from postgres import Postgres


@pytest.fixture(scope="session")
def shared_cluster():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def store_on_postgres(shared_cluster, monkeypatch):
    configure, urls = Bridge.configure, {}

    def configure_with_store(bridge, buses, top=""):
        if bridge not in urls:
            urls[bridge] = shared_cluster.new_url()
        configure(bridge, buses, f"store: {urls[bridge]}\n{textwrap.dedent(top)}")

    monkeypatch.setattr(Bridge, "configure", configure_with_store)
