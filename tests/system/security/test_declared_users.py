"""Users and their limits in the file's `login`."""

import json
import re

import pytest
from commanding import refusal, run
from harness import ROOT, eventually
from rawamqp import Client, Refused, source, target
from secure import Authority, add_user, logged_in, password_of

BUS = """
- name: Main
  connectors: [everyone]
  queues: [{name: Q, senders: [group:apps], receivers: [everyone]}]
"""


def declare(tmp_path, *names, **more):
    for name in names:
        (tmp_path / name).write_text(password_of(name) + "\n")
    users = [
        {"name": name, "password_file": str(tmp_path / name), "groups": ["apps"]} for name in names
    ]
    return f"login: {json.dumps({'users': users, **more})}"


def accepts(bridge, user, password):
    with Client(bridge.port) as client:
        return client.login(user, password) == 0


def test_a_new_store_serves_the_network_with_no_command(make_bridge, tmp_path):
    authority = Authority(tmp_path / "authority")
    bridge = make_bridge(BUS, listeners=[authority.issue("bridge")], start=False)
    # The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback.
    bridge.urls = [f"amqps://127.1:{bridge.port}"]
    bridge.configure(BUS, declare(tmp_path, "shop"))
    with logged_in(bridge.start(), "shop", tls=authority.context()) as shop:
        shop.attach(target("queue://Q"))
    bridge.configure(BUS)
    assert "no user exists" in refusal(bridge, "config", "apply")


def test_the_file_owns_a_declared_user(make_bridge, tmp_path):
    bridge = make_bridge(BUS)
    add_user(bridge, "other")
    bridge.cli("user", "add", "shop", stdin="stored\n")
    bridge.configure(BUS, declare(tmp_path, "shop"))
    bridge.cli("config", "apply")
    assert bridge.json("user", "list")[1] == {"name": "shop", "groups": ["apps"], "password": True}
    assert "declared in the file" in refusal(bridge, "user", "delete", "shop", "--force")
    assert "s3cret" not in bridge.cli("config", "export").stdout
    assert accepts(bridge, "other", password_of("other"))
    assert not accepts(bridge, "shop", "stored")

    with logged_in(bridge, "shop") as shop:
        (tmp_path / "shop").write_text("renewed")
        assert accepts(bridge, "shop", "renewed")
        assert not accepts(bridge, "shop", password_of("shop"))
        bridge.configure(BUS)
        bridge.cli("config", "apply")
        assert "amqp:unauthorized-access" in str(shop.refusal())
    assert not accepts(bridge, "shop", "renewed")
    bridge.stop()
    assert not accepts(bridge.start(), "shop", "stored")


def test_each_user_is_limited_on_their_own(make_bridge, tmp_path):
    limits = [
        {"users": ["big"], "connections": 3},
        {"users": ["group:apps"], "connections": 2, "links": 3},
    ]
    bridge = make_bridge(BUS, top=declare(tmp_path, "shop", "big", limits=limits))
    first, second = logged_in(bridge, "shop"), logged_in(bridge, "shop")
    with pytest.raises(Refused, match=r"resource-limit-exceeded.*no more connections than 2"):
        logged_in(bridge, "shop")
    others = [logged_in(bridge, "big") for _ in range(3)]

    handle = first.attach(target("queue://Q"))
    first.attach(source("Q"))
    second.attach(source("Q"), name="second")
    with pytest.raises(Refused, match=r"resource-limit-exceeded.*no more links than 3"):
        second.attach(target("queue://Q"), name="fourth")
    others[0].attach(target("queue://Q"), name="big's")
    first.detach(handle)
    second.attach(target("queue://Q"), name="fourth")

    first.close()
    eventually(lambda: len(bridge.json("connection", "list")) == 4)
    for client in (logged_in(bridge, "shop"), second, *others):
        client.close()


LDAP = "url: 'ldaps://d.test', user_base: o=x"
TOKENS = "issuer: i, audience: a"


@pytest.mark.parametrize(
    ("login", "cause"),
    [
        ("ldap: {url: 'd.test:389', user_base: o=x}", "expected ldaps://HOST:PORT or ldap://"),
        ("ldap: {url: 'ldaps://u:s3cret@d.test', user_base: o=x}", "may not hold a user"),
        ("ldap: {url: 'ldaps://d.test'}", "needs the key 'user_base'"),
        (f"ldap: {{{LDAP}, user_filter: '(uid=%v)'}}", "(ATTRIBUTE={user})"),
        (f"ldap: {{{LDAP}, user_filter: '(&(uid={{user}})'}}", "balanced parentheses"),
        (f"ldap: {{{LDAP}, bind_dn: cn=r}}", "go together"),
        (f"ldap: {{{LDAP}, bind_password: s3cret}}", "bind_password_file"),
        (f"tokens: {{{TOKENS}}}", "either it or jwks_url"),
        (f"tokens: {{{TOKENS}, jwks_url: 'http://id.test/keys'}}", "use https://"),
        ("tokens: {issuer: i, audience: '', jwks_file: k}", "needs the key 'audience'"),
        ("users: [{name: a}, {name: a}]", "declared twice"),
        ("users: [{name: everyone}]", "cannot be a user's name"),
        ("users: [{name: a, password: s3cret}]", "password_file"),
        ("limits: [{users: a, links: 0}]", "from 1"),
        ("ldpa: {}", "did you mean 'ldap'?"),
    ],
)
def test_a_mistake_is_named(login, cause, tmp_path):
    (tmp_path / "bus.yaml").write_text(f"login: {{{login}}}\nbuses: [{{name: A}}]")
    said = run("config", "check", "-c", tmp_path / "bus.yaml", status=2).stderr
    assert cause in said and "s3cret" not in said


def test_the_manual_has_each_key_and_its_examples_load(tmp_path):
    page = (ROOT / "docs/login.md").read_text()
    for part in json.loads(run("config", "schema").stdout)["properties"]["login"][
        "properties"
    ].values():
        for key, value in part.get("items", part)["properties"].items():
            default = f" `{value['default']}`" if "default" in value else ""
            assert f"| `{key}` |{default} | {value['description']} |" in page
    for example in re.findall(r"```yaml\n(.*?)```", page, re.S):
        (tmp_path / "bus.yaml").write_text(
            example + "buses: [{name: A}]" * ("buses:" not in example)
        )
        run("config", "check", "-c", tmp_path / "bus.yaml")
