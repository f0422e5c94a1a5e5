"""The Joram JMS conformance suite, through Qpid JMS."""

import subprocess
import zipfile

from client_installs import HERE, JORAM, java_classpath

from peers.java import SMALL_JVM


def run_joram(url):
    """JUnit's report."""
    classpath = java_classpath(JORAM, "joram/*.java")
    (jar,) = (path for path in classpath.split(":") if "joram-jms-tests" in path)
    with zipfile.ZipFile(jar) as archive:
        files = [name for name in archive.namelist() if name.endswith("Test.class")]
    classes = [name.removesuffix(".class").replace("/", ".") for name in files]
    options = [f"-Durl={url}", "-cp", f"{classpath}:{HERE / 'joram'}"]
    command = [*SMALL_JVM, *options, "org.junit.runner.JUnitCore", *classes]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False).stdout


def test_every_joram_test_passes(make_bridge):
    report = run_joram(make_bridge("- {name: Orders, queues: [{name: Joram}]}").url)
    assert "OK (196 tests)" in report, report
