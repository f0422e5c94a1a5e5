"""The HTTP listener: health, metrics, the API, and who may use them."""

import concurrent.futures
import contextlib
import re
import resource
import socket
import ssl
import subprocess

import pytest
from harness import PATIENCE, eventually, free_port
from linking import EXCEPTIONS, at, bus, receive, send
from proton import Message
from web import OPERATOR, ROLES, Web, add_user, dead_letter

ORDERS = bus("Orders", ["New", "Other"], **ROLES)
VISITOR = ("vera", "another secret")


@pytest.fixture
def web():
    return Web()


@pytest.fixture
def bridge(make_bridge, web):
    return make_bridge(ORDERS, top=web.setting)


def metrics(web, **options):
    reply = web.get("/metrics", **options)
    assert reply.status == 200, reply.text
    samples = [line.rpartition(" ") for line in reply.text.splitlines() if line[0] != "#"]
    values = {series: float(value) for series, _, value in samples}
    assert len(values) == len(samples), "a series is repeated"
    return values


def test_health_and_page(bridge, web):
    assert web.get("/healthz").json() == {"status": "active"}
    page = web.get("/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    for name in re.findall(r'(?:src|href)="([^#"]+)"', page.text):
        assert web.get(f"/{name}").status == 200
    for path in ("/nothing", "/../busbridge.yaml", "/api/v1x", "/api/v1/no/such"):
        assert "no such" in web.get(path).json(404)["error"]
    assert web.request("POST", "/healthz", "").status == 405

    connection = web.connect()
    for method in ("HEAD", "GET"):
        connection.request(method, "/healthz")
        assert bool(connection.getresponse().read()) == (method == "GET")
    connection.close()


def test_metrics_follow_the_messages(make_bridge, web):
    buses = bus("Orders", ["New", 'a"b', "Bad"], [at("Far", free_port())])
    bridge = make_bridge(buses, top=web.setting)
    connection = bridge.connect()
    send(connection, "New", "a", "b", "c", priority=7)
    send(connection, "New", "d", priority=1)
    receive(connection, "New", 1)
    send(connection, "Other?busName=Far", "e")
    send(connection, "Bad", "f", ttl=0.001)
    labels = 'bus="Orders",kind="queue",name="Bad"'
    eventually(lambda: metrics(web)[f"busbridge_queue_expired_total{{{labels}}}"] == 1)
    dead_letter(bridge, "Bad", "g")
    connection.create_receiver("dsub://prices", name='line\none \\ "two"')
    for name in "xy":
        connection.create_receiver("topic://prices", name=name, credit=0)
    send(connection, "topic://prices", "h")

    new = 'bus="Orders",kind="queue",name="New"'
    wanted = {
        f"busbridge_queue_depth{{{new}}}": 3,
        f"busbridge_queue_enqueued_total{{{new}}}": 4,
        f"busbridge_queue_dequeued_total{{{new}}}": 1,
        f'busbridge_queue_priority_depth{{{new},priority="7"}}': 2,
        f'busbridge_queue_priority_depth{{{new},priority="1"}}': 1,
        f"busbridge_queue_dead_lettered_total{{{labels}}}": 1,
        f'busbridge_queue_depth{{bus="Orders",kind="queue",name="{EXCEPTIONS}"}}': 1,
        r'busbridge_queue_depth{bus="Orders",kind="queue",name="a\"b"}': 0,
        r'busbridge_queue_depth{bus="Orders",kind="subscription",name="line\none \\ \"two\"",'
        'topic_space="Default.Topic.Space",client=""}': 1,
        'busbridge_queue_consumers{bus="Orders",kind="temporary"}': 2,
        'busbridge_topic_space_published_total{bus="Orders",name="Default.Topic.Space"}': 1,
        'busbridge_link_up{bus="Orders",name="Far"}': 0,
        "busbridge_active": 1,
    }
    seen = metrics(web)
    assert {series: seen.get(series) for series in wanted} == wanted
    prefix = 'busbridge_queue_depth{bus="Orders",kind="link",name="Far",'
    assert [value for series, value in seen.items() if series.startswith(prefix)] == [1]
    for name in ("busbridge_store_commits_total", "process_resident_memory_bytes"):
        assert seen[name] > 0


def test_figures_are_open_and_all_else_needs_a_login(bridge, web):
    send(bridge.connect(), "New", "private")
    listed = web.get("/api/v1/destination/list?bus=Orders").json()
    assert {row["name"]: row["depth"] for row in listed}["New"] == 1
    assert "user add" in web.get("/api/v1/message/list?queue=New").json(401)["error"]

    operations = web.get("/api/v1").json()["operations"]
    assert {each["path"] for each in operations if not each["login"]} == {
        f"/api/v1/{path}"
        for path in ("status", "bus/list", "bus/show", "destination/list", "destination/show")
        + ("subscription/list", "subscription/show", "link/list", "link/show", "migration/status")
    }
    for operation in operations:
        if operation["login"]:
            reply = web.post(operation["path"], {"force": True}, login=None)
            assert (reply.status, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert bridge.depth("New") == 1


def test_logins_and_roles(make_bridge, web):
    private = bus("Payroll", ["Salaries"], connectors=[OPERATOR[0]])
    bridge = make_bridge(ORDERS + private, top=web.setting, listeners=[{"bus": "Orders"}])
    send(bridge.connect(), "New", "private")
    add_user(bridge)
    add_user(bridge, VISITOR)

    browse = "/api/v1/message/list?bus=Orders&queue=New"
    assert web.get(browse, login=VISITOR).json()[0]["preview"] == "private"
    assert web.get(browse, login=(VISITOR[0], "wrong")).status == 401
    for header in ("Basic", "Basic !!!", "Basic dmVyYQ==", "Basic dgA6eA==", "Bearer x"):
        assert web.get(browse, headers={"Authorization": header}).status == 401
    purge = {"bus": "Orders", "name": "New", "force": True}
    assert web.post("/api/v1/destination/purge", purge, login=VISITOR).status == 403
    assert "Salaries" not in web.get("/metrics", login=VISITOR).text
    assert "Salaries" in web.get("/metrics", login=OPERATOR).text
    assert VISITOR[1] not in bridge.log()


def test_replay_asks_first_and_is_logged(bridge, web):
    dead_letter(bridge, "New", "one", "two")
    add_user(bridge)
    assert web.post("/api/v1/message/replay", {}).json()["messages"] == 2
    assert bridge.depth("New") == 0
    assert web.post("/api/v1/message/replay", {"force": True}).json()["messages"] == 2
    assert (bridge.depth("New"), bridge.depth(EXCEPTIONS)) == (2, 0)
    assert "message replay by user 'olga' (HTTP 127.0.0.1:" in bridge.log()


def test_bad_requests_name_their_cause_and_change_nothing(bridge, web):
    send(bridge.connect(), "New", Message("kept", durable=True))
    add_user(bridge)
    purge, as_json = "/api/v1/destination/purge?force=true&name=New", "application/json"
    for method, path, body, kind, status, cause in (
        ("GET", purge, None, as_json, 405, "POST"),
        ("DELETE", purge, None, as_json, 405, "POST"),
        ("POST", purge, "{}", "text/plain", 415, "Content-Type"),
        ("POST", purge, "{", as_json, 400, "not a JSON object"),
        ("POST", purge, "[]", as_json, 400, "array"),
        ("POST", purge, "[" * 100_000, as_json, 400, "not a JSON object"),
        ("POST", purge, '{"name": "Other"}', as_json, 400, "twice"),
        ("POST", f"{purge}&colour=red", "", as_json, 400, "colour"),
        ("POST", f"{purge}%00x", "", as_json, 400, "bad query"),
        ("POST", f"{purge}%ff", "", as_json, 400, "bad query"),
        ("POST", f"{purge}%", "", as_json, 400, "bad query"),
        ("POST", f"{purge}er", "", as_json, 404, "Newer"),
        ("GET", "/api/v1/trace?address=New", None, as_json, 403, "command line"),
    ):
        reply = web.request(method, path, body, OPERATOR, {"Content-Type": kind})
        assert cause in reply.json(status)["error"], path
    assert web.request("POST", purge, headers={"Content-Length": "300000"}).status == 413
    assert bridge.depth("New") == 1


def test_other_sites_are_refused(bridge, web):
    for headers, status in (
        ({"Host": "localhost:9"}, 200),
        ({"Host": f"[::1]:{web.port}"}, 200),
        ({"Origin": web.url}, 200),
        ({"Host": f"other.example:{web.port}"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ):
        for path in ("/", "/metrics", "/api/v1/status"):
            assert web.get(path, headers=headers).status == status, headers


def test_idle_and_vanishing_clients_do_no_harm(bridge, web):
    add_user(bridge)
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", web.port)
        idle = [
            stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(100)
        ]
        for _ in range(4):
            assert web.get("/healthz").status == 200  # So that the backlog never overflows.
            idle += [stack.enter_context(socket.create_connection(address)) for _ in range(50)]
        idle[0].settimeout(20)  # Less than the idle time-out.
        assert idle[0].recv(1) == b""

        # These are still waiting for their password checks when the bridge stops.
        for number, client in enumerate(idle[-6:]):
            login = f"Authorization: Basic b2xnYTp{'abcdef'[number]}"
            client.sendall(f"GET /api/v1/status HTTP/1.1\r\n{login}\r\n\r\n".encode())
        idle[-1].close()
        idle[-10].sendall(b"\x00\xff nonsense\r\n\r\n")
        assert b" 400 " in idle[-10].recv(100)
        bridge.stop()


def test_clients_leave_descriptors_for_commands(bridge, web):
    resource.prlimit(bridge.process.pid, resource.RLIMIT_NOFILE, (96, 96))
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", web.port), 20))
        assert last.recv(1) == b""
        bridge.cli("status")
    assert "on http: out of file descriptors" in bridge.log()
    assert "Error from accept" not in bridge.log()

    def serves():
        with contextlib.suppress(ConnectionError):
            return web.get("/healthz").status == 200

    eventually(serves)


def test_scrapes_beside_traffic(bridge, web):
    """Also what ThreadSanitizer runs: the writer and the password checks have threads."""
    add_user(bridge)
    connection = bridge.connect(user=OPERATOR[0], password=OPERATOR[1], allow_insecure_mechs=True)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        scrapes = [pool.submit(metrics, web, login=OPERATOR) for _ in range(40)]
        for _ in range(10):
            send(connection, "New", *["x"] * 50)
        assert all(scrape.result()["busbridge_active"] for scrape in scrapes)
    assert metrics(web)['busbridge_queue_depth{bus="Orders",kind="queue",name="New"}'] == 500


def test_the_listener_moves_and_stops_live(bridge, web):
    add_user(bridge)
    moved = Web()
    with socket.create_server(("127.0.0.1", moved.port)):
        bridge.configure(ORDERS, moved.setting)
        assert "cannot serve http" in bridge.cli("config", "apply", status=2).stderr
    with pytest.raises(ConnectionError):
        web.post("/api/v1/config/apply", {})  # It closes the listener that it came through.
    assert moved.get("/healthz").status == 200
    bridge.configure(ORDERS)
    bridge.cli("config", "apply")
    for gone in (web, moved):
        with pytest.raises(ConnectionRefusedError):
            gone.get("/healthz")


def test_off_loopback_needs_tls_and_a_login(make_bridge, tmp_path):
    certificate, key = tmp_path / "crt", tmp_path / "key"
    request = (
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bridge "
        "-addext subjectAltName=DNS:bridge.example,IP:127.0.0.1"
    )
    command = [*request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    web = Web(tls=ssl.create_default_context(cafile=certificate))
    # The bridge takes 127.1 for a host name, and so for the network; it resolves to loopback.
    exposed = f"http: '127.1:{web.port}'"
    secured = f"{exposed}\nhttp_tls: {{certificate_file: {certificate}, key_file: {key}}}"

    bridge = make_bridge(ORDERS)
    for top, cause in ((exposed, "TLS"), (secured, "no user exists")):
        bridge.configure(ORDERS, top)
        assert cause in bridge.cli("config", "apply", status=2).stderr
    add_user(bridge)
    bridge.cli("config", "apply")

    assert web.get("/healthz").status == web.get("/").status == 200
    for path in ("/metrics", "/api/v1", "/api/v1/status"):
        assert (web.get(path).status, web.get(path, login=OPERATOR).status) == (401, 200)
    own = {"Host": "bridge.example", "Origin": "https://bridge.example"}
    assert web.get("/healthz", headers=own).status == 200
    assert web.get("/healthz", headers={"Host": "other.example"}).status == 403
    web.tls = None
    with pytest.raises(ConnectionError):
        web.get("/healthz")
