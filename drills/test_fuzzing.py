"""Fuzzes each parser for FUZZ_SECONDS of processor time. With -s it prints the counts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from drills.fuzzing import seeds
from drills.fuzzing.tokens import TOKENS

pytest.importorskip("atheris", reason="it is in the drills extra, for Linux only")

SECONDS = float(os.environ.get("FUZZ_SECONDS", "20"))
SHARES = {"mutate": 0.75, "stretch": 0.25}
MOST_MEGABYTES = 512
TARGETS = [
    "mbox",
    "authentication_results",
    "links",
    "bounces",
    "directory_csv",
    "purview_csv",
    "whole_message",
]


def run(mode, target, folder):
    """Its counts, and libFuzzer's log."""
    done = subprocess.run(
        [sys.executable, "-m", "drills.fuzzing.run", mode, target, str(SECONDS * SHARES[mode])],
        cwd=folder,
        env={"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / f"{mode}.json").read_text()), done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_crashes_a_parser_or_costs_too_much(target, tmp_path):
    (tmp_path / "corpus").mkdir()
    for number, seed in enumerate(getattr(seeds, target)()):
        (tmp_path / "corpus" / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in token) for token in TOKENS)
    (tmp_path / "tokens").write_text("".join(f'"{token}"\n' for token in escaped))

    mutated, log = run("mutate", target, tmp_path)
    stretched, _ = run("stretch", target, tmp_path)
    branches = [int(count) for count in re.findall(r" cov: (\d+)", log)]
    print(f"\n{target}: mutated {mutated}, stretched {stretched}, branches {branches[-1:]}")

    assert sorted(map(str, (tmp_path / "faults").iterdir())) == []
    assert max(mutated["peak_mb"], stretched["peak_mb"]) < MOST_MEGABYTES
    assert "NEW" in log, "No mutation reached new code: is ours instrumented?"
