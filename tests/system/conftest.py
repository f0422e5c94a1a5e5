"""Fixtures that start the real program."""

import pytest
from harness import Bridge
from mock_pairs import make_pair  # noqa: F401


@pytest.fixture
def make_bridge(tmp_path):
    """Makes bridges from YAML; stops them afterwards, and fails if one crashed or leaked."""
    bridges = []

    def make(buses, start=True, **options):
        bridge = Bridge(tmp_path / f"b{len(bridges)}", buses, **options)
        bridges.append(bridge)
        return bridge.start() if start else bridge

    yield make
    failures = []
    for bridge in bridges:
        try:
            bridge.stop()
        except AssertionError as failure:
            failures.append(str(failure))
    assert not failures, "\n".join(failures)
