"""What `memtick rewrite` refuses and keeps, and how rewritten files behave."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import MEMTICK, PROGRAMS, finish, run, start, wait_until
from rewriting import readelf, rewrite, run_traced, steps, traced_steps

LIBRARY = ["-shared", "-fPIC"]
GZIP = "/usr/bin/gzip"
SYSTEM = Path("/usr/lib/x86_64-linux-gnu")


@pytest.fixture
def plain(build):
    return build("rewrite/program.c", PROGRAMS / "rewrite/library.c")


@pytest.fixture
def program(memtick, plain):
    rewrite(memtick, plain)
    return plain


@pytest.fixture
def libraries(memtick, build):
    paths = [build("rewrite/library.c", *LIBRARY, f'-DNAME="{name}"', name=f"{name}.so") for name in "ab"]
    for path in paths:
        rewrite(memtick, path)
    return paths


def life_of(name):
    return [f"{name}-constructor", f"{name}-work", f"{name}-destructor"]


def span_of(memtick, ending):
    records = memtick("dump", "--events", "--addr=0-1", "trace.mtk").stdout
    found = re.search(rf"load (\w+)-(\w+) .*{ending}$", records, re.MULTILINE)
    return range(int(found[1], 16), int(found[2], 16))


def count_only_from(memtick, ending):
    span, pcs = span_of(memtick, ending), [int(row["pc"], 16) for row in memtick.accesses()]
    assert all(pc in span for pc in pcs)
    return len(pcs)


@pytest.mark.parametrize(
    "ending, status",
    [("_exit", 3), ("exec", 4), ("again", 0), ("crash", -signal.SIGSEGV), ("kill", -signal.SIGKILL)],
)
def test_any_ending_leaves_a_whole_trace(memtick, program, ending, status):
    """With no pipe for stderr, nothing but the program is waited for."""
    with open("stderr", "w") as stderr:
        result = run_traced(memtick, program, ending, status=status, stderr=stderr)
    info = memtick.info()
    assert info["complete"] and info["processes"] == 1
    assert traced_steps(memtick, result) == steps(result)


def test_the_trace_waits_for_a_child_that_outlives_the_program(memtick, program):
    result = run_traced(memtick, program, "daemon")
    assert "daemon" in traced_steps(memtick, result) and memtick.info()["processes"] == 2


def test_rewritten_libraries_share_one_trace_through_dlclose(memtick, build, libraries):
    result = run_traced(memtick, build("rewrite/loader.c"), *libraries)
    assert traced_steps(memtick, result) == life_of("a") + life_of("b")
    assert memtick.info()["complete"] and [path.name for path in Path().glob("*.mtk*")] == ["trace.mtk"]


def test_a_library_can_log_other_modules_too(memtick, build):
    library = build("rewrite/library.c", *LIBRARY)
    rewrite(memtick, library, "--module=loader")
    result = run_traced(memtick, build("rewrite/loader.c"), library)
    assert traced_steps(memtick, result) == life_of("library") + ["loader"]


def test_earlier_threads_are_named_and_keep_working(memtick, build, libraries):
    result = run_traced(memtick, build("rewrite/threads.c"), *libraries)
    early = re.search(r"early thread (\d+)", result.stderr)[1]
    assert f"thread {early} was running before" in result.stderr and result.stderr.count("memtick:") == 1
    assert f"thread {early} was running before" in memtick("info", "trace.mtk").stdout
    assert set(traced_steps(memtick, result)) == set(steps(result)) - {"b-constructor"}


def test_under_record_a_rewritten_file_starts_nothing(memtick, program):
    result = memtick.record(program)
    assert traced_steps(memtick, result) == steps(result) and result.stderr == ""
    assert not list(Path().glob("memtick-*.mtk"))


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind, afterwards", [("-static", "strip"), ("-static-pie", "true")])
def test_the_image_is_carried_in_the_file(cold_memtick, build, kind, afterwards):
    program = build("rewrite/program.c", PROGRAMS / "rewrite/library.c", kind)
    original = rewrite(cold_memtick, program)
    run(afterwards, program)
    run_traced(cold_memtick, program)
    carried = cold_memtick.info()["blocks_translated"]
    cold_memtick.record(original)
    assert carried * 4 < cold_memtick.info()["blocks_translated"]


@pytest.mark.unsanitized
def test_a_second_run_reuses_the_images_of_libraries(cold_memtick, program):
    for _ in range(2):
        run_traced(cold_memtick, program)
    assert cold_memtick.info()["blocks_translated"] < 20


@pytest.mark.unsanitized
def test_large_libraries_that_are_already_loaded_get_images(memtick, libraries):
    result = run_traced(memtick, "clang", "--version", env={"LD_PRELOAD": str(libraries[0])})
    assert "clang version" in result.stdout and result.stderr == ""


def test_many_small_libraries_that_are_already_loaded_get_images(memtick, build_text, libraries):
    """They lie so close together that at any one distance their images would overlap."""
    tiny = build_text("void tiny(void) {}", *LIBRARY, "-nostdlib", "-Wl,-z,noseparate-code", name="tiny")
    copies = [shutil.copy(tiny, f"./tiny{number}.so") for number in range(250)]
    result = run_traced(memtick, "/bin/true", env={"LD_PRELOAD": " ".join([*copies, str(libraries[0])])})
    assert steps(result) == ["a-constructor", "a-destructor"] and result.stderr == ""


def test_the_trace_is_named_by_the_process_id(memtick, program):
    for pattern, name in ("", "memtick-{0}.mtk"), ("%p-%p.mtk", "{0}-{0}.mtk"):
        process = start([program], env=memtick.environment({"MEMTICK_OUTPUT": pattern}))
        finish(process)
        assert memtick.info(name.format(process.pid))["complete"]


def test_two_processes_do_not_write_one_trace(memtick):
    memtick("rewrite", "/usr/bin/cat", "-o", "cat")
    first = start(["./cat"], fed=True, env=memtick.environment({"MEMTICK_OUTPUT": "trace.mtk"}))
    wait_until(lambda: Path("trace.mtk").exists() and Path("trace.mtk").stat().st_size)
    second = run_traced(memtick, "./cat")
    finish(first)
    assert "untraced" not in second.stderr
    assert memtick.info(re.search(r"this one writes (\S+);", second.stderr)[1])["complete"]
    assert memtick.info()["complete"]


@pytest.mark.parametrize(
    "variable, value, cause",
    [
        ("MEMTICK_COMMAND", "/nowhere/memtick", "cannot start /nowhere/memtick"),
        ("MEMTICK_OUTPUT", "missing/trace.mtk", "missing/trace.mtk"),
        ("MEMTICK_STORE", "/dev/null/store", "/dev/null/store"),
    ],
)
def test_without_a_host_the_program_runs_after_one_warning(memtick, build, libraries, variable, value, cause):
    result = run_traced(memtick, build("rewrite/loader.c"), *libraries, env={variable: value})
    assert steps(result) == life_of("a") + life_of("b") + ["loader"]
    (warning,) = result.stderr.splitlines()
    assert cause in warning and warning.endswith("the program runs untraced")
    assert not Path("trace.mtk").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_privileged_process_starts_nothing(memtick, program):
    os.chown(program, 0, 1)
    program.chmod(0o2755)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("setgid has no effect here")
    assert "changed its privileges" in run_traced(memtick, program).stderr
    assert not Path("trace.mtk").exists()


def test_it_can_be_turned_off(memtick, program):
    assert run_traced(memtick, program, env={"MEMTICK_OFF": "1"}).stderr == ""
    assert not Path("trace.mtk").exists()


def test_it_works_with_the_standard_descriptors_closed(memtick, program):
    run_traced(memtick, "sh", "-c", f"exec {program} <&- >&- 2>&-")
    assert memtick.info()["complete"]


def results_of(memtick, *command):
    result = run_traced(memtick, *command, env={"MEMTICK_OUTPUT": "out.json"})
    return json.loads(Path("out.json").read_text()), result.stderr


@pytest.fixture(params=["program", "static", "library"])
def mistakes(request, build):
    """The file to rewrite, and the command that runs it."""
    flags = {"program": [], "static": ["-static"], "library": LIBRARY}[request.param]
    path = build("rewrite/mistakes.c", "-O1", *flags)
    return path, [build("rewrite/loader.c"), path] if request.param == "library" else [path]


def test_the_check_tool(memtick, mistakes):
    rewrite(memtick, mistakes[0], "--tool=check", "--", "--leak-check=full")
    errors = results_of(memtick, *mistakes[1])[0]["errors"]
    assert [error["kind"] for error in errors] == ["invalid-write", "leak"]
    assert errors[0]["stack"][0]["function"] == "overflow"


def test_errors_set_the_exit_code(memtick, mistakes):
    rewrite(memtick, mistakes[0], "--tool=check", "--", "--error-exitcode=9")
    run_traced(memtick, *mistakes[1], status=9)


def test_false_sharing_sets_the_exit_code(memtick, build):
    program = build("sim/two_workers.c")
    rewrite(memtick, program, "--tool=sim", "--", "--fail-on-false-sharing=10")
    run_traced(memtick, program, "fields", "together", 200000, status=3)


def test_overlaps_are_found_in_calls_that_were_bound_before_the_hook(memtick, build_text):
    code = """
        #include <string.h>
        char text[100];
        volatile int size = 50;
        int main(void) { memmove(text, text + 2, size); memcpy(text, text + 1, size); }"""
    program = build_text(code, "-fno-builtin", "-Wl,-z,now")
    rewrite(memtick, program, "--tool=check")
    (error,) = results_of(memtick, program)[0]["errors"]
    assert (error["kind"], error["stack"][0]["function"]) == ("overlap", "memcpy")


def test_the_heap_tool(memtick, mistakes):
    rewrite(memtick, mistakes[0], "--tool=heap")
    sites = results_of(memtick, *mistakes[1])[0]["sites"]
    assert [site["leaked_bytes"] for site in sites if site["function"] == "leak"] == [1234]


def test_the_sim_tool_takes_its_options(memtick, plain):
    rewrite(memtick, plain, "--tool=sim", "--", "-L2_size", "0")
    results, summary = results_of(memtick, plain)
    assert results["writes"] > 0 and "L2" not in results["levels"] and "L1D" in summary


@pytest.mark.unsanitized
def test_sqlite_under_the_unmodified_shell(memtick):
    original = (SYSTEM / "libsqlite3.so.0").resolve()
    memtick("rewrite", original, "-o", "libsqlite3.so.0")
    assert readelf("libsqlite3.so.0", "-d").count("soname: [libsqlite3.so.0]") == 1
    result = run_traced(memtick, "sqlite3", ":memory:", "select 6 * 7", env={"LD_LIBRARY_PATH": "."})
    assert (result.stdout, result.stderr) == ("42\n", "")
    assert count_only_from(memtick, "/libsqlite3.so.0") > 10000
    assert "sqlite3VdbeExec" in memtick("dump", "trace.mtk").stdout


def test_a_python_extension_module(memtick):
    original = next(Path("/usr/lib/python3.11/lib-dynload").glob("_json.*"))
    memtick("rewrite", original, "-o", original.name)
    code = "import _json; print(_json.__file__, _json.scanstring('abc\"', 0))"
    result = run_traced(memtick, "python3", "-S", "-c", code)
    assert (result.stdout, result.stderr) == (f"{Path(original.name).resolve()} ('abc', 4)\n", "")
    assert count_only_from(memtick, original.name) > 20


@pytest.mark.unsanitized
def test_the_hosts_own_libraries_can_be_rewritten(memtick):
    memtick("rewrite", SYSTEM / "libc.so.6", "-o", "libc.so.6")
    assert readelf("libc.so.6", "-V") == readelf(SYSTEM / "libc.so.6", "-V")
    result = run_traced(memtick, "/usr/bin/echo", "hello", env={"LD_LIBRARY_PATH": "."})
    assert (result.stdout, result.stderr) == ("hello\n", "") and memtick.info()["writes"] > 0


def own_accesses(memtick):
    """Those that gzip's code made: where in it, and where in its static data."""
    base = span_of(memtick, "/gzip").start
    last = re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+)", readelf(GZIP, "-l"))[-1]
    own = range(int(last[0], 16) + int(last[1], 16))
    rows = (line.split(",") for line in memtick("dump", "--format=memtrace", "trace.mtk").stdout.splitlines())
    offsets = ((int(row[0], 16) - base, row[1], row[2], int(row[3], 16) - base) for row in rows)
    return [(pc, kind, size, data if data in own else None) for pc, kind, size, data in offsets if pc in own]


