"""How the comparison talks to its Python processes: a Job as the argument, then JSON lines."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol, TextIO

from comparison.workloads import WORKLOADS, Workload


@dataclass(frozen=True)
class Job:
    name: str
    folder: str  # holds the data, the weights and dtc's inputs
    device: str
    threads: int  # per rank
    ranks: int
    rank: int = 0
    contender: str = ""
    export: bool = False

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    def command(self, python: str, module: str) -> list[str]:
        """Runs a module of this package, under any Python."""
        code = (
            f"import runpy, sys; sys.path[0] = {str(Path(__file__).resolve().parents[1])!r}; "
            f"runpy.run_module('comparison.{module}', run_name='__main__')"
        )
        return [python, "-c", code, json.dumps(asdict(self))]


class Loss(Protocol):
    """A scalar that may still be in flight; float() waits for it."""

    def __float__(self) -> float: ...


def connect() -> tuple[Job, TextIO]:
    """Returns this process's job and its channel for replies. Other output goes to stderr."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return Job(**json.loads(sys.argv[1])), replies


def reply(replies: TextIO, value: Any) -> None:
    print(json.dumps(value), file=replies, flush=True)


def serve(
    job: Job,
    replies: TextIO,
    step: Callable[[], Loss],
    wait: Callable[[], object],
    profile: Callable[[int], float | None] = lambda steps: None,
) -> None:
    """Replies with each checked step's loss, then answers requests until stdin closes."""
    for _ in range(job.workload.checked_steps):
        loss = step()
        wait()
        reply(replies, float(loss))
    for line in sys.stdin:
        request, steps = json.loads(line)
        if request == "profile":
            reply(replies, profile(steps))
            continue
        step()  # refills the caches that another contender emptied
        wait()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        reply(replies, (time.perf_counter() - start) / steps)
