"""Files and commands that follow the migration guide of release 0.1.0 keep working."""

import os
import re
from pathlib import Path

from connectors import archive, link, wait_until_linked
from harness import BINARY, eventually
from liberty import LibertyBus
from linking import take
from proton import Message

from peers.cache import run
from peers.java import SMALL_JVM
from peers.released import released_source

GUIDE = (released_source() / "docs/migration.md").read_text()
QUEUES = '<queue id="NewOrders"/><queue id="Invoices"/>'
RESOURCES = """
    <jmsQueue jndiName="jms/NewOrders"><properties.wasJms queueName="NewOrders"/></jmsQueue>"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


def test_the_released_guide(make_bridge, tmp_path):
    importing, checking, moving, inspecting, cutting = blocks("sh")
    side_by_side, one_moved, final = (text.removeprefix("buses:\n") for text in blocks("yaml"))
    (option,) = re.findall(r"`(-Dbusbridge\S*)`", GUIDE)
    bridge = make_bridge(side_by_side, start=False)
    liberty = LibertyBus(tmp_path / "liberty", QUEUES, RESOURCES, [*SMALL_JVM, option])
    jms = liberty.application

    def shell(commands):
        path = f"{Path(BINARY).parent}:{os.environ['PATH']}"
        names = {"PATH": path, "SERVER": str(liberty.home), "BUSBRIDGE_CONFIG": "busbridge.yaml"}
        return run("sh", "-ec", commands, cwd=bridge.folder, env=bridge.env | names)

    shell(importing)
    imported = (bridge.folder / "imported.yaml").read_text()
    assert "NewOrders" in imported and "Invoices" in imported
    assert "queue.jms/NewOrders" in (bridge.folder / "jndi.properties").read_text()

    overrides = liberty.home / "configDropins/overrides"
    overrides.mkdir(parents=True)
    (overrides / "busbridge.xml").write_text(*blocks("xml"))
    (settings,) = blocks("properties")
    (liberty.home / "connector.properties").write_text(settings.replace("5672", str(bridge.port)))
    (liberty.dropins / "connector.war").symlink_to(archive("javax.war"))
    with liberty:
        bridge.start()
        wait_until_linked(bridge)
        assert "Legacy" in shell(checking)
        eventually(lambda: jms.depth("queue:NewOrders") == 1, "the message on the old bus")

        bridge.configure(one_moved)
        shell(moving)
        jms.call("listen", "temporary")
        (request_id,) = jms.send("queue:NewOrders", {"text": "old", "reply_to": "temporary"})
        connection = bridge.connect()
        backlog, request = take(connection.create_receiver("NewOrders"), 2)
        assert (backlog.body, request.body) == ("first", "old")
        connection.create_sender(request.reply_to).send(Message(correlation_id=request.id))
        assert jms.receive("temporary")[0]["correlation_id"] == request_id
        bridge.cli("send", "Invoices", "not moved yet")
        assert jms.receive("queue:Invoices")[0]["text"] == "not moved yet"

        eventually(lambda: link(bridge)["depth"] == 0, "the link to drain")
        shell(inspecting)
        assert jms.depth("queue:_SYSTEM.Exception.Destination") == 0
        bridge.configure(final)
        assert "last" in shell(cutting)
        assert bridge.json("link", "list") == []
        assert jms.depth("queue:Invoices") == jms.depth("queue:NewOrders") == 0
