"""Training on simulated GPUs gives what training on the CPU gives."""

import collections
import itertools

import numpy as np
import pytest
from classifier import history, run_plan, set_up
from harness import ROOT, layout
from simulator import CUDA, Report, needs_simulator, simulated

pytestmark = needs_simulator

NVTX_RECORDER = ROOT / "build/test/unit/runtime/libdtc_nvtx_recorder.so"
EVALUATION = {
    "data.validation": "train.safetensors",
    "data.test": "train.safetensors",
    "eval.every": 4,
    "eval.batch_size": 10,
}


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plans(job):
    """By the target and the number of ranks."""
    return {
        (target, ranks): job.compile({"target": target, **layout(ranks, 3), **EVALUATION})
        for target, ranks in itertools.product(["cpu", "cuda"], [1, 2])
    }


def simulate(job, plan, settings=None, *flags, out=None, **variables):
    with simulated(**variables):
        return run_plan(job, plan, settings, *flags, out=out)


def assert_close(run, reference):
    for line, expected in zip(history(run), history(reference), strict=True):
        assert line == pytest.approx(expected, rel=1e-5)
    weights = reference.weights()
    for name, value in run.weights().items():
        np.testing.assert_allclose(value, weights[name], atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def sgd_on_the_cpu(job):
    # Adam would hide a gradient that is off by a factor.
    settings = {"optimizer.name": "sgd", "train.clip_grad_norm": 0.5, **EVALUATION}
    return settings, job.train(settings)


@pytest.mark.parametrize(
    ("ranks", "zero", "recompute"),
    [(1, 0, "none"), (1, 0, "all"), (2, 0, "none"), (3, 1, "all"), (2, 2, "all"), (4, 3, "none")],
)
def test_every_layout_trains_and_evaluates_like_the_cpu(
    job, sgd_on_the_cpu, ranks, zero, recompute
):
    settings, reference = sgd_on_the_cpu
    plan = job.compile({**settings, **CUDA, **layout(ranks, zero, recompute)})
    assert_close(simulate(job, plan, CUDA_SIM_SEED=ranks + zero), reference)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_bits_depend_on_neither_the_order_of_streams_nor_graphs_nor_resuming(job, plans, ranks):
    plan = plans["cuda", ranks]
    first = simulate(job, plan)
    others = [simulate(job, plan, CUDA_SIM_SEED=seed) for seed in (1, 2, 3)]
    others.append(simulate(job, plan, DTC_CUDA_GRAPHS=0))
    stopped = simulate(job, plan, None, "--stop-after", 3)
    others.append(simulate(job, plan, None, "--resume", out=stopped.path))
    weights = first.weights()
    for run in others:
        assert history(run) == history(first)
        np.testing.assert_equal(run.weights(), weights)


@pytest.mark.parametrize(
    ("before", "after"), [(("cpu", 1), ("cuda", 2)), (("cuda", 2), ("cpu", 1))]
)
def test_a_checkpoint_resumes_on_the_other_target(job, plans, before, after):
    run = simulate(job, plans[before], None, "--stop-after", 3)
    first_steps = run.lines()
    simulate(job, plans[after], None, "--resume", out=run.path)
    assert run.lines()[:3] == first_steps
    assert_close(run, run_plan(job, plans["cpu", 1]))


@pytest.mark.parametrize("ranks", [1, 2])
def test_each_rank_allocates_the_planned_bytes_once_on_its_own_gpu(job, plans, ranks):
    report = Report(job)
    summary = simulate(job, plans["cuda", ranks], CUDA_SIM_REPORT=report.path).summary()
    planned = job.inspect(plans["cuda", ranks])["planned_bytes"]
    assert summary["planned_bytes"] == planned
    assert [rank["peak_device_bytes"] for rank in report.totals()] == planned
    assert sorted(rank["device"] for rank in report.totals()) == list(range(ranks))
    for trace in report.traces().values():
        assert [call for call in trace if call.startswith("cuMemAlloc ")] == [
            f"cuMemAlloc {planned[0]}"
        ]
    # The simulated driver holds no more than the variables of the plan's code. A process is larger.
    assert all(planned[0] <= peak < planned[0] + 2**16 for peak in summary["peak_bytes"])


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_ordinary_step_is_one_graph_and_never_drains_the_gpu(job, ranks):
    plan = job.compile({**CUDA, **layout(ranks, 3)})

    def measure(steps):
        report = Report(job)
        simulate(job, plan, {"train.steps": steps}, CUDA_SIM_REPORT=report.path)
        calls = itertools.chain.from_iterable(report.traces().values())
        return collections.Counter(call.split()[0] for call in calls)

    short, long = measure(4), measure(14)
    polls = {"cuEventQuery", "ncclCommGetAsyncError"}
    each = {name: n / 10 / ranks for name, n in (long - short).items() if name not in polls}
    # Inputs move to their places and results come back, in as many copies as there are of them.
    assert each.pop("cuMemcpyDtoDAsync") and each.pop("cuMemcpyDtoHAsync")
    # The events are those of the arrival, the free staging buffer and the results. A drain needs
    # another.
    assert each == {
        "cuMemcpyHtoDAsync": 1,
        "cuGraphLaunch": 1,
        "cuEventRecord": 3,
        "cuStreamWaitEvent": 2,
    }


def test_the_modules_of_the_model_name_nvtx_ranges(job, plans):
    log = job.fresh("ranges")
    simulate(job, plans["cuda", 1], NVTX_INJECTION64_PATH=NVTX_RECORDER, NVTX_LOG=log)
    events = log.read_text().splitlines()
    assert {"push hidden", "push head"} <= set(events[::2])
    assert events[1::2] == ["pop"] * len(events[::2])
