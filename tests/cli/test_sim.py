"""memtick sim: counts, names, geometry and outputs, on one thread."""

import random
import re
from pathlib import Path

import pytest
from harness import FIXTURES, PROGRAMS, Memtick, compile_program, run

GEOMETRY = ["-L1I_size", "32K", "-L1I_assoc", "8", "-L1D_size", "32K", "-L1D_assoc", "8", "-line_size", "64"]
GEOMETRY += ["-L2_size", "512K", "-L2_assoc", "8", "-LL_size", "8M", "-LL_assoc", "16"]
TABLE_LINES, PASSES, TABLE_READS = 4096, 20, 20 * 32768


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return compile_program(PROGRAMS / "sim/sweep.c", tmp_path_factory.mktemp("sweep") / "sweep")


@pytest.fixture(scope="module")
def trace(sweep, shared_store):
    Memtick(shared_store).record(sweep, trace=sweep.with_suffix(".mtk"))
    return sweep.with_suffix(".mtk")


def row(results, table, **wanted):
    (found,) = [row for row in results[table] if wanted.items() <= row.items()]
    return found


def test_misses_go_to_their_data_function_and_line(memtick, sweep):
    results = memtick.json("sim", *GEOMETRY, "--", sweep)
    table = row(results, "objects", object="table")
    assert (table["misses"]["L1D"], table["misses"]["L2"]) == (PASSES * TABLE_LINES, TABLE_LINES)
    assert (table["kind"], table["cold"], table["fields"][0]["name"]) == ("global", TABLE_LINES, "table[0]")
    assert row(results, "objects", object="cleared")["misses"]["LL"] == 16384
    assert row(results, "functions", function="clear")["writes"] == 1 << 20
    source = (PROGRAMS / "sim/sweep.c").read_text().splitlines()
    worst = max(results["lines"], key=lambda line: line["misses"]["L1D"])
    assert "READ" in source[worst["line"] - 1]
    assert (worst["function"], worst["reads"]) == ("sweep", TABLE_READS)
    assert not list(Path().glob("*.mtk"))


def test_tables_add_up_to_the_trace(memtick, trace):
    results, info = memtick.json("sim", trace), memtick.info(trace)
    for table in ("functions", "threads"):
        for key in ("instructions", "reads", "writes"):
            assert sum(row[key] for row in results[table]) == results[key] == info[key]
        for level, counts in results["levels"].items():
            assert sum(row["misses"][level] for row in results[table]) == counts["misses"]
    assert sum(row["misses"]["L1D"] for row in results["objects"]) == results["levels"]["L1D"]["misses"]


def test_one_thread_has_one_order(memtick, trace):
    parallel, observed = (
        memtick.json("sim", f"--order={order}", trace) for order in ("parallel", "observed")
    )
    for key in ("levels", "tlbs", "objects", "functions"):
        assert parallel[key] == observed[key]


@pytest.mark.parametrize("mode, tolerance", [("exact", 0.002), ("sampled", 0.01)])
def test_the_curve_falls_where_the_table_fits(memtick, trace, mode, tolerance):
    results = memtick.json("sim", *GEOMETRY, f"--reuse={mode}", trace)
    curve = {point["size"]: point["miss_ratio"] for point in results["reuse"]["miss_ratio_curve"]}
    repeats = (PASSES - 1) * TABLE_LINES / (results["reads"] + results["writes"])
    assert curve[128 << 10] - curve[512 << 10] == pytest.approx(repeats, abs=tolerance)
    assert results["reuse"]["estimated"] == (mode == "sampled")
    assert ("(sampled)" in memtick("sim", f"--reuse={mode}", trace).stdout) == (mode == "sampled")


def test_several_geometries_share_a_run(memtick, trace):
    results = memtick.json("sim", *GEOMETRY, "--also=L1D_size=512K,L2_size=0", trace)
    alone = memtick.json("sim", *GEOMETRY, "--L1D_size=512k", "-L2_size", "0", trace)
    assert results["other_geometries"][0]["levels"] == alone["levels"]
    assert "L2" not in alone["levels"]
    assert alone["levels"]["L1D"]["misses"] < results["levels"]["L1D"]["misses"] - (PASSES - 2) * TABLE_LINES


