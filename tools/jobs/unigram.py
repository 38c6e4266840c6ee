"""Judges a language model against one that knows only how common each token is in training."""

import json
import math
import struct
import subprocess
import tempfile
import tomllib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

from results import DTC, Figure, Run

# Of the baseline's perplexity.
GOAL = 0.7
IGNORED = -100
TYPE_CODES = {"I16": "h", "I64": "q"}


def read_integers(path: Path, name: str) -> list[int]:
    """An array of a safetensors file, flat."""
    raw = path.read_bytes()
    (size,) = struct.unpack_from("<Q", raw)
    entry = json.loads(raw[8 : 8 + size])[name]
    start, end = (8 + size + offset for offset in entry["data_offsets"])
    return list(array(TYPE_CODES[entry["dtype"]], raw[start:end]))


def read_words(path: Path, known: set[str]) -> Iterator[str]:
    """The tokens of the format "text"."""
    for line in path.read_text(encoding="utf-8").splitlines():
        if words := line.split():
            yield from (word if word in known else "<unk>" for word in words)
            yield "<eos>"


def against(run: Run, name: str, probabilities: Iterable[float]) -> list[Figure]:
    baseline = math.exp(-fmean(map(math.log, probabilities)))
    note = f"{GOAL} of a unigram model's {baseline:.4g}"
    return [Figure(name, run.last("test")["perplexity"], at_most=GOAL * baseline, note=note)]


def text_perplexity(run: Run) -> list[Figure]:
    """For a recipe with the format "text", a test set and the metric "perplexity"."""
    data = tomllib.loads(run.recipe.read_text(encoding="utf-8"))["data"]
    known = set((run.folder / "vocabulary.txt").read_text(encoding="utf-8").split())
    train, test = (
        read_words(run.recipe.parent / data[split], known) for split in ("train", "test")
    )
    counts = Counter(train)
    total = counts.total()
    return against(run, "Perplexity", (counts[word] / total for word in test))


def masked_perplexity(run: Run) -> list[Figure]:
    """For a recipe that masks arrays. The baseline sees the token that stands in each chosen place.

    That token is often the answer, so even a model that ignores all context beats one that does not
    see it.
    """
    data = tomllib.loads(run.recipe.read_text(encoding="utf-8"))["data"]
    (masking,) = data["transforms"]
    size: int = masking["vocabulary_size"]
    counts = Counter(range(size))  # Short pairs may leave a rare word out.
    counts.update(read_integers(run.recipe.parent / data["train"], "input_ids"))
    for token in masking["special"]:
        del counts[token]
    total = counts.total()

    def posterior(answer: int, seen: int) -> float:
        prior = counts[answer] / total
        if seen == masking["mask_id"]:
            return prior
        # The chances of staying and of being replaced are equal, and cancel.
        return prior * ((answer == seen) + 1 / size) / (counts[seen] / total + 1 / size)

    with tempfile.TemporaryDirectory() as scratch:
        # The whole test set as one batch, masked as the run's evaluation saw it.
        batch = Path(scratch, "test.safetensors")
        whole = f"eval.batch_size={run.last('test')['examples']}"
        flags = ["--split", "test", "--set", whole, "--step", "1", "-o", str(batch)]
        subprocess.run([DTC, "data", run.recipe, *flags], check=True, stdout=subprocess.DEVNULL)
        places = zip(*(read_integers(batch, name) for name in ("labels", "input_ids")), strict=True)
    chosen = (posterior(answer, seen) for answer, seen in places if answer != IGNORED)
    return against(run, "Perplexity of masked words", chosen)
