"""Overlap costs no more memory than it is allowed, and changes no bit."""

import os
import random
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from classifier import run_plan
from harness import BIN, ENVIRONMENT, MODELS, Run, layout, set_flags
from processes import ranks_of

MIB = 1 << 20
DEPTH = 6
SHARDED = layout(4, 3, ["Block"])


@pytest.fixture(scope="module")
def vit(shared_project):
    numbers = np.random.default_rng(0)
    shared_project.arrays(
        image=numbers.normal(size=(16, 1, 8, 8)), label=numbers.integers(0, 10, size=16)
    )
    shared_project.write(
        "recipe.toml",
        f"""
        data = {{ train = "train.safetensors", batch_size = 8 }}
        train.steps = 8
        optimizer = {{ name = "sgd", lr = 0.05 }}
        [model]
        source = "{MODELS / "simple_vit.dt"}"
        args = {{ image_size = 8, patch = 4, width = 192, mlp_width = 768, depth = {DEPTH} }}
        """,
    )
    return shared_project


@pytest.fixture(scope="module")
def plans(vit):
    """By the bytes that they may spend on overlap."""
    return {room: vit.compile({**SHARDED, "memory.overlap": room}) for room in (0, MIB, 8 * MIB)}


def test_the_allowance_holds(vit, plans):
    live = {room: vit.inspect(plan)["live_bytes"][0] for room, plan in plans.items()}
    assert live[0] < live[8 * MIB]
    assert all(live[room] <= live[0] + room for room in plans)


def test_a_layer_has_one_bucket_in_each_pass(vit, plans):
    calls = vit.inspect(plans[8 * MIB])["collectives"]
    assert DEPTH <= calls["reduce_scatter"] <= DEPTH + 2
    assert 2 * DEPTH <= calls["all_gather"] <= 2 * (DEPTH + 2)


def test_kernels_run_between_a_collective_and_the_wait_for_it(vit):
    flags = set_flags({**SHARDED, "memory.overlap": 8 * MIB})
    text = vit.run("dtc", "compile", "recipe.toml", *flags, "--emit", "buffers").stdout
    train = text[text.index('plan.program "train"') :]
    spans = re.findall(
        r"(?s)plan.signal (\d+) on communication(?=(.*?)plan.wait \1 on compute)", train
    )
    hidden = ["plan.launch" in between for _, between in spans]
    assert len(hidden) > 2 * DEPTH
    assert sum(hidden) > 0.8 * len(hidden)


def test_a_late_rank_and_the_size_of_buckets_change_no_bit(vit, plans):
    late = Run(vit, vit.fresh("run"))
    command = [BIN / "dtc-run", plans[8 * MIB], "--out", late.path]
    chance, delays = random.Random(0), 0
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as supervisor:
        while supervisor.poll() is None:
            time.sleep(0.005)
            try:
                rank = chance.choice(list(ranks_of(supervisor).values()))
                os.kill(rank, signal.SIGSTOP)
                time.sleep(0.005)
                os.kill(rank, signal.SIGCONT)
                delays += 1
            except (IndexError, OSError):
                continue  # The ranks have not started, or have ended.
    assert supervisor.returncode == 0
    assert delays > 0
    assert late.losses() == run_plan(vit, plans[0]).losses()