def test_drcachesims_flags_and_files_are_taken(memtick, trace):
    flags = "-cores 3 -L1D_size 48K -L1D_assoc 12 -LL_size 60M -LL_assoc 15 -coherence -data_prefetcher none"
    geometry = memtick.json("sim", *flags.split(), "-TLB_L2_entries", "512", trace)["geometry"]
    assert (geometry["cores"], geometry["LL"]["size"], geometry["TLB_L2"]["entries"]) == (3, 60 << 20, 512)
    clean = FIXTURES / "two_cores.conf"
    Path("saved.conf").write_bytes(
        clean.read_bytes().upper().replace(b"48K", b"48kiB").replace(b"\n", b"\r\n")
    )
    results = memtick.json("sim", "-config_file", clean, trace)
    assert results == memtick.json("sim", "-config_file", "saved.conf", trace)
    assert (results["geometry"]["L2"]["replace_policy"], results["geometry"]["LL"]["inclusive"]) == (
        "FIFO",
        True,
    )
    assert row(results, "objects", object="table")["misses"]["L1D"] == PASSES * TABLE_LINES / 2


def test_the_default_geometry_is_this_machines(memtick, trace):
    size = Path("/sys/devices/system/cpu/cpu0/cache/index0/size")
    wanted = size.read_text().strip()[:-1] if size.exists() else "32"
    assert re.search(rf"^L1D +{wanted} KiB", memtick("sim", trace).stdout, re.MULTILINE)


def test_a_warm_up_is_not_counted(memtick, trace):
    results = memtick.json("sim", *GEOMETRY, "-warmup_refs", "1M", "-sim_refs", "1M", trace)
    assert results["partial"] and results["instructions"] + results["reads"] == pytest.approx(
        1 << 20, rel=0.05
    )
    assert results["levels"]["L1D"]["misses"] == pytest.approx(results["reads"] / 8, abs=2)
    assert results["levels"]["L2"]["misses"] == 0


@pytest.mark.parametrize(
    "flags, message",
    [
        ("-L1D_size 32K -L1D_assoc 7", "L1D_assoc 7"),
        ("-cores 0", "cores is 0"),
        ("--order=random", "parallel or observed"),
        ("-config_file missing.conf", "missing.conf: No such file"),
        ("-config_file /dev/zero", "larger than 1 MiB"),
        ("--also=colour=red", "no setting 'colour'"),
    ],
)
def test_bad_settings_are_refused_before_the_run(memtick, trace, flags, message):
    assert message in memtick("sim", *flags.split(), trace, status=2).stderr
    assert message in memtick("sim", *flags.split(), "--", "touch", "ran", status=125).stderr
    assert not Path("ran").exists()


def test_exit_codes_and_streams(memtick, sweep):
    result = memtick("sim", "--", sweep, "fail", status=7)
    assert result.stdout == "" and "table" in result.stderr
    memtick("sim", "--", "./absent", status=127)
    memtick("sim", "--json=kept.json", "absent.mtk", status=1)
    assert not Path("kept.json").exists()


def test_callgrind_annotate_reads_the_export(memtick, trace):
    memtick("export", "--format=callgrind", "-o", "profile", trace)
    listing = run("callgrind_annotate", "--show=Dr", "--sort=Dr", "profile")
    assert not listing.stderr
    assert re.search(rf"{memtick.info(trace)['reads']:,} .*PROGRAM TOTALS", listing.stdout)
    assert re.search(rf"{TABLE_READS:,} .*/\* READ \*/", listing.stdout)


SQL = (
    "CREATE TABLE t(a, b); WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x+1 FROM c WHERE x<20000)"
    " INSERT INTO t SELECT x*7919%100003, printf('row%08d', x*104729%100003) FROM c;"
    "CREATE INDEX i ON t(a); SELECT sum(a) FROM (SELECT a FROM t ORDER BY b LIMIT 20000);"
)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "program", [["gzip", "-kf", "text"], ["sqlite3", ":memory:", SQL]], ids=["gzip", "sqlite3"]
)
def test_misses_agree_with_cachegrind(memtick, program):
    dice = random.Random(1)
    words = ["".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 9))) for _ in range(5000)]
    Path("text").write_text(" ".join(dice.choices(words, k=100000)))
    caches = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64", "--cachegrind-out-file=peer"]
    peer = run("valgrind", "--tool=cachegrind", "--cache-sim=yes", *caches, *program).stderr
    wanted = int(re.search(r"D1 +misses: +([\d,]+)", peer)[1].replace(",", ""))
    # Each run has other addresses, which moves its conflict misses by a few percent.
    runs = [memtick.json("sim", *GEOMETRY, "-L2_size", "0", "--", *program) for _ in range(5)]
    assert pytest.approx(wanted, rel=0.03) in [results["levels"]["L1D"]["misses"] for results in runs]
