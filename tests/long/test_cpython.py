"""CPython's own test suites give the same verdict on every case, traced and natively."""

import os
from xml.etree import ElementTree

import pytest

from harness import run

SUITES = "signal threading subprocess os mmap ctypes faulthandler".split()
HOUR = 3600


def command(suite, report):
    return ["/usr/bin/python3", "-m", "test", "-v", f"--junit-xml={os.path.abspath(report)}", f"test_{suite}"]


def verdicts(report):
    cases = ElementTree.parse(report).iter("testcase")
    return {case.get("name"): {part.tag for part in case} & {"failure", "error", "skipped"} for case in cases}


@pytest.mark.parametrize("suite", SUITES)
def test_suite(memtick, suite):
    run(*command(suite, "native.xml"), status=None, timeout=HOUR)
    result = memtick.record(*command(suite, "traced.xml"), trace=os.devnull, status=None, timeout=HOUR)
    assert os.path.exists("traced.xml"), result.stdout[-2000:] + result.stderr[-2000:]
    native, traced = verdicts("native.xml"), verdicts("traced.xml")
    different = {name for name in native | traced if native.get(name) != traced.get(name)}
    print(f"test_{suite}: {len(native)} cases, {len(different)} different", *sorted(different), sep="\n  ")
    assert native and not different, result.stdout[-20000:]
