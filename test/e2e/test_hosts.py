"""Ranks on several hosts, which are network namespaces on this one."""

import subprocess
from pathlib import Path

import pytest
from classifier import run_plan, set_up
from harness import BIN, ENVIRONMENT, Run, layout

# The processes of a namespace end with its first.
UNSHARE = "unshare --user --map-root-user --net --uts --pid --fork --kill-child --mount-proc"


def on_two_hosts(project, *command):
    """Returns the words that the command printed, and the bytes that passed between the hosts."""
    result = subprocess.run(
        [*UNSHARE.split(), Path(__file__).with_name("two_hosts.sh"), *command],
        cwd=project.path,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    *words, traffic = result.stdout.split()
    return words, int(traffic)


@pytest.fixture(scope="module")
def job(shared_project):
    probe = f"PATH=$PATH:/usr/sbin:/sbin {UNSHARE} ip link add near type veth peer name far"
    result = subprocess.run(probe, shell=True, capture_output=True, text=True)
    if result.returncode != 0:
        pytest.skip(f"this user cannot make and join network namespaces: {result.stderr.strip()}")
    names, _ = on_two_hosts(shared_project, "hostname")
    assert sorted(names) == ["first", "first", "second", "second"]
    return set_up(shared_project)


# In the second, each group of two shards shares a host and so a window.
@pytest.mark.parametrize("shard_ranks", [4, 2])
def test_four_ranks_on_two_hosts_train_like_one(job, shard_ranks):
    plan = job.compile({**layout(4, 3), "parallel.shard_ranks": shard_ranks})
    run = Run(job, job.fresh("run"))
    _, traffic = on_two_hosts(job, BIN / "dtc-run", plan, "--out", run.path)
    assert traffic > len(run.losses()) * 4 * job.inspect(plan)["parameters"]
    assert run.losses() == pytest.approx(job.train().losses(), rel=1e-5)
    # Sums are taken in the order of the ranks, however their terms travel.
    assert run.losses() == run_plan(job, plan).losses()
