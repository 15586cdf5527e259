"""memtick sim: threads and processes that share lines, and the walk-through that fixes such a bug."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import MEMTICK, PROGRAMS, ROOT, compile_program, run

N = 200_000
ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
SOURCE = PROGRAMS / "sim/two_workers.c"


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    return compile_program(SOURCE, tmp_path_factory.mktemp("workers") / "two_workers")


def worker_misses(results):
    return sorted(thread["true_sharing"] + thread["false_sharing"] for thread in results["threads"])[-2:]


@pytest.mark.parametrize("prefix", [[], ONE_CPU], ids=["free", "pinned"])
@pytest.mark.parametrize("what, when", [("same", "together"), ("atomic", "together"), ("same", "barrier")])
def test_threads_that_could_overlap_do(memtick, workers, prefix, what, when):
    results = memtick.json("sim", "--", workers, what, when, N, prefix=prefix)
    assert all(0.9 * N <= misses <= 2.01 * N for misses in worker_misses(results))
    assert results["sharing"][0]["kind"] == "true"
    assert results["sharing"][0]["misses_if_padded"] >= 1.8 * N


@pytest.mark.parametrize("prefix", [[], ONE_CPU], ids=["free", "pinned"])
@pytest.mark.parametrize("what, when", [("same", "join"), ("same", "pipe"), ("apart", "together")])
def test_threads_that_take_turns_or_keep_apart_do_not_contend(memtick, workers, prefix, what, when):
    assert memtick.json("sim", "--", workers, what, when, N, prefix=prefix)["coherence_misses"] < 100


@pytest.mark.unsanitized
def test_a_trace_from_one_cpu_has_both_orders(memtick, workers):
    memtick.record(workers, "fields", "together", 5 * N, prefix=ONE_CPU)
    parallel = memtick.json("sim", "trace.mtk")
    assert min(worker_misses(parallel)) >= 4.5 * N
    assert memtick.json("sim", "trace.mtk") == parallel
    assert memtick.json("sim", "--order=observed", "trace.mtk")["coherence_misses"] < N / 10
    assert memtick.json("sim", "-cores", "1", "trace.mtk")["coherence_misses"] == 0


@pytest.mark.parametrize(
    "what, name, parts",
    [
        ("fields", "stats", {"stats.hits": [[0, 7]], "stats.misses": [[8, 15]]}),
        ("elements", "slots", {"slots[3]": [[24, 31]], "slots[5]": [[40, 47]]}),
    ],
)
def test_false_sharing_names_threads_bytes_and_lines(memtick, workers, what, name, parts):
    results = memtick.json("sim", f"--what-if-padded={name}", "--", workers, what, "together", N)
    finding = results["sharing"][0]
    assert (finding["kind"], finding["object"]) == ("false", name)
    assert {use["part"]: use["bytes_written"] for use in finding["uses"]} == parts
    assert len({use["tid"] for use in finding["uses"]}) == 2
    assert all("UPDATE" in SOURCE.read_text().splitlines()[use["line"] - 1] for use in finding["uses"])
    (padded,) = results["what_if_padded"]
    assert (padded["misses_before"], padded["misses_after"]) == (finding["coherence_misses"], 0)
    assert padded["coherence_misses"] < 100


def test_a_mutex_is_truly_shared(memtick, tmp_path):
    program = compile_program(PROGRAMS / "sim/locked.c", tmp_path / "locked")
    (finding,) = [line for line in memtick.json("sim", "--", program)["sharing"] if line["object"] == "guard"]
    assert finding["kind"] == "true" and "Padding will not help" in finding["remedy"]


def test_a_reused_address_is_not_blamed_on_its_next_owner(memtick, workers):
    results = memtick.json("sim", "--what-if-padded=make_old", "--", workers, "reused", "together", N)
    notable = [line["object"] for line in results["sharing"] if line["coherence_misses"] > 100]
    assert len(notable) == 1 and "make_old" in notable[0] and "make_new" not in notable[0]
    assert results["what_if_padded"][0]["misses_before"] >= 1.8 * N


def test_processes_share_only_their_shared_mappings(memtick, workers):
    shared = memtick.json("sim", "--", workers, "shared", "together", N)
    assert shared["sharing"][0]["kind"] == "false" and min(worker_misses(shared)) >= 0.9 * N
    assert memtick.json("sim", "--", workers, "private", "together", N)["coherence_misses"] == 0


def test_the_gate_and_the_summary(memtick, workers):
    gate = ["sim", "--fail-on-false-sharing=1000", "--", workers]
    summary = memtick(*gate, "fields", "together", N, status=3).stderr.splitlines()
    assert summary[3].startswith("False sharing") and len(summary) <= 40
    memtick(*gate, "same", "together", N)


@pytest.mark.unsanitized
def test_the_walk_through_works_as_written(memtick):
    example = shutil.copytree(ROOT / "examples/false-sharing", "example")
    Path("bin").mkdir()
    Path("bin/memtick").symlink_to(MEMTICK)
    environment = memtick.environment({"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"})
    steps = re.findall(r"```sh\n(.*?)```", Path(example, "README.md").read_text(), re.DOTALL)
    outputs = [run("bash", "-ec", step, cwd=example, env=environment) for step in steps]
    found, predicted, fixed, timed = (output.stdout + output.stderr for output in outputs)
    assert re.search(r"False sharing: [\d,]{9} misses on tallies", found)
    assert re.search(r"If tallies were padded: \d of", predicted)
    assert "False sharing" not in fixed
    assert timed.count("real") == 2


def test_a_window_keeps_threads_in_step(memtick, workers):
    # A thread that loses its CPU before its window opens counts as one that waited there.
    runs = [memtick.json("sim", "--only-in=update", "--", workers, "fields", "together", N) for _ in range(3)]
    for results in runs:
        assert results["partial"] and [row["function"] for row in results["functions"]] == ["update"]
    assert max(min(worker_misses(results)) for results in runs) >= 0.9 * N
