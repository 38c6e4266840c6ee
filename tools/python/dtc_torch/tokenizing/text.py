"""Documents, as one stream of tokens for the format "tokens"."""

from collections.abc import Iterator, Sequence
from typing import Any

from dtc_torch.tokenizing.files import batched, is_json_lines, read_lines, read_texts, write_flat
from dtc_torch.tokenizing.tokenizer import encode, special_id

PIECE_CHARACTERS = 1 << 16


def pieces_of_file(path: str) -> Iterator[str]:
    """Cuts only before a line end that stands between two words, where tokens part anyway."""
    lines: list[str] = []
    size = 0
    for _, line in read_lines([path]):
        if size >= PIECE_CHARACTERS and lines[-1][-1:].strip() and line[:1].strip():
            yield "\n".join(lines)
            lines, size = [""], 0
        lines.append(line)
        size += len(line)
    yield "\n".join(lines)


def pieces(paths: Sequence[str], key: str) -> Iterator[tuple[str, bool]]:
    """Pieces of text, each with whether it ends a document."""
    for path in paths:
        if is_json_lines(path):
            yield from ((text, True) for text in read_texts(path, key))
        else:
            yield from ((piece, False) for piece in pieces_of_file(path))
            yield "", True


def tokenize_text(paths: Sequence[str], output: str, tokenizer: Any, key: str = "text") -> int:
    """Writes a .npy file in which the end token closes each document. Returns its length."""
    end = special_id(tokenizer, "eos", "sep")

    def tokens() -> Iterator[list[int]]:
        for batch in batched(pieces(paths, key), 64):
            texts, ends = zip(*batch, strict=True)
            for ids, is_last in zip(encode(tokenizer, list(texts)), ends, strict=True):
                yield [*ids, end] if is_last else ids

    return write_flat(output, tokens(), "<u2" if len(tokenizer) <= 1 << 16 else "<u4")
