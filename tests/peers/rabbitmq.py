"""RabbitMQ 4.2 from conda-forge. Erlang distribution and epmd stay on loopback too."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pika
from harness import free_port

from peers.cache import cached, run
from peers.process import DIES_WITH_PARENT, Peer

PACKAGE = "rabbitmq-server=4.2"  # Debian's is too old to speak AMQP 1.0 natively.
INSTALLER = "py-rattler==0.28.0"  # The conda project's own client library.


def install():
    """The conda environment that holds RabbitMQ and Erlang."""

    def create(folder):
        installer = folder / "installer"
        run(sys.executable, "-m", "venv", installer)
        run(installer / "bin/pip", "install", "--quiet", "--only-binary", ":all:", INSTALLER)
        script = Path(__file__).with_name("conda_install.py")
        run(installer / "bin/python", "-I", script, folder / "env", PACKAGE)

    return cached("rabbitmq", PACKAGE, create) / "env"


class RabbitMQ(Peer):
    """One node. Each has its own epmd, so any number can run. `settings` extends rabbitmq.conf."""

    READY = "Server startup complete"
    user = password = "guest"

    def __init__(self, folder, plugins=(), settings="", env=None):
        super().__init__(folder, env)
        prefix = install()
        self.scripts = prefix / "lib/rabbitmq/sbin"
        self.epmd = None
        self.safe_from = 0
        (self.folder / "enabled_plugins").write_text(f"[{','.join(plugins)}].\n")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"log.console = true\nlog.file = false\n{settings}\n"
        )
        self.env |= {
            "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false",
            "RABBITMQ_NODENAME": f"rabbit{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            # Makes the script exec the runtime, so that our child is the broker itself.
            "RUNNING_UNDER_SYSTEMD": "true",
        }

    def command(self):
        return [self.scripts / "rabbitmq-server"]

    def start(self, wait=True):
        self.epmd = subprocess.Popen([*DIES_WITH_PARENT, "epmd"], env=self.env)
        return super().start(wait)

    def end(self, how):
        try:
            super().end(how)
        finally:
            if self.epmd:
                self.epmd.kill()
                self.epmd.wait()
                self.epmd = None

    def kill(self):
        # A quorum queue that is killed within a second of its creation comes back empty.
        time.sleep(max(0, self.safe_from - time.monotonic()))
        super().kill()

    def ctl(self, *arguments):
        return run(self.scripts / "rabbitmqctl", "-q", *arguments, env=self.env)

    @contextlib.contextmanager
    def channel(self):
        """A pika (AMQP 0-9-1) channel: a much quicker way to administer than rabbitmqctl."""
        with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", self.port)) as link:
            yield link.channel()

    def create_queue(self, name, kind="quorum", arguments=None, topic=None):
        """Returns its address. With `topic`, it also receives from /exchanges/amq.topic/TOPIC."""
        with self.channel() as channel:
            arguments = {"x-queue-type": kind, **(arguments or {})}
            channel.queue_declare(name, durable=True, arguments=arguments)
            if topic:
                channel.queue_bind(name, "amq.topic", topic)
        self.safe_from = time.monotonic() + 2
        return f"/queues/{name}"

    def delete_queue(self, name):
        with self.channel() as channel:
            channel.queue_delete(name)

    def depth(self, name):
        """Ready messages only. It reads 0 for a moment after a restart."""
        with self.channel() as channel:
            return channel.queue_declare(name, passive=True).method.message_count

    def create_shovel(self, queue, remote_node, remote_port=None):
        """Moves `queue` to its namesake on `remote_node`. Needs the plugin rabbitmq_shovel."""
        shovel = {
            "src-uri": "amqp://",
            "src-queue": queue,
            "dest-uri": f"amqp://127.0.0.1:{remote_port or remote_node.port}",
            "dest-queue": queue,
            "dest-predeclared": True,
            "src-predeclared": True,
            "ack-mode": "on-confirm",
        }
        self.ctl("set_parameter", "shovel", queue, json.dumps(shovel))
