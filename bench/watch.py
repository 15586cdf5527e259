"""What /proc tells of a command while it runs. Each watcher is called often, and once more after the end."""

import contextlib
import os
import re
from pathlib import Path


def read(path: str) -> str:
    """Empty if the task has gone."""
    with contextlib.suppress(OSError):
        return Path(path).read_text()
    return ""


def resident_peak_mib(pid: int | str) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", read(f"/proc/{pid}/status"))
    return int(found[1]) / 1024 if found else 0


def threads_of(pid: int) -> list[str]:
    return [f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]


class Memory:
    """Peak resident sizes. Memory that the two share counts in both."""

    def __init__(self) -> None:
        self.own_mib = self.child_mib = 0.0

    def __call__(self, pid: int) -> None:
        children = (child for thread in threads_of(pid) for child in read(f"{thread}/children").split())
        self.own_mib = max(self.own_mib, resident_peak_mib(pid))
        self.child_mib = max([self.child_mib, *map(resident_peak_mib, children)])


class ProcessorTime:
    """Seconds that the command's own threads ran for, without its children."""

    def __init__(self) -> None:
        self.in_all = self.of_busiest_thread = 0.0

    def __call__(self, pid: int) -> None:
        user, system = read(f"/proc/{pid}/stat").rpartition(")")[2].split()[11:13]
        self.in_all = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
        for thread in threads_of(pid):
            if fields := read(f"{thread}/schedstat").split():
                self.of_busiest_thread = max(self.of_busiest_thread, int(fields[0]) / 1e9)
