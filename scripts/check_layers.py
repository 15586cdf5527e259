"""Usage: check_layers.py SOURCE_FOLDER DOCUMENT

Checks that each file includes only its own layer and lower ones, that no headers include each other, and that
only x86-64's own folder names its registers and instructions. The layers are the rows of the document's
table.
"""

import fnmatch
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^#include "(.*)"', re.M)
X86_NAME = re.compile(
    r"\b(?:[re](?:[abcd]x|[sd]i|[sbi]p)|r1[0-5]|[xyz]mm\d*|[fg]s_base|arch_prctl|rdtscp?|cpuid|xsave|avx2?)\b"
    r"|zydis|\b_mm\d*_|__builtin_ia32|__builtin_cpu|intrin\.h|_X86_64|__asm__ volatile",
    re.I,
)

Layer = list[str]  # patterns for folders


def read_layers(document: Path) -> list[Layer]:
    """The lowest comes first."""
    table = document.read_text().split("## Layers")[1].split("\n## ")[0]
    return [re.findall(r"`(.*?)`", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.M)]


def layer_of(file: str, layers: list[Layer]) -> int | None:
    """A folder that is not listed belongs to the nearest listed one above it."""
    enclosing = [
        (folder.count("/"), number)
        for number, layer in enumerate(layers)
        for folder in layer
        if fnmatch.fnmatch(file, f"{folder}/*")
    ]
    return max(enclosing)[1] if enclosing else None


def read_includes(source: Path, text: str) -> list[str]:
    """Without the public and the generated headers. `native/` stands for every architecture's."""
    patterns = [f"arch/*/{name}" if name.startswith("native/") else name for name in INCLUDE.findall(text)]
    return [str(path.relative_to(source)) for pattern in patterns for path in source.glob(pattern)]


def find_faults(source: Path, layers: list[Layer]) -> Iterator[str]:
    texts = {str(path.relative_to(source)): path.read_text() for path in sorted(source.rglob("*.[chS]"))}
    includes = {file: read_includes(source, text) for file, text in texts.items()}
    for file, names in includes.items():
        own = layer_of(file, layers)
        if own is None:
            yield f"{file} is in no layer; add its folder to the table"
            continue
        for name in names:
            if (layer_of(name, layers) or 0) > own:
                yield f"{file} includes {name}, which is in a higher layer"
        if not file.startswith("arch/") and (found := X86_NAME.search(texts[file])):
            yield f"{file} names {found[0]}, which belongs in arch/x86_64"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield f"headers include each other: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]), read_layers(Path(sys.argv[2])))) or None)
