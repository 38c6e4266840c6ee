"""Documents, as one stream of tokens for the format "tokens"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dtc_torch.tokenizing.files import batched, is_json_lines, read_parts, read_texts, write_flat
from dtc_torch.tokenizing.tokenizer import encode, opening_ids, special_id

# A tokenizer needs hundreds of bytes for each character that it holds.
PIECE_CHARACTERS = 1 << 15
# Tokens part where a word ends: best before white space, or else before punctuation.
CUTS = [re.compile(rf"(?s).*[^\W_](?={after})") for after in (r"\s", r"[^\w\s'\u0300-\u1cff]")]
# Stands for the word before a cut. Without one, some tokenizers would add a space of their own.
WORD = "a"


def cut_up(parts: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """One document in pieces of bounded size, each with whether it is the last."""
    rest = ""
    for part in parts:
        rest += part
        start = 0
        while len(rest) - start > PIECE_CHARACTERS:
            limit = start + PIECE_CHARACTERS
            found = next(filter(None, (cut.match(rest, start, limit) for cut in CUTS)), None)
            end = found.end() if found else limit
            yield rest[start:end], False
            start = end
        rest = rest[start:]
    yield rest, True


def pieces(paths: Sequence[str], key: str) -> Iterator[tuple[str, bool]]:
    """Pieces of text, each with whether it ends a document."""
    for path in paths:
        if is_json_lines(path):
            for text in read_texts(path, key):
                yield from cut_up([text])
        else:
            for piece, is_last in cut_up(part for _, part in read_parts(path, PIECE_CHARACTERS)):
                yield piece.removesuffix("\n") if is_last else piece, is_last


def tokenize_text(paths: Sequence[str], output: str, tokenizer: Any, key: str = "text") -> int:
    """Writes a .npy file, and returns its length.

    Each document opens as the tokenizer opens a text, and is closed by the end token.
    """
    opening, end = opening_ids(tokenizer), special_id(tokenizer, "eos", "sep")
    (word,) = encode(tokenizer, [WORD])

    def leads() -> Iterator[tuple[str, str, bool, bool]]:
        is_first = True
        for text, is_last in pieces(paths, key):
            follows_word = not is_first and not text[:1].isalnum()
            yield WORD if follows_word else "", text, is_first, is_last
            is_first = is_last

    def tokens() -> Iterator[list[int]]:
        for batch in batched(leads(), 32):
            encoded = encode(tokenizer, [lead + text for lead, text, *_ in batch])
            for ids, (lead, text, is_first, is_last) in zip(encoded, batch, strict=True):
                if lead:
                    is_apart = ids[: len(word)] == word
                    ids = ids[len(word) :] if is_apart else encode(tokenizer, [text])[0]
                if is_first and ids[: len(opening)] != opening:
                    ids = opening + ids
                yield [*ids, end] if is_last and ids[-1:] != [end] else ids

    return write_flat(output, tokens(), "<u2" if len(tokenizer) <= 1 << 16 else "<u4")
