"""Login links and sessions, as the console's page uses them."""

from commanding import on_terminal, refusal
from linking import bus
from web import OPERATOR, ROLES, Web, add_user

OPEN, USERS = "/api/v1/session/open", "/api/v1/user/list"


def using(scheme: str, token: str) -> dict:
    return {"login": None, "headers": {"Authorization": f"{scheme} {token}"}}


def test_a_login_link_gives_every_role_once_and_leaves_no_secret_behind(make_bridge):
    web = Web()
    bridge = make_bridge(bus("Orders", ["New"]), top=web.setting)
    start, link = bridge.cli("console").stdout.strip().split("=")
    assert start == f"{web.url}/#login?link"
    assert web.get(USERS, **using("Link", link)).status == 401
    token = web.post(OPEN, {}, **using("Link", link)).json()["token"]
    assert "was used" in web.post(OPEN, {}, **using("Link", link)).json(401)["error"]

    session = using("Session", token)
    add_user(bridge)
    bridge.stop()
    bridge.start()
    web.post("/api/v1/destination/create", {"kind": "queue", "name": "Made"}, **session).json()
    assert "Made" in web.get("/api/v1/destination/list", **session).text
    assert "destination create by uid" in bridge.log() and "over HTTP 127.0.0.1" in bridge.log()
    assert web.post(OPEN, {}, **session).status == 401
    assert web.post("/api/v1/console", {}, **session).status == 403
    assert web.post("/api/v1/config/diff", {"file": str(bridge.config)}, **session).status == 403

    web.post("/api/v1/session/close", {}, **session).json()
    assert web.get(USERS, **session).status == 401
    bridge.stop()
    kept = b"".join(f.read_bytes() for f in bridge.folder.rglob("*") if f.is_file())
    assert link.encode() not in kept and token.encode() not in kept


def test_a_users_session_ends_with_the_password_or_the_user(make_bridge):
    web = Web()
    bridge = make_bridge(bus("Orders", **ROLES), top=web.setting)
    add_user(bridge)
    add_user(bridge, ("other", "secret"))
    assert web.post(OPEN, {}, login=None).status == 401
    for change in (("passwd", OPERATOR[0]), ("delete", OPERATOR[0], "--force")):
        session = using("Session", web.post(OPEN, {}).json()["token"])
        assert web.get(USERS, **session).status == 200
        bridge.cli("user", *change, stdin=f"{OPERATOR[1]}\n")
        assert "ended" in web.get(USERS, **session).json(401)["error"]


def test_console_says_how_to_turn_it_on(make_bridge):
    assert "http: 127.0.0.1:8672" in refusal(make_bridge(bus("Orders")), "console")


def test_the_first_user_comes_with_a_warning_of_who_is_locked_out(make_bridge):
    bridge = make_bridge(bus("Orders", foreign=[{"name": "Warehouse", "inbound": True}]))
    bridge.connect()
    warning = bridge.cli("user", "add", "ann", "--dry-run").stderr
    for victim in ("1 open client connection ", "link from 'Warehouse'", "no connectors", "'send'"):
        assert victim in warning
    assert bridge.json("user", "list") == []

    with on_terminal(bridge, "user", "add", "ann") as terminal:
        assert "no connectors" in terminal.question("Password: ")
        terminal.type("secret")
        terminal.question("Again: ")
        terminal.type("secret")
        assert terminal.status() == 0
    assert bridge.cli("user", "add", "bob", "--no-password").stderr == ""
