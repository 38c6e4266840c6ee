"""NVIDIA's libraries are found where users have them. The simulator's stand in for them."""

import os
import sys
import venv
from pathlib import Path

import pytest
from classifier import run_plan, set_up
from harness import layout
from simulator import CUDA, SIMULATOR, needs_simulator, simulated

pytestmark = needs_simulator

PACKAGES = "lib/python{}.{}/site-packages/nvidia".format(*sys.version_info)
TOOLKIT = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "lib64"
CONVOLUTION = """
from nn import Conv2d

module Net():
    layer = Conv2d(2, 2, 3)

    def forward(image):
        return square(layer(image)).mean()
"""


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plan(job):
    return job.compile(CUDA)


def install(folder, name, stand_in=SIMULATOR / "libcublasLt.so.13"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).symlink_to(stand_in)
    return folder / name


def new_environment(job):
    prefix = job.fresh("environment")
    venv.create(prefix, symlinks=True)
    return prefix


def only_the_driver(job, **variables):
    driver = install(job.fresh("driver"), "libcuda.so.1", SIMULATOR / "libcuda.so.1")
    unset = dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"], "")
    folders = f"{driver.parent}:{variables.pop('LD_LIBRARY_PATH', '')}".rstrip(":")
    return simulated(**(unset | variables), LD_LIBRARY_PATH=folders)


def loaded(job, plan, **variables):
    with only_the_driver(job, **variables):
        libraries = run_plan(job, plan).summary()["libraries"]
    return {name: Path(library["path"]) for name, library in libraries.items()}


def test_the_first_place_that_has_a_library_wins(job, plan):
    folder, toolkit = job.fresh("folder"), job.fresh("toolkit")
    active, conda, on_path = (new_environment(job) for _ in range(3))
    variables = {
        "LD_LIBRARY_PATH": folder,
        "VIRTUAL_ENV": active,
        "CONDA_PREFIX": conda,
        "PATH": f"{on_path / 'bin'}:{os.environ['PATH']}",
        "CUDA_HOME": toolkit,
    }
    files = [
        install(folder, "libcublasLt.so.12"),
        install(active / PACKAGES / "cu13/lib", "libcublasLt.so.13"),
        install(conda / "lib", "libcublasLt.so.13"),
        install(on_path / PACKAGES / "cublas/lib", "libcublasLt.so.12"),
        install(toolkit / "lib64", "libcublasLt.so.13"),
    ]
    for file in files:
        assert loaded(job, plan, **variables)["cuBLASLt"] == file
        file.unlink()


@pytest.mark.parametrize(("driver", "major"), [(12080, 12), (13000, 13)])
def test_the_driver_decides_between_two_versions(job, plan, driver, major):
    prefix = new_environment(job)
    files = {
        12: install(prefix / PACKAGES / "cublas/lib", "libcublasLt.so.12"),
        13: install(prefix / PACKAGES / "cu13/lib", "libcublasLt.so.13"),
    }
    found = loaded(job, plan, VIRTUAL_ENV=prefix, CUDA_SIM_DRIVER_VERSION=driver)
    assert found["cuBLASLt"] == files[major]


def test_every_rank_finds_the_wheels_and_the_run_names_them(job):
    prefix, out = new_environment(job), job.fresh("run")
    cublas = install(prefix / PACKAGES / "cu13/lib", "libcublasLt.so.13")
    nccl = install(prefix / PACKAGES / "nccl/lib", "libnccl.so.2", SIMULATOR / "libnccl.so.2")
    with only_the_driver(job, VIRTUAL_ENV=prefix):
        result = job.run("dtc-run", job.compile({**CUDA, **layout(2)}), "--out", out)
    said = [line for line in (result.stdout + result.stderr).splitlines() if "Using " in line]
    assert [line.split(" (")[1] for line in said[1:]] == [f"{cublas})", f"{nccl})"]
    assert said[0].startswith("Using CUDA driver 13.") and "Using NCCL 2." in said[2]


@pytest.mark.skipif(not (TOOLKIT / "libnvrtc.so.13").exists(), reason="the toolkit has no NVRTC")
def test_cudnn_gets_nvrtc_and_its_second_file_from_the_wheels(project):
    prefix, log = new_environment(project), project.fresh("loader")
    install(prefix / PACKAGES / "cudnn/lib", "libcudnn.so.9", SIMULATOR / "libcudnn.so.9")
    folder = prefix / PACKAGES / "cu13/lib"
    for file in [TOOLKIT / "libnvrtc.so.13", *TOOLKIT.glob("libnvrtc-builtins.so.13.*")]:
        install(folder, file.name, file)
    data = project.arrays(image=[[[[0.5] * 4] * 4] * 2] * 2)
    settings = {**CUDA, "data.train": str(data), "data.batch_size": 2, "train.steps": 1}
    plan = project.compile(settings, recipe=project.write("net.dt", CONVOLUTION))

    found = loaded(project, plan, VIRTUAL_ENV=prefix, LD_DEBUG="files", LD_DEBUG_OUTPUT=log)
    assert found["NVRTC"] == folder / "libnvrtc.so.13"
    opened = "".join(file.read_text() for file in log.parent.glob(f"{log.name}.*"))
    assert f"{folder}/libnvrtc-builtins.so.13." in opened
