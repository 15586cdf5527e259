"""The cases of programs/check/mistakes.c, and what their comments say must be reported."""

import re
import signal

import pytest

from harness import PROGRAMS

MISTAKES = PROGRAMS / "check" / "mistakes.c"
KIND = r"(?:invalid-\w+|use-after-free|double-free|overlap|leak|uninitialised-\w+)"
NEEDS_AVX2 = {"masked_store", "gather"}
ENDINGS = {"lost_before_abort": -signal.SIGABRT}
FLAGS = ["-rdynamic", "-w", "-fno-builtin", "-fno-optimize-sibling-calls"]


def marked(text, first_line=1):
    """The (kind, line) pairs that a source's comments ask for."""
    return sorted(
        (kind, number)
        for number, line in enumerate(text.splitlines(), first_line)
        for comment in re.findall(rf"/\* ({KIND}(?: {KIND})*) \*/", line)
        for kind in comment.split()
    )


def cases(path):
    """Each one's name, text and first line. It owns the lines since the end of the one before."""
    source, start = path.read_text(), 0
    for case in re.finditer(r"CASE\((\w+)\) {.*?^}", source, re.DOTALL | re.MULTILINE):
        yield case[1], source[start:case.end()], source.count("\n", 0, start) + 1
        start = case.end()


def mistakes():
    return [pytest.param(name, marked(text, line), id=name) for name, text, line in cases(MISTAKES)]


def reported(errors, source):
    def own_line(error):
        return next(frame["line"] for frame in error["stack"] if (frame["file"] or "").endswith(source))

    return sorted((error["kind"], own_line(error)) for error in errors)
