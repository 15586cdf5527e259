"""Programs that were written to test other parts run under check as they do natively, and draw no alarm."""

import json
from pathlib import Path

import pytest

import random_code
from harness import run
from programs import EXIT_SKIP, build_variant, variants

pytestmark = pytest.mark.unsanitized

# These fault or leak on purpose, or out of laziness.
ERRORS = {
    "invalid-read": "backtrace_in_handler bad_pointers blocked_faults fault_registers",
    "invalid-write": "bad_pointers fatal_signals fault_registers renewed_pages",
    "invalid-jump": "bad_targets renewed_pages",
    "leak": """same/exec_errors same/process_view same/self_exe same/signal_storm
        heap/coroutines heap/family heap/jit heap/operators heap/processes heap/stacks heap/usage""",
}
# docs/check.md lists these limits.
REFUSED = ["address_limit", "namespaces", "single_step"]
LEFT_OUT = ["address_space", "debugger", "flags_at_fault"]
WARNED_OF = ["dropped_privileges", "no_libc"]
ARGUMENTS = {"wander": ["4", "100"], "jit": ["map"]}


def check(memtick, *program, status=0):
    """The result, and the kinds of error."""
    result = memtick("check", "--log-file=log", "--json=out.json", *program, status=status, timeout=60)
    return result, {error["kind"] for error in json.loads(Path("out.json").read_text())["errors"]}


def first_builds(folder):
    return [each for each in variants(folder) if each.values[1] == "pie" and each.id not in LEFT_OUT]


@pytest.mark.parametrize("source, kind", first_builds("same") + first_builds("exact") + first_builds("heap"))
def test_program(memtick, source, kind):
    program = [build_variant(source, kind), *ARGUMENTS.get(source.stem, [])]
    native = run(*program, status=None, env=memtick.environment())
    if native.status == EXIT_SKIP:
        pytest.skip("not permitted here")
    if source.stem in REFUSED:
        assert "memtick: " in memtick("check", "-q", *program, status=125).stderr
        return
    checked, errors = check(memtick, *program, status=native.status)
    names = {source.stem, f"{source.parent.name}/{source.stem}"}
    assert errors == {error for error, programs in ERRORS.items() if names & set(programs.split())}
    assert checked.stderr == native.stderr or source.stem in WARNED_OF
    if source.parent.name == "same":
        assert checked.stdout == native.stdout
    else:  # these print addresses
        assert len(checked.stdout.splitlines()) == len(native.stdout.splitlines())


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_code(memtick, build, seed):
    Path("code.s").write_text(random_code.generate(seed))
    program = build("record/random_code.c", "code.s", *(["-no-pie"] if seed % 2 else []))
    native = run(program, status=None)
    if native.status == EXIT_SKIP:
        pytest.skip("no room for the arena")
    checked, errors = check(memtick, program)
    assert checked.stdout.split()[1] == native.stdout.split()[1]
    assert errors == {"invalid-write"}  # its probes, which fault at addresses 0 and 1
