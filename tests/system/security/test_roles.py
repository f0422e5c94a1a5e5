"""Every role against every operation and path, allowed and denied."""

import pytest
import rawamqp as amqp
from harness import Bridge, eventually, free_port
from rawamqp import Refused, message, source, target
from secure import add_user, logged_in, password_of
from web import Web
from xa_client import prepare, xid

# Each user is named for the one thing that they were given, besides connecting.
USERS = [
    "connector",
    "sender",
    "receiver",
    "browser",
    "creator",
    "admin",
    "own",
    "alias",
    "foreign",
    "subtree",
]
BUSES = """
- name: Bus
  connectors: ["group:all"]
  senders: [sender]
  receivers: [receiver]
  browsers: [browser]
  creators: [creator]
  administrators: [admin]
  queues:
    - name: Q
    - {name: Own, senders: [own], receivers: [own], browsers: ["group:owners"]}
    - {name: Open, senders: [everyone]}
    - {name: Shut, senders: []}
    - {name: Relay, senders: [alias, own], forward_routing_path: [Own]}
  topic_spaces:
    - name: T
      topics:
        - {name: wider, senders: [subtree], receivers: [subtree]}
        - {name: wider/secret, inherit: false, senders: [own], receivers: [own]}
  aliases:
    - {name: Plain, target: Own}
    - {name: Over, target: Own, senders: [alias], receivers: [alias], browsers: [alias]}
    - {name: Chain, target: Over}
    - {name: OverT, target: T, senders: [alias], receivers: [alias]}
    - {name: Abroad, target: Special, target_bus: Far}
  foreign_buses:
    - {name: Far, inbound: true, senders: [foreign]}
  foreign_destinations:
    - {name: Special, bus: Far, senders: [own]}
- name: Other
  connectors: [admin]
  administrators: [admin]
"""


def topic(name, space="T"):
    return f"topic://{name}?topicSpace={space}"


SEND = {
    "Q": {"sender"},
    "Own": {"own"},
    "Open": set(USERS),
    "Shut": set(),
    "Plain": {"own"},
    "Over": {"alias"},
    "Chain": {"alias"},
    "Relay": {"own"},
    "Open?forwardRP=Own": {"own"},
    "Any?busName=Far": {"foreign"},
    "Special?busName=Far": {"own"},
    "Abroad": {"own"},
    "_SYSTEM.Exception.Destination": {"sender"},
    "topic://news": {"sender"},
    topic("wide"): {"sender"},
    topic("wider/a"): {"sender", "subtree"},
    topic("wider/secretive"): {"sender", "subtree"},
    topic("wider/secret"): {"own"},
    topic("wider/secret/a"): {"own"},
    topic("news", "OverT"): {"alias"},
    topic("wider/secret", "OverT"): {"own"},
}
RECEIVE = {
    "Q": {"receiver"},
    "Own": {"own"},
    "Plain": {"own"},
    "Chain": {"alias"},
    "topic://news": {"receiver"},
    "private:news": {"receiver"},
    "share:team:news/#": {"receiver"},
    "dsub://news": {"receiver"},
    topic("wider/a"): {"receiver", "subtree"},
    topic("wider/secret//."): {"own"},
    topic("news/*"): {"receiver"},
    topic("//."): {"receiver", "subtree", "own"},
    topic("news", "OverT"): {"alias"},
}
BROWSE = {"Q": {"browser"}, "Own": {"own"}, "Over": {"alias"}}


@pytest.fixture(scope="module")
def web():
    return Web()


@pytest.fixture(scope="module")
def bridge(tmp_path_factory, web):
    folder = tmp_path_factory.mktemp("roles")
    bridge = Bridge(
        folder, BUSES, web.setting, listeners=[{"bus": "Bus", "anonymous": True}]
    ).start()
    try:
        for user in USERS:
            add_user(bridge, user, "all", *(["owners"] if user == "own" else []))
        add_user(bridge, "outsider")
        yield bridge
    finally:
        bridge.stop()


def allowed(bridge, action, users=USERS, **options):
    """Who can do it. Everybody else must be refused as unauthorized."""
    passed = set()
    for user in users:
        try:
            with logged_in(bridge, user, container=str(user), **options) as client:
                action(client)
            passed.add(user)
        except Refused as refused:
            assert refused.condition == "amqp:unauthorized-access", (user, refused)
    return passed


