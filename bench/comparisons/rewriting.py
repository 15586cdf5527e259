"""the time that `memtick rewrite` takes, against `objdump -d` on the same file"""

import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import MEMTICK, Bench, Row, run

FILES = {
    "gzip": ["/usr/bin/gzip"],
    "python": ["/usr/bin/python3.11"],
    "sqlite": ["/usr/lib/x86_64-linux-gnu/libsqlite3.so.0"],
}


def compare(bench: Bench) -> Iterator[Row]:
    for name, (path,) in bench.chosen(FILES):
        commands = [MEMTICK, "rewrite", path, "-o", "rewritten"], ["objdump", "-d", path]
        turns = [[run(command).seconds for command in commands] for _ in range(bench.repeats)]
        ours, objdump = (statistics.median(times) for times in zip(*turns))
        yield name, {
            "memtick, s": ours,
            "of objdump, x": ours / objdump,
            "size, x": Path("rewritten").stat().st_size / Path(path).stat().st_size,
        }
