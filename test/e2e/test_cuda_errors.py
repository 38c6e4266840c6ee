"""What keeps a plan from running on GPUs, or stops it there, ends in one clear message."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from classifier import BATCH, endless_run, examples, run_plan, saved_steps, set_up, wait_for
from harness import BIN, Run, layout, set_flags
from simulator import CUDA, SIMULATOR, Report, needs_simulator, simulated

pytestmark = needs_simulator


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plans(job):
    """By the number of ranks."""
    return {ranks: job.compile({**CUDA, **layout(ranks, 3)}) for ranks in (1, 2, 3)}


def failure(job, plan, settings=None, status=1, **variables):
    """The message of a run that must fail, and its folder."""
    run = Run(job, job.fresh("run"))
    with simulated(**variables):
        flags = ["--out", run.path, *set_flags(settings)]
        return job.error("dtc-run", plan, *flags, status=status), run


def refusal(job, plan, status=1, **variables):
    """The message of a run that must not start."""
    message, run = failure(job, plan, None, status, **variables)
    assert not run.path.exists()
    return message


def without(job, *libraries):
    """A search path on which these do not load, even if the host has the real ones."""
    folder = job.fresh("libraries")
    folder.mkdir()
    for library in libraries:
        (folder / library).touch()
    return f"{folder}:{SIMULATOR}"


@pytest.mark.parametrize(
    ("ranks", "library", "words"),
    [
        (1, "libcuda.so.1", "needs NVIDIA's driver, which cannot be loaded"),
        (2, "libcuda.so.1", "needs NVIDIA's driver, which cannot be loaded"),
        (1, "libcublasLt.so.13", "need cuBLASLt, which cannot be loaded"),
        (2, "libnccl.so.2", "needs NCCL, which cannot be loaded"),
    ],
)
def test_a_missing_library_is_named(job, plans, ranks, library, words):
    message = refusal(job, plans[ranks], LD_LIBRARY_PATH=without(job, library))
    assert words in message and library in message


def test_a_library_that_the_plan_does_not_need_is_not_loaded(job, plans):
    with simulated(LD_LIBRARY_PATH=without(job, "libnccl.so.2", "libcudnn.so.9")):
        assert len(run_plan(job, plans[1]).losses()) == 6


@pytest.mark.parametrize(("ranks", "visible", "found"), [(1, "", 0), (2, "5", 1), (3, "0,1", 2)])
def test_too_few_gpus(job, plans, ranks, visible, found):
    message = refusal(job, plans[ranks], CUDA_VISIBLE_DEVICES=visible)
    assert f"too few GPUs: the plan needs {ranks} on " in message
    assert f"but finds {found} (CUDA_VISIBLE_DEVICES is '{visible}')" in message


def test_a_launcher_may_show_each_rank_only_its_own_gpu(job, plans):
    report, run = Report(job), Run(job, job.fresh("run"))
    bind = 'CUDA_VISIBLE_DEVICES=$((7 - OMPI_COMM_WORLD_RANK)) exec "$@"'
    mpi = {
        "OMPI_MCA_plm": "isolated",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2, "sh", "-c", bind, "sh"]
    with simulated(CUDA_SIM_REPORT=report.path, **mpi):
        job.run("/usr/bin/env", *launcher, BIN / "dtc-run", plans[2], "--out", run.path)
    assert sorted(rank["device"] for rank in report.totals()) == [6, 7]
    assert len(run.losses()) == 6


def test_too_little_memory(job, plans):
    planned = job.inspect(plans[2])["planned_bytes"][0]
    message = refusal(job, plans[2], CUDA_SIM_MEMORY=planned - 1)
    assert "too little GPU memory: each rank needs " in message and " free of " in message


def test_a_plan_for_a_newer_gpu(job):
    plan = job.compile({"target": "cuda:sm_90"})
    message = refusal(job, plan, status=2, CUDA_SIM_CAPABILITY=86)
    assert "the plan is for a newer GPU, sm_90" in message and "--target cuda:sm_86" in message
    assert "dtc needs sm_80" in refusal(job, plan, status=2, CUDA_SIM_CAPABILITY=75)


@pytest.mark.parametrize(
    ("version", "words"),
    [
        (10020, "it supports CUDA 10.2, which cannot read the plan's PTX"),
        (12080, "it supports CUDA 12.8, but cuBLASLt needs CUDA 13"),
    ],
)
def test_a_driver_that_is_too_old(job, plans, version, words):
    message = refusal(job, plans[1], CUDA_SIM_DRIVER_VERSION=version)
    assert f"driver is too old: {words}" in message


def test_a_wrong_setting_in_the_environment(job, plans):
    assert "DTC_CUDA_GRAPHS: expected 0 or 1" in refusal(job, plans[1], 2, DTC_CUDA_GRAPHS="off")


def test_a_cpu_plan_warns_once_on_a_host_with_a_gpu(job):
    plan = job.compile(layout(2))

    def warnings(**variables):
        with simulated(**variables):
            return job.run("dtc-run", plan, "--out", job.fresh("run")).stderr

    assert warnings().count("the plan runs on the CPU, though this host has a GPU") == 1
    assert warnings(CUDA_VISIBLE_DEVICES="") == ""
    assert warnings(LD_LIBRARY_PATH=without(job, "libcuda.so.1")) == ""


def spoiled(job, field, value):
    """Settings under which step 3 meets a bad example, in row 26."""
    data = examples(rows=6 * BATCH)
    data[field][26] = value
    path = job.arrays(job.fresh("data", ".safetensors").name, **data)
    return {"data.train": str(path), "data.shuffle": False}


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_bad_label_is_named_though_the_next_step_has_started(job, plans, ranks):
    report = Report(job)
    settings = spoiled(job, "y", 3)
    message, run = failure(job, plans[ranks], settings, 2, CUDA_SIM_REPORT=report.path)
    assert "row 26 of 'y'" in message
    assert (len(run.lines()), saved_steps(run)) == (2, [2])
    # Steps 2, 3 and 4: the host did not wait for step 3 before it issued the next. To save the
    # state after step 2, it then initialises again and repeats steps 1 and 2.
    assert [rank["graph_launches"] for rank in report.totals()] == [3 + 3] * ranks


@pytest.mark.parametrize(("every", "saved"), [(1, [1, 2]), (2, [2]), (3, []), (4, [])])
def test_a_loss_that_is_not_finite_is_never_saved(job, plans, every, saved):
    message, run = failure(job, plans[1], {**spoiled(job, "x", np.nan), "save.every": every})
    assert "step 3: the loss is NaN" in message
    assert (len(run.lines()), saved_steps(run)) == (2, saved)


def test_a_signal_saves_every_step_that_was_started(job, plans):
    with simulated(), endless_run(job, plans[2]) as (run, process):
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=120) == 3
    assert saved_steps(run) == [len(run.lines())]


def test_an_asynchronous_error_of_nccl_ends_the_run(job, plans):
    report = Report(job)
    variables = {"CUDA_SIM_FAILING_RANK": 1, "CUDA_SIM_FAILING_COLLECTIVE": 10}
    message, _ = failure(job, plans[2], CUDA_SIM_REPORT=report.path, **variables)
    assert "NCCL failed" in message
    assert [trace.count("ncclCommAbort") for trace in report.traces().values()] == [1, 1]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(
    ("number", "words"),
    [(signal.SIGKILL, "was ended by signal 9"), (signal.SIGSTOP, "has stalled")],
    ids=["dead", "stalled"],
)
def test_a_lost_rank_ends_the_run_and_is_named(job, plans, number, words):
    report = Report(job)
    with (
        simulated(CUDA_SIM_REPORT=report.path, DTC_TIMEOUT=4),
        endless_run(job, plans[3]) as (_, process),
    ):
        traces = report.traces()
        (second,) = (pid for pid, calls in traces.items() if "cuDevicePrimaryCtxRetain 1" in calls)
        os.kill(second, number)
        _, stderr = process.communicate(timeout=120)
    assert process.returncode == 1
    assert stderr.count("error:") == 1 and f"error: rank 1 {words}" in stderr
    wait_for(lambda: all(map(has_ended, traces)))
