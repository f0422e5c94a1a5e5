"""The JUnit tests of bridge/jms."""

from connectors import copy_source

from peers.cache import run


def test_junit(tmp_path):
    assert "Failures: 0, Errors: 0, Skipped: 0" in run(
        "mvn", "-B", "test", cwd=copy_source(tmp_path)
    )
