"""Trains a bundle's plans on random data."""

from __future__ import annotations

import gzip
import json
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpu_check.contents import Job
from gpu_check.data import write_examples
from gpu_check.errors import FailedError
from gpu_check.processes import Deadline, run

# One run that hangs must leave time for the others.
_SECONDS_FOR_A_RUN = 120


@dataclass(frozen=True)
class Runner:
    bundle: Path
    environment: Mapping[str, str]
    deadline: Deadline

    @contextmanager
    def train(self, job: Job) -> Iterator[Path]:
        """Gives the run's folder, and then deletes it."""
        with tempfile.TemporaryDirectory(prefix="dtc-gpu-check-") as scratch:
            plan, data, out = (Path(scratch, name) for name in ("plan", "data.safetensors", "run"))
            try:
                plan.write_bytes(gzip.decompress((self.bundle / job.plan).read_bytes()))
            except (OSError, EOFError, zlib.error) as error:
                raise FailedError(f"{job.plan}: it cannot be unpacked ({error})") from error
            try:
                # The extra example makes batches differ, and evaluation end on a padded one.
                write_examples(data, job.inputs, job.batch_size + 1)
            except OSError as error:
                raise FailedError(f"{data}: {error.strerror}") from error
            command: list[str | Path] = [self.bundle / "bin" / "dtc-run", plan]
            for key in ["data.train", "data.test"] if job.evaluates else ["data.train"]:
                command += ["--set", f"{key}={json.dumps(str(data), ensure_ascii=False)}"]
            seconds = self.deadline.at_most(_SECONDS_FOR_A_RUN)
            run([*command, "--out", out], seconds, self.environment).require_success()
            yield out