def by_link(client, address):
    client.send(client.attach(target(address)), message())


def by_relay(client, address):
    client.send(client.attach(target(None)), message(to=address))


def by_transaction(client, address):
    transaction = client.declare()
    client.send(client.attach(target(None)), message(to=address), transaction)
    client.commit(transaction)


def test_connect(bridge):
    everybody = [*USERS, "outsider", None]
    assert allowed(bridge, bool, everybody) == set(USERS)
    assert allowed(bridge, bool, everybody, hostname="Other") == {"admin"}


@pytest.mark.parametrize("way", [by_link, by_relay, by_transaction])
def test_send(bridge, way):
    before = bridge.depth("Own")
    got = {a: allowed(bridge, lambda client, a=a: way(client, a)) for a in SEND}
    assert got == SEND
    assert bridge.depth("Own") - before == 6


@pytest.mark.parametrize(("table", "browse"), [(RECEIVE, False), (BROWSE, True)])
def test_receive_and_browse(bridge, table, browse):
    got = {a: allowed(bridge, lambda c, a=a: c.attach(source(a, browse=browse))) for a in table}
    assert got == table


def test_temporary_destinations(bridge):
    for terminus in (source(None, dynamic=True), target(None, dynamic=True)):
        assert allowed(bridge, lambda client, t=terminus: client.attach(t)) == {"creator"}
    with logged_in(bridge, "creator") as creator:
        replies = creator.attach(source(None, dynamic=True))
        address = creator.answer.value[0]
        assert allowed(bridge, lambda client: by_link(client, address)) == set(USERS)
        for user in ("receiver", "creator"):
            with logged_in(bridge, user, container="thief") as thief, pytest.raises(Refused):
                thief.attach(source(address))
        assert len(creator.drain(replies)) == len(USERS)


@pytest.mark.parametrize(
    ("user", "space", "topics"),
    [
        ("receiver", "T", ["news", "wider/a"]),
        ("subtree", "T", ["wider/a"]),
        ("own", "T", ["wider/secret/a"]),
        ("alias", "OverT", ["news", "wider/a"]),
    ],
)
def test_a_wildcard_gets_only_the_allowed_subtrees(bridge, user, space, topics):
    with logged_in(bridge, user) as subscriber:
        everything = subscriber.attach(source(topic("//.", space)))
        for name, who in (("news", "sender"), ("wider/a", "sender"), ("wider/secret/a", "own")):
            with logged_in(bridge, who, container="publisher") as publisher:
                publisher.send(publisher.attach(target(topic(name))), message(name.encode()))
        got = subscriber.drain(everything)
    assert len(got) == len(topics)
    assert all(payload.endswith(name.encode()) for payload, name in zip(got, topics))


@pytest.mark.parametrize("prefix", ["topic", "dsub"])
def test_only_its_owner_resumes_replaces_or_ends_a_durable_subscription(bridge, prefix):
    mine = source(f"{prefix}://wider/{prefix}?topicSpace=T", durable=True)
    changed = source(f"{prefix}://wider/other?topicSpace=T", durable=True)
    with logged_in(bridge, "subtree", container="app") as owner:
        owner.detach(owner.attach(mine, prefix), closed=False)
    with logged_in(bridge, "sender") as publisher:
        by_link(publisher, topic(f"wider/{prefix}"))

    with logged_in(bridge, "receiver", container="app") as thief:
        for terminus in (mine, changed):
            with pytest.raises(Refused, match="unauthorized-access"):
                thief.attach(terminus, prefix)
        thief.write(amqp.frame(amqp.ATTACH, [prefix, 9, True, None, None, None, target(None)]))
        assert thief.refusal().condition == "amqp:unauthorized-access"
    with logged_in(bridge, "subtree", container="app") as owner:
        assert len(owner.drain(owner.attach(mine, prefix))) == 1


def test_a_forged_user_id_is_rejected(bridge):
    with logged_in(bridge, "sender") as client:
        link = client.attach(target("Q"))
        client.send(link, message(user_id=b"sender"))
        for transaction in (None, client.declare()):
            for forged in (b"admin", b"sender\0", "admin"):
                with pytest.raises(Refused, match="unauthorized-access"):
                    client.send(link, message(user_id=forged), transaction)


