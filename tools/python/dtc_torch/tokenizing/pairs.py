"""Documents, as BERT's pairs of segments. dtc masks them afresh in each epoch."""

import random
import re
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from dtc_torch.errors import Error
from dtc_torch.tokenizing.files import is_json_lines, read_paragraphs, read_texts, write_rows
from dtc_torch.tokenizing.tokenizer import encode, padded, special_id

Document = list[Sequence[int]]
SPECIAL_TOKENS = 3
# Up to a full stop or the like, with the quotes and brackets after it, or to a blank line.
SENTENCE = re.compile(
    r"""\S.*?(?:[.!?]["')\]\u2019\u201d]*(?=\s)|[\u3002\uff01\uff1f]+|(?=\n\s*\n)|\Z)""", re.DOTALL
)


def sentences_of(prose: str) -> list[str]:
    return [" ".join(sentence.split()) for sentence in SENTENCE.findall(prose)]


def read_documents(path: str, key: str, is_prose: bool) -> Iterator[list[str]]:
    """The sentences of each."""
    if is_json_lines(path):
        return filter(None, map(sentences_of, read_texts(path, key)))
    paragraphs = read_paragraphs(path)
    return (sentences_of(" ".join(lines)) for lines in paragraphs) if is_prose else paragraphs


def take(document: Document, start: int, tokens: int, least: int = 1) -> Document:
    """At least `least` sentences from `start` on, and enough for `tokens`, if there are."""
    end, size = start, 0
    while end < len(document) and (size < tokens or end - start < least):
        size += len(document[end])
        end += 1
    return document[start:end]


def joined(sentences: Document) -> list[int]:
    return [token for sentence in sentences for token in sentence]


def draw_pairs(
    documents: list[Document], room: int, rng: random.Random
) -> Iterator[tuple[list[int], list[int], bool]]:
    """Two segments that fit `room` together, and whether the second is from elsewhere."""
    for number, document in enumerate(documents):
        start = 0
        while start < len(document):
            chunk = take(document, start, room, least=2)
            cut = rng.randrange(1, max(len(chunk), 2))
            first, second = joined(chunk[:cut]), joined(chunk[cut:])
            is_random = not second or rng.random() < 0.5
            if is_random:
                other = documents[(number + rng.randrange(1, len(documents))) % len(documents)]
                second = joined(take(other, rng.randrange(len(other)), room - len(first)))
            start += cut if is_random else len(chunk)
            # The longer one gives way, at the end that is far from the other.
            kept = min(len(first), max(room // 2, room - len(second)))
            yield first[-kept:], second[: room - kept], is_random


def tokenize_pairs(
    paths: Sequence[str],
    output: str,
    tokenizer: Any,
    length: int,
    seed: int = 0,
    key: str = "text",
    is_prose: bool = False,
) -> int:
    """Takes JSONL, or text with blank lines between documents. Returns the pairs' count.

    Each line of such a text is a sentence, unless it `is_prose`.
    """
    start, separator, filler = (special_id(tokenizer, kind) for kind in ("cls", "sep", "pad"))
    if length < SPECIAL_TOKENS + 2:
        raise Error(f"--length {length} leaves no room for two segments")
    documents: list[Document] = []
    for path in paths:
        for lines in read_documents(path, key, is_prose):
            document: Document = [array("I", ids) for ids in encode(tokenizer, lines) if ids]
            if document:
                documents.append(document)
    if len(documents) < 2:
        raise Error(f"{paths[0]}: pairs need two documents or more, with blank lines between them")

    def rows() -> Iterator[dict[str, Any]]:
        for first, second, is_random in draw_pairs(
            documents, length - SPECIAL_TOKENS, random.Random(seed)
        ):
            tokens = [start, *first, separator, *second, separator]
            types = [0] * (len(first) + 2) + [1] * (len(second) + 1)
            yield {
                "input_ids": padded(tokens, length, filler),
                "token_type_ids": padded(types, length, 0),
                "attention_mask": padded([1] * len(tokens), length, 0),
                "next_sentence_label": int(is_random),
            }

    return write_rows(output, rows())


def masking_transform(tokenizer: Any) -> str:
    """The entry of data.transforms that suits the tokenizer."""
    special = sorted(special_id(tokenizer, kind) for kind in ("pad", "cls", "sep"))
    return (
        f'{{ name = "mask_tokens", mask_id = {special_id(tokenizer, "mask")}, '
        f"vocabulary_size = {len(tokenizer)}, special = {special} }}"
    )
