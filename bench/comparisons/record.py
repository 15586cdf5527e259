"""recording to disk with a warm store, until the file is closed"""

from collections.abc import Iterator

from measure import CACHEGRIND, TRACE, Bench, Command, Row, info, record
from workloads import long_runs


def recordings(bench: Bench, workloads: dict[str, Command]) -> Iterator[Row]:
    for name, program in bench.chosen(workloads):
        native, traced = bench.side_by_side(program, record(program))
        totals = info()
        accesses = totals["reads"] + totals["writes"]
        yield name, {
            "native, s": native,
            "memtick, x": traced / native,
            **bench.peer("Cachegrind, x", CACHEGRIND + program, native),
            "million accesses": accesses / 1e6,
            "bytes an access": TRACE.stat().st_size / accesses,
        }


def compare(bench: Bench) -> Iterator[Row]:
    return recordings(bench, long_runs())
