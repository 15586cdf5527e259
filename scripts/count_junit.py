"""Prints how many cases of a JUnit file passed and failed. Appends the failures' text to a second file."""

import sys
from xml.etree import ElementTree

LINES_SHOWN = 12

passed = failed = 0
with open(sys.argv[2], "a") as failures:
    for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            failed += 1
            lines = [line for line in "".join(case.itertext()).splitlines() if line.strip()]
            causes = [line for line in lines if not line.startswith(("[ RUN ", "[       OK ]"))]
            print(f"-- {case.get('name')}", *causes[-LINES_SHOWN:], sep="\n", file=failures)
        elif "skipped" not in tags:
            passed += 1
print(passed, failed)
