"""live cache simulation with the default report, and the memtick command's peak resident MiB"""

from collections.abc import Iterator

from measure import CACHEGRIND, MEMTICK, Bench, Command, Row, run
from workloads import long_runs


def simulate(program: Command) -> Command:
    return [MEMTICK, "sim", "--", *program]


def compare(bench: Bench) -> Iterator[Row]:
    short = long_runs(small=True)
    for name, program in bench.chosen(long_runs()):
        native, simulated = bench.side_by_side(program, simulate(program))
        yield name, {
            "native, s": native,
            "memtick, x": simulated / native,
            **bench.peer("Cachegrind, x", CACHEGRIND + program, native),
            "MiB": run(simulate(program)).own_mib,
            "MiB, a twentieth as long": run(simulate(short[name])).own_mib,
        }
