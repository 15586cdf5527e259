"""--time=exact, against one fenced clock read for each load and one plain read for each store"""

from collections.abc import Iterator

from measure import Bench, Row, build, info, record, run
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    plain_ns, fenced_ns = map(float, run(build("clock_reads")).stdout.split())
    for name, program in bench.chosen(long_runs(small=True)):
        native, traced = bench.side_by_side(program, record(program, "--time=exact"))
        totals = info()
        clock = (totals["reads"] * fenced_ns + totals["writes"] * plain_ns) / 1e9
        yield name, {
            "memtick, x": traced / native,
            "clock reads alone, x": clock / native,
            "memtick / clock reads": traced / clock,
        }
