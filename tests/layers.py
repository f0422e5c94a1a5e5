"""Checks that includes go one way between folders, as the CMake targets say, and that
Java packages form no cycle.

Run from the top of the tree. Prints each breach, and exits 1 if there is any.
"""

import graphlib
import re
import sys
from pathlib import Path

TOP_FOLDERS = ("busmodel", "store", "config", "bridge")
FILES_MAX = 27

# An include that matches the first pattern is for files that match the second.
CONFINED = (
    (r"busmodel/bus/state\.h", r"busmodel/"),
    (r"proton/|bridge/amqp/(connection_io|frame_validator)\.h", r"bridge/amqp/"),
    (r"event2/|openssl/", r"bridge/"),
    (r"sqlite3\.h", r"store/sqlite/"),
    (r"libpq-fe\.h", r"store/postgres/"),
    (r"yaml\.h", r"config/"),
)


def target_of(folder: Path) -> str:
    return "_".join(folder.parts)


def declared_uses(root: Path) -> dict[str, set[str]]:
    """Each target, with every target that it may use, directly or not."""
    uses: dict[str, set[str]] = {}
    for top in TOP_FOLDERS:
        text = (root / top / "CMakeLists.txt").read_text()
        for call in re.findall(r"^add_folder\(([^)]*)\)", text, re.MULTILINE):
            folder, *used = call.split()
            uses[target_of(Path(top, folder))] = set(used).union(*(uses.get(u, ()) for u in used))
    return uses


def cycles(kind: str, graph: dict[str, set[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        return [f"{kind} cycle: " + " -> ".join(reversed(cycle.args[1]))]
    return []


def breaches(root: Path) -> list[str]:
    uses = declared_uses(root)
    includes: dict[str, set[str]] = {}
    sizes: dict[Path, int] = {}
    found = []
    for top in TOP_FOLDERS:
        for source in sorted((root / top).rglob("*.[ch]")):
            path = source.relative_to(root)
            own = target_of(path.parent)
            sizes[path.parent] = sizes.get(path.parent, 0) + 1
            for header in re.findall(r'^#include [<"](.+)[>"]', source.read_text(), re.MULTILINE):
                found += [
                    f"{path}: only {where} may include {header}"
                    for what, where in CONFINED
                    if re.match(what, header) and not re.match(where, str(path))
                ]
                other = target_of(Path(header).parent)
                if other == own or Path(header).parts[0] not in TOP_FOLDERS:
                    continue
                includes.setdefault(own, set()).add(other)
                if own in uses and other not in uses[own]:
                    found.append(f"{path}: includes {header}, but {own} does not link {other}")
    found += cycles("include", includes)
    return found + [
        f"{folder}: {size} files; split it by subject"
        for folder, size in sizes.items()
        if size > FILES_MAX
    ]


def java_cycles(root: Path) -> list[str]:
    imports: dict[str, set[str]] = {}
    for source in (root / "bridge/jms").glob("**/src/main/**/*.java"):
        pattern = r"^(?:package|import|import static) (busbridge(?:\.[a-z]\w*)*)"
        own, *others = re.findall(pattern, source.read_text(), re.MULTILINE)
        imports.setdefault(own, set()).update(set(others) - {own})
    return cycles("import", imports)


if __name__ == "__main__":
    sys.exit("\n".join(breaches(Path.cwd()) + java_cycles(Path.cwd())) or None)
