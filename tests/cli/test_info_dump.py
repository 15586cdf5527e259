"""memtick info and memtick dump."""

import json
import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import FIXTURES, finish

CELLS = 0x500000
IN_CELLS = f"--addr={CELLS:#x}-{CELLS + 64:#x}"
LOOP = [("r", 8, 0), ("r", 8, 8), ("w", 8, 8)] * 3
COPY = [("r", 8, 0), ("w", 8, 32), ("r", 8, 8), ("w", 8, 40), ("r", 8, 16), ("w", 8, 48)]
LOCKED = [("r", 4, 16), ("w", 4, 16)]


def offsets(rows):
    return [(row["kind"], int(row["size"]), int(row["addr"], 16) - CELLS) for row in rows]


def test_info_counts_and_says_how_it_ended(memtick, tiny):
    info = memtick.info()
    wanted = dict(complete=True, processes=1, threads=1, instructions=25, reads=11, writes=8, warnings=[])
    assert {key: info[key] for key in wanted} == wanted
    assert info["syscalls"] == {"exit": 1}
    assert (info["process_list"][0]["exit_code"], info["process_list"][0]["program"]) == (5, str(tiny))
    assert re.search(r"exited with 5 +19 accesses", memtick("info", "trace.mtk").stdout)
    assert json.loads(memtick("info", "--json=-", "trace.mtk").stdout) == info


def test_info_counts_a_thread_once_through_exec_and_names_a_signal(memtick):
    memtick.record("sh", "-c", "exec sh -c 'kill -TERM $$'", "\033[31m", status=-signal.SIGTERM)
    info = memtick.info()
    assert (info["processes"], info["threads"], info["process_list"][0]["signal"]) == (1, 1, signal.SIGTERM)
    text = memtick("info", "trace.mtk").stdout
    assert "was killed by SIGTERM" in text and "\\x1b[31m" in text and "\033" not in text


@pytest.mark.unsanitized
def test_info_counts_the_same_on_one_core_as_on_all(memtick):
    memtick.record("gzip", "-c", "/usr/bin/bash", stdout=open(os.devnull, "w"))
    info = memtick.info()
    assert info["file_bytes"] > 8 << 20
    assert (
        memtick.json("info", "trace.mtk", prefix=("taskset", "-c", str(min(os.sched_getaffinity(0))))) == info
    )


def test_csv_marks_interpolated_and_atomic_accesses(memtick, tiny):
    rows = memtick.accesses(IN_CELLS)
    assert offsets(rows) == LOOP + COPY + LOCKED
    assert [row["interpolated"] + row["atomic"] for row in rows] == ["10"] * 15 + ["01"] * 2


def test_memtrace_has_the_same_rows(memtick, tiny):
    wanted = [
        ",".join(row[key] for key in ("pc", "kind", "size", "addr", "tsc")) for row in memtick.accesses()
    ]
    assert memtick("dump", "--format=memtrace", "trace.mtk").stdout.splitlines() == wanted


def test_lackey_lists_instructions_before_their_accesses(memtick, tiny):
    lines = memtick("dump", "--format=lackey", "trace.mtk").stdout.splitlines()
    assert lines[:5] == ["I  00401000,5", "I  00401005,7", " L 00500000,8", "I  0040100c,7", " M 00500008,8"]
    assert Counter(line[:2] for line in lines) == {"I ": 25, " L": 7, " S": 4, " M": 4}
    assert memtick("dump", "--format=lackey", "--addr=500028-500029", "trace.mtk").stdout.count("\n") == 2


def test_text_names_functions_lines_and_events(memtick, tiny):
    text = memtick("dump", "--instructions", "--events", "trace.mtk").stdout
    assert re.search(r"~ +\d+  r    8  0x500000 +0x401005 +_start .*tiny.S:5\n", text)
    assert re.search(r" i    3  f348a5 +0x\w+ +copy ", text)
    assert "-- exit(0x5," in text and "exited with 5" in text


