"""a rewritten program, against the same program under `memtick record`"""

import shutil
from collections.abc import Iterator

from measure import MEMTICK, TRACE, Bench, Row, record, run
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(long_runs()):
        run([MEMTICK, "rewrite", shutil.which(program[0]) or program[0], "-o", "rewritten"])
        rewritten = ["env", f"MEMTICK_OUTPUT={TRACE}", "./rewritten", *program[1:]]
        recorded, by_itself = bench.side_by_side(record(program), rewritten)
        yield name, {"record, s": recorded, "rewritten, x": by_itself / recorded}
