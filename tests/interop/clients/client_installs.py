"""The client libraries under test, installed into the cache on first use."""

from pathlib import Path

from peers.cache import cached, run
from peers.java import compile_java, maven_classpath

HERE = Path(__file__).parent

QPID_JMS = ("org.apache.qpid:qpid-jms-client:2.7.0", "org.slf4j:slf4j-nop:2.0.16")
SPRING = (
    *QPID_JMS,
    "org.springframework:spring-jms:6.1.14",
    "org.springframework:spring-context:6.1.14",
    "junit:junit:4.13.2",
)
JORAM = (
    "org.apache.qpid:qpid-jms-client:1.13.0",
    "org.fusesource.joram-jms-tests:joram-jms-tests:1.0",
    "junit:junit:4.13.2",
)
MQLIGHT_JAVA = (
    "com.ibm.mqlight:mqlight-api:1.0.2016062300",
    "org.slf4j:slf4j-nop:1.7.5",
    "junit:junit:4.13.2",
)
PROTONJ2 = ("org.apache.qpid:protonj2-client:1.0.0-M23",)
NODE_PACKAGES = ("mqlight@2.0.2019041500", "rhea@3.0.5")
GO_AMQP = "github.com/Azure/go-amqp@v1.7.0"


def java_classpath(libraries, *patterns):
    """The libraries, behind the classes of the sources here that the patterns match."""
    sources = sorted(source for pattern in patterns for source in HERE.glob(pattern))
    return compile_java(sources, maven_classpath(*libraries))


def node_command(script):
    def install(folder):
        run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", *NODE_PACKAGES)

    modules = cached("node-clients", NODE_PACKAGES, install) / "node_modules"
    return ["env", f"NODE_PATH={modules}", "node", str(script)]


def go_command(source):
    def build(folder):
        (folder / "main.go").write_text(source)
        run("go", "mod", "init", "example", cwd=folder)
        run("go", "get", GO_AMQP, cwd=folder)
        run("go", "build", "-o", "example", cwd=folder)

    return [str(cached("go-client", (source, GO_AMQP), build) / "example")]
