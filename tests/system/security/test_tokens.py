"""Login by signed JWTs, made by PyJWT."""

import base64
import http.server
import json
import ssl
import threading
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import eventually
from rawamqp import Client, Refused, target
from secure import Authority, add_user
from web import Web

OK, REFUSED, TRY_LATER = 0, 1, 4
ISSUER = "https://id.example.test"
BUS = """
- name: Main
  connectors: [everyone]
  administrators: [group:ops]
  queues: [{name: Trades, senders: [group:traders]}]
"""
KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("old", "new")}
KEYS["weak"] = rsa.generate_private_key(65537, 1024)
KEYS["curve"] = ec.generate_private_key(ec.SECP256R1())


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def public(name):
    numbers = KEYS[name].public_key().public_numbers()
    if name == "curve":
        x, y = (encoded(part.to_bytes(32, "big")) for part in (numbers.x, numbers.y))
        return {"kid": name, "kty": "EC", "crv": "P-256", "x": x, "y": y}
    return {
        "kid": name,
        "kty": "RSA",
        "use": "sig",
        "n": encoded(numbers.n.to_bytes(KEYS[name].key_size // 8, "big")),
        "e": "AQAB",
    }


def key_set(*names):
    return json.dumps({"keys": [public(name) for name in names]})


def token(key="old", algorithm="RS256", headers=None, **claims):
    usual = {"iss": ISSUER, "aud": "busbridge", "sub": "alice", "exp": time.time() + 3600}
    claims = {name: value for name, value in {**usual, **claims}.items() if value is not None}
    return jwt.encode(
        claims, KEYS.get(key, key), algorithm, {"kid": str(key)} if headers is None else headers
    )


def settings(**keys):
    return f"login: {json.dumps({'tokens': {'issuer': ISSUER, 'audience': 'busbridge', **keys}})}"


def outcome(bridge, password):
    with Client(bridge.port) as client:
        return client.login("", password)


@pytest.fixture
def keys_file(tmp_path):
    path = tmp_path / "keys.json"
    path.write_text(key_set("old", "curve", "weak"))
    return path


def test_each_part_of_a_token_is_checked(make_bridge, keys_file):
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file)))
    add_user(bridge, "local")
    good = [
        token(),
        token(algorithm="PS384"),
        token("curve", "ES256"),
        token(headers={}),
        token(aud=["other", "busbridge"], nbf=time.time()),
        token(sub="system:serviceaccount:shop:orders"),
    ]
    assert [outcome(bridge, each) for each in good] == [OK] * len(good)

    head, _, signature = token().split(".")
    bad = [
        ("not signed by any", token("new")),
        ("not signed by any", token("new", headers={"kid": "old", "jwk": public("new")})),
        ("not signed by any", ".".join([head, token(sub="root").split(".")[1], signature])),
        ("not signed by any", token().rpartition(".")[0] + "."),
        ("not signed by any", token("weak")),
        ("not signed by any", token("curve", "ES256")[:-7]),
        ("not signed by any", token(algorithm="PS256")[:-40]),
        ("not signed by any", token(algorithm="PS256") + "A" * 800),
        ("not signed by any", token("new", "PS256", headers={"kid": "old"})),
        ("not signed by any", token("curve", "ES256")[:-86] + "A" * 86),
        ("RS, PS or ES", token(None, "none")),
        ("RS, PS or ES", token(public("old")["n"], "HS256", headers={"kid": "old"})),
        ("needs an extension", token(headers={"crit": ["x"], "x": 1})),
        ("another issuer", token(iss=ISSUER + "/")),
        ("another audience", token(aud=["other"])),
        ("another audience", token(aud=None)),
        ("has expired", token(exp=time.time() - 1)),
        ("has no expiry", token(exp=None)),
        ("not valid yet", token(nbf=time.time() + 3600)),
        ("no usable user", token(sub="line\nbreak")),
        ("is a local user", token(sub="local")),
        ("not a signed JWT", "eyJ.eyJ.x"),
    ]
    for cause, each in bad:
        assert outcome(bridge, each) == REFUSED, cause
        eventually(lambda cause=cause: cause in bridge.log(), cause)
    assert "eyJ" not in bridge.log()


def test_each_connection_has_the_groups_of_its_own_token(make_bridge, keys_file):
    claims = {"user_claim": "email", "groups_claim": "realm.roles"}
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file), **claims))
    many = ["traders", *(f"group number {n}" for n in range(500))]
    trader = bridge.connect(
        user="any", password=token(email="a@b", realm={"roles": many}), allow_insecure_mechs=True
    )
    with Client(bridge.port) as client:
        assert client.login("", token(email="a@b", groups=["traders"])) == OK
        with pytest.raises(Refused, match="user 'a@b' may not send"):
            client.open().attach(target("queue://Trades"))
        trader.create_sender("queue://Trades")


