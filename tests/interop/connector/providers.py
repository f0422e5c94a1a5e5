"""JMS providers with one interface: `server`, `application`, `topic(name)` and `connector(…)`.

`queues` maps each queue's name to its greatest depth, or None. `with` starts the provider.
"""

import contextlib

from connectors import OWN_QUEUES, STATE, JarConnector, archive, write_properties
from jms_application import Application, compile_application
from liberty import FEATURES, Liberty, LibertyBus, connection_factory

from peers import artemis
from peers.java import SMALL_JVM, maven_classpath
from peers.process import Peer

FACTORY = "jms/busbridge/ConnectionFactory"


def own_resources(engine_port=None):
    return connection_factory(FACTORY, engine_port) + "".join(
        f'<jmsQueue jndiName="{jndi}"><properties.wasJms queueName="{name}"/></jmsQueue>'
        for jndi, name in OWN_QUEUES.items()
    )


def reading(settings_file, jvm):
    return [*jvm, f"-Dbusbridge.connector.settings={settings_file}"]


class LibertyProvider:
    """The bus in one server. The connector's web archive runs in another, so each can be killed."""

    def __init__(self, folder, queues, topics=(), jvm=SMALL_JVM):
        self.jvm = jvm
        xml = '<fileStore logFileSize="50" fileStoreSize="2000"/>'
        xml += '<topicSpace id="Prices"/><queue id="Closed" sendAllowed="false"/>'
        for name, depth in {**dict.fromkeys(OWN_QUEUES.values()), **queues}.items():
            policy = 'failedDeliveryPolicy="KEEP_TRYING"' if name == STATE else ""
            xml += f'<queue id="{name}" maxMessageDepth="{depth or 1000000}" {policy}/>'
        self.settings = folder / "connector.properties"
        self.server = LibertyBus(folder, xml, own_resources(), reading(self.settings, jvm))
        self.application = self.server.application

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        self.server.kill()

    def topic(self, name):
        return f"topic:topic://{name}"

    def connector(self, folder, settings):
        file = folder / "connector.properties"
        xml = own_resources(self.server.engine_port)
        server = Liberty(folder, FEATURES["jakarta"].values(), xml, reading(file, self.jvm))
        write_properties(file, settings)
        (server.dropins / "connector.war").symlink_to(archive("jakarta.war"))
        return server

    def deploy(self, settings):
        """Puts the connector into the engine's own server instead."""
        write_properties(self.settings, settings)
        (self.server.dropins / "connector.war").symlink_to(archive("javax.war"))


class ApplicationProcess(Peer):
    READY = "application ready"

    def __init__(self, folder, classpath, jndi, jvm):
        super().__init__(folder)
        write_properties(self.folder / "jndi.properties", jndi)
        compiled = compile_application("ApplicationServer", "jakarta", classpath)
        self.arguments = [*jvm, "-cp", f".:{compiled}", "ApplicationServer", self.port]

    def command(self):
        return self.arguments


class ArtemisProvider:
    """Artemis through its own JMS client. The connector's jar runs as a program."""

    CLIENT = (
        f"org.apache.artemis:artemis-jakarta-client:{artemis.VERSION}",
        "org.slf4j:slf4j-nop:2.0.16",
    )

    def __init__(self, folder, queues, topics=(), jvm=SMALL_JVM):
        self.queues, self.topics, self.jvm = [*OWN_QUEUES.values(), *queues], topics, jvm
        settings = {}
        for name in filter(queues.get, queues):
            settings[f"addressSettings.{name}.maxSizeMessages"] = queues[name]
            settings[f"addressSettings.{name}.addressFullMessagePolicy"] = "FAIL"
        self.server = artemis.Artemis(folder / "broker", settings, jvm)
        self.classpath = maven_classpath(*self.CLIENT)
        self.jndi = {
            "java.naming.factory.initial": (
                "org.apache.activemq.artemis.jndi.ActiveMQInitialContextFactory"
            ),
            "connectionFactory.jms/Bus": self.server.core_url,
            f"connectionFactory.{FACTORY}": self.server.core_url,
            **{f"queue.{jndi}": name for jndi, name in OWN_QUEUES.items()},
        }
        self.client = ApplicationProcess(folder / "application", self.classpath, self.jndi, jvm)
        self.application = Application(f"http://127.0.0.1:{self.client.port}/")

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.server)
            stack.enter_context(self.client)
            for name in self.queues:
                self.server.create_queue(name)
            for name in self.topics:
                self.server.create_topic(name)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def topic(self, name):
        return f"topic:{name}"

    def connector(self, folder, settings, jar=None):
        own = {f"jndi.{key}": value for key, value in self.jndi.items()}
        own["provider_classpath"] = self.classpath.replace(":", ",")
        return JarConnector(folder, own | settings, jvm=self.jvm, jar=jar)


PROVIDERS = {"liberty": LibertyProvider, "artemis": ArtemisProvider}
