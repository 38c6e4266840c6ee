"""The bundle of `./dev gpu-check`, moved to another folder and run on the simulator."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, read_safetensors, set_flags, write_safetensors

SOURCES = ROOT / "tools" / "gpu-check"
SIMULATOR = ROOT / "build" / "cuda-sim"
ONE_GPU = ("--gpus", "1", "--no-timing")

pytestmark = pytest.mark.skipif(
    not (SIMULATOR / "libcuda.so.1").exists(), reason="the build had no CUDA toolkit"
)


def make_bundle(out):
    command = [sys.executable, SOURCES / "make_bundle.py", "--small", "--out", out]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def gpu_check(bundle, *flags, status, **settings):
    # Python's -S hides every installed package.
    command = [sys.executable, "-S", bundle / "gpu-check", *flags]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(SIMULATOR), **settings}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def verdicts(output, word):
    return re.findall(rf"^  {word} +(.+?)  ", output, re.MULTILINE)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    made = tmp_path_factory.mktemp("made") / "bundle"
    result = make_bundle(made)
    assert result.returncode == 0, result.stderr
    return made.rename(tmp_path_factory.mktemp("elsewhere") / "a büñdle: moved")


@pytest.fixture
def bundle(original, tmp_path):
    """A copy to damage."""
    return shutil.copytree(original, tmp_path / "bundle")


def test_it_checks_and_times_two_gpus(original):
    output = gpu_check(original, status=0, CUDA_SIM_DEVICES="2")
    assert verdicts(output, "ok") == [
        *["GPT-2", "ViT", "ResNet", "ViT, TF32"],
        *["ResNet, ZeRO 0", "ViT, ZeRO 1, recomputation", "ViT, ZeRO 2"],
        *["GPT-2, ZeRO 3, recomputation", "all-reduce of 0.0625 MiB"],
        *["tiny GPT-2", "tiny ViT", "tiny ResNet"],
    ]
    assert "2 x Simulated GPU" in output
    assert "The simulator's milliseconds a step: not a GPU's speed" in output
    assert re.search(r"^  tiny ResNet +7 +f32 +\d+\.\d\d +\d+\.\d$", output, re.MULTILINE)


def test_wrong_expected_results_fail_it(bundle):
    metrics = bundle / "expected" / "gpt2" / "metrics.jsonl"
    lines = [json.loads(line) for line in metrics.read_text().splitlines()]
    lines[-1]["loss"] *= 1.001
    metrics.write_text("".join(json.dumps(line) + "\n" for line in lines))
    (checkpoint,) = bundle.glob("expected/resnet/checkpoints/*/*.safetensors")
    state, name = read_safetensors(checkpoint), "optimizer/layer2.0.conv2.weight/velocity"
    write_safetensors(checkpoint, {**state, name: 2 * state[name]})

    output = gpu_check(bundle, *ONE_GPU, status=1)
    assert verdicts(output, "FAILED") == ["GPT-2", "ResNet"]
    assert "the test loss at step 3 is off by 1.0e-03" in output
    assert f"{name} is off by 5.0e-01" in output


@pytest.mark.parametrize("size", ["small", "check"])
def test_another_gpus_rounding_would_not_fail_the_resnet(project, monkeypatch, size):
    """Noise in the images, of some 30 units in the last place, stands for that rounding."""
    monkeypatch.syspath_prepend(SOURCES)
    from gpu_check.data import write_examples
    from gpu_check.results import Result, worst_errors
    from make_bundle import RESNET, inputs_of, read_recipe

    path = SOURCES / "recipes" / size / "resnet.toml"
    plan, recipe, data = project.compile(recipe=path), read_recipe(path), project.path / "data"
    write_examples(data, inputs_of(recipe), recipe["data"]["batch_size"] + 1)
    examples, random = read_safetensors(data), np.random.default_rng(0)

    def result(noise):
        image = examples["image"] * random.normal(1, noise, examples["image"].shape)
        file, out = str(project.arrays(image=image, label=examples["label"])), project.fresh("run")
        flags = set_flags({"data.train": file, "data.test": file})
        project.run("dtc-run", plan, "--out", out, "--threads", 1, *flags)
        return Result.read(out)

    expected = result(0)
    for _ in range(10):
        errors = worst_errors(result(3e-6), expected, RESNET.loss_tolerance, RESNET.state_tolerance)
        assert errors[1] > 0


def test_a_run_that_hangs_is_ended_at_the_time_limit(bundle):
    (bundle / "bin" / "dtc-run").write_text('#!/bin/sh\necho $$ > "$0.pid"\nexec sleep 1000\n')
    output = gpu_check(bundle, *ONE_GPU, "--time-limit", "5", status=1)
    assert "ended at its time limit" in output
    assert output.count("no time was left") == 3
    with pytest.raises(ProcessLookupError):
        os.kill(int((bundle / "bin" / "dtc-run.pid").read_text()), 0)


def test_a_library_that_the_machine_lacks_comes_from_the_bundle(bundle):
    # No machine has a library of this name.
    program = bundle / "bin" / "dtc-run"
    program.write_bytes(program.read_bytes().replace(b"\0libz.so.1\0", b"\0libZ.so.1\0"))
    assert "it lacks libZ.so.1" in gpu_check(bundle, *ONE_GPU, status=2)
    fallback = bundle / "lib" / "fallback"
    (fallback / "libz.so.1").rename(fallback / "libZ.so.1")
    # One that the machine has is left alone.
    (fallback / "libstdc++.so.6").write_text("not a library")
    assert "only 1" in gpu_check(bundle, "--gpus", "2", status=2, CUDA_SIM_DEVICES="1")


def test_an_old_glibc_is_named(bundle):
    program = bundle / "bin" / "dtc-run"
    program.write_bytes(program.read_bytes().replace(b"\0GLIBC_2.34\0", b"\0GLIBC_9.34\0"))
    assert "glibc is too old: the bundle needs glibc 2." in gpu_check(bundle, status=2)


def test_a_machine_without_a_gpu_gets_one_message(original):
    output = gpu_check(original, status=2, CUDA_VISIBLE_DEVICES="")
    assert output == "error: NVIDIA's driver offers no GPU: cuInit gave CUDA_ERROR_NO_DEVICE\n"


def test_a_folder_of_other_files_is_not_replaced(tmp_path):
    (tmp_path / "notes.txt").touch()
    result = make_bundle(tmp_path)
    assert (result.returncode, "is not a bundle" in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
