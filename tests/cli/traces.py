"""Fixtures: small traces whose contents are known by construction."""

import pytest
from harness import run


@pytest.fixture
def tiny(memtick, build):
    """trace.mtk, of tests/programs/trace/tiny.S with its code at 0x401000 and its data at 0x500000."""
    program = build("trace/tiny.S", "-nostdlib", "-static", "-Wl,-Ttext=0x401000", "-Wl,-Tdata=0x500000")
    memtick.record(program, status=5)
    return program


@pytest.fixture
def two_writers(memtick, build):
    """trace.mtk, of tests/programs/trace/two_writers.c. Gives the option that keeps only its cells."""
    program = build("trace/two_writers.c", "-no-pie")
    memtick.record(program)
    (cells,) = [
        int(line.split()[0], 16) for line in run("nm", program).stdout.splitlines() if " cells" in line
    ]
    return f"--addr={cells:x}-{cells + 16:x}"