# Every operation that needs a login is tried; those not listed are for administrators alone.
NOT_ADMINISTRATION = {
    "explain": {"sender"},
    "message/list": {"browser"},
    "message/show": {"browser"},
    "message/reasons": {"browser"},
    "message/send": {"sender"},
    "message/find": set(USERS),  # These two answer with only what the user may browse.
    "history": set(USERS),
    "message/move": set(),  # These two take senders as well.
    "message/import": set(),
    "subscription/create": set(),  # And this takes receivers.
}
ARGUMENTS = {"bus": "Bus", "queue": "Q", "address": "Q", "to": "Q", "topic": "t", "kind": "queue"}
REQUIRED = {"id": "1", "engine": "gone", "match": "4711", "body": "text"}
NAMES = {"bus": "Bus", "link": "Far", "destination": "Shut"}


def test_the_http_api(bridge, web):
    got = {}
    with logged_in(bridge, "receiver") as client:
        client.attach(source("dsub://t"), "listed")
        connection = max(row["id"] for row in bridge.json("connection", "list"))
        for operation in web.get("/api/v1").json()["operations"]:
            name = operation["path"].removeprefix("/api/v1/")
            if not operation["login"] or name == "connection/list":
                continue
            known = {**ARGUMENTS, "name": NAMES.get(name.split("/")[0], "new")}
            for parameter in operation["parameters"]:
                if parameter["required"] and parameter["name"] in REQUIRED:
                    known[parameter["name"]] = REQUIRED[parameter["name"]]
            if name.startswith("subscription"):
                known["subscription"] = "listed"
            if name.startswith("connection"):
                known["id"] = connection
            arguments = {p["name"]: known.get(p["name"]) for p in operation["parameters"]}
            arguments = {key: value for key, value in arguments.items() if value}
            assert web.post(operation["path"], arguments, login=None).status == 401
            got[name] = {
                user
                for user in [*USERS, "outsider"]
                if web.post(operation["path"], arguments, (user, password_of(user))).status != 403
            }
        assert web.get("/api/v1/connection/list", login=("own", password_of("own"))).json() == []
    assert got == dict.fromkeys(got, {"admin"}) | NOT_ADMINISTRATION


def post_as(web, user, path, **arguments):
    return web.post(f"/api/v1/{path}", arguments, (user, password_of(user)))


def test_a_search_shows_only_what_the_user_may_browse(bridge, web):
    post_as(
        web, "own", "message/send", bus="Bus", address="Own", body="x4712", correlation_id="x4712"
    ).json()
    for path, key in (("message/find", "match"), ("history", "id")):
        everybody = [*USERS, "outsider"]
        seen = {user for user in everybody if post_as(web, user, path, **{key: "x4712"}).json()}
        assert seen == {"own"}, path


@pytest.mark.parametrize("verb", ["commit", "rollback"])
def test_only_an_administrator_decides_a_transaction(bridge, web, verb):
    def states():
        return [row["state"] for row in bridge.json("transaction", "list", "--all")]

    with logged_in(bridge, "sender") as client:
        prepare(client, xid(1), sends=["Q"])
    for path in (f"transaction/{verb}", "transaction/forget"):
        before = states()
        for user in {*USERS, "outsider"} - {"admin"}:
            assert post_as(web, user, path, id=xid(1), force=True, bus="Bus").status == 403
            assert post_as(web, user, path, id=xid(1), force=True).status == 404
            assert post_as(web, user, "transaction/list", all=True).json() == []
        assert states() == before
        post_as(web, "admin", path, id=xid(1), force=True).json()
        assert states() != before
    assert states() == []


SIMPLE = """
- name: Bus
  connectors: [everyone]
  senders: {0}
  receivers: {0}
  queues: [{{name: Q}}]
"""


def test_withdrawn_roles_stop_links_that_are_already_attached(make_bridge):
    bridge = make_bridge(SIMPLE.format("[alice]"))
    add_user(bridge, "alice")
    durable = source("topic://news", durable=True)
    with logged_in(bridge, "alice") as consumer, logged_in(bridge, "alice") as producer:
        consumer.detach(consumer.attach(durable, "kept"), closed=False)
        consumer.attach(source("Q"))
        link = producer.attach(target("queue://Q"))
        producer.send(link, message())
        bridge.configure(SIMPLE.format("[]"))
        bridge.cli("config", "apply")
        assert consumer.refusal().condition == "amqp:unauthorized-access"
        with pytest.raises(Refused, match="unauthorized-access"):
            producer.send(link, message())
        with pytest.raises(Refused, match="unauthorized-access"):
            consumer.attach(durable, "kept")


