"""NVIDIA's assembler takes every kernel that ships, and keeps its values in registers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MODELS, ROOT

TOOLKIT = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
PTXAS = shutil.which("ptxas", path=TOOLKIT / "bin")
# A small recipe has the kernels of its full-size one, and is meant for the CPU.
SHIPPED = {*MODELS.glob("recipes/*.toml")} - {*MODELS.glob("recipes/*-small.toml")}
BUNDLED = ROOT / "tools" / "gpu-check" / "recipes"
RECIPES = sorted({*SHIPPED, *BUNDLED.glob("**/*.toml")} - {*BUNDLED.glob("small/*")})


pytestmark = pytest.mark.skipif(
    not PTXAS, reason=f"there is no ptxas in {TOOLKIT}/bin; set CUDA_HOME"
)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_no_kernel_spills(project, recipe, architecture):
    check_kernels(project, recipe, architecture)


@pytest.mark.parametrize(("precision", "architecture"), [("bf16", "sm_80"), ("f16", "sm_90")])
def test_no_16_bit_kernel_spills(project, precision, architecture):
    recipe = MODELS / "recipes" / "demo.toml"
    check_kernels(project, recipe, architecture, "--set", f"train.precision={precision}")


def check_kernels(project, recipe, architecture, *settings):
    flags = ["--target", f"cuda:{architecture}", "--emit", "codegen", *settings]
    code = project.run("dtc", "compile", recipe, *flags).stdout
    ptx = "\n".join(re.findall(r"^// (.*)", code, re.MULTILINE))
    path = project.write("kernels.ptx", ptx)

    command = [PTXAS, "-v", f"-arch={architecture}", path, "-o", path.with_suffix(".cubin")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    spilled = dict(re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", result.stderr))
    entries = re.findall(r"\.entry (\w+)", ptx)
    assert entries
    assert spilled == dict.fromkeys(entries, "0")
