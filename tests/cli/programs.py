"""Builds the programs under tests/programs as their `// key: value` lines ask."""

import random
import re
from pathlib import Path

import pytest

from harness import PROGRAMS, compile_program

BUILDS = {
    "pie": [],
    "O0": ["-O0"],
    "O3": ["-O3"],
    "no-pie": ["-no-pie", "-fno-pie"],
    "static": ["-static"],
    "static-pie": ["-static-pie"],
}
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
EXIT_SKIP = 77
ARENA = "0x234500000000-0x234500100000"


def setting(source, key):
    return " ".join(re.findall(rf"^// {key}: (.*)", source.read_text(), re.MULTILINE)).split()


def variants(folder):
    """A pytest parameter for each program of a folder and each way to build it."""
    for source in sorted((PROGRAMS / folder).glob("*.c*")):
        missing = set(setting(source, "needs")) - CPU_FLAGS
        marks = [pytest.mark.skipif(bool(missing), reason=f"this CPU lacks {missing}")]
        marks += [pytest.mark.unsanitized] if setting(source, "heavy") else []
        yield pytest.param(source, "pie", id=source.stem, marks=marks)
        for kind in setting(source, "builds"):
            yield pytest.param(
                source, kind, id=f"{source.stem}-{kind}", marks=[*marks, pytest.mark.unsanitized]
            )


def build_variant(source, kind="pie"):
    """Build in the current directory, with any libraries in lib/, and return the command."""
    source = PROGRAMS / source
    flags = BUILDS[kind] + setting(source, "flags")
    for number, name in enumerate(setting(source, "libraries"), 1):
        Path("lib").mkdir(exist_ok=True)
        compile_program(
            source, Path(f"lib/lib{name}.so").resolve(), "-shared", "-fPIC", f"-DLIBRARY={number}"
        )
        flags += ["-Llib", "-Wl,--as-needed,-rpath,$ORIGIN/lib", f"-l{name}"]
    compile_program(source, Path(source.stem).resolve(), *flags)
    return f"./{source.stem}"


def arena_offsets(memtick, trace="trace.mtk"):
    """Where the trace's accesses lie within the arena of programs/arena.h."""
    start = int(ARENA.split("-")[0], 16)
    return [int(row["addr"], 16) - start for row in memtick.accesses(f"--addr={ARENA}", trace=trace)]


def write_text(path, words):
    """Seeded text that compresses about as prose does."""
    dice = random.Random(7)
    vocabulary = ["".join(dice.choices("aeioustnrlhdcm", k=dice.randint(1, 9))) for _ in range(3000)]
    lines = (" ".join(dice.choices(vocabulary, k=8)) + "\n" for _ in range(words // 8))
    Path(path).write_text("".join(lines))