def test_adding_the_first_user_costs_a_durable_subscriber_nothing(make_bridge):
    bridge = make_bridge(SIMPLE.format("[alice]"))
    durable = source("topic://news", durable=True)
    with logged_in(bridge, None) as client:
        client.detach(client.attach(durable, "kept"), closed=False)
    add_user(bridge, "alice")
    bridge.stop()
    bridge.start()
    with logged_in(bridge, "alice") as client:
        by_link(client, "topic://news")
        assert len(client.drain(client.attach(durable, "kept"))) == 1


ANONYMOUS = """
- name: Bus
  connectors: [everyone]
  senders: [everyone]
  receivers: [everyone]
  topic_spaces:
    - name: Default.Topic.Space
      topics: [{name: secret, inherit: false, senders: [alice], receivers: [alice]}]
"""


def test_an_anonymous_subscriber_gains_nothing_by_coming_first(make_bridge):
    bridge = make_bridge(ANONYMOUS, listeners=[{"anonymous": True}])
    with logged_in(bridge, None, container="anonymous") as anonymous:
        links = [anonymous.attach(source("topic:////."))]
        add_user(bridge, "alice")
        links.append(anonymous.attach(source("share:team:#")))
        with logged_in(bridge, "alice") as alice:
            with pytest.raises(Refused, match="belongs to another user"):
                alice.attach(source("share:team:#"))
            by_link(alice, "topic://secret")
            by_link(alice, "topic://public")
        assert [len(anonymous.drain(link)) for link in links] == [1, 1]


PEERS = """
- name: Bus
  connectors: [everyone]
  senders: [everyone]
  receivers: [everyone]
  queues: [{name: Q}, {name: Shut, senders: []}]
  foreign_buses: [{name: Named, inbound: true, peer_user: agent}]
"""


def test_only_a_peers_own_user_may_act_as_its_link(make_bridge):
    bridge = make_bridge(PEERS, listeners=[{"anonymous": True}])
    users = ["Near", "Named", "agent"]
    for user in users:
        add_user(bridge, user, "links")
    add_user(bridge, "alice")
    for peer, who in (("Near", {"Near"}), ("Named", {"agent"}), ("alice", set())):
        claim = {amqp.Symbol("busbridge-bus"): peer, amqp.Symbol("busbridge-protocol"): 1}
        assert allowed(bridge, bool, [*users, "alice", None], properties=claim) == who


def test_a_peer_has_roles_too(make_bridge, tmp_path):
    far = make_bridge(PEERS)
    add_user(far, "Near", "links")
    (tmp_path / "secret").write_text(password_of("Near"))
    near = make_bridge(f"""
        - name: Near
          foreign_buses:
            - name: Bus
              url: [amqp://127.0.0.1:{free_port()}, {far.url}]
              user: Near
              password_file: {tmp_path}/secret
        """)
    with logged_in(near, None) as client:
        for name in ("Shut", "Q"):
            client.send(client.attach(target(f"{name}?busName=Bus")), message(user_id=b"origin"))
    eventually(lambda: far.depth("Q") == 1 and far.depth("_SYSTEM.Exception.Destination") == 1)
    assert far.depth("Shut") == 0


def test_a_withdrawn_role_ends_a_peers_mapping(make_bridge):
    bridge = make_bridge(PEERS)
    add_user(bridge, "Near", "links")
    claim = {amqp.Symbol("busbridge-bus"): "Near", amqp.Symbol("busbridge-protocol"): 1}
    mapping = {"remote": "Default.Topic.Space", "local": "Here", "marks": []}
    properties = {amqp.Symbol(f"busbridge-{key}"): value for key, value in mapping.items()}
    with logged_in(bridge, "Near", properties=claim) as peer:
        fields = ["m", 0, True, None, None, source("$busbridge/mapping"), *[None] * 7, properties]
        peer.write(amqp.frame(amqp.ATTACH, fields))
        assert peer.expect(amqp.ATTACH).fields[5] is not None
        bridge.configure(PEERS.replace("receivers: [everyone]", "receivers: []"))
        bridge.cli("config", "apply")
        assert "not in the receivers" in peer.refusal().description
