"""time and peak resident memory at ten times the run length, the threads and the binary's size"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from measure import MEMTICK, TRACE, Bench, Command, Row, build, check, empty_store, record, run, simulate
from watch import Memory
from workloads import many_functions, steady_queries


@dataclass
class Job:
    command: Command
    set_up: Callable[[], object]  # before each run


def warm(command: Command) -> Job:
    return Job(command, lambda: None)


def jobs(factor: int) -> dict[str, Job]:
    long, threaded = steady_queries(100_000 * factor), [*build("workers"), str(4 * factor)]
    large = many_functions(10_000 * factor)
    return {
        "length/record": warm(record(long)),
        "length/info": Job([MEMTICK, "info", str(TRACE)], lambda: run(record(long))),
        "length/sim": warm(simulate(long)),
        "length/heap": warm([MEMTICK, "heap", "--", *long]),
        "length/check": warm(check(long, "--freelist-vol=1000000")),  # so that both runs fill it
        "threads/record": warm(record(threaded)),
        "threads/sim": warm(simulate(threaded)),
        "size/prepare": Job([MEMTICK, "prepare", *large], empty_store),
        "size/first": Job(record(large), empty_store),
        "size/record": warm(record(large)),
        "size/sim": warm(simulate(large)),
    }


def measure(job: Job) -> tuple[float, float, float]:
    job.set_up()
    memory = Memory()
    seconds = run(job.command, memory).seconds
    return seconds, memory.own_mib, memory.child_mib if "--" in job.command else 0


def compare(bench: Bench) -> Iterator[Row]:
    large = jobs(10)
    for name, small in bench.chosen(jobs(1)):
        # The quickest of at least two, as the first may have to fill the store.
        turns = [(measure(small), measure(large[name])) for _ in range(max(bench.repeats, 2))]
        (seconds, supervisor, program), grown = (min(runs) for runs in zip(*turns))
        yield name, {
            "1x, s": seconds,
            "time, x": grown[0] / seconds,
            "supervisor, MiB": supervisor,
            "supervisor, x": grown[1] / supervisor,
            "program, MiB": program,
            "program, x": grown[2] / program if program else 0,
        }
