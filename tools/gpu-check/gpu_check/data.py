"""Random examples, which are the same on every machine and under every Python.

Text is skewed and padded as real text is, since both change what a step costs. An input's name says
what it is, as in the models of dtc.
"""

from __future__ import annotations

import hashlib
import json
import math
import struct
from array import array
from pathlib import Path

from gpu_check.contents import Input

_NO_LABEL = -100
# A float's last byte holds its sign and most of its exponent. These give sizes from 1/8 to 2.
_MODERATE = bytes([0x3E, 0x3F, 0xBE, 0xBF] * 64)


def _noise(key: str, count: int) -> bytes:
    return hashlib.shake_128(key.encode()).digest(4 * count)


def _draws(key: str, count: int) -> array[int]:
    return array("I", _noise(key, count))


def _words(key: str, count: int, vocabulary: int) -> list[int]:
    """About Zipf's law: each doubling of the rank is as likely as the last. 0 is for padding."""
    octaves = vocabulary.bit_length()
    return [1 + ((draw >> 8) % (vocabulary - 1) >> draw % octaves) for draw in _draws(key, count)]


def _padded_text(fields: dict[str, Input], rows: int) -> dict[str, list[int]]:
    """BERT's pairs of sentences, which fill from a quarter of a row to all of it."""
    (size,), vocabulary = fields["input_ids"].shape, fields["input_ids"].limit or 0
    (slots,) = fields["masked_positions"].shape
    columns: dict[str, list[int]] = {}
    for row, draw in enumerate(_draws("lengths", rows)):
        length = size - draw % (size - size // 4)
        masked = max(slots * length // size, 1)
        padding, unused = [0] * (size - length), slots - masked
        example = {
            "input_ids": _words(f"row {row}", length, vocabulary) + padding,
            "token_type_ids": [0] * (length // 2) + [1] * (length - length // 2) + padding,
            "attention_mask": [1] * length + padding,
            "masked_positions": [i * length // masked for i in range(masked)] + [0] * unused,
            "masked_labels": _words(f"labels {row}", masked, vocabulary) + [_NO_LABEL] * unused,
        }
        for name, values in example.items():
            columns.setdefault(name, []).extend(values)
    return columns


def make_examples(inputs: list[Input], rows: int) -> dict[str, bytearray]:
    """The elements of each input, as f32 or i64."""
    fields = {field.name: field for field in inputs}
    text = _padded_text(fields, rows) if "attention_mask" in fields else {}
    examples = {}
    for name, field in fields.items():
        count = rows * math.prod(field.shape)
        if field.limit is None:
            floats = examples[name] = bytearray(_noise(name, count))
            floats[3::4] = floats[3::4].translate(_MODERATE)
            continue
        if name in text:
            integers = text[name]
        elif name == "input_ids":
            integers = _words(name, count, field.limit)
        else:
            integers = [draw % field.limit for draw in _draws(name, count)]
        examples[name] = bytearray(array("q", integers))
    return examples


def write_examples(path: Path, inputs: list[Input], rows: int) -> None:
    """Writes a safetensors file."""
    header, examples, end = {}, make_examples(inputs, rows), 0
    for field in inputs:
        start, end = end, end + len(examples[field.name])
        header[field.name] = {
            "dtype": "F32" if field.limit is None else "I64",
            "shape": [rows, *field.shape],
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *examples.values()])
