"""memtick's counts as a percentage of Cachegrind's, which counts an update as a read alone"""

import re
from collections.abc import Iterator
from pathlib import Path

from measure import CACHEGRIND, Bench, Row, info, record, run
from workloads import long_runs


def compare(bench: Bench) -> Iterator[Row]:
    for name, program in bench.chosen(long_runs(small=True)):
        run(record(program))
        run(CACHEGRIND + program)
        events, sums = re.findall(r"^(?:events|summary): (.*)", Path("cachegrind").read_text(), re.MULTILINE)
        ours, theirs = info(), dict(zip(events.split(), map(int, sums.split())))
        keys = {"instructions": "Ir", "reads": "Dr", "writes": "Dw"}
        yield name, {f"{key}, %": 100 * ours[key] / theirs[event] for key, event in keys.items()}