@pytest.mark.unsanitized
def test_gzip_makes_the_same_accesses_as_under_record(memtick):
    Path("text").write_bytes((PROGRAMS / "check.h").read_bytes())
    shutil.copy(GZIP, "gzip")
    expected = memtick.record("./gzip", "-c", "text").stdout, own_accesses(memtick)
    rewrite(memtick, "gzip")
    assert len(expected[1]) > 50000
    assert (run_traced(memtick, "./gzip", "-c", "text").stdout, own_accesses(memtick)) == expected


def test_the_mode_and_the_symbols_are_kept(memtick, plain):
    plain.chmod(0o750)
    before = plain.read_bytes()
    memtick("rewrite", plain, "-o", "copy")
    assert plain.read_bytes() == before and Path("copy").stat().st_mode == plain.stat().st_mode
    session = run("gdb", "-nx", "-batch", "-ex=break work", "-ex=run", "-ex=bt", "copy",
                  env=memtick.environment({"MEMTICK_OFF": "1"}))
    assert re.search(r"#0 +work .*library.c:\d+\n#1 .* main .*program.c:\d+", session.stdout)


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
def test_the_output_can_be_stripped(memtick, build, kind):
    program = build("rewrite/program.c", PROGRAMS / "rewrite/library.c", kind)
    rewrite(memtick, program)
    assert run("strip", program).stderr == ""
    result = run_traced(memtick, program)
    assert traced_steps(memtick, result) == steps(result) and "main" in steps(result)


