"""Kills, stalls and full disks, and going on after them."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from classifier import (
    assert_same,
    endless_run,
    examples,
    run_plan,
    saved_steps,
    set_up,
    wait_for,
)
from harness import BIN, ENVIRONMENT, Run, layout, set_flags
from processes import descendants, is_alive, ranks_of
from simulator import CUDA, needs_simulator, simulated

ENDLESS = {"train.steps": 10**9}


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


def newest(run):
    return max(saved_steps(run), default=0)


def kill_once(run, plan, settings, dice):
    """Starts or resumes the run, and kills one of its processes. Says whether it was saving."""
    before = newest(run)
    command = [BIN / "dtc-run", plan, "--out", run.path, "--resume", "--threads", "1"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    moment, delay = dice.choice(["start", "step", "step", "save", "save"]), dice.random()
    victim = dice.choice([0, 1, "supervisor"])

    def is_saving():
        return any(run.path.glob("checkpoints/*.partial"))

    with subprocess.Popen(command + set_flags(settings), env=ENVIRONMENT, **pipes) as process:
        try:
            wait_for(lambda: process.poll() is not None or len(ranks_of(process)) == 2)
            ranks, family = ranks_of(process), descendants(process.pid)
            if moment != "start":
                wait_for(lambda: process.poll() is not None or newest(run) > before)
            if moment == "save":
                wait_for(lambda: process.poll() is not None or is_saving(), pause=0)
            else:
                time.sleep(delay * (0.1 if moment == "start" else 0.01))
            assert process.poll() is None, process.stderr.read()
            os.kill(ranks.get(victim, process.pid), signal.SIGKILL)
            assert process.wait(60) == (-signal.SIGKILL if victim == "supervisor" else 1)
            assert b"warning" not in process.stderr.read()
        finally:
            process.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    return is_saving()


def test_fifty_kills_at_random_moments_change_no_bit(job):
    plan = job.compile({**layout(2, zero=3), "data.validation": "train.safetensors"})
    settings = {**ENDLESS, "eval.every": 7, "save.best.metric": "loss"}
    run, dice = Run(job, job.fresh("run")), random.Random(0)
    torn_saves = 0
    for _ in range(50):
        saving = {"save.every": dice.randint(1, 4), "save.background": dice.random() < 0.7}
        torn_saves += kill_once(run, plan, {**settings, **saving, "save.keep": 1}, dice)
    assert torn_saves > 0
    stop = ["--threads", 1, "--stop-after", newest(run) + 1]
    run_plan(job, plan, settings, "--resume", *stop, out=run.path)
    unbroken = run_plan(job, plan, settings, *stop)
    assert_same(run, unbroken)
    np.testing.assert_equal(run.weights(step="best"), unbroken.weights(step="best"))
    assert not list(run.path.glob("checkpoints/*.partial"))


@pytest.mark.parametrize(
    ("target", "ranks"), [("cpu", 1), ("cpu", 2), pytest.param("cuda", 2, marks=needs_simulator)]
)
def test_a_run_restarts_by_itself_until_it_has_done_so_too_often(job, target, ranks):
    with simulated() if target == "cuda" else contextlib.nullcontext():
        plan = job.compile({**layout(ranks, zero=1), **(CUDA if target == "cuda" else {})})
        with endless_run(job, plan, {"save.every": 2}, "--max-restarts", 2) as (run, process):
            for _ in range(3):
                before = newest(run)
                # One save may have been under way at the last kill.
                wait_for(lambda before=before: newest(run) > before + 4)
                victim = ranks_of(process)[ranks - 1]
                os.kill(victim, signal.SIGKILL)
                wait_for(
                    lambda victim=victim: (
                        process.poll() is not None
                        or ranks_of(process).get(ranks - 1, victim) != victim
                    )
                )
            assert process.wait(60) == 1
            first, second, last = process.stderr.read().splitlines()
        assert first.startswith(f"warning: rank {ranks - 1} was ended by signal 9")
        assert second.endswith("Restart 2 of at most 2")
        assert last.startswith(f"error: rank {ranks - 1} was ended by signal 9")
        stop = ["--stop-after", newest(run) + 1]
        run_plan(job, plan, ENDLESS, "--resume", *stop, out=run.path)
        assert_same(run, run_plan(job, plan, ENDLESS, *stop))


def test_a_stalled_rank_is_named_and_leaves_no_process(job, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "DTC_TIMEOUT", "2")
    with endless_run(job, job.compile(layout(3))) as (_, process):
        family = descendants(process.pid)
        os.kill(ranks_of(process)[1], signal.SIGSTOP)
        assert process.wait(60) == 1
        assert process.stderr.read().startswith("error: rank 1 has stalled")
    wait_for(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_a_schedulers_signal_to_every_process_saves_and_exits_3(job, number):
    with endless_run(job, job.compile(layout(2)), None, "--max-restarts", 1) as (run, process):
        for each in [*descendants(process.pid), process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, number)
        assert process.wait(60) == 3
    assert saved_steps(run) == [run.lines()[-1]["step"]]


def test_ranks_on_one_host_need_no_mpi_no_socket_and_no_file(job, monkeypatch):
    plan = job.compile({**layout(4, zero=3), "parallel.shard_ranks": 2})
    monkeypatch.setitem(ENVIRONMENT, "PATH", "/nowhere")
    with endless_run(job, plan) as (_, process):
        family = [process.pid, *descendants(process.pid)]
        assert len(family) == 5
        for each in family:
            maps = Path(f"/proc/{each}/maps").read_text()
            assert "libmpi" not in maps and "/dev/shm" not in maps
            files = [file for file in Path(f"/proc/{each}/fd").iterdir() if int(file.name) > 2]
            assert not any(file.is_socket() for file in files)
            # The terminal sends Ctrl-Z and Ctrl-C to a process group.
            assert os.getpgid(each) == os.getpgid(process.pid)


def test_waking_dtc_run_wakes_its_ranks(job):
    with endless_run(job, job.compile(layout(2))) as (_, process):
        for rank in ranks_of(process).values():
            os.kill(rank, signal.SIGSTOP)
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait(60) == 3


def test_torchruns_workers_are_refused_before_they_compile(job, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "RANK", "1")
    monkeypatch.setitem(ENVIRONMENT, "WORLD_SIZE", "2")
    assert "torchrun" in job.error("dtc", "train", "recipe.toml", "--out", "unused")
    assert not (job.path / "unused").exists()


def test_the_count_of_overflows_in_a_row_survives_a_resume(job):
    job.arrays("huge.safetensors", **{**examples(), "x": np.full((36, 4), 1e30)})
    settings = {"data.train": "huge.safetensors", "train.precision": "f16", "train.steps": 99}
    plan = job.compile(settings)
    run = run_plan(job, plan, None, "--stop-after", 30)
    message = job.error("dtc-run", plan, "--out", run.path, "--resume", status=1)
    assert message.startswith("error: step 50: 50 steps in a row have overflowed")
    assert [line["skipped"] for line in run.lines()] == [True] * 50
    assert saved_steps(run) == [30]


def test_what_would_only_fail_again_is_not_restarted(job):
    data = examples()
    data["x"][30, 1] = np.nan
    job.arrays("nan.safetensors", **data)
    command = ["dtc-run", job.compile(), "--max-restarts", 3, "--out"]
    for name, status in {"nan.safetensors": 1, "absent.safetensors": 2}.items():
        result = job.run(*command, job.fresh("run"), "--set", f"data.train={name}", status=status)
        assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("background", [False, True])
def test_a_full_disk_leaves_the_last_checkpoint_good(project, background):
    set_up(project)
    model = (project.path / "model.dt").read_text()
    project.write("model.dt", model.replace("(4, 7)", "(4, 999)").replace("(7, 3)", "(999, 3)"))
    plan = project.compile({"save.every": 1, "save.keep": 1, "save.background": background})
    run = run_plan(project, plan, None, "--stop-after", 2)

    def leave_room_for_logs_alone():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [BIN / "dtc-run", plan, "--out", run.path, "--resume"]
    result = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=leave_room_for_logs_alone
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "step-00000003.partial/rank-00000.safetensors: cannot write" in result.stderr
    assert saved_steps(run) == [2]
    assert_same(run_plan(project, plan, None, "--resume", out=run.path), run_plan(project, plan))


def test_a_signal_does_not_wait_for_an_evaluation_which_the_resumed_run_makes_up_for(job):
    job.arrays("large.safetensors", **examples(100_000))
    settings = {"data.validation": "large.safetensors", "eval.every": 1, "save.best.metric": "loss"}
    plan = job.compile({**settings, "eval.batch_size": 1})
    with endless_run(job, plan) as (run, process):
        process.terminate()
        assert process.wait(60) == 3
    (step,) = saved_steps(run)
    assert run.lines("validation") == []
    run_plan(job, plan, ENDLESS, "--resume", "--stop-after", step, out=run.path)
    assert [line["examples"] for line in run.lines("validation")] == [100_000]
    np.testing.assert_equal(run.weights(step="best"), run.weights())
