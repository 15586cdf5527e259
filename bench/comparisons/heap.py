"""profiling allocations with a warm store, until the report is printed; heaptrack only records"""

from collections.abc import Iterator

from measure import MEMTICK, Bench, Row, build
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(long_runs() | {"deep stacks": build("deep_allocations")}):
        native, traced = bench.side_by_side(program, [MEMTICK, "heap", "--", *program])
        yield name, {
            "native, s": native,
            "memtick, x": traced / native,
            **bench.peer("heaptrack, x", ["heaptrack", "-o", "heaptrack", *program], native),
        }
