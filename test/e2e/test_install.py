"""The installed tree and the packages, used as they would be on a machine without the checkout."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from classifier import run_plan, set_up
from harness import ENVIRONMENT, ROOT, Project, Run
from processes import MPIRUN, ON_THIS_HOST
from simulator import needs_simulator, simulated

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
needs_namespaces = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="this system allows no user namespaces, as in a chroot or some containers",
)


def call(*command, cwd=None, env=ENVIRONMENT, status=0):
    words = list(map(str, command))
    result = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == status, f"{words}\n{result.stdout}{result.stderr}"
    return result


def make_package(kind, folder):
    script = ROOT / "tools" / "package" / "make_packages.py"
    made = call(sys.executable, script, "--only", kind, "--uncompressed", "-o", folder)
    return made.stdout.strip()


@needs_namespaces
def test_the_debian_package_trains_the_demo_without_the_checkout(project):
    package = make_package("deb", project.path)
    call("dpkg-deb", "--extract", package, project.path / "root")
    commands = {file.name for file in (project.path / "root/usr/bin").iterdir()}
    assert commands == {"dtc-ml", "dtc-run", "dtc-opt"}
    depends = set(re.findall(r"[\w.+-]+", call("dpkg-deb", "--field", package, "Depends").stdout))
    assert {"libmlir-22", "libllvm22", "libopenmpi3", "openmpi-bin", "libdnnl2"} <= depends
    assert not any(name.endswith("-dev") for name in depends)

    script = """
        mount -t tmpfs none "$0" && mount --bind root/opt /opt && PATH=$PWD/root/usr/bin:$PATH
        dtc-ml init demo && cd demo
        dtc-ml train recipe.toml --out run --set train.steps=200 --stop-after 8
        """
    printed = call(*UNSHARE, "sh", "-ec", script, ROOT, cwd=project.path).stdout
    assert "dtc-ml train recipe.toml" in printed and "on 2 ranks" in printed
    losses = Run(project, project.path / "demo" / "run").losses()
    assert len(losses) == 8 and losses[-1] < losses[0]


@needs_namespaces
def test_the_runtime_tarball_runs_where_there_is_only_the_c_library(project):
    root = project.path / "root"
    job = set_up(Project(root / "job"))
    call("tar", "-xf", make_package("runtime", project.path), "-C", root)
    (runtime,) = root.glob("dtc-runtime-*")
    runtime = runtime.rename(root / "moved é")
    assert not re.search("LLVM|MLIR|/dtc-ml|jbig", " ".join(map(str, runtime.rglob("*"))))
    for path in re.findall(r"/\S+", call("ldd", runtime / "lib/fallback/libstdc++.so.6").stdout):
        if "libgcc" not in path:
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])

    # These settings load LAPACK and, on a processor with bf16, oneDNN.
    settings = {"optimizer.name": "shampoo", "train.precision": "bf16"}
    plan = job.compile(settings)
    script = """
        mkdir proc dev && mount --rbind /proc proc && mount --rbind /dev dev
        LD_LIBRARY_PATH="/moved é/lib/fallback" exec /usr/sbin/chroot . "/moved é/bin/dtc-run" "$@"
        """
    flags = [f"/job/{plan.name}", "--out=/job/bare", "--set=data.train=/job/train.safetensors"]
    call(*UNSHARE, "sh", "-ec", script, "sh", *flags, cwd=root)
    np.testing.assert_allclose(Run(job, job.path / "bare").losses(), run_plan(job, plan).losses())

    plan = job.compile({"parallel.data": 2})
    assert "on 2 ranks" in job.run(runtime / "bin" / "dtc-run", plan, "--out", "two").stdout


def test_the_device_tree_compilers_place_is_refused(tmp_path):
    command = ["cmake", "--install", ROOT / "build", "--prefix", "/usr"]
    refused = call(*command, env={**os.environ, "DESTDIR": str(tmp_path)}, status=1)
    assert "device tree compiler" in refused.stderr and not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def example(shared_project):
    """Runs the example program, which is built against a tree that was installed and then moved."""
    folder = shared_project.path
    call("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    prefix = (folder / "first").rename(folder / "dtc é")
    source = prefix / "share" / "dtc" / "examples" / "own-batches"
    flags = ["-GNinja", "-DCMAKE_CXX_COMPILER=clang++-22", f"-DCMAKE_PREFIX_PATH={prefix}"]
    call("cmake", "-S", source, "-B", folder / "build", *flags)
    call("cmake", "--build", folder / "build")

    def run(*overrides, launcher=(), **options):
        out = shared_project.fresh("run")
        program = folder / "build" / "own-batches"
        result = call(*launcher, program, source / "recipe.toml", out, *overrides, **options)
        return result, Run(shared_project, out)

    return run


def test_the_example_learns(example):
    result, _ = example()
    assert float(re.search(r"accuracy ([\d.]+)", result.stdout)[1]) > 0.95


SHORT = ["train.steps=5", "data.batch_size=13"]


def assert_same_weights(run, reference):
    weights, expected = run.weights(), reference.weights()
    assert weights.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], atol=1e-4)


def test_the_example_gives_the_same_on_two_ranks(example):
    layout = ["parallel.data=2", "parallel.zero=3", "train.accumulate=2"]
    one, two = (
        example(*SHORT),
        example(*SHORT, *layout, launcher=[*MPIRUN, "-n", 2], env=ON_THIS_HOST),
    )
    assert_same_weights(two[1], one[1])
    assert two[0].stdout.split(";")[0] == one[0].stdout.split(";")[0]
    assert "mpirun -n 2" in example(*layout, status=2)[0].stderr


@needs_simulator
def test_the_example_gives_the_same_on_a_gpu(example):
    with simulated():
        _, run = example(*SHORT, "target=cuda")
    assert_same_weights(run, example(*SHORT)[1])


def test_the_library_shows_only_what_its_header_declares():
    library = ROOT / "build" / "lib" / "libdtc.so"
    symbols = call("nm", "--dynamic", "--defined-only", "--demangle", library).stdout.splitlines()
    assert [line for line in symbols if "dtc::v1::" not in line and " A " not in line] == []
    assert "LLVM" not in call("ldd", library).stdout
