"""live cache simulation of threads that contend, and memtick's lead over Cachegrind"""

import getpass
from collections.abc import Iterator

from measure import CACHEGRIND, Bench, Command, Row, build, simulate

DESCRIPTORS = 1024
RESERVED_BY_VALGRIND = 12


def workloads() -> dict[str, tuple[Command, Command]]:
    """What goes before the tool's command, and the program."""
    contention = build("contention")
    # memcached sets its limit on descriptors, which Valgrind allows only if that changes nothing.
    load = ["prlimit", f"--nofile={DESCRIPTORS + RESERVED_BY_VALGRIND}", *build("memcached_load"), "socket"]
    server = ["memcached", "-A", "-t4", f"-c{DESCRIPTORS}", "-s", "socket", "-u", getpass.getuser()]
    return {
        "one mutex": ([], [*contention, "mutex"]),
        "one variable": ([], [*contention, "variable"]),
        "heap blocks": ([], [*contention, "blocks"]),
        "OpenMP solver": ([], build("solver", "-fopenmp")),
        "memcached": (load, server),
    }


def compare(bench: Bench) -> Iterator[Row]:
    for name, (driver, program) in bench.chosen(workloads()):
        native, simulated = bench.side_by_side(driver + program, driver + simulate(program))
        peer = bench.peer("Cachegrind, x", driver + CACHEGRIND + program, native)
        lead = {"lead, x": slowdown * native / simulated for slowdown in peer.values()}
        yield name, {"native, s": native, "memtick, x": simulated / native, **peer, **lead}
