"""Class paths from Maven, and test programs compiled against them."""

import shutil
from pathlib import Path

from peers.cache import cached, run

# Starts quickly and stays small; not for measuring.
SMALL_JVM = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>busbridge</groupId><artifactId>tests</artifactId><version>0</version>
<dependencies>{}</dependencies></project>
"""


def _dependency(coordinate):
    tags = ("groupId", "artifactId", "version", "classifier")
    parts = (f"<{tag}>{part}</{tag}>" for tag, part in zip(tags, coordinate.split(":")))
    return f"<dependency>{''.join(parts)}</dependency>"


def maven_classpath(*coordinates):
    """The jars of each GROUP:ARTIFACT:VERSION[:CLASSIFIER] and its dependencies, joined by ':'."""

    def download(folder):
        (folder / "pom.xml").write_text(_POM.format("".join(map(_dependency, coordinates))))
        options = ["-DoutputDirectory=lib", "-DincludeScope=runtime", "-Dmdep.prependGroupId=true"]
        run("mvn", "-B", "-q", _COPY_DEPENDENCIES, *options, cwd=folder)

    return ":".join(map(str, sorted(cached("maven", coordinates, download).glob("lib/*.jar"))))


def unpack_artifact(coordinate, folder):
    """Unpacks the archive GROUP:ARTIFACT:VERSION:TYPE into an empty folder."""
    goal = _COPY_DEPENDENCIES.removesuffix("-dependencies")
    run("mvn", "-B", "-q", goal, f"-Dartifact={coordinate}", "-DoutputDirectory=.", cwd=folder)
    (archive,) = folder.iterdir()
    shutil.unpack_archive(archive, folder)
    archive.unlink()


def compile_java(sources, classpath):
    """Compiles the source files, and returns `classpath` with their classes in front."""

    def build(folder):
        lint = ["-Xlint:all,-path,-processing,-classfile", "-Werror", "-proc:none"]
        run("javac", "-J-XX:TieredStopAtLevel=1", *lint, "-cp", classpath, "-d", folder, *sources)

    texts = [Path(source).read_text() for source in sources]
    return f"{cached('classes', (texts, classpath), build)}:{classpath}"
