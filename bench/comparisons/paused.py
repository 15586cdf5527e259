"""running outside a window, where nothing is logged"""

from collections.abc import Iterator

from measure import NULGRIND, Bench, Row, record
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(long_runs()):
        native, paused = bench.side_by_side(program, record(program, "--start-paused"))
        yield name, {
            "native, s": native,
            "memtick, x": paused / native,
            **bench.peer("Valgrind with no tool, x", NULGRIND + program, native),
        }