def test_filters_by_function_and_time(memtick, tiny):
    assert offsets(memtick.accesses(IN_CELLS, "--function=co*")) == COPY
    assert "no access" in memtick("dump", "--function=absent", "trace.mtk").stderr
    rows = memtick.accesses(IN_CELLS)
    locked = int(rows[-1]["tsc"])
    assert offsets(memtick.accesses(IN_CELLS, f"--tsc=-{locked}")) == LOOP + COPY
    info = memtick.info()
    seconds = (locked - info["first_tsc"] - 0.5) / info["ticks_per_second"]
    assert offsets(memtick.accesses(IN_CELLS, f"--time={seconds * 1e6:.6f}us-"))[-2:] == LOCKED
    assert memtick.accesses(f"--time={seconds + 1}-") == []


def test_filters_by_thread(memtick, two_writers):
    first, second = [thread["tid"] for thread in memtick.info()["thread_list"]]
    assert [int(row["tid"]) for row in memtick.accesses(two_writers)] == [first] * 1000 + [second] * 2000
    assert len(memtick.accesses(two_writers, f"--tid={second}")) == 2000
    assert (
        memtick("dump", two_writers, f"--tid={first}", "trace.mtk").stdout.count("two_writers.c:15") == 1000
    )
    assert memtick.accesses(f"--pid={second}") == []


def test_dump_ends_quietly_on_a_closed_pipe_and_names_a_full_disk(memtick, two_writers):
    process = memtick.start("dump", "--format=csv", "trace.mtk")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, "")
    result = finish(memtick.start("dump", "trace.mtk", stdout=open("/dev/full", "w")))
    assert result.status == 1 and "No space left" in result.stderr


def test_a_cut_trace_reads_with_a_warning(memtick, two_writers):
    whole = memtick.accesses()
    os.truncate("trace.mtk", os.path.getsize("trace.mtk") - 100)
    assert "cut short" in memtick("info", "trace.mtk").stderr
    assert not memtick.info()["complete"]
    assert memtick.accesses() == whole[: len(memtick.accesses())]


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "is empty"),
        (b"\x89MEMT", "cut short"),
        (b"\x89MEMTICK\n\x1a\n\1\0\0\0\0", "copied as text"),
        (b"\x89MEMTICK\r\n\x1a\n\x63\0\0\0", "version 99"),
        (b"\x7fELF", "is a program"),
        (b"\x1f\x8b\x08", "is compressed"),
        (b"Dear diary,\n", "not a memtick trace"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_no_output(memtick, contents, cause):
    Path("bad").write_bytes(contents)
    for command in (["info", "--json=out"], ["dump"], ["export", "--format=dinero", "-o", "out"]):
        result = memtick(*command, "bad", status=1)
        assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "option", ["--addr=5", "--addr=9-1", "--addr=g-h", "--tid=0", "--time=3", "--format=xml"]
)
def test_a_bad_option_is_named(memtick, option):
    assert option.split("=")[0] in memtick("dump", option, "absent", status=2).stderr


def test_a_large_old_trace_is_replaced_with_its_mode_and_links(memtick, tiny):
    for has_link in (False, True):
        Path("trace.mtk").write_bytes(bytes(2 << 20))
        os.chmod("trace.mtk", 0o660)
        if has_link:
            os.link("trace.mtk", "link.mtk")
        memtick.record(tiny, status=5)
        assert os.stat("trace.mtk").st_mode & 0o777 == 0o660
        assert memtick.info("link.mtk" if has_link else "trace.mtk")["complete"]


@pytest.mark.parametrize("name", ["version-1.mtk", "version-1-zstd.mtk", "version-2.mtk"])
def test_stored_traces_of_every_version_still_read(memtick, name):
    info = memtick.info(FIXTURES / name)
    assert (info["complete"], info["processes"], info["threads"], info["blocks_translated"]) == (
        True,
        2,
        2,
        7,
    )
    assert [module["path"] for module in info["modules"]] == ["/lib/demo.so"]
    assert [gap["reason"] for gap in info["gaps"]] == ["a child could not be followed"]
    assert info["syscalls"] == {"getpid": 1}
    walk = memtick.accesses("--addr=100000-200000", trace=FIXTURES / name)
    assert [int(row["addr"], 16) for row in walk] == list(range(0x100000, 0x100000 + 8 * 4000, 8))
    listing = memtick("dump", "--format=csv", "--instructions", "--tsc=-1000", FIXTURES / name).stdout
    assert listing == (FIXTURES / "stored-run.csv").read_text()
