"""Forwards a run's metrics and recipe to Weights & Biases, while it trains or afterwards."""

import fcntl
import json
import os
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
VARIABLES = {
    "name": "WANDB_NAME",
    "dir": "WANDB_DIR",
    "id": "WANDB_RUN_ID",
    "resume": "WANDB_RESUME",
}


class MetricsReader:
    """Gives each line of a growing metrics.jsonl once, though a resumed run writes some again."""

    def __init__(self, path: Path, last_place: tuple[int, int] = (0, 0)) -> None:
        """Starts after `last_place`, which is a step and the position of a split in SPLITS."""
        self._path = path
        self._offset = 0
        self._last_text = b""
        self.last_place = last_place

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
                if place > self.last_place:
                    self.last_place = place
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
    if not path.exists():
        write_note(path, secrets.token_hex(8))
    return path.read_text().strip()


def write_note(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}") from error


def read_place(path: Path) -> tuple[int, int]:
    try:
        step, split = json.loads(path.read_text())
        return int(step), int(split)
    except (OSError, ValueError, TypeError):
        return 0, 0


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
    # An argument of wandb.init would override the user's variable.
    defaults = {key: value for key, value in defaults.items() if not os.getenv(VARIABLES[key])}
    try:
        record = wandb.init(config=config, **defaults | settings)
    except wandb.Error as error:
        raise Error(f"Weights & Biases: {error}") from error

    # Online, the server says how far the record has come. Offline, only a note of our own can.
    note = run / "wandb" / f"sent-{record.id}"
    reader = MetricsReader(run / "metrics.jsonl", read_place(note) if record.offline else (0, 0))
    first_step, sent = record.step, 0
    with record:
        for _ in polls(run, patience):
            for line in reader.new_lines():
                split, step = line.pop("split"), line.pop("step")
                if step >= first_step:
                    values = {f"{split}/{k}": v for k, v in line.items() if v is not None}
                    record.log(values, step=step)
                    sent += 1
            if record.offline:
                write_note(note, json.dumps(reader.last_place))
        record.summary.update(read_summary(run))
    return sent
