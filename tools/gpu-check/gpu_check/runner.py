"""Trains a bundle's plans on random data, and keeps what each run says."""

from __future__ import annotations

import gzip
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gpu_check.contents import Job
from gpu_check.data import write_examples
from gpu_check.errors import FailedError
from gpu_check.processes import Deadline, run

# One run that hangs must leave time for the others.
_SECONDS_FOR_A_RUN = 120
_KEPT_FILES = ("metrics.jsonl", "summary.json", "profile.json")


@dataclass(frozen=True)
class Way:
    """How to run a plan."""

    commands: Sequence[Sequence[str]] = ((),)
    """The flags of each call of dtc-run. All calls share one run folder."""
    variables: Mapping[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    """A program that starts dtc-run."""


PLAINLY = Way()


@dataclass(frozen=True)
class Runner:
    bundle: Path
    environment: Mapping[str, str]
    deadline: Deadline
    logs: Path

    @contextmanager
    def train(self, job: Job, log_name: str, way: Way = PLAINLY) -> Iterator[Path]:
        """Gives the run's folder, and then deletes it. All but its checkpoints stays in the folder
        `log_name` of the logs, even if the run fails."""
        kept = self.logs / log_name
        kept.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="dtc-gpu-check-") as scratch:
            out = Path(scratch, "run")
            command = [*way.wrapper, *self._prepare(job, Path(scratch)), "--out", str(out)]
            try:
                for flags in way.commands:
                    seconds = self.deadline.at_most(_SECONDS_FOR_A_RUN)
                    ended = run([*command, *flags], seconds, {**self.environment, **way.variables})
                    ended.append_to(kept)
                    ended.require_success()
            finally:
                for name in _KEPT_FILES:
                    if (out / name).exists():
                        shutil.copy(out / name, kept)
            yield out

    def _prepare(self, job: Job, scratch: Path) -> list[str]:
        """Writes the plan and its data, and returns the command that trains on them."""
        self.deadline.require_time()
        plan, data = scratch / "plan", scratch / "data.safetensors"
        try:
            plan.write_bytes(gzip.decompress((self.bundle / job.plan).read_bytes()))
        except (OSError, EOFError, zlib.error) as error:
            raise FailedError(f"{job.plan}: it cannot be unpacked ({error})") from error
        try:
            # The extra example makes batches differ, and evaluation end on a padded one.
            write_examples(data, job.inputs, job.batch_size + 1)
        except OSError as error:
            raise FailedError(f"{data}: {error.strerror}") from error
        command = [str(self.bundle / "bin" / "dtc-run"), str(plan)]
        for key in ["data.train", "data.test"] if job.evaluates else ["data.train"]:
            command += ["--set", f"{key}={json.dumps(str(data), ensure_ascii=False)}"]
        return command
