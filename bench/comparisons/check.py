"""checking for memory errors, beside Memcheck with the same flags"""

from collections.abc import Iterator

from measure import MEMCHECK, Bench, Row, check
from workloads import long_runs, short_runs


def compare(bench: Bench) -> Iterator[Row]:
    short = {f"{name} (short)": program for name, program in bench.chosen(short_runs())}
    for name, program in [*bench.chosen(long_runs()), *short.items()]:
        native, checked, with_origins, addresses = bench.side_by_side(
            program, check(program), check(program, "--track-origins=yes"), check(program, "--undef-value-errors=no")
        )
        ours = {"memtick x": checked / native, "origins x": with_origins / native, "addresses x": addresses / native}
        yield name, {"native s": native} | ours | bench.peer("Memcheck x", MEMCHECK + program, native)
