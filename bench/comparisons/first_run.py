"""the first recording, with an empty store, against Valgrind with no tool"""

from collections.abc import Iterator

from measure import NULGRIND, Bench, Row, empty_store, record, run
from workloads import short_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(short_runs()):
        native = min(run(program).seconds for _ in range(bench.repeats + 1))
        empty_store()
        first = run(record(program)).seconds
        yield name, {
            "memtick, s": first,
            "memtick, x": first / native,
            **bench.peer("Valgrind, x", NULGRIND + program, native),
        }
