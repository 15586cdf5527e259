"""Rewrites files, runs them, and reads them with binutils."""

import re
import struct
from pathlib import Path

from harness import run


def rewrite(memtick, path, *flags):
    """Put a rewritten copy in the file's place. Returns the path that the original now has."""
    original = Path(path).rename(f"{path}.original")
    memtick("rewrite", original, "-o", path, *flags)
    return original


def run_traced(memtick, *command, env=None, **options):
    return run(*command, env=memtick.environment({"MEMTICK_OUTPUT": "trace.mtk"} | (env or {})), **options)


def steps(result):
    return [line.split()[0] for line in result.stdout.splitlines()]


def traced_steps(memtick, result):
    """Those of the steps that a run printed whose stores are in the trace, in the trace's order."""
    names = {address: name for name, address in map(str.split, result.stdout.splitlines())}
    lines = memtick("dump", "--format=memtrace", "trace.mtk").stdout.splitlines()
    return [names[row[3]] for row in (line.split(",") for line in lines) if row[1] == "w" and row[3] in names]


def readelf(path, *flags):
    return run("readelf", "-W", *flags, path).stdout


def complaints(path):
    return run("readelf", "-a", path, status=None).stderr


def dynamic(path):
    """The first word of each dynamic entry's value, by its tag."""
    return dict(re.findall(r"^ 0x\w+ \((\w+)\) +(\S+)", readelf(path, "-d"), re.MULTILINE))


def symbol(path, name):
    return int(re.search(rf"^(\w+) \w {name}$", run("nm", path).stdout, re.MULTILINE)[1], 16)


def read_memory(path, address, layout):
    for offset, start, size in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", readelf(path, "-l")):
        if 0 <= address - int(start, 16) < int(size, 16):
            place = int(offset, 16) + address - int(start, 16)
            return struct.unpack_from(layout, Path(path).read_bytes(), place)[0]
    raise AssertionError(f"{address:#x} is not in {path}")


def slot(path, address):
    """What fills a word when the file is loaded at 0, and how."""
    relocations = readelf(path, "-r")
    if found := re.search(rf"^0*{address:x} +\w+ R_X86_64_RELATIVE +(\w+)", relocations, re.MULTILINE):
        return int(found[1], 16), "addend"
    is_packed = re.search(rf"^0*{address:x}$", relocations, re.MULTILINE)
    return read_memory(path, address, "<Q"), "packed" if is_packed else "absolute"


def first_of_array(path, tag):
    return slot(path, int(dynamic(path)[tag], 16))


def branch_targets(path, function):
    listing = run("objdump", f"--disassemble={function}", path).stdout
    return [int(target, 16) for target in re.findall(r"\t(?:jmp|call) +(\w+) ", listing)]
