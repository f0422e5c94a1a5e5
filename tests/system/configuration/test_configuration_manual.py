"""The configuration manual, the example files and the JSON Schema agree with the program."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from harness import BINARY, ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()
FILES = [*sorted((ROOT / "config/examples").glob("*.yaml")), ROOT / "deploy/busbridge.yaml"]
EXAMPLES = {
    **{path.name: path.read_text() for path in FILES},
    **{
        path.name: next(yaml.safe_load_all(path.read_text()))["data"]["busbridge.yaml"]
        for path in sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))
    },
    **{f"manual-{n}": text for n, text in enumerate(re.findall(r"```yaml\n(.*?)```", PAGE, re.S))},
}


def check(text, folder):
    (folder / "bus.yaml").write_text(text)
    command = [BINARY, "config", "check", "-c", "bus.yaml"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def schema():
    loaded = json.loads(subprocess.check_output([BINARY, "config", "schema"]))
    jsonschema.Draft7Validator.check_schema(loaded)
    return loaded


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_passes_the_check_and_the_schema(name, schema, tmp_path):
    done = check(EXAMPLES[name], tmp_path)
    assert done.returncode == 0, done.stderr
    jsonschema.validate(yaml.safe_load(EXAMPLES[name]), schema)


@pytest.mark.parametrize(
    "bus",
    [
        "{queues: []}",
        "{name: A, queues: [{name: q, max_dept: 1}]}",
        "{name: A, queues: [{name: q, default_priority: 10}]}",
        "{name: A, queues: [{name: q, target: x}]}",
        "{name: A, aliases: [{name: a}]}",
        "{name: A, foreign_buses: [{name: B, url: 'amqp://u:p@h'}]}",
        "{name: A, foreign_buses: [{name: B, kind: kafka, url: 'amqp://h'}]}",
    ],
)
def test_the_schema_refuses_what_the_check_refuses(bus, schema, tmp_path):
    text = f"buses: [{bus}]"
    assert check(text, tmp_path).returncode == 2
    assert not jsonschema.Draft7Validator(schema).is_valid(yaml.safe_load(text))


def test_the_manual_shows_real_error_messages(tmp_path):
    text, shown = re.search(
        r"\$ cat bus.yaml\n(.*?)\$ busbridge config check -c bus.yaml\n(.*?)```", PAGE, re.S
    ).groups()
    assert check(text, tmp_path).stderr == shown


def settable_keys(schema, owner="top level"):
    """Yields (key, its schema, the list that takes it) for each key that holds a value."""
    for key, child in schema["properties"].items():
        entry = child.get("items", child)
        if "properties" not in entry:
            yield key, child, owner
        elif key not in ("limits", "history", "login", "http_tls"):
            yield from settable_keys(entry, key)


def cells(child):
    """What the manual's tables say of one key: its values, its default and its meaning."""
    if "enum" in child:
        values = ", ".join(f"`{choice}`" for choice in child["enum"])
    elif child.get("type") == "integer":
        values = f"{child['minimum']} " + (
            f"to {child['maximum']}" if child["maximum"] < 99 else "up"
        )
    elif child.get("type") == "object":
        values = "map"
    else:
        values = "list" if "anyOf" in child else "flag" if child["type"] == "boolean" else "text"
    default = json.dumps(child["default"]).strip('"') if "default" in child else ""
    return values, default and f"`{default}`", child["description"]


def test_the_manual_has_a_row_for_each_key_and_no_other(schema):
    wanted = {
        (key, *cells(child))
        for key, child, _ in settable_keys(schema)
        if not child["description"].startswith("Its ")
    }
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) ?\| (.*?) \|(?: (.*?) \|)?$", PAGE, re.M)
    assert {row[:4] for row in rows} == wanted

    marked = {row[0]: row[4] for row in rows if row[4]}
    for lists, table in re.findall(r"^For (`.*`):\n\n((?:\|.*\n)+)", PAGE, re.M):
        marked |= dict.fromkeys(re.findall(r"^\| `(\w+)`", table, re.M), lists)
    assert {"max_depth", "senders"} <= set(marked)
    for key, lists in marked.items():
        owners = {owner for name, _, owner in settable_keys(schema) if name == key}
        assert set(re.findall(r"`(\w+)`", lists)) == owners, key
