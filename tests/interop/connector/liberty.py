"""Open Liberty from Maven Central, on loopback: the real service integration bus."""

import zipfile
from pathlib import Path

from harness import free_port
from jms_application import GSON, Application, compile_application

from peers.cache import cached
from peers.java import SMALL_JVM, maven_classpath, unpack_artifact
from peers.process import Peer

RUNTIME = "io.openliberty:openliberty-runtime:26.0.0.1:zip"
FEATURES = {
    "javax": {"web": "servlet-4.0", "client": "wasJmsClient-2.0", "engine": "wasJmsServer-1.0"},
    "jakarta": {"web": "servlet-6.0", "client": "messagingClient-3.0"},
}
APIS = ("javax.jms:javax.jms-api:2.0.1", "javax.servlet:javax.servlet-api:4.0.1")


def install():
    return cached("liberty", RUNTIME, lambda folder: unpack_artifact(RUNTIME, folder)) / "wlp"


def connection_factory(name, engine_port=None, client_id="clientID"):
    remote = f'remoteServerAddress="127.0.0.1:{engine_port}:BootstrapBasicMessaging"'
    return f"""
        <jmsConnectionFactory jndiName="{name}">
          <properties.wasJms persistentMapping="AssuredPersistent" clientID="{client_id}"
                             {remote if engine_port else ""}/>
        </jmsConnectionFactory>"""


class Liberty(Peer):
    """One server. `xml` goes into its server.xml; web archives go into `dropins`."""

    READY = "CWWKF0011I"

    def __init__(self, folder, features, xml, jvm=SMALL_JVM):
        # As under Liberty's own script, the server's folder is the working folder.
        super().__init__(folder / "servers/test", {"WLP_USER_DIR": str(folder)})
        self.jvm = jvm
        self.home = self.folder
        self.dropins = self.home / "dropins"
        self.dropins.mkdir(parents=True)
        self.server_xml = self.home / "server.xml"
        names = "".join(f"<feature>{name}</feature>" for name in ("jndi-1.0", *features))
        self.server_xml.write_text(
            f"""<server>
              <featureManager>{names}</featureManager>
              <httpEndpoint id="defaultHttpEndpoint" host="127.0.0.1" httpPort="{self.port}"
                            httpsPort="-1"/>
              <logging consoleLogLevel="INFO"/>
              {xml}
            </server>"""
        )
        (self.home / "bootstrap.properties").write_text("command.port=-1\n")

    def command(self):
        tools = install() / "bin/tools"
        agent = f"-javaagent:{tools / 'ws-javaagent.jar'}"
        lines = (install() / "lib/platform/java/java9.options").read_text().splitlines()
        opens = [line for line in lines if line and not line.startswith("#")]
        return [*self.jvm, *opens, agent, "-jar", tools / "ws-server.jar", "test"]


class LibertyBus(Liberty):
    """A messaging engine with `destinations`, and the test application beside it."""

    def __init__(self, folder, destinations, xml="", jvm=SMALL_JVM, web="servlet-4.0"):
        self.engine_port = free_port()
        xml += f"""
            <wasJmsEndpoint host="127.0.0.1" wasJmsPort="{self.engine_port}" wasJmsSSLPort="-1"/>
            <messagingEngine>{destinations}</messagingEngine>
            {connection_factory("jms/Bus", client_id="shop")}"""
        super().__init__(folder, (FEATURES["javax"] | {"web": web}).values(), xml, jvm)
        self.application = Application(f"http://127.0.0.1:{self.port}/application/")

        classpath = compile_application("ApplicationServlet", "javax", maven_classpath(*APIS))
        with zipfile.ZipFile(self.dropins / "application.war", "w") as war:
            for path in Path(classpath.split(":")[0]).glob("*.class"):
                war.write(path, f"WEB-INF/classes/{path.name}")
            for jar in map(Path, maven_classpath(GSON).split(":")):
                war.write(jar, f"WEB-INF/lib/{jar.name}")
