"""Reads Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT licence)."""

import gzip
import struct
import zlib
from pathlib import Path

PACKAGE = "dataset-fashion-mnist"
FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
CLASSES = (
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)


def examples(split: str) -> list[tuple[bytes, int]]:
    """The pixels, row by row, and the label of each image of "train" or "test"."""
    prefix = {"train": "train", "test": "t10k"}[split]
    pixels = gzip.decompress((FOLDER / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FOLDER / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    size = SIDE * SIDE
    return [(pixels[i * size : (i + 1) * size], label) for i, label in enumerate(labels)]


def png(pixels: bytes) -> bytes:
    """A grey image. It is not compressed, which is quicker both to write and to read."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join([b"\0" + pixels[at : at + SIDE] for at in range(0, len(pixels), SIDE)])
    header = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(rows, 0), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
