"""Holds GPU plans to NVIDIA's real cuDNN, which builds kernels without a GPU; see test/cudnn."""

import os
import subprocess

import pytest
from harness import ROOT
from simulator import SIMULATOR

WHEELS = ROOT / ".venv" / "cudnn" / "nvidia"
CHECKER = ROOT / "build" / "test" / "unit" / "bin" / "cudnn-check"
GPUS = ("sm_80", "sm_90", "sm_100")

needs_cudnn = pytest.mark.skipif(
    not (WHEELS.exists() and CHECKER.exists()),
    reason="it needs NVIDIA's headers, and the cuDNN that ./dev install-cudnn installs",
)


def kernels_of_cudnn(gpu, *plans):
    """Asserts that cuDNN accepts every graph, and gives the names of its compiled kernels."""
    # Only the driver comes from the simulator.
    folders = [WHEELS / "cudnn" / "lib", WHEELS / "cu13" / "lib", SIMULATOR]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}
    result = subprocess.run(
        [CHECKER, gpu, *plans], env=environment, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return [word for word in result.stdout.split() if word.startswith("cudnn_generated")]


def assert_on_tensor_cores(report, has_preconditioner=False):
    """Only what cuDNN has no input for may be slow, and a preconditioner's own f32 products."""
    expected = ["attention's dropout", "attention reads a number", "gradient of attention's bias"]
    expected += ["its operands are f32"] * has_preconditioner
    causes = [path["cause"] for path in report["slow_paths"]]
    assert [cause for cause in causes if not any(words in cause for words in expected)] == []
