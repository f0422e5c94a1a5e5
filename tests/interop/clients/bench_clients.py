"""Load programs for the benchmark. Each checks order and count, and prints one line of JSON."""

from client_installs import HERE, QPID_JMS, java_classpath, node_command
from connectors import archive

from peers import artemis


def qpid_jms_command(url, send_address, receive_address, seconds):
    """Persistent 1 KiB messages, 1,000 in flight, one producer and one consumer."""
    classpath = java_classpath(QPID_JMS, "bench/JmsLoad.java")
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", classpath]
    return [*java, "JmsLoad", url, send_address, receive_address, str(seconds)]


def xa_command(url, queue, threads, seconds):
    """Through busbridge's client layer, or for a tcp:// URL through Artemis's own client."""
    if url.startswith("tcp://"):
        factory = "org.apache.activemq.artemis.jms.client.ActiveMQXAConnectionFactory"
        classpath = java_classpath(artemis.JARS, "bench/XaLoad.java")
    else:
        factory = "busbridge.client.BusbridgeConnectionFactory"
        classpath = (
            f"{java_classpath(QPID_JMS, 'bench/XaLoad.java')}:{archive('jakarta.jar', 'client')}"
        )
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", classpath]
    return [*java, "XaLoad", factory, url, queue, str(threads), str(seconds)]


def mqlight_command(url, topic, seconds):
    """1 KiB messages, at least once both ways, through IBM's Node client."""
    return [*node_command(HERE / "bench/mqlight-load.js"), url, topic, str(seconds)]
