"""the supervisor's work on one core and on all, and its busiest thread's part when divided for 16 cores"""

import os
from collections.abc import Iterator

from measure import MEMTICK, TRACE, Bench, Command, Row, build, build_decoder, empty_store, record, run
from watch import ProcessorTime
from workloads import long_runs


def timed(command: Command) -> tuple[float, ProcessorTime]:
    if "prepare" in command:
        empty_store()
    processor = ProcessorTime()
    return run(command, processor).seconds, processor


def figures(bench: Bench, command: Command) -> dict[str, float]:
    """The bound is the speed-up if every thread of the 16 had a core: more cannot shorten the busiest."""
    on_one = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *command]
    as_on_many = ["env", f"LD_PRELOAD={build('many_cores', '-shared', '-fPIC')[0]}", *command]
    turns = [(timed(on_one), timed(command)) for _ in range(bench.repeats)]
    one, undivided = min((turn[0] for turn in turns), key=lambda each: each[0])
    every = min(turn[1][0] for turn in turns)
    _, divided = timed(as_on_many)
    return {
        "one core, s": one,
        "speed-up, x": one / every,
        "supervisor's CPU, s": undivided.in_all,
        "busiest of 16, %": 100 * divided.of_busiest_thread / divided.in_all,
        "bound, x": undivided.in_all / divided.of_busiest_thread,
    }


def compare(bench: Bench) -> Iterator[Row]:
    recording = record(long_runs()["xz -T2"])
    commands = {
        "record": recording,
        "shares": [*build_decoder(), "shares", str(TRACE)],
        "info": [MEMTICK, "info", str(TRACE)],
        "heap": [MEMTICK, "heap", str(TRACE)],
        "sim, of threads": [MEMTICK, "sim", str(TRACE)],
        "prepare": [MEMTICK, "prepare", "/usr/bin/python3"],
    }
    run(recording)
    for name, command in bench.chosen(commands):
        yield name, figures(bench, command)
    lone = {f"sim, of {name}": long_runs()[name] for name in ("gzip", "sqlite", "python")}
    for name, program in bench.chosen(lone):
        run(record(program))
        yield name, figures(bench, [MEMTICK, "sim", str(TRACE)])
