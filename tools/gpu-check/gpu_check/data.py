"""Random examples, which are the same on every machine and under every Python."""

from __future__ import annotations

import hashlib
import json
import math
import struct
from array import array
from pathlib import Path

from gpu_check.contents import Input

# A float's last byte holds its sign and most of its exponent. These give sizes from 1/8 to 2.
_MODERATE = bytes([0x3E, 0x3F, 0xBE, 0xBF] * 64)


def _values(field: Input, count: int) -> bytes:
    noise = bytearray(hashlib.shake_128(field.name.encode()).digest(4 * count))
    if field.limit is not None:
        return array("q", [word % field.limit for word in array("I", noise)]).tobytes()
    noise[3::4] = noise[3::4].translate(_MODERATE)
    return bytes(noise)


def write_examples(path: Path, inputs: list[Input], rows: int) -> None:
    """Writes a safetensors file."""
    header, arrays, end = {}, [], 0
    for field in inputs:
        shape = [rows, *field.shape]
        arrays.append(_values(field, math.prod(shape)))
        start, end = end, end + len(arrays[-1])
        dtype = "F32" if field.limit is None else "I64"
        header[field.name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *arrays])
