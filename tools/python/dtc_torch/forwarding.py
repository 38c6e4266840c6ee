"""Forwards a run's metrics and recipe to Weights & Biases, while it trains or afterwards."""

import fcntl
import json
import secrets
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dtc_torch.errors import Error

POLL_SECONDS = 0.5
# The order of one step's lines in metrics.jsonl.
SPLITS = ("train", "epoch", "validation", "test")


class MetricsReader:
    """Gives each line of a growing metrics.jsonl once, though a resumed run writes some again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last_text = b""
        self._last_place = (0, 0)

    def new_lines(self) -> Iterator[dict[str, Any]]:
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_text))
            if file.read(len(self._last_text)) != self._last_text:
                self._offset, self._last_text = file.seek(0), b""
            for text in file:
                if not text.endswith(b"\n"):
                    return
                try:
                    line = json.loads(text)
                    place = (int(line["step"]), SPLITS.index(line["split"]))
                except (ValueError, KeyError, TypeError):
                    # A blank line, or the file was cut back while this read it.
                    line, place = {}, (0, 0)
                self._offset, self._last_text = self._offset + len(text), text
                if place > self._last_place:
                    self._last_place = place
                    yield line


def is_training(run: Path) -> bool:
    """Whether a process holds the claim on the folder."""
    try:
        with (run / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def has_finished(run: Path) -> bool:
    summary = read_summary(run)
    return bool(summary) and summary["steps"] == summary["total_steps"]


def read_summary(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((run / "summary.json").read_text()))
    except (OSError, ValueError):
        return {}


def polls(run: Path, patience: float) -> Iterator[None]:
    """Yields now and then, and once more when the run is done or has been idle for too long."""
    last_seen = time.monotonic()
    while True:
        if is_training(run):
            last_seen = time.monotonic()
        elif has_finished(run) or time.monotonic() - last_seen >= patience:
            yield
            return
        yield
        time.sleep(POLL_SECONDS)


def identity_of(run: Path) -> str:
    """The same for every forwarder of this run, so that all add to one record."""
    path = run / "wandb" / "run-id"
    try:
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(secrets.token_hex(8))
        return path.read_text().strip()
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}") from error


def forward_to_wandb(run: str | Path, patience: float = 60, **settings: Any) -> int:
    """Follows the run until it is done, or nothing has trained in its folder for `patience`
    seconds. `settings` go to `wandb.init`. Returns the number of lines that were sent."""
    try:
        import wandb
    except ImportError as error:
        raise Error("this needs the package wandb; install it with pip") from error

    run = Path(run)
    recipe = run / "recipe.resolved.toml"
    if not any(recipe.exists() for _ in polls(run, patience)):
        raise Error(f"{run}: not the folder of a run; give what dtc-run had for --out")
    try:
        config = tomllib.loads(recipe.read_text())
    except ValueError as error:
        raise Error(f"{recipe}: {error}") from error
    defaults = {"name": run.resolve().name, "dir": run, "id": identity_of(run), "resume": "allow"}
    try:
        record = wandb.init(config=config, **defaults | settings)
    except wandb.Error as error:
        raise Error(f"Weights & Biases: {error}") from error

    reader, first_step, sent = MetricsReader(run / "metrics.jsonl"), record.step, 0
    with record:
        for _ in polls(run, patience):
            for line in reader.new_lines():
                split, step = line.pop("split"), line.pop("step")
                if step >= first_step:
                    values = {f"{split}/{k}": v for k, v in line.items() if v is not None}
                    record.log(values, step=step)
                    sent += 1
        record.summary.update(read_summary(run))
    return sent
