"""Each hook of a rewritten file is checked twice: in the file's tables, and in the trace of a run."""

import re
import struct
from pathlib import Path

import pytest
from harness import PROGRAMS, run
from rewriting import (
    branch_targets,
    complaints,
    dynamic,
    first_of_array,
    readelf,
    rewrite,
    run_traced,
    slot,
    steps,
    symbol,
    traced_steps,
)

LIBRARY = ["-shared", "-fPIC"]
NO_FUNCTIONS = "-Wl,-init=none,-fini=none"  # no DT_INIT or DT_FINI
PACKED = "-Wl,-z,pack-relative-relocs"
WITH_LIBRARY = ["-rdynamic", "-L.", "-lmarks", "-Wl,-rpath,$ORIGIN"]
LINKERS = [f"-fuse-ld={name}" for name in ("bfd", "gold", "lld", "mold")]
OWN_STEPS = ["library-constructor", "library-work", "library-destructor"]


@pytest.fixture
def library(build):
    return lambda *flags: build("rewrite/library.c", *LIBRARY, *flags, name="libmarks.so")


def finalisations(memtick):
    return memtick("dump", "--events", "trace.mtk").stdout.count("has run its destructors")


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "flags",
    [[linker, kind] for linker in LINKERS for kind in ("-pie", "-no-pie")]
    + [["-s"], [PACKED], ["-Wl,-z,noseparate-code,-z,now"]],
    ids=" ".join,
)
def test_a_program_is_traced_from_before_its_libraries_constructors(memtick, build, library, flags):
    library()
    program = build("rewrite/program.c", *flags, *WITH_LIBRARY)
    original = rewrite(memtick, program)
    assert first_of_array(program, "PREINIT_ARRAY")[0] == symbol(program, "memtick_init")
    assert int(dynamic(program)["FINI"], 16) == symbol(program, "memtick_fini")
    assert branch_targets(program, "memtick_fini") == [int(dynamic(original)["FINI"], 16)]
    assert complaints(program) == complaints(original)
    result = run_traced(memtick, program)
    assert steps(result)[:3] == ["library-constructor", "call-back", "constructor"]
    assert traced_steps(memtick, result) == steps(result) == steps(run(original))
    assert result.stderr == ""


@pytest.mark.parametrize("flags, filling", [([], "addend"), ([PACKED], "packed"), (["-no-pie"], "absolute")])
def test_a_programs_own_arrays_are_hooked_however_they_are_filled(memtick, build, library, flags, filling):
    library()
    program = build("rewrite/program.c", "-DPREINIT", NO_FUNCTIONS, *flags, *WITH_LIBRARY)
    original = rewrite(memtick, program)
    assert dynamic(program) == dynamic(original) and "FINI" not in dynamic(program)
    for tag, hook in ("PREINIT_ARRAY", "memtick_init"), ("FINI_ARRAY", "memtick_fini"):
        assert first_of_array(program, tag) == (symbol(program, hook), filling)
        assert branch_targets(program, hook)[-1] == first_of_array(original, tag)[0]
    result = run_traced(memtick, program)
    assert steps(result)[0] == "preinit"
    assert traced_steps(memtick, result) == steps(result) == steps(run(original))
    assert finalisations(memtick) == 1


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "flags",
    [["-static", linker] for linker in LINKERS]
    + [["-static", "-s"], ["-static-pie"], ["-static-pie", PACKED], ["-static-pie", "-fuse-ld=lld"]],
    ids=" ".join,
)
def test_a_static_program_is_traced_from_its_entry_point(memtick, build, flags):
    program = build("rewrite/program.c", PROGRAMS / "rewrite/library.c", "-DPREINIT", *flags)
    original = rewrite(memtick, program)
    entry, old_entry = (struct.unpack_from("<Q", path.read_bytes(), 24)[0] for path in (program, original))
    assert entry == symbol(program, "memtick_init")
    assert branch_targets(program, "memtick_init")[-1] == old_entry
    array = int(re.search(r"FINI_ARRAY +(\w+)", readelf(program, "-S"))[1], 16)
    assert slot(program, array)[0] == symbol(program, "memtick_fini")
    assert complaints(program) == complaints(original)
    result = run_traced(memtick, program)
    assert traced_steps(memtick, result) == steps(result) == steps(run(original))
    assert result.stderr == ""


