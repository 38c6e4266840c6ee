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
# The libraries' logs can be long. Their end is what explains a failure.
_MOST_BYTES_OF_TEXT = 8 << 20


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        return self._end - time.monotonic()

    def at_most(self, seconds: float) -> float:
        return min(seconds, self.left())

    def require_time(self) -> None:
        if self.left() <= 0:
            raise OutOfTimeError("no time was left for it")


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

    def append_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in (("stdout.txt", self.output), ("stderr.txt", self.errors)):
            with (folder / name).open("a", encoding="utf-8") as file:
                file.write(text)


class Process:
    """A running program. Leaving its `with` block ends it."""

    def __init__(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> None:
        self._start = time.monotonic()
        with contextlib.ExitStack() as files:
            # A pipe would stay open for as long as any descendant lives.
            self._texts = [files.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
            try:
                self._process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=self._texts[0],
                    stderr=self._texts[1],
                    start_new_session=True,
                )
            except OSError as error:
                raise FailedError(f"{command[0]}: {error.strerror}") from error
            self._files = files.pop_all()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        self._files.close()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        """What it has printed so far."""
        return self._read(0)

    def finish(self, seconds: float) -> Ended:
        """Closes its standard input, and waits so long for it to end."""
        status = None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=max(seconds, 0))
            status = self._process.returncode
        self._kill()
        return Ended(status, time.monotonic() - self._start, self._read(0), self._read(1))

    def _read(self, index: int) -> str:
        number = self._texts[index].fileno()
        start = max(os.fstat(number).st_size - _MOST_BYTES_OF_TEXT, 0)
        return os.pread(number, _MOST_BYTES_OF_TEXT, start).decode(errors="replace")

    def _kill(self) -> None:
        """dtc-run's ranks are in another group, but end when it does."""
        if self.is_running():
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait(_SECONDS_TO_DIE)


def run(
    command: Sequence[str | Path], seconds: float, environment: Mapping[str, str] | None = None
) -> Ended:
    Deadline(seconds).require_time()
    with Process(command, environment) as process:
        return process.finish(seconds)


def module_command(name: str, *arguments: str) -> list[str]:
    """The command that runs a module of this package in a process of its own."""
    parent = str(Path(__file__).resolve().parents[1])
    code = (
        f"import runpy, sys; sys.path[0] = {parent!r}; "
        f"runpy.run_module('gpu_check.{name}', run_name='__main__')"
    )
    return [sys.executable, "-B", "-c", code, *arguments]
