"""Starts and times contenders. No framework is imported: a child inherits its parent's peak RSS."""

import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from typing import Any

from comparison.protocol import Job
from comparison.report import Entry, Reference

TIMEOUT_SECONDS = 900
PRODUCT_KINDS = {"matmul", "convolution", "attention"}
SPIN_SECONDS = 0.2  # idle OpenMP threads spin for this long

# glibc keeps freed memory, in huge pages, instead of faulting it in again at every step.
FAST_MALLOC = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("mmap_max=0", "trim_threshold=0x1000000000", "hugetlb=1")
)
# It returns every freed tensor to the system, so that peak RSS is what was live.
LEAN_MALLOC = "glibc.malloc.mmap_threshold=65536"
PYTHON_ENV = {
    "GLIBC_TUNABLES": FAST_MALLOC,
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}


class FailedError(Exception):
    """A process failed, or gave wrong losses."""


class Child:
    """A process group with empty caches of its own."""

    def __init__(self, job: Job, command: list[str], env: dict[str, str], replies: bool) -> None:
        home = tempfile.mkdtemp(dir=job.folder)
        cold = dict.fromkeys(
            ["TMPDIR", "XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], home
        )
        self.log = Path(home, "stderr")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if replies else log,
                stderr=log,
                env={**env, **os.environ, **cold},
                text=True,
                start_new_session=True,
            )

    def send(self, request: str, steps: int) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # receive() reports it
            os.write(self.process.stdin.fileno(), json.dumps([request, steps]).encode() + b"\n")

    def receive(self) -> Any:
        assert self.process.stdout
        with self._deadline():
            line = self.process.stdout.readline()
        if not line:
            self.finish()
            raise FailedError("ended without a reply")
        return json.loads(line)

    def finish(self) -> int:
        """Waits for a clean exit. Returns the peak RSS of the group's largest process, in bytes."""
        with self._deadline():
            _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode:
            last_lines = self.log.read_text(errors="replace").splitlines()[-15:]
            raise FailedError(
                "\n    ".join([f"exit status {self.process.returncode}", *last_lines])
            )
        return usage.ru_maxrss * 1024

    def peak_rss(self) -> int:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def kill(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self.process:
            pass

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        timer = threading.Timer(TIMEOUT_SECONDS, self.kill)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


class Referee:
    """Prepares the workload, and takes a turn in every round to time a large GEMM."""

    def __init__(self, job: Job) -> None:
        self.child = Child(job, job.command(sys.executable, "referee"), PYTHON_ENV, replies=True)

    def reference(self) -> Reference:
        reference = Reference(**self.child.receive())
        time.sleep(SPIN_SECONDS)
        return reference

    def gemm_rate(self) -> float:
        self.child.send("gemm", 1)
        rate: float = self.child.receive()
        time.sleep(SPIN_SECONDS)
        return rate

    def close(self) -> None:
        self.child.close()


class Contender(ABC):
    def __init__(self, job: Job) -> None:
        self.job = job
        self.entry = Entry(job.contender)
        self.children: list[Child] = []
        self.pace = math.inf  # seconds a step, as last seen

    @abstractmethod
    def start(self) -> None:
        """Compiles from cold and trains the checked steps."""

    @abstractmethod
    def time_round(self, seconds: float) -> None:
        """Trains for about that long."""

    @abstractmethod
    def profile(self, seconds: float) -> None:
        """Finds the share of a step spent in matrix products, if this contender can."""

    def steps_in(self, seconds: float) -> int:
        return max(2, round(seconds / self.pace))

    def close(self) -> None:
        while self.children:
            self.children.pop().close()


class Peer(Contender):
    """A Python process per rank, which stays alive, and idle, between its rounds."""

    def __init__(self, job: Job, jax_python: str | None, lean: bool) -> None:
        super().__init__(job)
        self.program = (sys.executable, "torch_worker")
        self.env = PYTHON_ENV | {"OMP_NUM_THREADS": str(job.threads)}
        if lean:
            self.env["GLIBC_TUNABLES"] = LEAN_MALLOC
        if job.contender == "jax" and jax_python:
            self.program = (jax_python, "jax_worker")
            self.env |= {"JAX_PLATFORMS": job.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def start(self) -> None:
        start = last = time.perf_counter()
        for rank in range(self.job.ranks):
            command = replace(self.job, rank=rank).command(*self.program)
            self.children.append(Child(self.job, command, self.env, replies=True))
        for _ in range(self.job.workload.checked_steps):
            self.entry.losses.append(statistics.fmean(child.receive() for child in self.children))
            now = time.perf_counter()
            self.entry.first_step_seconds = self.entry.first_step_seconds or now - start
            self.pace, last = now - last, now
        self._settle()

    def time_round(self, seconds: float) -> None:
        self.pace = max(self._ask("time", seconds))
        self.entry.rounds_ms.append(1e3 * self.pace)
        self._settle()

    def profile(self, seconds: float) -> None:
        self.entry.gemm_share = self._ask("profile", seconds)[0]
        time.sleep(SPIN_SECONDS)

    def _ask(self, request: str, seconds: float) -> list[Any]:
        for child in self.children:
            child.send(request, self.steps_in(seconds))
        return [child.receive() for child in self.children]

    def _settle(self) -> None:
        self.entry.peak_rss = max(child.peak_rss() for child in self.children)
        time.sleep(SPIN_SECONDS)


class Dtc(Contender):
    """Timed from outside: a long run minus a short one leaves out the start and the last save."""

    def __init__(self, job: Job, programs: Path, settings: list[str]) -> None:
        super().__init__(job)
        self.settings = settings
        self.programs = programs
        self.plan = str(job.path(f"{job.contender}.plan"))

    def start(self) -> None:
        job = self.job
        command = ["compile", str(job.path("recipe.toml")), "-o", self.plan, "--target", job.device]
        if job.ranks > 1:
            zero = job.contender.removeprefix("dtc-zero")
            command += ["--set", f"parallel.data={job.ranks}", "--set", f"parallel.zero={zero}"]
        command += [word for setting in self.settings for word in ("--set", setting)]
        self.entry.first_step_seconds = self._call("dtc", command)[0] + self._train(1)[0]
        self.entry.losses = [line["loss"] for line in self._train(job.workload.checked_steps)[1]]

    def time_round(self, seconds: float) -> None:
        first, extra = self.job.workload.checked_steps, self.steps_in(seconds)
        short, _ = self._train(first)
        long, lines = self._train(first + extra)
        while long - short < seconds / 2:  # too close to tell from the noise of starting
            extra *= 3
            long, lines = self._train(first + extra)
        self.pace = (long - short) / extra
        self.entry.losses = [line["loss"] for line in lines[:first]]
        self.entry.rounds_ms.append(1e3 * self.pace)
        self.entry.own_ms.append(statistics.fmean(line["step_ms"] for line in lines[first:]))

    def profile(self, seconds: float) -> None:
        peak_rss = self.entry.peak_rss  # Measuring the machine's ceilings takes memory.
        steps = self.steps_in(seconds)
        self._train(1 + steps, "--profile", f"--profile-steps={steps}")
        self.entry.peak_rss = peak_rss
        kinds = json.loads(self.job.path("run/profile.json").read_text())["kinds"]
        self.entry.gemm_share = sum(
            figures["share_of_step"] for kind, figures in kinds.items() if kind in PRODUCT_KINDS
        )

    def _train(self, steps: int, *flags: str) -> tuple[float, list[dict[str, float]]]:
        out = self.job.path("run")
        rmtree(out, ignore_errors=True)
        options = [
            "--out",
            str(out),
            "--threads",
            str(self.job.threads),
            "--set",
            f"train.steps={steps}",
        ]
        seconds, peak_rss = self._call("dtc-run", [self.plan, *options, *flags])
        self.entry.peak_rss = max(self.entry.peak_rss, peak_rss)
        try:
            records = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
            lines = [
                {k: float(r[k]) for k in ("loss", "step_ms")}
                for r in records
                if r["split"] == "train"
            ]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise FailedError(f"cannot read metrics.jsonl: {error!r}") from error
        if len(lines) != steps or not all(math.isfinite(line["loss"]) for line in lines):
            raise FailedError(f"metrics.jsonl does not hold {steps} steps with finite losses")
        return seconds, lines

    def _call(self, program: str, arguments: list[str]) -> tuple[float, int]:
        start = time.perf_counter()
        self.children.append(
            Child(self.job, [str(self.programs / program), *arguments], {}, replies=False)
        )
        peak_rss = self.children[-1].finish()
        seconds = time.perf_counter() - start
        self.close()
        return seconds, peak_rss