def test_a_role_can_name_a_user_or_group_with_colons(make_bridge, keys_file):
    buses = """[{name: Main, connectors: ["group:system:accounts"], senders: ["system:shop"]}]"""
    bridge = make_bridge(buses, top=settings(jwks_file=str(keys_file)))
    with Client(bridge.port) as client:
        assert client.login("", token(sub="system:shop", groups=["system:accounts"])) == OK
        client.open().attach(target("topic://news"))
    with Client(bridge.port) as client, pytest.raises(Refused, match="may not connect"):
        assert client.login("", token(sub="group:system:accounts")) == OK
        client.open()


def test_keys_as_issuers_publish_them(make_bridge, keys_file):
    """Some put a zero before the modulus, and most list keys of other kinds too."""
    modulus = KEYS["old"].public_key().public_numbers().n.to_bytes(257, "big")
    keys = [
        {"kty": "OKP", "crv": "Ed25519", "x": "AAAA"},
        {"kty": "RSA", "n": "", "e": ""},
        {"kty": "EC", "crv": "P-256", "x": "AA", "y": "AA"},
        public("old") | {"n": "AAAAA==="},
        "no key",
        public("new") | {"use": "enc"},
        public("old") | {"n": encoded(modulus) + "=", "x5c": ["AAAA"], "key_ops": ["verify"]},
    ]
    keys_file.write_text(json.dumps({"keys": keys}))
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file)))
    tokens = [token(), token("new"), token("curve", "ES256")]
    assert [outcome(bridge, each) for each in tokens] == [OK, REFUSED, REFUSED]


def test_a_key_set_saved_by_hand(make_bridge, keys_file):
    keys_file.write_text(key_set("old"), encoding="utf-8-sig")
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file)))
    assert outcome(bridge, token()) == OK
    bridge.stop()
    keys_file.write_text('{"keys": [\n{},\n]}')
    assert "line 3 is not valid JSON" in bridge.cli("serve", status=2).stderr


def test_a_connection_ends_when_its_token_expires(make_bridge, keys_file):
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file)))
    with Client(bridge.port) as lasting, Client(bridge.port) as brief:
        assert lasting.login("", token(groups="traders")) == OK
        assert brief.login("", token(exp=(expiry := time.time() + 3))) == OK
        lasting.open()
        assert "its token has expired" in str(brief.open().refusal())
        assert time.time() >= expiry - 0.001
        lasting.attach(target("queue://Trades"))


def test_a_bearer_token_over_http(make_bridge, keys_file):
    web = Web()
    make_bridge(BUS, top=f"{web.setting}\n{settings(jwks_file=str(keys_file))}")
    for status, each in (
        (200, token(groups=["ops"])),
        (403, token()),
        (401, token("new")),
        (401, "x"),
    ):
        assert (
            web.get("/api/v1/user/list", headers={"Authorization": f"Bearer {each}"}).status
            == status
        )
    refused = web.get("/api/v1/user/list", headers={"Authorization": f"bearer  {token('new')}"})
    assert "the token is refused" in refused.json(401)["error"]


def test_keys_rotate_in_their_file(make_bridge, keys_file):
    bridge = make_bridge(BUS, top=settings(jwks_file=str(keys_file)))
    keys_file.write_text(key_set("new"))
    assert (outcome(bridge, token("new")), outcome(bridge, token("old"))) == (OK, REFUSED)
    keys_file.write_text("half a fi")
    assert outcome(bridge, token("new")) == OK
    bridge.configure(BUS, settings(jwks_file=str(keys_file), user_claim="name"))
    assert "cannot use jwks_file" in bridge.cli("config", "apply", status=2).stderr


class Issuer(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.server.document.encode()
        self.server.paths.append(self.path)
        self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </keys>\r\n\r\n")
        self.send_response(200 if body else 503)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(body), body) + b"0\r\n\r\n" * bool(body))

    def log_message(self, *arguments):
        pass


def test_keys_rotate_at_their_url(make_bridge, tmp_path):
    authority = Authority(tmp_path / "authority")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("issuer").values())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        issuer.socket = tls.wrap_socket(issuer.socket, server_side=True)
        issuer.document, issuer.paths = "", []
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        url = f"https://localhost:{issuer.server_port}/keys?app=1"
        bridge = make_bridge(BUS, top=settings(jwks_url=url, ca_file=authority.file))
        assert outcome(bridge, token("old")) == TRY_LATER
        assert "HTTP status 503" in eventually(lambda: "503" in bridge.log() and bridge.log())
        issuer.document = key_set("old")
        assert outcome(bridge, token("old")) == OK
        issuer.document = key_set("new")
        assert outcome(bridge, token("new")) == OK
        fetches = len(issuer.paths)
        assert outcome(bridge, token("new")) == OK
        assert issuer.paths == ["/keys?app=1"] * fetches
        assert outcome(bridge, token("old")) == REFUSED
        issuer.shutdown()
    assert (outcome(bridge, token("old")), outcome(bridge, token("new"))) == (TRY_LATER, OK)
