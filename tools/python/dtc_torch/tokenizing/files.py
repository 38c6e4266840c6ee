"""Reads text and writes arrays, in both cases without holding them in memory."""

import contextlib
import gzip
import itertools
import json
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from dtc_torch.errors import Error

T = TypeVar("T")


def read_lines(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line without its end, after its "file:line"."""
    for path in paths:
        opener: Any = gzip.open if path.endswith(".gz") else open
        try:
            with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
                for number, line in enumerate(file, 1):
                    try:
                        line.encode()
                    except UnicodeEncodeError:
                        raise Error(f"{path}:{number}: not UTF-8; save it as UTF-8") from None
                    yield f"{path}:{number}", line.removesuffix("\n")
        except (OSError, EOFError) as error:
            raise Error(f"{path}: cannot read: {error}") from None


def read_objects(paths: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines files, each after its "file:line"."""
    for place, line in read_lines(paths):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            raise Error(f"{place}:{error.colno}: not JSON: {error.msg}") from None
        if not isinstance(value, dict):
            raise Error(f"{place}: expected one JSON object on each line")
        yield place, value


def is_json_lines(path: str) -> bool:
    return path.removesuffix(".gz").lower().endswith((".jsonl", ".ndjson", ".json"))


def read_texts(path: str, key: str) -> Iterator[str]:
    """The string under `key` in each object of a JSON Lines file."""
    for place, record in read_objects([path]):
        if not isinstance(record.get(key), str):
            raise Error(f"{place}: no string under '{key}'; --key names another key")
        yield record[key]


def read_paragraphs(path: str) -> Iterator[list[str]]:
    """The runs of lines between blank ones."""
    lines = (line for _, line in read_lines([path]))
    for has_text, run in itertools.groupby(lines, key=lambda line: bool(line.strip())):
        if has_text:
            yield list(run)


def batched(items: Iterable[T], size: int = 512) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    partial = Path(f"{path}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_flat(path: str, parts: Iterable[Any], dtype: str) -> int:
    """Writes sequences of numbers end to end as a .npy file, and returns its length."""
    with replacing(path) as file:

        def write_header(length: int) -> None:
            # NumPy pads it to the same size for any length.
            header = {"descr": dtype, "fortran_order": False, "shape": (length,)}
            np.lib.format.write_array_header_1_0(file, header)

        write_header(0)
        length = 0
        for part in parts:
            file.write(np.asarray(part, dtype).tobytes())
            length += len(part)
        if length == 0:
            raise Error(f"{path}: the input gave no tokens")
        file.seek(0)
        write_header(length)
    return length


def write_rows(path: str, rows: Iterable[Mapping[str, Any]]) -> int:
    """Writes examples of i64 fields as a safetensors file, and returns how many there were."""
    count, header, offset = 0, {}, 0
    with replacing(path) as file, contextlib.ExitStack() as stack:
        columns: dict[str, tuple[IO[bytes], tuple[int, ...]]] = {}
        for row in rows:
            count += 1
            for name, value in row.items():
                if name not in columns:
                    column = stack.enter_context(tempfile.TemporaryFile(dir=Path(path).parent))
                    columns[name] = column, np.shape(value)
                columns[name][0].write(np.asarray(value, "<i8").tobytes())
        if count == 0:
            raise Error(f"{path}: the input gave no examples")
        for name, (spool, shape) in columns.items():
            ends = [offset, offset := offset + spool.tell()]
            header[name] = {"dtype": "I64", "shape": [count, *shape], "data_offsets": ends}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(struct.pack("<Q", len(text)) + text)
        for spool, _ in columns.values():
            spool.seek(0)
            shutil.copyfileobj(spool, file)
    return count
