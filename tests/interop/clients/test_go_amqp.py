"""Azure's go-amqp, beyond the manual's example."""

from client_installs import HERE, go_command

from peers.cache import run


def test_drain_credit_returns(make_bridge):
    bridge = make_bridge("- {name: Orders, queues: [{name: Q}]}")
    bridge.cli("send", "Q", "{n}", "--count", 3)
    output = run("timeout", "60", *go_command((HERE / "go/drain.go").read_text()), bridge.url)
    assert output.split() == ["drained", "1", "2", "drained", "3", "drained", "drained"]
