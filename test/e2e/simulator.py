"""Runs the commands on the simulated GPUs of test/cuda-sim."""

import contextlib
import json
from unittest import mock

import pytest
from harness import ENVIRONMENT, ROOT

SIMULATOR = ROOT / "build" / "cuda-sim"
CUDA = {"target": "cuda"}

needs_simulator = pytest.mark.skipif(
    not (SIMULATOR / "libcuda.so.1").exists(),
    reason="the CUDA simulator was not built, because NVIDIA's headers were not found",
)


@contextlib.contextmanager
def simulated(**variables):
    """Commands inside see the simulator's eight GPUs, and these environment variables."""
    defaults = {"LD_LIBRARY_PATH": SIMULATOR, "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}
    with mock.patch.dict(ENVIRONMENT, {k: str(v) for k, v in (defaults | variables).items()}):
        yield


@contextlib.contextmanager
def faulty_lapack(**variables):
    """The simulated cuSOLVER calls LAPACK too, so this reaches both targets."""
    folders = f"{ROOT / 'build' / 'faulty-lapack'}:{SIMULATOR}"
    settings = {f"LAPACK_{key}": str(value) for key, value in variables.items()}
    with simulated(LD_LIBRARY_PATH=folders), mock.patch.dict(ENVIRONMENT, settings):
        yield


class Report:
    """What the simulator saw in each process."""

    def __init__(self, project):
        self.path = project.fresh("report")
        self.path.mkdir()

    def totals(self):
        return [json.loads(file.read_text()) for file in self.path.glob("*.json")]

    def traces(self):
        """The calls of each process, by its id."""
        return {int(f.stem): f.read_text().splitlines() for f in self.path.glob("*.trace")}
