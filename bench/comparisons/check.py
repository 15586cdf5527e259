"""checking for memory errors: by default, with origins and without definedness, beside Memcheck's default"""

from collections.abc import Iterator

from measure import MEMCHECK, Bench, Command, Row, check, run
from watch import Memory
from workloads import long_runs, short_runs

MODES: dict[str, list[str]] = {
    "memtick x": [],
    "origins x": ["--track-origins=yes"],
    "addresses x": ["--undef-value-errors=no"],
}


def memory_ratio(program: Command) -> float:
    """Of peak resident sizes, which count the pages of the stored translations too."""
    native, checked = Memory(), Memory()
    run(program, native)
    run(check(program), checked)
    return checked.child_mib / native.own_mib


def compare(bench: Bench) -> Iterator[Row]:
    short = {f"{name} (short)": program for name, program in bench.chosen(short_runs())}
    for name, program in [*bench.chosen(long_runs()), *short.items()]:
        commands = [check(program, *flags) for flags in MODES.values()]
        native, *seconds = bench.side_by_side(program, *commands)
        ours = {title: each / native for title, each in zip(MODES, seconds)}
        ours["memory x"] = memory_ratio(program)
        yield name, {"native s": native} | ours | bench.peer("Memcheck x", MEMCHECK + program, native)
