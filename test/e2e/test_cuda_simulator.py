"""The simulator notices the faults that a wrong compiler could put in a plan."""

import subprocess

import pytest
from classifier import set_up
from harness import ROOT, layout
from simulator import CUDA, needs_simulator, simulated

pytestmark = needs_simulator

DAMAGE_PLAN = ROOT / "build/test/unit/bin/damage-plan"


@pytest.fixture(scope="module")
def plan(shared_project):
    return set_up(shared_project).compile({**CUDA, **layout(2, 3)})


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("unknown-opcode", "unknown opcode"),
        ("stray-store", "which is out of bounds"),
        ("early-kernel", "streams race"),
        ("early-collective", "streams race"),
        ("mismatched-collectives", "mismatched collectives"),
    ],
)
def test_a_damaged_plan_fails(project, plan, damage, words):
    damaged = project.fresh(damage, ".dtc")
    subprocess.run([DAMAGE_PLAN, damage, plan, damaged], check=True)
    with simulated():
        assert words in project.error("dtc-run", damaged, "--out", "run", status=1)
