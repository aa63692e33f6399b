"""scripts/check-layers refuses an include from a wrong layer, and a cycle among modules."""

import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-layers"
SOUND = {
    "base/text.h": [],
    "kube/cache.h": ["base/text.h"],
    "kube/cache.c": ["kube/cache.h"],
    "kube/cluster.h": ["kube/cache.h"],
    "kube/election.c": ["kube/cluster.h"],
}


def check(folder, tree, *named):
    for name, includes in tree.items():
        file = folder / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f'#include "{header}"\n' for header in includes))
    command = [SCRIPT, *(f"src/{name}" for name in named or tree)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_includes_from_below_pass(tmp_path):
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_an_include_from_a_higher_layer_fails(tmp_path):
    result = check(tmp_path, SOUND | {"base/log.c": ["kube/cache.h"]})
    assert result.returncode == 1
    assert result.stdout == "src/base/log.c:1: base may not include from kube\n"


def test_a_cycle_fails_even_through_files_that_are_not_named(tmp_path):
    result = check(tmp_path, SOUND | {"kube/cache.c": ["kube/cluster.h"]}, "kube/cache.c")
    assert result.returncode == 1
    assert all(word in result.stderr for word in ["cycle", "src/kube/cache", "src/kube/cluster"])
    assert "election" not in result.stderr
