"""checking the heap, beside Memcheck with its definedness checks off"""

from collections.abc import Iterator

from measure import MEMCHECK, Bench, Row, check
from workloads import long_runs, short_runs


def compare(bench: Bench) -> Iterator[Row]:
    short = {f"{name} (short)": program for name, program in bench.chosen(short_runs())}
    for name, program in [*bench.chosen(long_runs()), *short.items()]:
        native, checked = bench.side_by_side(program, check(program))
        peer = bench.peer("Memcheck x", MEMCHECK + program, native)
        yield name, {"native s": native, "memtick x": checked / native} | peer