def test_what_cannot_be_rewritten_is_refused(memtick, program, build):
    Path("script").write_text("#!/bin/sh\n")
    Path("cut").write_bytes(Path(GZIP).read_bytes()[:5000])
    Path("headless").write_bytes(Path(GZIP).read_bytes()[:-100])
    Path(shutil.copy("/usr/bin/true", "setuid")).chmod(0o4755)
    Path("out").write_text("kept")
    for path, reason in [
        (program, "rewritten already"),
        ("missing", "No such file"),
        (".", "not a regular file"),
        ("script", "not an ELF file"),
        ("cut", "truncated"),
        ("headless", "damaged section headers"),
        (build("rewrite/library.c", "-c"), "object file"),
        ("setuid", "setuid"),
        (SYSTEM / "ld-linux-x86-64.so.2", "dynamic loader"),
    ]:
        (line,) = memtick("rewrite", path, "-o", "out", status=1).stderr.splitlines()
        assert reason in line and Path("out").read_text() == "kept"


def test_the_input_is_never_the_output(memtick, plain):
    Path("link").symlink_to(plain)
    assert "would replace the input" in memtick("rewrite", plain, "-o", "link", status=2).stderr


def test_a_failed_write_leaves_nothing(memtick):
    Path("folder").mkdir()
    limit = Path(GZIP).stat().st_size * 3 // 2
    result = run("prlimit", f"--fsize={limit}", MEMTICK, "rewrite", GZIP, "-o", "folder/gzip", status=1)
    assert "File too large" in result.stderr and not list(Path("folder").iterdir())
