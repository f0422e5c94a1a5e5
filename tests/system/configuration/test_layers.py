"""The check of the folders' order, which `tests/run lint` runs, can fail."""

import shutil

import pytest
from harness import ROOT
from layers import TOP_FOLDERS, breaches


@pytest.mark.parametrize(
    ("file", "header", "complaint"),
    [
        ("bridge/amqp/link.c", "bridge/foreign/peer.h", "include cycle"),
        ("bridge/client/client.c", "bridge/foreign/peer.h", "does not link bridge_foreign"),
        ("bridge/client/client.c", "busmodel/bus/state.h", "only busmodel/ may include"),
    ],
)
def test_an_include_against_the_order_is_found(tmp_path, file, header, complaint):
    for top in TOP_FOLDERS:
        shutil.copytree(ROOT / top, tmp_path / top, ignore=shutil.ignore_patterns("jms"))
    assert breaches(tmp_path) == []
    with (tmp_path / file).open("a") as source:
        source.write(f'#include "{header}"\n')
    assert complaint in "\n".join(breaches(tmp_path))
