"""The check that holds the source to its layers."""

from pathlib import Path

import pytest

from harness import ROOT, run

SOUND = {"low/a.h": "", "low/inner/b.h": "low/a.h", "high/c.c": "low/inner/b.h", "high/c.h": ""}


@pytest.mark.parametrize(
    "changes, said",
    [
        ({}, ""),
        ({"low/inner/b.h": "high/c.h"}, "low/inner/b.h includes high/c.h"),
        ({"low/a.h": "low/inner/b.h"}, "headers include each other"),
        ({"arch/x/high/e.c": "high/c.h", "arch/x/f.c": "rax.h"}, ""),
        ({"arch/x/f.c": "high/c.h"}, "arch/x/f.c includes high/c.h"),
        ({"high/c.h": "rax.h"}, "high/c.h names rax"),
        ({"stray/d.c": ""}, "stray/d.c is in no layer"),
    ],
)
def test_a_fault_is_named(changes, said):
    Path("layers.md").write_text("## Layers\n\n| `low`, `arch` | |\n| `high`, `arch/*/high` | |\n")
    for name, included in (SOUND | changes).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f'#include "{included}"\n' if included else "")
    result = run("python3", ROOT / "scripts/check_layers.py", ".", "layers.md", status=1 if said else 0)
    assert said in result.stderr
