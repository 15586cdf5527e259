"""recording short runs of large programs with a warm store"""

from collections.abc import Iterator

from comparisons.record import recordings
from measure import Bench, Row
from workloads import short_runs


def compare(bench: Bench) -> Iterator[Row]:
    return recordings(bench, short_runs())
