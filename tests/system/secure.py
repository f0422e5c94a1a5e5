"""Certificates, users and memory caps for the security tests."""

import re
import resource
import ssl
import subprocess
from pathlib import Path

from rawamqp import Client

MIB = 1 << 20


class Authority:
    """A certificate authority in its own folder."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        own = self._make("authority", f"/CN={self.folder.name}", "-addext", "keyUsage=keyCertSign")
        self.file, self._key = own["certificate_file"], own["key_file"]

    def _make(self, stem, subject, *options):
        certificate, key = (str(self.folder / f"{stem}.{kind}") for kind in ("pem", "key"))
        command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        subprocess.run(
            [*command.split(), "-subj", subject, "-out", certificate, "-keyout", key, *options],
            check=True,
            capture_output=True,
        )
        return {"certificate_file": certificate, "key_file": key}

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1"):
        """Returns certificate_file and key_file, as the configuration names them."""
        return self._make(
            re.sub(r"\W", "_", name),
            f"/CN={name}",
            *("-CA", self.file, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={hosts}"),
        )

    def context(self, identity=None):
        """A client context that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.file)
        if identity:
            context.load_cert_chain(identity["certificate_file"], identity["key_file"])
        return context


def password_of(user):
    return f"{user}-s3cret"


def add_user(bridge, user, *groups):
    options = [word for group in groups for word in ("--group", group)]
    bridge.cli("user", "add", user, *options, stdin=password_of(user) + "\n")


def logged_in(bridge, user, listener=0, tls=None, **options):
    """An open Client. A user of None is anonymous."""
    client = Client(bridge.ports[listener], tls)
    try:
        assert user is None or client.login(user, password_of(user)) == 0, bridge.log()
        return client.open(**options)
    except BaseException:
        client.close()
        raise


def memory(bridge, figure="VmRSS"):
    status = Path(f"/proc/{bridge.process.pid}/status").read_text()
    return int(re.search(rf"{figure}:\s+(\d+) kB", status)[1]) << 10


def sanitized(bridge):
    return bool(re.search(r"lib[at]san", Path(f"/proc/{bridge.process.pid}/maps").read_text()))


def capped(make_bridge, buses, top="", headroom=64 * MIB, **options):
    """A bridge that dies if it allocates `headroom` more than it had when idle."""
    # A sanitizer reserves terabytes and holds freed blocks, so it has to do the capping itself.
    sanitizer = f"quarantine_size_mb=1:hard_rss_limit_mb={200 + 2 * headroom // MIB}"
    bridge = make_bridge(buses, top=top, env={"ASAN_OPTIONS": sanitizer}, **options)
    if not sanitized(bridge):
        cap = memory(bridge, "VmData") + headroom
        resource.prlimit(bridge.process.pid, resource.RLIMIT_DATA, (cap, cap))
    return bridge
