"""A run that memtick check did not wholly check never looks clean."""

import os
import signal
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

OVERFLOW = "#include <stdlib.h>\nint main(void) { ((volatile char *)malloc(3))[3] = 1; }"


def coverage(found):
    return [(process["checked"], process["searched"]) for process in found["processes"]]


def test_a_whole_run_is_complete(memtick):
    found = memtick.json("check", "--error-exitcode=9", "sh", "-c", "/bin/true; :")
    assert found["complete"] and coverage(found) == [(True, True)] * 2


def test_a_killed_run_was_not_searched(memtick):
    flags = ["--xml=yes", "--xml-file=report.xml"]
    found = memtick.json("check", *flags, "sh", "-c", "/bin/kill -9 $$; sleep 9", status=-signal.SIGKILL)
    assert not found["complete"] and coverage(found)[0] == (True, False)
    assert "killed" in found["processes"][0]["reason"]
    assert "killed" in xml.tostring(xml.parse("report.xml").find("processes"), encoding="unicode")


def test_a_stripped_static_program_was_not_checked(memtick, build_text):
    program = build_text(OVERFLOW, "-static", "-s")
    assert "heap was not checked" in memtick("check", "-q", program).stderr
    found = memtick.json("check", "--error-exitcode=9", program, status=125)
    assert not found["complete"] and coverage(found) == [(False, False)]


def test_an_allocator_that_is_not_followed_is_named(memtick, build_text):
    code = "void *_rjem_malloc(long size) { return 0; } int main(void) { _rjem_malloc(1); }"
    assert "_rjem_" in memtick("check", "-q", build_text(code, "-O0")).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_leaks_are_found_after_chroot(memtick, build_text):
    code = '#include "check.h"\nint main(void) { CHECK(chroot(".") == 0); return !strdup("lost"); }'
    found = memtick.json("check", build_text(code, "-O0", "-fno-builtin"))
    assert found["complete"] and found["leak_summary"]["definite"] == {"bytes": 5, "blocks": 1}


@pytest.mark.unsanitized
@pytest.mark.parametrize("tool", ["check", "heap"])
def test_more_programs_than_descriptors(cold_memtick, build_text, tool):
    clean = build_text("int main(void) {}", name="clean").read_bytes()
    for number in range(300):
        Path(f"clean{number}").write_bytes(clean + str(number).encode())
        Path(f"clean{number}").chmod(0o755)
    build_text(OVERFLOW, "-O0", "-w", name="faulty")
    script = "for each in clean[0-9]*; do ./$each; done; ./faulty"
    found = cold_memtick.json(tool, "--", "sh", "-c", script, prefix=["prlimit", "--nofile=256"])
    if tool == "check":
        assert found["complete"]
        assert [error["stack"][0]["function"] for error in found["errors"] if "tid" in error] == ["main"]
    else:
        assert any((site["file"] or "").endswith("faulty.c") for site in found["sites"])
