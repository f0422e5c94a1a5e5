"""The quick start, and the Debian package unpacked outside the checkout."""

import os
import re
import signal
import socket
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, ROOT, free_port

BUILD = Path(BINARY).resolve().parents[1]


def output_of(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=5 * PATIENCE, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The folder into which the package is unpacked, with its control files in DEBIAN."""
    folder = tmp_path_factory.mktemp("package")
    quickly = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip"]
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, *quickly)
    (deb,) = folder.glob("busbridge_*.deb")
    output_of("dpkg-deb", "--raw-extract", deb, folder / "root")
    return folder / "root"


def test_the_package_holds_what_the_manual_lists(package):
    listed = re.findall(r"^\| `((?:bin|share)/.*?)`", (ROOT / "docs/install.md").read_text(), re.M)
    assert len(listed) > 1
    assert [path for path in listed if not (package / "usr" / path).exists()] == []
    assert "libqpid-proton" in (package / "DEBIAN/control").read_text()
    (conffile,) = (package / "DEBIAN/conffiles").read_text().split()
    assert conffile in output_of(package / "usr/bin/busbridge", "serve", "--help")
    assert (package / conffile.lstrip("/")).exists()


def test_the_version_is_the_newest_in_the_changelog(package):
    version = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert output_of(BINARY, "--version") == f"busbridge {version}\n"
    assert f"\nVersion: {version}\n" in (package / "DEBIAN/control").read_text()
    for name in ("single.yaml", "pair.yaml"):
        assert f"image: busbridge:{version}\n" in (ROOT / "deploy/kubernetes" / name).read_text()


def test_installing_stays_inside_its_prefix(tmp_path):
    output_of(
        "cmake", "--install", BUILD, "--prefix", "/opt/bus", env={**os.environ, "DESTDIR": tmp_path}
    )
    assert [path.name for path in tmp_path.iterdir()] == ["opt"]
    assert (tmp_path / "opt/bus/bin/busbridge").exists()


def test_the_packaged_program_runs_the_quick_start(package, tmp_path):
    program = package / "usr/bin/busbridge"
    port = free_port(also=(1, 3000, 3001))  # The second bus, and the consoles.
    command = [ROOT / "deploy/quickstart", "--program", program, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as quickstart:
        try:
            shown = "".join(takewhile(lambda line: "Ctrl-C" not in line, quickstart.stdout))
            assert "\nstop payment\ninvoice 1001\ninvoice 1002\nmonthly statement\n" in shown
            suggested = re.search(r"try:\n(.*?)\n\n", shown, re.S)[1]
            assert "\nhello\n" in output_of("bash", "-ec", suggested)
            consoles = re.findall(r"http://127.0.0.1:(\d+)/#login\?link=\w+", shown)
            assert len(set(consoles)) == 2
        finally:
            quickstart.send_signal(signal.SIGTERM)
    assert quickstart.returncode == 0
    assert not Path(re.search(r"^cd (.*)", suggested, re.M)[1]).exists()


def test_the_unit_is_valid_and_its_commands_work(package, make_bridge, tmp_path):
    unit = (package / "usr/lib/systemd/system/busbridge.service").read_text()
    moved = tmp_path / "busbridge.service"
    moved.write_text(unit.replace("=/usr/bin/", f"={package}/usr/bin/"))
    verified = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", moved], capture_output=True, text=True, check=True
    )
    assert "busbridge.service" not in verified.stderr

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"busbridge-test-{os.getpid()}"
        manager.bind(f"\0{name}")
        manager.settimeout(PATIENCE)
        bridge = make_bridge("- name: Main", env={"NOTIFY_SOCKET": f"@{name}"})
        assert b"READY=1" in manager.recv(256)
    bridge.configure("- {name: Main, queues: [{name: Added}]}")
    reload = re.search(r"^ExecReload=(.*)", moved.read_text(), re.M)[1].split()
    output_of(*reload[:-1], bridge.config)
    assert bridge.depth("Added") == 0


def test_the_man_page_renders_every_command(package):
    page = package / "usr/share/man/man1/busbridge.1"
    shown = subprocess.run(
        ["man", "--warnings", "--local-file", page],
        env={**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", output_of(BINARY, "--help"), re.M)
    assert "destination create" in commands
    assert [name for name in commands if f"\n   {name}\n" not in shown.stdout] == []
    assert "--max-depth=N" in shown.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("dest", "destination"),
        ("config ex", "export"),
        ("destination create t", "topic-space"),
        ("destination create queue q --max-d", "--max-depth"),
        ("send q --prio", "--priority"),
    ],
)
def test_completion(typed, offered):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _busbridge "$1" "${!#}"
        echo "${COMPREPLY[@]}"
    """
    completion = ROOT / "deploy/completion.bash"
    assert output_of("bash", "-c", script, completion, BINARY, *typed.split()) == f"{offered}\n"
