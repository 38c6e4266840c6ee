"""memory.budget, and the cost model by which it chooses."""

import json
import re
import tomllib

import numpy as np
import pytest
from harness import set_flags
from simulator import needs_simulator

MIB = 1 << 20
MODEL = """
    from nn import BatchNorm1d, Linear, Sequential, gelu

    module Block(width, norm):
        up, down = Linear(width, 4 * width), Linear(4 * width, width)
        bn = BatchNorm1d(16) if norm else None

        def forward(x):
            return x + down(gelu(up(bn(x) if norm else x)))

    module Model(width=256, depth=6, norm=False):
        blocks = Sequential(*[Block(width, norm) for _ in range(depth)])

        def forward(x):
            return square(blocks(x)).mean()
"""
RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    batch_size = 64
    [train]
    steps = 2
    [parallel]
    data = 2
"""


@pytest.fixture
def job(project):
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(x=np.random.default_rng(0).normal(size=(128, 16, 256)))
    return project


def fit(job, budget, settings=None):
    """The printed choices, and the plan's costs."""
    plan, flags = job.fresh("plan"), set_flags({"memory.budget": budget} | (settings or {}))
    tables = tomllib.loads(job.run("dtc", "compile", "recipe.toml", "-o", plan, *flags).stdout)
    choices = {f"{name}.{k}": v for name, table in tables.items() for k, v in table.items()}
    return choices, job.inspect(plan)


def refusal(job, budget, settings=None):
    flags = set_flags({"memory.budget": budget} | (settings or {}))
    return job.error("dtc", "compile", "recipe.toml", "-o", "unwritten", *flags)


def smallest(message):
    return int(re.search(r'the smallest budget that works is "(\d+)MiB"', message)[1]) * MIB


def peak(costs):
    return costs["planned_bytes"][0] + costs["overhead_bytes"][0]


def test_a_large_budget_gives_nothing_up(job):
    choices, costs = fit(job, "1 GiB")
    assert (choices["train.accumulate"], choices["memory.offload"]) == (1, [])
    assert costs["offloaded_bytes"] == [0, 0]
    plain = job.inspect(job.compile())
    assert costs["estimates"]["step_seconds"] <= plain["estimates"]["step_seconds"]


def test_a_tight_budget_holds_and_changes_no_loss(job):
    plain = job.inspect(job.compile())
    budget = peak(plain) - plain["planned_bytes"][0] // 2
    choices, costs = fit(job, budget)
    assert peak(costs) <= budget
    assert job.inspect(job.compile(choices)) == costs
    run = job.train({"memory.budget": budget})
    assert max(run.summary()["peak_bytes"]) <= budget
    assert run.losses() == pytest.approx(job.train().losses(), rel=1e-5)


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_simulator)])
def test_an_impossible_budget_names_the_smallest_and_the_largest_buffers(job, target):
    settings = {"target": target, "model.args.depth": 2}
    message = refusal(job, "1MiB", settings)
    assert "memory.budget: the job does not fit 1.0 MiB" in message
    assert re.search(r"largest buffers.*blocks\.\d.*\.dt:\d+", message, re.DOTALL)
    assert not (job.path / "unwritten").exists()
    assert peak(fit(job, smallest(message), settings)[1]) <= smallest(message)
    assert smallest(refusal(job, smallest(message) - MIB, settings)) == smallest(message)


def test_written_keys_hold_even_at_their_defaults(job):
    written = {"parallel.zero": 0, "memory.offload": [], "memory.recompute": "none"}
    least = smallest(refusal(job, 1, written))
    choices, costs = fit(job, least, written)
    assert not choices.keys() & written.keys()
    assert costs["micro_batches"] > 1
    assert costs["recomputed_flops"] == 0
    assert costs["offloaded_bytes"] == [0, 0]
    assert costs["parameter_bytes"][0] == 4 * costs["parameters"]


def test_micro_batches_are_never_chosen_where_they_change_the_mathematics(job):
    assert "train.accumulate = 1\n" in refusal(job, 1, {"model.args.norm": True})


@pytest.mark.parametrize("budget", ["16G", "lots", "-1MiB", "1e30", "nan", True])
def test_a_size_that_cannot_be_read(job, budget):
    assert "memory.budget: expected a number of bytes" in refusal(job, budget)


def estimates(job, plan, *flags):
    return json.loads(job.run("dtc", "inspect", plan, "--json", *flags).stdout)["estimates"]


def test_estimates_add_up_and_count_the_bytes_of_a_ring(job):
    plan = job.compile({"parallel.data": 4})
    step = estimates(job, plan)
    assert step["bytes_sent"] == pytest.approx(
        2 * 3 / 4 * 4 * job.inspect(plan)["parameters"], abs=99
    )
    assert 0 < step["exposed_communication_seconds"] < step["communication_seconds"]
    parts = step["compute_seconds"] + step["exposed_communication_seconds"]
    assert step["step_seconds"] == pytest.approx(parts)
    assert "Estimates, not measurements, for cpu" in job.run("dtc", "inspect", plan).stdout

    accumulated = estimates(job, job.compile({"parallel.data": 4, "train.accumulate": 4}))
    assert accumulated["compute_seconds"] > step["compute_seconds"]
    offloaded = estimates(job, job.compile({"parallel.data": 4, "memory.offload": ["optimizer"]}))
    assert offloaded["exposed_offload_seconds"] > 0


@needs_simulator
def test_estimates_follow_the_hardware(job):
    plan = job.compile({"target": "cuda", "parallel.data": 16})
    usual = estimates(job, plan)
    assert (usual["device"], usual["network"]) == ("a100", "infiniband-200")
    assert estimates(job, plan, "--device", "h100")["compute_seconds"] < usual["compute_seconds"]
    assert estimates(job, plan, "--network", "ethernet-10")["step_seconds"] > usual["step_seconds"]
    assert "--device: 'h1000' is none of cpu, a10" in job.error(
        "dtc", "inspect", plan, "--device", "h1000"
    )
