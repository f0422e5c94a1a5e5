"""Debian's PostgreSQL on loopback, in a temporary folder."""

import contextlib
import http.client
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE, eventually

from peers.process import DIES_WITH_PARENT, Peer

# PostgreSQL refuses to run as root.
AS_OWNER = (
    ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    if os.geteuid() == 0
    else []
)
_names = itertools.count()


def program(name):
    found = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(found, key=lambda path: int(path.parts[-3]))


def url_of(database, *ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://bridge@{hosts}/{database}"


def health(port):
    """The role that a bridge's /healthz reports, or None while it is not listening."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("GET", "/healthz")
        answer = connection.getresponse().read().decode()
    except ConnectionError:
        return None
    finally:
        connection.close()
    return next((role for role in ("standby", "active") if role in answer), None)


class Postgres(Peer):
    """A new cluster, or a replica of `primary`. Bridges log in as `bridge`, an ordinary role.

    Its default is asynchronous commit, so that every test also shows that being overridden.
    """

    READY = "database system is ready to accept"

    def __init__(self, primary=None):
        # Not under pytest's folder, which another user cannot enter.
        super().__init__(tempfile.mkdtemp(prefix="busbridge-postgres-"))
        if AS_OWNER:
            shutil.chown(self.folder, "postgres")
        self.data = self.folder / "data"
        if primary:
            source = ["-h", "127.0.0.1", "-p", primary.port, "-U", "postgres"]
            self.tool("pg_basebackup", *source, "-D", self.data, "-R", "-N", "-c", "fast")
        else:
            self.tool("initdb", "-N", "-U", "postgres", "-A", "trust", "--no-locale", self.data)
        self.has_role = primary is not None

    def tool(self, name, *arguments):
        done = subprocess.run(
            [*AS_OWNER, program(name), *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def command(self):
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "shared_buffers=32MB",
            "synchronous_commit=off",
            "wal_retrieve_retry_interval=100ms",
        ]
        server = [program("postgres"), "-D", self.data, "-p", self.port]
        # Changing user clears the wish to die with the parent.
        return [*AS_OWNER, *DIES_WITH_PARENT, *server, *(f"--{each}" for each in settings)]

    def admin_url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def sql(self, *statements, database="postgres"):
        commands = (f"--command={statement}" for statement in statements)
        return self.tool(
            "psql", "-XqAt", "--set=ON_ERROR_STOP=1", *commands, self.admin_url(database)
        )

    @contextlib.contextmanager
    def table_locked(self, database, table):
        command = [program("psql"), "-X", self.admin_url(database)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as psql:
            print(f"BEGIN; LOCK {table};", file=psql.stdin, flush=True)
            assert "LOCK TABLE\n" in iter(psql.stdout.readline, "")
            yield

    def new_database(self):
        if not self.has_role:
            self.sql("CREATE ROLE bridge LOGIN")
            self.has_role = True
        name = f"bus{next(_names)}"
        self.sql(f"CREATE DATABASE {name} OWNER bridge")
        return name

    def new_url(self):
        return url_of(self.new_database(), self.port)

    def configure(self, setting, value):
        self.sql(f"ALTER SYSTEM SET {setting} = '{value}'", "SELECT pg_reload_conf()")
        eventually(lambda: self.sql(f"SHOW {setting}") == value, f"{setting} to change")

    def serve_tls(self, certificate_file, key_file):
        for source, name in ((certificate_file, "server.crt"), (key_file, "server.key")):
            copy = Path(shutil.copy(source, self.data / name))
            copy.chmod(0o600)
            if AS_OWNER:
                shutil.chown(copy, "postgres")
        self.configure("ssl", "on")

    def wait_for_replica(self):
        self.configure("synchronous_standby_names", "*")
        states = "SELECT sync_state FROM pg_stat_replication"
        eventually(lambda: self.sql(states) == "sync", "the replica to be synchronous")

    def promote(self):
        assert self.sql("SELECT pg_promote()") == "t"

    def stop(self):
        self.end(signal.SIGINT)

    def kill(self):
        """No checkpoint, and no flush of commits that were asynchronous."""
        self.end(signal.SIGQUIT)

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)
