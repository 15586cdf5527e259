"""recording JITs, a C++ compiler, a floating-point kernel, a lock-heavy server and bare contention"""

from collections.abc import Iterator

from comparisons.record import recordings
from measure import Bench, Row
from workloads import other_kinds


def compare(bench: Bench) -> Iterator[Row]:
    return recordings(bench, other_kinds())
