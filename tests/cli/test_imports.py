"""Other tools' text, as dump, info and sim read it."""

from pathlib import Path

import pytest
from harness import run

LACKEY = "I  00401000,3\n L 7ffc0010,16\nI  00401003,4\n M 00500008,4\n S 00500010,8\n"
DIN = "i 401000 3\nr 7ffc0010 10\ni 0x401003 4 a remark\nr 500008 4\nw 500008 4\nw 500010 8\n"
ROWS = ["0x401000,r,16,0x7ffc0010", "0x401003,r,4,0x500008", "0x401003,w,4,0x500008", "0x401003,w,8,0x500010"]
MEMTRACE = "Format: <instr address>,<(r)ead/(w)rite>,<data size>,<data address>\n" + "\n".join(ROWS) + "\n"
STAMPED = "".join(f"{row},{10 + i}\n" for i, row in enumerate(ROWS))
STAMPED_FIRST = "".join(f"{10 + i},{row}\n" for i, row in enumerate(ROWS))
CSV = "tsc,pid,tid,pc,kind,size,addr\n" + "".join(f"{10 + i},7,8,{row}\n" for i, row in enumerate(ROWS))
SAMPLES = dict(
    lackey=LACKEY, din=DIN, memtrace=MEMTRACE, stamped=STAMPED, stamped_first=STAMPED_FIRST, csv=CSV
)


def listed(memtick, path="text", **options):
    result = memtick("dump", "--format=memtrace", path, **options)
    assert result.stderr == ""
    return [line.rsplit(",", 1)[0] for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", SAMPLES)
def test_saved_in_any_usual_way(memtick, name):
    text = SAMPLES[name]
    for variant in (
        text,
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.upper(),
        text.replace(",", ";"),
        text.replace(",", "\t"),
        text.replace("\n", "\n\n,,,\n==12== Lackey speaks\n"),
        "\ufeff" + text.rstrip(),
        "Trace of the run, 3 May\n\n" + text,
    ):
        Path("text").write_bytes(variant.encode())
        assert listed(memtick) == ROWS, variant
    assert listed(memtick, "-", input=text) == ROWS


def test_columns_are_found_by_their_names(memtick):
    Path("text").write_text(',"addr","note",more,"Size","kind"\n0,"0x10","x, and y",,"4.0","W"\n')
    assert listed(memtick) == ["0x0,w,4,0x10"]


@pytest.mark.parametrize(
    "text, cause",
    [
        (LACKEY + "hello\n", "line 6: it names no kind"),
        (LACKEY.replace("\n", "\r\n") + " L 12zz,4\r\n", "line 6: the address"),
        (" L 12zz,4\n" + LACKEY, "line 1: the address"),
        (LACKEY + " L 1234", "line 6: a column is missing"),
        (LACKEY + " L 1234,0\n", "line 6: the size"),
        (LACKEY + " L 11112222333344445,1\n", "line 6: the address"),
        (CSV + "1.2E+15,7,8,0x1,r,1,0x1\n", "line 6: the time"),
        (CSV.replace("\n10,", "\nNaN,"), "line 2: the time"),
        ("kind,size,addr\nload,big,here\n", "line 2: it names no kind"),
        (CSV.replace("\n11,", "\n#N/A,"), "line 3: the time"),
        (LACKEY + "L" * 70000, "line 6: it is longer"),
        ("==12== Lackey speaks\n", "--trace-mem=yes"),
    ],
    ids=range(12),
)
def test_a_bad_line_is_named(memtick, text, cause):
    Path("text").write_bytes(text.encode())
    assert cause in memtick("info", "--json=out.json", "text", status=1).stderr
    assert not Path("out.json").exists()


def test_what_is_not_followed_is_said(memtick):
    Path("text").write_text(DIN + "v 500000 0\n")
    assert "invalidate" in memtick("info", "text").stderr
    Path("text").write_text(STAMPED + ROWS[0] + ",3\n")
    assert "earlier times" in memtick("info", "text").stderr
    assert memtick.info("text")["reads"] == 3


def test_a_folder_is_a_file_per_thread(memtick):
    Path("run").mkdir()
    for thread in (1, 2):
        rows = [f"0x1,w,1,{time:#x},{time}\n" for time in range(thread, 20001, 2)]
        Path(f"run/memtrace.demo.{thread}.log").write_text(MEMTRACE.splitlines(True)[0] + "".join(rows))
    Path("run/memtrace.demo.3.log").write_text(MEMTRACE.splitlines(True)[0])
    got = [(int(row["tid"]), int(row["addr"], 16)) for row in memtick.accesses(trace="run")]
    assert got == [(2 - time % 2, time) for time in range(1, 20001)]


def test_own_csv_reads_back_as_it_was(memtick, two_writers):
    text = memtick("dump", "--format=csv", "trace.mtk").stdout
    Path("text").write_text(text)
    again = memtick("dump", "--format=csv", "text")
    assert (sorted(again.stdout.splitlines()), again.stderr) == (sorted(text.splitlines()), "")
    assert memtick.info("text")["threads"] == 2


def test_real_lackey_output_reads_back_and_simulates(memtick):
    run("valgrind", "--tool=lackey", "--trace-mem=yes", "--log-file=text", "true")
    wanted = [line for line in Path("text").read_text().splitlines() if not line.startswith("==")]
    assert memtick("dump", "--format=lackey", "text").stdout.splitlines() == wanted
    assert memtick.json("sim", "text")["reads"] == sum(line[1] in "LM" for line in wanted)