@pytest.mark.unsanitized
@pytest.mark.parametrize("flags", [[linker] for linker in LINKERS] + [["-s"], [PACKED]], ids=" ".join)
def test_a_library_is_hooked_through_its_init_and_fini(memtick, build, library, flags):
    path = library(*flags)
    program = build("rewrite/program.c", *WITH_LIBRARY)
    original = rewrite(memtick, path)
    for tag, hook in ("INIT", "memtick_init"), ("FINI", "memtick_fini"):
        assert int(dynamic(path)[tag], 16) == symbol(path, hook)
        assert branch_targets(path, hook)[-1] == int(dynamic(original)[tag], 16)
    assert complaints(path) == complaints(original)
    result = run_traced(memtick, program)
    assert traced_steps(memtick, result) == OWN_STEPS and result.stderr == ""


@pytest.mark.parametrize("flags, filling", [([], "addend"), ([PACKED], "packed")])
def test_a_library_without_those_is_hooked_through_its_arrays(memtick, build, library, flags, filling):
    path = library("-nostartfiles", *flags)
    original = rewrite(memtick, path)
    assert dynamic(path) == dynamic(original) and "INIT" not in dynamic(path)
    assert first_of_array(path, "INIT_ARRAY") == (symbol(path, "memtick_init"), filling)
    assert first_of_array(path, "FINI_ARRAY") == (symbol(path, "memtick_fini"), filling)
    assert branch_targets(path, "memtick_fini") == [symbol(path, "destruct")]
    result = run_traced(memtick, build("rewrite/loader.c"), path)
    assert traced_steps(memtick, result) == OWN_STEPS
    lines = memtick("dump", "--events", "trace.mtk").stdout.splitlines()
    last_own = max(i for i, line in enumerate(lines) if "library.c" in line)
    assert sum("has run its destructors" in line for line in lines[last_own:]) == 1


@pytest.mark.parametrize("linker", ["-fuse-ld=bfd", "-fuse-ld=lld"])  # with and without spare dynamic entries
@pytest.mark.parametrize("form, expected", [("-DBARE", ["library-work"]), ("-DLINKAGE=", OWN_STEPS)])
def test_a_library_with_no_slot_of_its_own_gets_entries(memtick, build, library, linker, form, expected):
    path = library("-nostartfiles", form, linker)
    original = rewrite(memtick, path)
    assert not {"INIT", "FINI"} & set(dynamic(original))
    assert int(dynamic(path)["INIT"], 16) == symbol(path, "memtick_init")
    assert int(dynamic(path)["FINI"], 16) == symbol(path, "memtick_fini")
    assert complaints(path) == complaints(original)
    assert traced_steps(memtick, run_traced(memtick, build("rewrite/loader.c"), path)) == expected
    assert finalisations(memtick) == 1


def test_a_program_without_section_headers(memtick, build, library):
    library()
    program = build("rewrite/program.c", *WITH_LIBRARY)
    run("llvm-objcopy", "--strip-sections", program)
    original = rewrite(memtick, program)
    assert complaints(program) == complaints(original)
    result = run_traced(memtick, program)
    assert traced_steps(memtick, result) == steps(result) == steps(run(original))


def test_a_program_with_a_large_bss_stays_small(memtick, build_text):
    program = build_text("char big[500 << 20]; int main(int n) { return ++big[n << 28] - 1; }")
    rewrite(memtick, program)
    assert Path(program).stat().st_size < 1 << 20
    assert run_traced(memtick, program).stderr == "" and memtick.info()["complete"]
