"""The bundle of `./dev gpu-check`, moved to another folder and run on the simulator."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from harness import ROOT, read_safetensors, set_flags, write_safetensors

SOURCES = ROOT / "tools" / "gpu-check"
SIMULATOR = ROOT / "build" / "cuda-sim"
ONE_CHECK = ("--only", "check/gpt2")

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


def logs_in(out):
    with tarfile.open(out / "logs-1.tar.gz") as archive:
        return {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}


def test_it_checks_and_times_two_gpus(original, tmp_path):
    output = gpu_check(original, "--out", tmp_path, status=0, CUDA_SIM_DEVICES="2")
    listed = gpu_check(original, "--list", "--no-torch", status=0).split()
    # The simulator has neither a sanitizer nor a description of its device for cuDNN.
    assert verdicts(output, "ok") == [
        name for name in listed if name not in ("probe/cudnn", "sanitizer/gpt2")
    ]
    assert {"check/llama-bf16", "layout/vit-zero2", "probe/nccl", "time/bert"} < set(listed)
    assert "the same bits again, without graphs, resumed" in output
    for library in ("cuBLASLt", "cuDNN", "cuSOLVER", "NCCL"):
        assert len(re.findall(rf"using +{library} \d.*\({re.escape(str(SIMULATOR))}", output)) == 1
    assert "2 x Simulated GPU" in output and "not a GPU's speed" in output
    assert re.search(r"^  resnet +7 +\d+\.\d\d +\d+\.\d( +-){4}$", output, re.MULTILINE)

    assert output.startswith((tmp_path / "report.txt").read_text())
    logs = logs_in(tmp_path)
    assert json.loads(logs["logs/time/llama/profile.json"])["kernels"]
    assert json.loads(logs["logs/time/llama/summary.json"])["peak_bytes"]
    assert b"Using cuBLASLt" in logs["logs/check/vit/stdout.txt"]


def test_a_second_command_adds_to_the_table_of_the_first(original, tmp_path):
    (tmp_path / "times.json").write_text('{"vit": {"compiled": 9e9, "reduce-overhead": 8e9}}')
    (tmp_path / "logs-1.tar.gz").touch()
    output = gpu_check(original, "--only", "time/v*", "--out", tmp_path, status=0)
    assert verdicts(output, "ok") == ["time/vit"]
    times = json.loads((tmp_path / "times.json").read_text())["vit"]
    assert re.search(rf"^  vit .* {8e9 / times['dtc']:.2f}$", output, re.MULTILINE)
    assert (tmp_path / "logs-2.tar.gz").exists()
    assert "--only tim: no part has such a name" in gpu_check(original, "--only", "tim", status=2)


def test_a_failed_run_is_repeated_with_logs(bundle, tmp_path):
    (bundle / "bin" / "dtc-run").write_text(
        '#!/bin/sh\nseq 9 >&2\necho "graphs $DTC_CUDA_GRAPHS, log $CUDNN_LOGLEVEL_DBG" >&2\nexit 1'
    )
    output = gpu_check(bundle, *ONE_CHECK, "--out", tmp_path, status=1)
    assert "Again without graphs: status 1" in output
    logs = logs_in(tmp_path)
    assert logs["logs/check/gpt2/stderr.txt"].startswith(b"1\n2\n")
    assert logs["logs/check/gpt2/verbose/stderr.txt"].endswith(b"graphs 0, log 2\n")


def test_bits_that_change_after_a_resume_fail_it(bundle):
    program = bundle / "bin" / "dtc-run"
    program.rename(program.with_name("real"))
    program.write_text(
        '#!/bin/sh\ncase "$*" in *--resume) set -- "$@" --set optimizer.lr=0.0500001;; esac\n'
        'exec "${0%/*}/real" "$@"'
    )
    program.chmod(0o755)
    assert "when run resumed: " in gpu_check(bundle, "--only", "check/llama-bf16", status=1)


def test_the_wheels_of_its_own_python_are_used(original, tmp_path):
    for folder, name in (("driver", "libcuda.so.1"), ("nvidia/cu13/lib", "libcublasLt.so.13")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).symlink_to(SIMULATOR / name)
    places = {"LD_LIBRARY_PATH": str(tmp_path / "driver"), "PYTHONPATH": str(tmp_path)}
    output = gpu_check(original, *ONE_CHECK, status=0, **places)
    assert f"({tmp_path}/nvidia/cu13/lib/libcublasLt.so.13)" in output


def test_the_sanitizer_runs_a_plan(original, tmp_path):
    program = tmp_path / "compute-sanitizer"
    program.write_text('#!/bin/sh\necho "Invalid read in $5"\nexit $2')
    program.chmod(0o755)
    flags = ("--only", "sanitizer", "--out", tmp_path)
    gpu_check(original, *flags, status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert logs_in(tmp_path)["logs/sanitizer/gpt2/stdout.txt"].endswith(b"bin/dtc-run\n")


def test_text_is_skewed_and_padded(monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)
    from gpu_check.data import make_examples
    from make_bundle import inputs_of, read_recipe

    inputs = inputs_of(read_recipe(SOURCES / "recipes" / "benchmark" / "bert.toml", {}))
    data = {k: np.frombuffer(v, int).reshape(64, -1) for k, v in make_examples(inputs, 64).items()}
    mask, tokens = data["attention_mask"] == 1, data["input_ids"]
    assert 0.5 < mask.mean() < 0.75 and np.array_equal(mask, tokens != 0)
    assert np.median(tokens[mask]) < 200 and 25000 < tokens.max() < 30522
    assert np.take_along_axis(mask, data["masked_positions"], 1).all()


def test_wrong_expected_results_fail_it(bundle):
    metrics = bundle / "expected" / "gpt2" / "metrics.jsonl"
    lines = [json.loads(line) for line in metrics.read_text().splitlines()]
    lines[-1]["loss"] *= 1.001
    metrics.write_text("".join(json.dumps(line) + "\n" for line in lines))
    (checkpoint,) = bundle.glob("expected/resnet/checkpoints/*/*.safetensors")
    state, name = read_safetensors(checkpoint), "optimizer/layer2.0.conv2.weight/velocity"
    write_safetensors(checkpoint, {**state, name: 2 * state[name]})

    output = gpu_check(bundle, "--only", "check/gpt2", "check/vit", "check/resnet", status=1)
    assert verdicts(output, "FAILED") == ["check/gpt2", "check/resnet"]
    assert "the test loss at step 3 is off by 1.0e-03" in output
    assert f"{name} is off by 5.0e-01" in output


@pytest.mark.parametrize("size", ["small", "check"])
def test_another_gpus_rounding_would_not_fail_the_resnet(project, monkeypatch, size):
    """Noise in the images, of some 30 units in the last place, stands for that rounding."""
    monkeypatch.syspath_prepend(SOURCES)
    from gpu_check.data import write_examples
    from gpu_check.results import Result, worst_errors
    from jobs import CHECKS
    from make_bundle import inputs_of, read_recipe

    path = SOURCES / "recipes" / size / "resnet.toml"
    plan, recipe, data = project.compile(recipe=path), read_recipe(path, {}), project.path / "data"
    write_examples(data, inputs_of(recipe), recipe["data"]["batch_size"] + 1)
    examples, random = read_safetensors(data), np.random.default_rng(0)

    def result(noise):
        image = examples["image"] * random.normal(1, noise, examples["image"].shape)
        file, out = str(project.arrays(image=image, label=examples["label"])), project.fresh("run")
        flags = set_flags({"data.train": file, "data.test": file})
        project.run("dtc-run", plan, "--out", out, "--threads", 1, *flags)
        return Result.read(out)

    expected, case = result(0), CHECKS["resnet"]
    for _ in range(10):
        errors = worst_errors(result(3e-6), expected, case.loss_tolerance, case.state_tolerance)
        assert errors[1] > 0


def test_a_run_that_hangs_is_ended_at_the_time_limit(bundle):
    (bundle / "bin" / "dtc-run").write_text('#!/bin/sh\necho $$ > "$0.pid"\nexec sleep 1000\n')
    output = gpu_check(bundle, "--only", "check/gpt2*", "--time-limit", "3", status=1)
    assert "ended at its time limit" in output
    assert output.count("no time was left") == 2
    with pytest.raises(ProcessLookupError):
        os.kill(int((bundle / "bin" / "dtc-run.pid").read_text()), 0)


def test_a_library_that_the_machine_lacks_comes_from_the_bundle(bundle):
    # No machine has a library of this name.
    program = bundle / "bin" / "dtc-run"
    program.write_bytes(program.read_bytes().replace(b"\0libz.so.1\0", b"\0libZ.so.1\0"))
    assert "it lacks libZ.so.1" in gpu_check(bundle, *ONE_CHECK, status=2)
    fallback = bundle / "lib" / "fallback"
    (fallback / "libz.so.1.gz").rename(fallback / "libZ.so.1.gz")
    # One that the machine has is left alone.
    (fallback / "libstdc++.so.6.gz").write_text("not a library")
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
