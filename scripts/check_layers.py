"""Fails if the files of a crate import each other in a cycle, or if a layer uses a higher one.

A name is followed through re-exports to the file that defines it, so that `crate::Error` is a use
of `error.rs`. Run it from the workspace's folder.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

# From the bottom up. A folder may use only those on earlier lines.
LAYERS = {
    "delta-merge": [
        ["error"],
        ["task", "location"],
        ["schema", "job_files"],
        ["sql"],
        ["protocol"],
        ["files"],
        ["log", "lookup"],
        ["read", "history", "search", "feed", "upkeep"],
        ["merge"],
    ],
    "iceberg-sink": [
        ["error", "mode", "report"],
        ["task", "format", "options"],
        ["storage", "offsets"],
        ["catalog", "data"],
        ["table"],
        ["update"],
        ["upkeep", "landing"],
        ["creation", "sink"],
        ["builder", "change_log"],
        ["pipeline"],
    ],
    "key-index": [
        ["error", "vector", "compaction"],
        ["keys", "text_sequences"],
        ["changes"],
        ["sequences"],
        ["fold"],
        ["sources"],
    ],
}

NOT_CODE = re.compile(r'//.*|"(?:\\.|[^"\\])*"|\'"\'|\'\\"\'|#\[cfg\(test\)\][\s\S]*')
USE = re.compile(r"\buse ([^;<]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def paths_in(tree: str) -> Iterator[Module]:
    """`a::{b, c::d}` has the paths `a::b` and `a::c::d`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in "},":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, root: Path) -> None:
        self.uses: dict[Module, list[Module]] = {}
        self.imported: dict[Module, dict[str, Module]] = {}
        for file in root.parent.rglob("*.rs"):
            module = file.relative_to(root.parent).with_suffix("").parts
            if module[0] == "bin":
                continue
            module = () if file == root else module[:-1] if module[-1] == "mod" else module
            code = NOT_CODE.sub("", file.read_text())
            listed = [it for tree in USE.findall(code) for it in paths_in(tree)]
            inline = [tuple(it.split("::")) for it in INLINE_PATH.findall(USE.sub("", code))]
            words = set(re.findall(r"\w+", re.sub(r"mod \w+;", "", USE.sub("", code))))
            self.imported[module] = {path[-1]: path for path in listed}
            self.uses[module] = [it for it in listed if it[-1] in words | {"self"}] + inline

    def home_of(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `module` calls `path`, if it is in this crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.uses:
            return None
        for name in path:
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.uses:
                module = (*module, name)
            elif name in self.imported[module]:
                return self.home_of(module, self.imported[module][name])
            else:
                break
        return module

    def graph(self) -> dict[Module, set[Module]]:
        return {user: set(self.used_by(user)) for user in self.uses}

    def used_by(self, user: Module) -> Iterator[Module]:
        homes = (self.home_of(user, path) for path in self.uses[user])
        return (home for home in homes if home is not None and home != user)


def cycles(graph: dict[Module, set[Module]]) -> Iterator[str]:
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield " uses ".join("::".join(module) or "the root" for module in cycle)
            graph[cycle[-2]].remove(cycle[-1])


def faults(root: Path) -> Iterator[str]:
    files = Crate(root).graph()
    folders: dict[Module, set[Module]] = {}
    for user, used in files.items():
        folders.setdefault(user[:1], set()).update(it[:1] for it in used if it[:1] != user[:1])
    layers = LAYERS.get(root.parts[0], [])
    heights: dict[Module, int] = {(it,): at for at, layer in enumerate(layers) for it in layer}
    for user, used in folders.items() if layers else ():
        for other in used:
            if heights.get(other, len(layers)) >= heights.get(user, -1):
                yield f"{user[0]} uses {other[0]}, which is not in a layer below it"
    yield from dict.fromkeys([*cycles(files), *cycles(folders)])


def main() -> int:
    roots = [*Path().glob("*/src/lib.rs"), *Path().glob("*/src/bin/*/main.rs")]
    found = [f"{root.parent}: {fault}" for root in sorted(roots) for fault in faults(root)]
    print("\n".join(found) or f"no cycle in {len(roots)} crates")
    return 1 if found or not roots else 0


if __name__ == "__main__":
    sys.exit(main())
