"""Reads text and writes arrays, in both cases without holding them in memory."""

import bz2
import contextlib
import gzip
import io
import itertools
import json
import lzma
import re
import shutil
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from dtc_torch.errors import Error

T = TypeVar("T")

SURROGATE = re.compile("[\ud800-\udfff]")


def unpacked(file: io.BufferedReader) -> Any:
    """The file's contents, without the compression that its first bytes show."""
    start = file.peek(10)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.open(file)
    openers: dict[bytes, Any] = {
        rb"\x1f\x8b": gzip.open,
        rb"\xfd7zXZ": lzma.open,
        rb"BZh\d(1AY|\x17rE)": bz2.open,
    }
    return next((opener(file) for mark, opener in openers.items() if re.match(mark, start)), file)


def read_parts(path: str, limit: int = -1) -> Iterator[tuple[str, str]]:
    """Each line with its end, after its "file:line". One longer than `limit` comes in parts."""
    number = 1
    try:
        with (
            Path(path).open("rb") as raw,
            io.TextIOWrapper(unpacked(raw), "utf-8-sig", "surrogateescape") as file,
        ):
            while part := file.readline(limit):
                if SURROGATE.search(part):
                    raise Error(f"{path}:{number}: not UTF-8; save it as UTF-8")
                yield f"{path}:{number}", part
                number += part.endswith("\n")
    except Error:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise Error(f"{path}:{number}: cannot read: {error}") from None


def read_lines(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line without its end, after its "file:line"."""
    for path in paths:
        yield from ((place, line.removesuffix("\n")) for place, line in read_parts(path))


def require_unicode(place: str, text: str) -> str:
    """JSON can spell half of a surrogate pair, as where an emoji was cut in two."""
    if half := SURROGATE.search(text):
        raise Error(
            f"{place}: the text has \\u{ord(half[0]):x}, half of a surrogate pair, which is no "
            "character; remove it"
        )
    return text


def read_objects(paths: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines files, each after its "file:line"."""
    for place, line in read_lines(paths):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            raise Error(f"{place}:{error.colno}: not JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise Error(f"{place}: cannot read this JSON: {error}") from None
        if not isinstance(value, dict):
            raise Error(f"{place}: expected one JSON object on each line")
        yield place, value


def is_json_lines(path: str) -> bool:
    return bool(re.search(r"\.(jsonl|ndjson|json)(\.(gz|xz|bz2|zst))?$", path.lower()))


def read_texts(path: str, key: str) -> Iterator[str]:
    """The string under `key` in each object of a JSON Lines file."""
    for place, record in read_objects([path]):
        if not isinstance(record.get(key), str):
            raise Error(f"{place}: no string under '{key}'; --key names another key")
        yield require_unicode(place, record[key])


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
