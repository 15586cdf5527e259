"""live cache simulation with the default report, and the memtick command's peak resident MiB"""

from collections.abc import Iterator

from measure import CACHEGRIND, Bench, Row, run, simulate
from watch import Memory
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(long_runs()):
        native, simulated = bench.side_by_side(program, simulate(program))
        run(simulate(program), memory := Memory())
        yield name, {
            "native, s": native,
            "memtick, x": simulated / native,
            **bench.peer("Cachegrind, x", CACHEGRIND + program, native),
            "MiB": memory.own_mib,
        }
