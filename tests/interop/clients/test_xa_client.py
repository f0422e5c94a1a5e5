"""The XA client layer: by hand, and under Narayana, pooled-jms and Spring. The cases are in xa/."""

import json

import pytest
from client_driver import Driver, java_cases, serving
from client_installs import HERE, SPRING
from connectors import archive

from peers.java import SMALL_JVM, compile_java, maven_classpath

CASES = java_cases("xa")
LIBRARIES = {
    "jakarta": (
        *SPRING,
        "org.jboss.narayana.jta:narayana-jta:7.1.0.Final",
        "org.jboss:jboss-transaction-spi:8.0.0.Final",
        "org.jboss.logging:jboss-logging:3.6.1.Final",
        "jakarta.transaction:jakarta.transaction-api:2.0.1",
        "jakarta.resource:jakarta.resource-api:2.1.0",
        "org.messaginghub:pooled-jms:3.1.7",
    ),
    "javax": (
        "org.apache.qpid:qpid-jms-client:1.13.0",
        "org.slf4j:slf4j-nop:2.0.16",
        "org.springframework:spring-jms:5.3.39",
        "org.springframework:spring-context:5.3.39",
        "junit:junit:4.13.2",
        "org.jboss.narayana.jta:narayana-jta:5.13.1.Final",
        "org.jboss:jboss-transaction-spi:7.6.1.Final",
        "org.jboss.logging:jboss-logging:3.6.1.Final",
        "jakarta.transaction:jakarta.transaction-api:1.3.3",
        "jakarta.resource:jakarta.resource-api:1.7.4",
        "org.messaginghub:pooled-jms:2.0.8",
    ),
}


class XaDriver(Driver):
    def answer(self, question, argument=""):
        if question == "prepared":
            return len(self.bridge.json("transaction", "list"))
        if question == "consumers":
            return self.bridge.json("destination", "show", argument)["consumers"]
        if question == "decide":
            (row,) = self.bridge.json("transaction", "list")
            return self.bridge.cli("transaction", argument, row["id"], "--force").returncode
        if question in ("kill", "start"):
            return getattr(self.bridge, question)() is None
        return super().answer(question, argument)


@pytest.fixture(scope="module", params=LIBRARIES)
def xa(tmp_path_factory, request):
    folder, flavour = tmp_path_factory.mktemp("xa"), request.param
    for source in (*HERE.glob("java/*.java"), *HERE.glob("xa/*.java")):
        (folder / source.name).write_text(source.read_text().replace("jakarta.", f"{flavour}."))
    names = [case.partition(".")[2] + suffix for case in CASES for suffix in ("", "Out")]
    queues = [{"name": name, "max_depth": 20} for name in names]
    classpath = compile_java(
        sorted(folder.glob("*.java")),
        f"{archive(f'{flavour}.jar', 'client')}:{maven_classpath(*LIBRARIES[flavour])}",
    )
    no_port = "-DCoordinatorEnvironmentBean.transactionStatusManagerEnable=false"
    command = ["env", "-C", folder, *SMALL_JVM, no_port, "-cp", classpath, "CaseRunner"]
    with (
        serving(folder, json.dumps([{"name": "Orders", "queues": queues}])) as bridge,
        XaDriver(command, bridge) as driver,
    ):
        yield driver


@pytest.mark.parametrize("case", CASES)
def test_xa_client(xa, case):
    xa.run(case)
    assert xa.bridge.json("transaction", "list", "--all") == []
