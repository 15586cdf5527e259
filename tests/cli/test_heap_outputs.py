"""`memtick heap`'s reports, each in the reader that it is meant for, and its refusals."""

import re
from pathlib import Path

import pytest
from harness import run


@pytest.fixture
def program(build):
    return build("heap/usage.c")


def test_summary(memtick, program):
    result = memtick("heap", "--accesses", "--", program)
    assert result.stdout == "" and result.stderr.startswith("Heap: 14 allocations")
    assert re.search(r"At the peak.*\n +100% +1 +976.6 KiB +wasted \(usage.c:\d+\) < main", result.stderr)
    assert re.search(r"Never read.*\n.* wasted ", result.stderr)
    assert re.search(r"enlarged .*\n +replaced 1 from late", result.stderr)


def test_pprof(memtick, program, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    memtick("heap", "--pprof=heap.pb.gz", "--", program)
    top = run("go", "tool", "pprof", "-top", "-lines", "-sample_index=alloc_objects", "heap.pb.gz").stdout
    assert "File: usage" in top and "of 14 total" in top
    assert re.search(r"^ +10 .* fields .*usage.c:\d+$", top, re.MULTILINE)


def test_dhat(memtick, program):
    memtick("heap", "--accesses", "--dhat=dhat.json", "--", program)
    viewer = "/usr/libexec/valgrind/dh_view.js"
    page = run("node", Path(__file__).with_name("dh_view_in_node.js"), viewer, "dhat.json").stdout
    assert "Total:     1,005,270 bytes" in page and "At t-gmax: 1,000,012 bytes" in page
    assert re.search(r"wasted \(.*usage.c:\d+\)", page)


def test_folded(memtick, program):
    lines = memtick("heap", "--folded=-", "--weight=allocations", "--", program).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == 14
    assert any(line.startswith("_start;") and line.endswith(";main;fields 10") for line in lines)


@pytest.mark.parametrize("earlier", ["trace.mtk", "earlier.json"])
def test_diff(memtick, program, earlier):
    memtick.record(program)
    saved = memtick("heap", "--json=-", "trace.mtk").stdout
    Path("earlier.json").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    diff = memtick.json("heap", f"--diff={earlier}", "--", program, "more")["diff"]
    (site,) = diff["sites"]
    assert (site["function"], site["allocations"], site["bytes"]) == ("fields", 20, 240)
    memtick.record(program, "more", trace="more.mtk")
    assert re.search(r"\+20 +\+240 B +0 +0 +fields", memtick("heap", f"--diff={earlier}", "more.mtk").stdout)


def test_it_ends_as_the_program_does(memtick):
    assert memtick("heap", "--", "sh", "-c", "echo out; exit 3", status=3).stdout == "out\n"
    assert "Heap:" in memtick("heap", "--", "sh", "-c", "kill -ABRT $$", status=-6).stderr


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ("missing.mtk", 1, "missing.mtk"),
        ("--top=0 other.json", 2, "--top"),
        ("--json=other.json other.json", 2, "replace the input"),
        ("--diff=other.json -- touch ran", 125, "--json"),
        ("--diff=/bin/true -- touch ran", 125, "magic"),
        ("/bin/true", 1, "put -- before"),
        ("--pprof=no/folder -- touch ran", 125, "cannot write"),
        ("--pool=get:sise -- touch ran", 125, "--pool"),
        ("--pool=get other.json", 2, "--pool"),
        ("-- no-such-program", 127, "no-such-program"),
    ],
)
def test_refusals(memtick, arguments, status, cause):
    Path("other.json").write_text("{}")
    assert cause in memtick("heap", *arguments.split(), status=status).stderr
    assert not Path("ran").exists() and Path("other.json").read_text() == "{}"
