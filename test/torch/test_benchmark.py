"""Keeps `./dev bench` working. It asserts no speed."""

import json
import subprocess
import sys

from harness import ROOT


def test_the_comparison_runs_and_checks_the_losses(tmp_path):
    figures = tmp_path / "figures.json"
    command = [sys.executable, ROOT / "tools/bench/compare.py", "mlp", "-c", "eager,dtc"]
    options = ["--rounds", "1", "--seconds", "0.05", "--profile", "--json", figures]
    result = subprocess.run(
        [*command, *options, "--at-least", "1e6"], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 1, result.stderr
    assert "FAILED" not in result.stdout
    report = json.loads(figures.read_text())
    eager, dtc = report["workloads"]["mlp"]["contenders"]
    assert dtc["loss_error"] < 1e-5
    assert 0 < dtc["gemm_share"] < 1
    assert dtc["ratio"] == eager["step_ms"] / dtc["step_ms"]
