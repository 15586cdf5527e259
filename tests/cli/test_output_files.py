"""An output never takes the place of something that the user would miss."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

COMMANDS = [
    "record -o p",
    "report -o p",
    "sim --json=p",
    "sim --callgrind=p",
    "heap --json=p",
    "heap --pprof=p",
    "check --json=p",
    "check --log-file=p",
    "check --xml=yes --xml-file=p",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("is_script", [False, True])
def test_the_program_is_not_replaced(memtick, command, is_script):
    shutil.copy("/bin/true", "p")
    if is_script:
        Path("p").write_text("#!/bin/sh\n")
    before = Path("p").read_bytes()
    result = memtick(*command.split(), "--", "./p", status=125)
    assert "program" in result.stderr and Path("p").read_bytes() == before


def test_a_trace_that_is_being_written_is_not_replaced(memtick):
    command = ["record", "--", "sh", "-c", "echo started; read line"]
    with memtick.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "another memtick is writing" in memtick("record", "--", "true", status=125).stderr
        first.stdin.close()
    assert "echo started" in memtick("info", "memtick.mtk").stdout


def test_a_new_trace_is_private(memtick):
    memtick.record("true", umask=0)
    assert os.stat("trace.mtk").st_mode & 0o777 == 0o600
