"""Other programs, under time limits that hold even if those programs hang."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_check.errors import FailedError, OutOfTimeError

# A process that is stuck in the driver outlives even SIGKILL.
_SECONDS_TO_DIE = 2


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        return self._end - time.monotonic()

    def at_most(self, seconds: float) -> float:
        return min(seconds, self.left())


@dataclass(frozen=True)
class Ended:
    status: int | None
    """None if the time ran out."""
    seconds: float
    output: str
    errors: str

    def require_success(self) -> str:
        """Returns the standard output."""
        if self.status == 0:
            return self.output
        if self.status is None:
            raise OutOfTimeError(f"ended at its time limit of {self.seconds:.0f} s")
        how = f"ended by signal {-self.status}" if self.status < 0 else f"status {self.status}"
        raise FailedError("\n".join([how, *self.errors.strip().splitlines()[-5:]]))


def run(
    command: Sequence[str | Path], seconds: float, environment: Mapping[str, str] | None = None
) -> Ended:
    if seconds <= 0:
        raise OutOfTimeError("no time was left for it")
    # A pipe would stay open for as long as any descendant lives.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.monotonic()
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise FailedError(f"{command[0]}: {error.strerror}") from error
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            if process.returncode is None:
                _kill(process)
        texts = []
        for file in (output, errors):
            file.seek(0)
            texts.append(file.read().decode(errors="replace"))
        return Ended(status, time.monotonic() - start, *texts)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """dtc-run's ranks are in another group, but end when it does."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(_SECONDS_TO_DIE)


def run_module(name: str, arguments: Sequence[str], seconds: float) -> Ended:
    """Runs a module of this package in a process of its own."""
    parent = str(Path(__file__).resolve().parents[1])
    code = (
        f"import runpy, sys; sys.path[0] = {parent!r}; "
        f"runpy.run_module('gpu_check.{name}', run_name='__main__')"
    )
    return run([sys.executable, "-B", "-c", code, *arguments], seconds)
