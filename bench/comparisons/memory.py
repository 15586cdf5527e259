"""peak resident MiB of the memtick command, for a short run and one twenty times as long"""

from collections.abc import Iterator

from measure import MEMTICK, TRACE, Bench, Command, Row, record, run
from workloads import long_runs


def peaks(program: Command, length: str) -> dict[str, float]:
    run(record(program))
    return {
        f"record, {length}": run(record(program)).own_mib,
        f"info, {length}": run([MEMTICK, "info", str(TRACE)]).own_mib,
    }


def compare(bench: Bench) -> Iterator[Row]:
    short = long_runs(small=True)
    for name, program in bench.chosen(long_runs()):
        yield name, peaks(short[name], "short") | peaks(program, "long")
