"""A real OpenLDAP server on loopback, with a few people and groups."""

import socket
import subprocess
from pathlib import Path

from harness import PATIENCE, eventually, free_port
from secure import Authority, password_of

BASE = "dc=example,dc=test"
PEOPLE, GROUPS, READER = f"ou=people,{BASE}", f"ou=groups,{BASE}", f"cn=reader,{BASE}"
ODD_NAME = "o(d)d*{dn}"
MEMBERS = {"apps": ["alice", "bob", ODD_NAME], "traders": ["alice"]}

# Anybody may find a person; only those who have logged in see groups and mail addresses.
SETTINGS = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
{more}
allow bind_anon_dn
database mdb
suffix "{base}"
directory {folder}
dbnosync
access to attrs=userPassword by * auth
access to attrs=mail,member by users read
access to * by * read
"""
TLS = "TLSCertificateFile {certificate_file}\nTLSCertificateKeyFile {key_file}\n"


def _entries() -> str:
    entries = [
        f"dn: {BASE}\nobjectClass: domain",
        f"dn: {PEOPLE}\nobjectClass: organizationalUnit",
        f"dn: {GROUPS}\nobjectClass: organizationalUnit",
        f"dn: {READER}\nobjectClass: person\nsn: r\nuserPassword: {password_of('reader')}",
    ]
    for name in ("alice", "bob", "carol", ODD_NAME):
        entries.append(
            f"dn: uid={name},{PEOPLE}\nobjectClass: inetOrgPerson\ncn: {name}\nsn: Same\n"
            f"mail: {name}@example.test\nuserPassword: {password_of(name)}"
        )
    for group, names in MEMBERS.items():
        members = "".join(f"\nmember: uid={name},{PEOPLE}" for name in names)
        entries.append(f"dn: cn={group},{GROUPS}\nobjectClass: groupOfNames{members}")
    return "\n\n".join(entries) + "\n"


class OpenLdap:
    """`tls` is "offered", "required" or "absent"."""

    def __init__(self, folder: Path, tls: str = "offered"):
        self.authority = Authority(folder)
        self.folder, self.port, self.tls_port = folder, free_port(), free_port()
        self.url, self.tls_url = (
            f"ldap://127.0.0.1:{self.port}",
            f"ldaps://127.0.0.1:{self.tls_port}",
        )
        self.process = None
        self._settings = folder / "slapd.conf"
        files = self.authority.issue("directory", "DNS:127.1,IP:127.0.0.1")
        more = "" if tls == "absent" else TLS.format(**files)
        more += "security tls=1" * (tls == "required")
        self._urls = self.url if tls == "absent" else f"{self.tls_url} {self.url}"
        self._settings.write_text(SETTINGS.format(base=BASE, folder=folder, more=more))
        add = ["/usr/sbin/slapadd", "-f", self._settings]
        subprocess.run(add, input=_entries(), text=True, check=True, capture_output=True)

    def _listens(self) -> bool:
        assert self.process.poll() is None, "slapd ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> "OpenLdap":
        command = ["/usr/sbin/slapd", "-d", "0", "-f", self._settings, "-h", self._urls]
        self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command])
        eventually(self._listens, "slapd")
        return self

    def stop(self) -> None:
        self.process.kill()
        self.process.wait(PATIENCE)
