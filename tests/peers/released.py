"""Release 0.1.0, built from this repository's history: store format 1 and link protocol 1."""

from pathlib import Path

from peers.cache import cached, run

COMMIT = "0631876"
ROOT = Path(__file__).resolve().parents[2]


def released_source():
    def export(folder):
        run("git", "archive", "-o", folder / "source.tar", COMMIT, cwd=ROOT)
        run("tar", "-xf", "source.tar", cwd=folder)
        (folder / "source.tar").unlink()

    return cached("released-source", COMMIT, export)


def released_binary():
    def build(folder):
        run("cmake", "-G", "Ninja", "-S", released_source(), "-B", folder)
        run("cmake", "--build", folder, "--target", "busbridge")

    return cached("released", COMMIT, build) / "bin/busbridge"
