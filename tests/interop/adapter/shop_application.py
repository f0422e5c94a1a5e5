"""The application in shop/ on Open Liberty: on Liberty's own bus, and moved to busbridge."""

import collections
import re
import shutil
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

import yaml
from connectors import archive
from harness import BINARY, PATIENCE, eventually
from liberty import Liberty

from peers.cache import run
from peers.java import SMALL_JVM, compile_java, maven_classpath

HERE = Path(__file__).parent
STARTED = "Application shop started"  # Liberty may call itself ready before that.
DERBY = "org.apache.derby:derby:10.14.2.0"
APIS = {
    "javax": "javax:javaee-api:8.0.1",
    "jakarta": "jakarta.platform:jakarta.jakartaee-api:10.0.0",
}
FEATURES = {
    "javax": ["servlet-4.0", "cdi-2.0", "ejbLite-3.2", "mdb-3.2", "jdbc-4.2"],
    "jakarta": ["servlet-6.0", "cdi-4.0", "enterpriseBeansLite-4.0", "mdb-4.0", "jdbc-4.2"],
}
BUS_FEATURES = {
    "javax": ["wasJmsServer-1.0", "wasJmsClient-2.0"],
    "jakarta": ["messagingServer-3.0", "messagingClient-3.0"],
}


def in_flavour(text, flavour):
    return re.sub(r"\bjavax(?=\.(annotation|ejb|inject|jms|servlet|transaction)\b)", flavour, text)


def write_war(war, sources, flavour):
    folder = war.with_suffix(".sources")
    folder.mkdir()
    for source in sources:
        (folder / source.name).write_text(in_flavour(source.read_text(), flavour))
    classpath = compile_java(sorted(folder.iterdir()), maven_classpath(APIS[flavour]))
    classes = Path(classpath.split(":")[0])
    with zipfile.ZipFile(war, "w") as output:
        for path in classes.rglob("*.class"):
            output.write(path, f"WEB-INF/classes/{path.relative_to(classes)}")


class Shop(Liberty):
    def __init__(self, folder, flavour, jvm=SMALL_JVM):
        self.flavour = flavour
        resources = re.search("<server>(.*)</server>", (HERE / "server.xml").read_text(), re.DOTALL)
        closed = '<wasJmsEndpoint host="127.0.0.1" wasJmsPort="-1" wasJmsSSLPort="-1"/>'
        xml = in_flavour(resources[1], flavour) + closed
        super().__init__(folder, FEATURES[flavour] + BUS_FEATURES[flavour], xml, jvm)
        (self.home / "derby.jar").symlink_to(maven_classpath(DERBY))
        write_war(self.home / "shop.war", sorted(HERE.glob("shop/*.java")), flavour)
        self.adapter_xml = self.home / "configDropins/overrides/adapter.xml"

    def wait_ready(self):
        """On a loaded machine a start takes longer than one wait, so progress renews that."""
        while min(map((log := self.log()).count, (self.READY, STARTED))) <= self._earlier_starts:
            self.wait_for_log(lambda now: len(now) > len(log))
        return self

    def call(self, action, a="", b=""):
        query = urllib.parse.urlencode({"a": a, "b": b})
        url = f"http://127.0.0.1:{self.port}/shop/{action}?{query}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url, timeout=2 * PATIENCE
            ) as reply:
                return reply.read().decode().splitlines()
        except urllib.error.HTTPError as refusal:
            raise OSError(f"{action}: {refusal.read().decode()[:3000]}") from None

    def create_table(self):
        self.call("sql", "CREATE TABLE events (kind VARCHAR(10), number INT)")

    def events(self):
        """For each kind, how often it happened to each order. It waits for open transactions."""
        events = collections.defaultdict(collections.Counter)
        for kind, order in map(str.split, self.call("sql", "SELECT kind, number FROM events")):
            events[kind][int(order)] += 1
        return events

    def count(self, kind):
        """Uncommitted rows too, so it never waits."""
        (row,) = self.call("sql", f"SELECT 'n', count(*) FROM events WHERE kind = '{kind}' WITH UR")
        return int(row.split()[1])

    def prepared(self):
        """How many transactions the database has in doubt."""
        table = "syscs_diag.transaction_table"
        (row,) = self.call("sql", f"SELECT 'n', count(*) FROM {table} WHERE status = 'PREPARED'")
        return int(row.split()[1])

    def wait_for(self, kind, count):
        eventually(lambda: self.count(kind) >= count, f"{count} {kind}; see {self.log_file}")

    def import_buses(self, *options):
        """The YAML list of buses that `config import` makes of this server."""
        text = run(
            "sh",
            "-c",
            '"$@" 2>/dev/null',
            "sh",
            BINARY,
            "config",
            "import",
            self.server_xml,
            *options,
        )
        return yaml.safe_dump(yaml.safe_load(text)["buses"])

    def remove_bus_features(self):
        text = self.server_xml.read_text()
        for feature in BUS_FEATURES[self.flavour]:
            text = text.replace(f"<feature>{feature}</feature>", "")
        self.server_xml.write_text(text)

    def remove_old_resources(self):
        """All but the connector's."""
        old = r"<(jms\w+) (?![^>]*jms/busbridge/).*?</\1>"
        self.server_xml.write_text(re.sub(old, "", self.server_xml.read_text(), flags=re.DOTALL))

    def point_at(self, url, **more):
        settings = " ".join(
            f"{key}={quoteattr(text)}" for key, text in {"url": url, **more}.items()
        )
        self.adapter_xml.write_text(re.sub(r'url="[^"]*"', settings, self.adapter_xml.read_text()))

    def switch_to(self, url, **more):
        """While it is stopped, and its bus is empty."""
        self.adapter_xml.parent.mkdir(parents=True, exist_ok=True)
        self.import_buses("--adapter", self.adapter_xml)
        self.point_at(url, **more)
        self.remove_old_resources()
        shutil.copy(archive(f"{self.flavour}.rar", "adapter"), self.home)
        self.remove_bus_features()


def check_default_factory(shop):
    shop.call("defaults")
    assert shop.call("take", "jms/Journal", 3) == ["default"] * 3


def check_behaviour(shop):
    """All that the application does, with the same results on either bus."""
    shop.call("sql", "DELETE FROM events")
    assert shop.call("modes") == ["committed"]
    check_default_factory(shop)
    shop.call("abandon", 9)
    shop.call("retract", 8)
    shop.call("note", 7)
    for order, region in ((1, "EU"), (2, "US"), (-3, "EU"), (4, "EU")):
        shop.call("place", order, region)
    assert shop.call("take", "jms/Failed", 1) == ["{order=-3}"]
    assert shop.call("take", "jms/Journal", 2) == ["note 9", "note 7"]
    assert shop.call("quote", "tea") == ["price of tea"]
    shop.wait_for("invoiced", 2)
    shop.wait_for("audited", 4)
    assert shop.call("take", "jms/NewOrders", 1) == ["{order=2}"]
    assert {kind: sorted(orders.elements()) for kind, orders in shop.events().items()} == {
        "ordered": [-3, 1, 2, 4],
        "audited": [-3, 1, 2, 4],
        "processed": [1, 4],
        "invoiced": [1, 4],
        "noted": [7, 9],
    }
