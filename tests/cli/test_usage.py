"""What every command has in common."""

import re

import pytest

from harness import commands


def test_version(memtick):
    assert re.fullmatch(r"memtick \d+\.\d+\.\d+\n", memtick("--version").stdout)


@pytest.mark.parametrize("arguments", [[], ["nonsense"]])
def test_no_command_is_bad_usage(memtick, arguments):
    result = memtick(*arguments, status=2)
    assert "--help" in result.stderr and not result.stdout


@pytest.mark.parametrize("command", commands())
def test_help_has_an_example(memtick, command):
    assert re.search(rf"Example.*memtick {command}", memtick(command, "--help").stdout, re.DOTALL)
