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
def remote(make_bridge, authority):
    listener = authority.issue("remote") | {"ca_file": authority.file}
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
def test_a_link_logs_in_over_tls_and_has_its_roles(make_bridge, remote, authority, tmp_path, by):
    keys = (
        login(tmp_path, "A") | {"url": remote.urls[1]} if by == "password" else authority.issue("A")
    )
    local = make_bridge(bus("A", foreign=[to("B", remote, ca_file=authority.file) | keys]))
    send(local.connect(), "queue://Q?busName=B", "allowed")
    send(local.connect(), "queue://Private?busName=B", "denied")
    wait_depth(remote, "Q", 1)
    wait_depth(remote, EXCEPTIONS, 1)
    assert remote.depth("Private") == 0
    with logged_in(remote, "reader", listener=2) as reader:
        assert b"allowed" in reader.drain(reader.attach(amqp.source("Q")))[0]


def test_a_links_own_user_needs_the_connectors_role(make_bridge, remote, authority, tmp_path):
    listed = {"connectors": ["reader"], "receivers": ["reader"]}
    remote.configure(bus("B", QUEUES, **listed))
    remote.cli("config", "apply")
    keys = login(tmp_path, "A") | {"url": remote.urls[1]}
    local = make_bridge(bus("A", foreign=[to("B", remote, ca_file=authority.file) | keys]))
    send(local.connect(), "queue://Q?busName=B", "waits")
    wait_error(local, "B", "amqp:unauthorized-access")
    assert (link(local, "B")["depth"], remote.depth("Q")) == (1, 0)

    remote.configure(bus("B", QUEUES, **ROLES))
    remote.cli("config", "apply")
    wait_depth(remote, "Q", 1)


def test_another_user_or_authority_gets_no_link(make_bridge, remote, authority, tmp_path):
    as_reader = to(
        "B", remote, ca_file=authority.file, url=remote.urls[1], **login(tmp_path, "reader")
    )
    local = make_bridge(bus("A", foreign=[as_reader]))
    send(local.connect(), "queue://Q?busName=B", "stays")
    wait_error(local, "B", "amqp:unauthorized-access")

    stranger = Authority(tmp_path / "other").file
    local.configure(bus("A", foreign=[as_reader | login(tmp_path, "A") | {"ca_file": stranger}]))
    local.cli("config", "apply")
    wait_error(local, "B", "certificate")
    assert (link(local, "B")["depth"], remote.depth("Q")) == (1, 0)
