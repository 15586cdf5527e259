"""Each program of tests/programs/same behaves traced as it does natively."""

import pytest

from harness import run
from programs import EXIT_SKIP, build_variant, setting, variants


@pytest.mark.parametrize("source, kind", variants("same"))
def test_same(cold_memtick, source, kind):
    program = build_variant(source, kind)
    native = run(program, status=None, env=cold_memtick.environment())
    if native.status == EXIT_SKIP:
        pytest.skip("not permitted here")
    assert native.status == int(*setting(source, "status")), native.stderr

    # The first run finds the store empty, and the second full.
    for time in ["interpolated", "interpolated", *setting(source, "times")]:
        traced = cold_memtick.record(program, flags=[f"--time={time}"], status=native.status, timeout=30)
        assert traced.stdout == native.stdout
        info = cold_memtick.info()
        assert info["complete"] and info["reads"] > 0
