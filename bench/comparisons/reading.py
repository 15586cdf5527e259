"""decoding a trace through libmemtick on one core, and with `info` on all"""

from collections.abc import Iterator

from measure import MEMTICK, TRACE, Bench, Row, build_decoder, record, run
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    decode = build_decoder()
    for name, program in bench.chosen(long_runs()):
        run(record(program))
        native = run(program).seconds
        yield name, {
            "native, s": native,
            "batches, x": run([*decode, "batches", str(TRACE)]).seconds / native,
            "accesses, x": run([*decode, "accesses", str(TRACE)]).seconds / native,
            "info, x": run([MEMTICK, "info", str(TRACE)]).seconds / native,
        }
