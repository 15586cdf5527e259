"""decoding a trace through libmemtick on one core, and with `info` on all"""

from collections.abc import Iterator
from pathlib import Path

from measure import BENCH, MEMTICK, TRACE, Bench, Row, build, record, run
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    library = Path(MEMTICK).parent / "src" / "library"
    decode = build(
        "decode", f"-I{BENCH.parent}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lmemtick"
    )
    for name, program in bench.chosen(long_runs()):
        run(record(program))
        native = run(program).seconds
        yield name, {
            "native, s": native,
            "batches, x": run([*decode, "batches", str(TRACE)]).seconds / native,
            "accesses, x": run([*decode, "accesses", str(TRACE)]).seconds / native,
            "info, x": run([MEMTICK, "info", str(TRACE)]).seconds / native,
        }
