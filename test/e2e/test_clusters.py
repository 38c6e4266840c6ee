"""Runs that another launcher starts. Slurm's two commands are stand-ins, over mpirun."""

import os
import shlex
import signal
import subprocess

import pytest
from classifier import assert_same, run_plan, saved_steps, set_up, wait_for
from harness import BIN, ROOT, Run, layout, set_flags
from processes import MPIRUN, ON_THIS_HOST, ranks_of

SCRIPT = ROOT / "tools" / "slurm" / "train.sh"
ENDLESS = {"train.steps": 10**9, "save.every": 5}


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plan(job):
    return job.compile(layout(2, zero=3))


def launch(job, ranks, *command):
    words = [*MPIRUN, "-n", str(ranks), *command]
    return subprocess.run(
        words, cwd=job.path, env=ON_THIS_HOST, capture_output=True, text=True, timeout=300
    )


def test_joins_the_ranks_of_a_launcher(job, plan):
    train = [BIN / "dtc", "train", "recipe.toml", *set_flags(layout(2, zero=3))]
    assert launch(job, 2, *train, "--out", "launched").returncode == 0
    assert_same(Run(job, job.path / "launched"), run_plan(job, plan))
    evaluated = launch(job, 2, BIN / "dtc", "evaluate", "launched", "--data", "train.safetensors")
    assert (evaluated.returncode, evaluated.stdout.count('"examples": 36')) == (0, 1)


def test_what_a_launcher_rules_out_gets_one_message(job, plan):
    for ranks, flags, words in [
        (3, [], "the plan is for 2 ranks, but the launcher started 3"),
        (2, ["--max-restarts", "1"], "--max-restarts: only ranks that dtc-run has started"),
    ]:
        result = launch(job, ranks, BIN / "dtc-run", plan, "--out", "wrong", *flags)
        assert (result.returncode, result.stderr.count("error:")) == (2, 1)
        assert words in result.stderr


def test_the_slurm_script_requeues_until_the_run_is_done(job, plan):
    requeued = job.path / "requeued"
    for name, body in {
        "srun": f'while [[ $1 == -* ]]; do shift; done; exec {shlex.join(MPIRUN)} -n 2 "$@"',
        "scontrol": f'echo "$*" >> {shlex.quote(str(requeued))}',
    }.items():
        job.write(f"slurm/{name}", f"#!/bin/bash\n{body}\n").chmod(0o755)
    path = f"{job.path}/slurm:{BIN}:{os.environ['PATH']}"
    environment = {**ON_THIS_HOST, "PATH": path, "SLURM_JOB_ID": "7", "MAX_FAILURES": "1"}
    environment["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
    run = Run(job, job.fresh("run"))

    def allocation(*flags, signal_number=None):
        """Returns the script's exit status, and how often the job has been requeued."""
        before = max(saved_steps(run), default=0)
        command = [SCRIPT, plan, run.path, *set_flags(ENDLESS), *flags]
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            if signal_number:
                wait_for(lambda: max(saved_steps(run), default=0) > before)
                os.kill(ranks_of(process)[1], signal_number)
            return process.wait(120), requeued.read_text().count("requeue 7\n")

    assert allocation(signal_number=signal.SIGUSR1) == (0, 1)
    assert saved_steps(run)[-1] == run.lines()[-1]["step"]
    assert allocation(signal_number=signal.SIGKILL) == (0, 2)
    assert allocation(signal_number=signal.SIGKILL) == (128 + signal.SIGKILL, 2)
    assert allocation("--set", "seed=1") == (2, 2)
    last = str(saved_steps(run)[-1] + 1)
    assert allocation("--stop-after", last) == (0, 2)
    assert_same(run, run_plan(job, plan, {"train.steps": 10**9}, "--stop-after", last))
