"""Links over TLS, and who may act as one."""

import pytest
import rawamqp as amqp
from linking import EXCEPTIONS, bus, link, send, to, wait_depth, wait_error
from secure import Authority, add_user, logged_in, password_of

ROLES = {"connectors": ["everyone"], "receivers": ["reader"]}
QUEUES = [{"name": "Q", "senders": ["A"]}, "Private"]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca")


@pytest.fixture
def far(make_bridge, authority):
    listener = authority.issue("far") | {"ca_file": authority.file}
    bridge = make_bridge(
        bus("B", QUEUES, **ROLES), listeners=[listener, authority.issue("plain"), {}]
    )
    add_user(bridge, "A", "links")
    add_user(bridge, "reader")
    return bridge


def login(tmp_path, user):
    (tmp_path / user).write_text(password_of(user))
    return {"user": user, "password_file": str(tmp_path / user)}


@pytest.mark.parametrize("by", ["password", "certificate"])
def test_a_link_logs_in_over_tls_and_has_its_roles(make_bridge, far, authority, tmp_path, by):
    keys = login(tmp_path, "A") | {"url": far.urls[1]} if by == "password" else authority.issue("A")
    near = make_bridge(bus("A", foreign=[to("B", far, ca_file=authority.file) | keys]))
    send(near.connect(), "queue://Q?busName=B", "allowed")
    send(near.connect(), "queue://Private?busName=B", "denied")
    wait_depth(far, "Q", 1)
    wait_depth(far, EXCEPTIONS, 1)
    assert far.depth("Private") == 0
    with logged_in(far, "reader", listener=2) as reader:
        assert b"allowed" in reader.drain(reader.attach(amqp.source("Q")))[0]


def test_a_links_own_user_needs_the_connectors_role(make_bridge, far, authority, tmp_path):
    listed = {"connectors": ["reader"], "receivers": ["reader"]}
    far.configure(bus("B", QUEUES, **listed))
    far.cli("config", "apply")
    keys = login(tmp_path, "A") | {"url": far.urls[1]}
    near = make_bridge(bus("A", foreign=[to("B", far, ca_file=authority.file) | keys]))
    send(near.connect(), "queue://Q?busName=B", "waits")
    wait_error(near, "B", "amqp:unauthorized-access")
    assert (link(near, "B")["depth"], far.depth("Q")) == (1, 0)

    far.configure(bus("B", QUEUES, **ROLES))
    far.cli("config", "apply")
    wait_depth(far, "Q", 1)


def test_another_user_or_authority_gets_no_link(make_bridge, far, authority, tmp_path):
    as_reader = to("B", far, ca_file=authority.file, url=far.urls[1], **login(tmp_path, "reader"))
    near = make_bridge(bus("A", foreign=[as_reader]))
    send(near.connect(), "queue://Q?busName=B", "stays")
    wait_error(near, "B", "amqp:unauthorized-access")

    stranger = Authority(tmp_path / "other").file
    near.configure(bus("A", foreign=[as_reader | login(tmp_path, "A") | {"ca_file": stranger}]))
    near.cli("config", "apply")
    wait_error(near, "B", "certificate")
    assert (link(near, "B")["depth"], far.depth("Q")) == (1, 0)
