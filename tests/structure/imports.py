"""Fails if two features of a crate import each other, directly or through others.

A feature is a top-level module of a crate, or a child of one of the folders in COLLECTIONS. The
modules inside one feature may refer to each other. Cargo already forbids cycles between crates.

Run it from the root of the checkout, with the folders of the crates to check, or none for all.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# Folders that only gather features of one kind.
COLLECTIONS = {"commands", "jobs", "pages", "queries", "routes"}

Module = tuple[str, ...]
Graph = dict[Module, dict[Module, Path]]

COMMENT_OR_STRING = re.compile(
    r'//[^\n]*|r(#*)".*?"\1|\'\\?"\'|"(?:\\.|[^"\\])*"', re.DOTALL
)
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*", re.DOTALL)
DEFINITION = re.compile(
    r"^ {0,4}pub\S* (?:async )?(?:struct|enum|trait|type|const|fn) (\w+)", re.MULTILINE
)
PATH_START = re.compile(r"(?<![\w:$])(?:crate|super)::")
TOKEN = re.compile(r"\s*(\w+|::|\S)")


def read_modules(source: Path) -> dict[Module, tuple[Path, str]]:
    """Returns the file and the code of each module, without comments, strings and tests."""
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        module = file.relative_to(source).with_suffix("").parts
        if module[-1] == "mod" or module in [("lib",), ("main",)]:
            module = module[:-1]
        if "tests" not in module:
            code = COMMENT_OR_STRING.sub("", file.read_text())
            modules[module] = (file, INLINE_TESTS.sub("", code))
    return modules


def expand_path(code: str, start: int) -> Iterator[Module]:
    """Yields the path that begins at `start`, or each of its paths if it has braces."""
    prefixes: list[Module] = []
    path: Module = ()
    for match in TOKEN.finditer(code, start):
        token = match[1]
        follows_separator = code[: match.start()].endswith(("::", "{", ",")) or not path
        if token == "::":
            continue
        if token == "{" and follows_separator:
            prefixes.append(path)
        elif token.isidentifier() and follows_separator:
            path += (token,)
        else:
            yield path
            if token == "}" and prefixes:
                prefixes.pop()
            if not prefixes:
                return
            if token in ",}":
                path = prefixes[-1]


def make_absolute(path: Module, module: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    while path and path[0] == "super":
        path, module = path[1:], module[:-1]
    return module + path


def feature_of(module: Module) -> Module:
    length = 1
    while length < len(module) and module[length - 1] in COLLECTIONS:
        length += 1
    return module[:length]


def import_graph(source: Path) -> Graph:
    """Maps each feature to those that it imports, each with a file that does so."""
    modules = read_modules(source)
    definers: dict[str, list[Module]] = {}
    for module, (_, code) in modules.items():
        for name in DEFINITION.findall(code):
            definers.setdefault(name, []).append(module)

    def defining_module(path: Module) -> Module:
        length = max(count for count in range(len(path) + 1) if path[:count] in modules)
        module, rest = path[:length], path[length:]
        candidates = definers.get(rest[0], []) if rest else []
        # A name that a module does not define is one that it re-exports from below.
        below = [candidate for candidate in candidates if candidate[:length] == module]
        return below[0] if len(below) == 1 else module

    graph: Graph = {}
    for module, (file, code) in modules.items():
        for start in PATH_START.finditer(code):
            for path in expand_path(code, start.start()):
                target = defining_module(make_absolute(path, module))
                importer, imported = feature_of(module), feature_of(target)
                shared_length = min(len(importer), len(imported))
                if importer[:shared_length] != imported[:shared_length]:
                    graph.setdefault(importer, {})[imported] = file
    return graph


def describe_cycles(graph: Graph) -> Iterator[str]:
    """Describes one cycle after another, and removes an import of each from the graph."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle: list[Module] = error.args[1][::-1]
            steps = list(pairwise(cycle))
            yield "\n".join(
                f"  {graph[importer][imported]} imports {'::'.join(imported)}"
                for importer, imported in steps
            )
            importer, imported = steps[0]
            del graph[importer][imported]
        else:
            return


def main() -> int:
    members: list[str] = tomllib.loads(Path("Cargo.toml").read_text())["workspace"][
        "members"
    ]
    cycles = 0
    for crate in sys.argv[1:] or members:
        for description in describe_cycles(import_graph(Path(crate, "src"))):
            print(f"These imports form a cycle:\n{description}")
            cycles += 1
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())
