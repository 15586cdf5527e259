"""Each program of tests/programs/same behaves rewritten as it does natively."""

import pytest
from harness import run
from programs import EXIT_SKIP, build_variant, variants
from rewriting import rewrite, run_traced


@pytest.mark.parametrize("source, kind", variants("same"))
def test_same_when_rewritten(memtick, source, kind):
    program = build_variant(source, kind)
    native = run(program, status=None, env=memtick.environment({"MEMTICK_OUTPUT": "trace.mtk"}))
    if native.status == EXIT_SKIP:
        pytest.skip("not permitted here")
    rewrite(memtick, program)
    assert run_traced(memtick, program, status=native.status, timeout=30).stdout == native.stdout
    assert memtick.info()["complete"]
