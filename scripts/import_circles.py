"""Fails if modules of a crate import each other in a circle: `import_circles.py [SRC...]`.

Sibling modules are compared with all that they contain, so neither two files nor two folders may
depend on each other, and a module may not import from a parent that imports from it. A name that a
crate's root only re-exports counts as coming from the module that defines it.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Module = tuple[str, ...]

STRING = r'r(#*)".*?"\1|"(?:\\.|[^"\\])*"|' + r"'(?:\\.|[^'\\])'"
COMMENT_OR_STRING = re.compile(rf"//[^\n]*|(?<!\w){STRING}", re.DOTALL)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
TOKEN = re.compile(r"\w+|::|\S")


def read_tree(tokens: list[str], at: int, prefix: Module, found: list[Module]) -> int:
    """Adds the paths of one tree, such as `a::{b, c::d}`, and returns where it ends."""
    while tokens[at] != "{":
        prefix += (tokens[at],)
        if tokens[at + 1] != "::":
            found.append(prefix)
            return at + (3 if tokens[at + 1] == "as" else 1)
        at += 2
    at += 1
    while tokens[at] != "}":
        at = read_tree(tokens, at, prefix, found)
        at += tokens[at] == ","
    return at + 1


def paths_in(file: Path) -> list[Module]:
    """Every path that the code names, in `use` declarations and elsewhere. Tests are left out."""
    code = COMMENT_OR_STRING.sub(" ", file.read_text(encoding="utf-8"))
    tokens = [*TOKEN.findall(INLINE_TESTS.sub("", code)), ";", ";"]
    found: list[Module] = []
    at = 0
    while at < len(tokens) - 1:
        starts_path = tokens[at + 1] == "::" and tokens[at].isidentifier()
        at = read_tree(tokens, at, (), found) if starts_path else at + 1
    return found


def modules_of(source: Path) -> dict[Module, Path]:
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        parts = file.relative_to(source).with_suffix("").parts
        if "tests" not in parts and parts != ("main",):
            modules[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file
    return modules


def imports(modules: dict[Module, Path]) -> Iterator[tuple[Module, Module]]:
    """Each module, with each module that it names."""

    def absolute(module: Module, path: Module) -> Module | None:
        if path[0] == "crate":
            return path[1:]
        if path[0] in ("self", "super"):
            steps_up = path.count("super")
            return module[: len(module) - steps_up] + path[max(steps_up, 1) :]
        return module + path if module + path[:1] in modules else None

    in_root = (absolute((), path) for path in paths_in(modules[()]))
    re_exported = {path[-1]: path for path in in_root if path}
    for module, file in modules.items():
        for path in paths_in(file):
            if target := absolute(module, path):
                if target[:1] not in modules:
                    target = re_exported.get(target[0], target)
                while target not in modules:
                    target = target[:-1]
                yield module, target


def find_circle(source: Path) -> list[str]:
    """The imports that make up one circle, or none."""
    modules = modules_of(source)
    graph: dict[Module, dict[Module, str]] = defaultdict(dict)
    for module, target in imports(modules):
        shared = 0
        while module[: shared + 1] == target[: shared + 1] and shared < len(module):
            shared += 1
        if module != target:
            step = f"{modules[module]} imports {modules[target]}"
            graph[module[: shared + 1]][target[: shared + 1]] = step
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        return [graph[one][other] for one, other in pairwise(circle)]
    return []


def main() -> None:
    sources = [Path(name) for name in sys.argv[1:]] or [Path("src"), *Path().glob("plugins/*/src")]
    circles = [circle for circle in map(find_circle, sources) if circle]
    for circle in circles:
        print("An import circle:", *circle, sep="\n  ", file=sys.stderr)
    print(f"{len(sources)} crates checked, {len(circles)} with an import circle")
    sys.exit(bool(circles))


if __name__ == "__main__":
    main()
