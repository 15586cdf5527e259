"""Usage: check_layers.py SOURCE_FOLDER

Checks that each file includes only its own layer and lower ones, and that no headers include each other.
The layers are the folders that SOURCE_FOLDER/meson.build lists, lowest first.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^#include "(.*)"', re.M)


def layer_of(file: str, layers: list[str]) -> str | None:
    """A folder that is not listed belongs to the nearest listed one above it."""
    enclosing = [layer for layer in layers if file.startswith(f"{layer}/")]
    return max(enclosing, key=len) if enclosing else None


def read_includes(source: Path) -> dict[str, list[str]]:
    """Each file's includes, without the public and the generated headers."""
    return {
        str(path.relative_to(source)): [
            name for name in INCLUDE.findall(path.read_text()) if (source / name).exists()
        ]
        for path in sorted(source.rglob("*.[chS]"))
    }


def find_faults(source: Path) -> Iterator[str]:
    layers = re.findall(r"^subdir\('(.*)'\)", (source / "meson.build").read_text(), re.M)
    includes = read_includes(source)
    for file, names in includes.items():
        own = layer_of(file, layers)
        if own is None:
            yield f"{file} is in no layer; add its folder to meson.build"
            continue
        for name in names:
            other = layer_of(name, layers)
            if other is not None and layers.index(other) > layers.index(own):
                yield f"{file} includes {name}, but {other} is a higher layer than {own}"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield f"headers include each other: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]))) or None)
