"""Links through a real HTTP CONNECT proxy: tinyproxy."""

import contextlib
import select
import socket
import socketserver
import ssl
import threading

import pytest
from commanding import refusal
from linking import bus, send, to, wait_depth, wait_error
from secure import Authority

from peers.process import Peer


class Tinyproxy(Peer):
    READY = "Accepting connections"

    def command(self):
        settings = self.folder / "tinyproxy.conf"
        settings.write_text(
            f"Listen 127.0.0.1\nPort {self.port}\nAllow 127.0.0.1\nBasicAuth ann s3cret\n"
        )
        return ["tinyproxy", "-d", "-c", settings]


class TlsFront(socketserver.BaseRequestHandler):
    """Gives tinyproxy the TLS that it lacks."""

    def handle(self):
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.server.proxy.port)) as proxy,
        ):
            while True:
                ready = select.select([client, proxy], [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                (proxy if ready is client else client).sendall(data)


@pytest.fixture
def proxy(tmp_path):
    with Tinyproxy(tmp_path / "proxy") as proxy:
        yield proxy


def login(tmp_path, password):
    (tmp_path / "password").write_text(password)
    return {"proxy_user": "ann", "proxy_password_file": str(tmp_path / "password")}


@pytest.mark.parametrize("scheme", ["amqp", "ws"])
def test_a_link_waits_until_the_proxy_lets_it_through(make_bridge, proxy, tmp_path, scheme):
    foreign = make_bridge(bus("B", ["Q"]), listeners=[{"scheme": scheme}])
    keys = {"proxy": f"http://127.0.0.1:{proxy.port}"}
    local = make_bridge(bus("A", foreign=[to("B", foreign, **keys)]))
    send(local.connect(), "queue://Q?busName=B", "x" * 300_000)
    wait_error(local, "B", "the proxy refused the connection with HTTP status 407")

    local.configure(bus("A", foreign=[to("B", foreign, **keys, **login(tmp_path, "s3cret"))]))
    local.cli("config", "apply")
    wait_depth(foreign, "Q", 1)
    proxy.kill()
    wait_error(local, "B", "cannot reach the proxy")
    assert "s3cret" not in local.log()


def test_tls_runs_inside_the_proxys_own(make_bridge, proxy, tmp_path):
    theirs, proxys = Authority(tmp_path / "foreign"), Authority(tmp_path / "front")
    foreign = make_bridge(bus("B", ["Q"]), listeners=[{"scheme": "ws"} | theirs.issue("B")])
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), TlsFront) as front:
        front.daemon_threads, front.proxy = True, proxy
        front.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        front.tls.load_cert_chain(*proxys.issue("proxy").values())
        threading.Thread(target=front.serve_forever, daemon=True).start()
        keys = {
            "proxy": f"https://localhost:{front.server_address[1]}",
            "proxy_ca_file": proxys.file,
        }
        keys |= {"ca_file": theirs.file, **login(tmp_path, "s3cret")}
        local = make_bridge(bus("A", foreign=[to("B", foreign, **keys)]))
        send(local.connect(), "queue://Q?busName=B", *["x" * 100_000] * 20)
        wait_depth(foreign, "Q", 20)
        front.shutdown()


def test_no_password_crosses_a_network_in_the_clear(make_bridge, tmp_path):
    link = {"name": "B", "url": "ws://127.0.0.1:1", "proxy": "http://proxy.example.test:3128"}
    for keys in (login(tmp_path, "x"), {"user": "u", "password_file": str(tmp_path / "password")}):
        bridge = make_bridge(bus("A", foreign=[link | keys]), start=False)
        assert "over a network unencrypted" in refusal(bridge, "config", "check")
