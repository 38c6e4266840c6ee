"""Captions, as the table in which the format "image_text" looks them up."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dtc_torch.errors import Error
from dtc_torch.tokenizing.files import batched, read_lines, write_rows
from dtc_torch.tokenizing.tokenizer import padded, special_id


def hash_of(caption: str) -> int:
    """FNV-1a as a signed number, which is what runtime/data/text/captions.cpp computes."""
    value = functools.reduce(
        lambda value, byte: (value ^ byte) * 0x100000001B3 % 2**64,
        caption.encode(),
        0xCBF29CE484222325,
    )
    return value - 2**64 if value >= 2**63 else value


def tokenize_captions(paths: Sequence[str], output: str, tokenizer: Any, length: int) -> int:
    """Takes what `dtc data --captions` wrote. Returns the number of distinct captions."""
    filler = special_id(tokenizer, "pad", "eos")
    if length <= tokenizer.num_special_tokens_to_add():
        raise Error(f"--length {length} leaves no room beside the special tokens")
    captions = list({line for _, line in read_lines(paths)})
    hashes = np.fromiter(map(hash_of, captions), np.int64, len(captions))

    def rows() -> Iterator[dict[str, Any]]:
        for batch in batched(np.argsort(hashes)):
            encoded = tokenizer([captions[i] for i in batch], truncation=True, max_length=length)
            for index, tokens in zip(batch, encoded.input_ids, strict=True):
                yield {
                    "caption_hash": hashes[index],
                    "input_ids": padded(tokens, length, filler),
                    "length": len(tokens),
                }

    return write_rows(output, rows())
