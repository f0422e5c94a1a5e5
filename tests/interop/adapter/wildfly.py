"""WildFly from Maven Central, on loopback."""

import re
import shutil

from peers.cache import cached
from peers.java import SMALL_JVM, unpack_artifact
from peers.process import Peer

VERSION = "35.0.1.Final"


def install():
    artifact = f"org.wildfly:wildfly-dist:{VERSION}:tar.gz"
    return (
        cached("wildfly", artifact, lambda folder: unpack_artifact(artifact, folder))
        / f"wildfly-{VERSION}"
    )


class WildFly(Peer):
    """The default profile, which has no JMS provider. Archives go into `deployments`."""

    READY = "Server configuration file in use"

    def __init__(self, folder, resource_adapters, mdb, modules, env):
        super().__init__(folder, env)
        shutil.copytree(install() / "standalone", self.folder, dirs_exist_ok=True)
        self.deployments = self.folder / "deployments"
        file = self.folder / "configuration/standalone.xml"
        text = re.sub(
            r'(:resource-adapters:[^"]*")/>',
            rf"\1>{resource_adapters}</subsystem>",
            file.read_text(),
        )
        text = text.replace("</session-bean>", f"</session-bean>{mdb}")
        text = text.replace("<spec-descriptor-", f"{modules}<spec-descriptor-", 1)
        file.write_text(re.sub(r'(<socket-binding [^>]*port=")[^"]*', r"\g<1>0", text))

    def command(self):
        home = install()
        return [
            *SMALL_JVM,
            f"-Djboss.home.dir={home}",
            f"-Djboss.server.base.dir={self.folder}",
            f"-Dlogging.configuration=file:{self.folder}/configuration/logging.properties",
            f"-Dorg.jboss.boot.log.file={self.folder}/boot.log",
            "-DRecoveryEnvironmentBean.periodicRecoveryPeriod=2",
            "-DRecoveryEnvironmentBean.recoveryBackoffPeriod=1",
            "-DJTAEnvironmentBean.orphanSafetyInterval=2000",
            "-Djboss.server.log.dir=" + str(self.folder / "logs"),
            *(
                "-jar",
                home / "jboss-modules.jar",
                "-mp",
                home / "modules",
                "org.jboss.as.standalone",
            ),
        ]
