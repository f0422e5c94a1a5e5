"""Every operation that HTTP offers, tried by each kind of user."""

from web import Web, add_user

BUSES = """
- name: Orders
  connectors: [viewer, browser]
  senders: [local, root]
  receivers: [local, root]
  browsers: [browser]
  administrators: [local, root]
  queues: [{name: A}, {name: B}]
  foreign_buses: [{name: Far, inbound: true}]
- name: Stock
  connectors: [stranger]
  administrators: [stranger, root]
"""
USERS = ("stranger", "viewer", "browser", "local", "root")
SEE, BROWSE, BUS, PROCESS = USERS[1:], ("browser",), USERS[3:], USERS[4:]
ORDERS = {"bus": "Orders"}
QUEUE, NAMED = {**ORDERS, "queue": "A"}, {**ORDERS, "name": "A"}
LINK, SUBSCRIPTION = {**ORDERS, "name": "Far"}, {**ORDERS, "subscription": "audit"}

# The lists of the whole process answer everybody, with only what each may see.
TABLE = {
    "status": ({}, USERS),
    "bus/list": ({}, USERS),
    "bus/show": ({"name": "Orders"}, SEE),
    "destination/list": (ORDERS, SEE),
    "destination/show": (NAMED, SEE),
    "subscription/list": (ORDERS, SEE),
    "subscription/show": (SUBSCRIPTION, SEE),
    "transaction/list": (ORDERS, BUS),
    **{
        f"transaction/{verb}": ({**ORDERS, "id": "1"}, BUS)
        for verb in ("show", "commit", "rollback", "forget")
    },
    "link/list": (ORDERS, SEE),
    "link/show": (LINK, SEE),
    "explain": ({**ORDERS, "address": "A"}, BUS),
    "message/list": (QUEUE, BROWSE),
    "message/show": (QUEUE, BROWSE),
    "message/find": ({**ORDERS, "match": "4711"}, SEE),
    "history": ({**ORDERS, "id": "4711"}, SEE),
    "message/reasons": (QUEUE, BROWSE),
    "message/move": ({**QUEUE, "to": "B"}, BUS),
    "message/send": ({**ORDERS, "address": "B", "body": "x"}, BUS),
    "destination/consumers": (NAMED, BUS),
    "message/delete": (QUEUE, BUS),
    "message/replay": (ORDERS, BUS),
    "message/import": ({**ORDERS, "address": "A"}, BUS),
    "destination/create": ({**NAMED, "kind": "queue"}, BUS),
    "destination/update": (NAMED, BUS),
    "destination/purge": (NAMED, BUS),
    "destination/delete": (NAMED, BUS),
    "subscription/create": ({**ORDERS, "name": "audit", "topic": "news"}, BUS),
    "subscription/delete": (SUBSCRIPTION, BUS),
    "link/stop": (LINK, BUS),
    "link/start": (LINK, BUS),
    "link/resend": (LINK, BUS),
    "link/forget-engine": (LINK | {"engine": "none"}, BUS),
    "migration/status": (ORDERS, SEE),
    "connection/list": (ORDERS, BUS),
    "connection/show": ({"id": 1}, BUS),
    "connection/close": ({"id": 1}, BUS),
    "bus/update": ({"name": "Orders"}, BUS),
    "bus/delete": ({"name": "Orders"}, BUS),
    "bus/create": ({"name": "Orders"}, PROCESS),
    "config/diff": ({}, PROCESS),
    "config/apply": ({}, PROCESS),
    "config/export": ({}, PROCESS),
    "user/list": ({}, PROCESS),
    "user/add": ({"name": "root"}, PROCESS),
    "user/passwd": ({"name": "nobody"}, PROCESS),
    "user/update": ({"name": "nobody"}, PROCESS),
    "user/delete": ({"name": "viewer"}, PROCESS),
}


def test_each_operation_needs_its_role(make_bridge):
    web = Web()
    bridge = make_bridge(BUSES, top=web.setting, listeners=[{"bus": "Orders"}])
    for user in USERS:
        add_user(bridge, (user, "secret"))
    bridge.connect(user="viewer", password="secret", allow_insecure_mechs=True)
    bridge.cli("subscription", "create", "audit", "news", "--bus", "Orders")

    def call(path, arguments, user):
        return web.post(f"/api/v1/{path}", arguments, login=(user, "secret"))

    def refused(reply):
        # A refusal by the topology has this status too.
        return reply.status == 403 and "configuration file" not in reply.text

    offered = {
        each["path"] for each in web.get("/api/v1", login=("root", "secret")).json()["operations"]
    }
    assert offered == {f"/api/v1/{path}" for path in TABLE}
    for path, (arguments, allowed) in TABLE.items():
        replies = {user: call(path, arguments, user) for user in USERS}
        assert tuple(user for user in USERS if not refused(replies[user])) == allowed, path

    for path in ("bus/list", "destination/list", "link/list", "connection/list", "status"):
        assert "Orders" not in call(path, {}, "stranger").text
    assert refused(call("message/list", SUBSCRIPTION, "browser"))
    assert refused(call("config/diff", {"file": str(bridge.config)}, "root"))
