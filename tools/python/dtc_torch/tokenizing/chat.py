"""Conversations, as padded examples in which only the answers count for the loss."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from dtc_torch.errors import Error
from dtc_torch.tokenizing.files import read_objects, write_rows
from dtc_torch.tokenizing.tokenizer import padded, special_id

IGNORED = -100
Messages = list[dict[str, Any]]
Span = tuple[int, int]


def messages_of(place: str, record: dict[str, Any]) -> Messages:
    messages = record.get("messages")
    if messages is None and "prompt" in record and "completion" in record:
        messages = []
        for role, part in (("user", record["prompt"]), ("assistant", record["completion"])):
            messages += part if isinstance(part, list) else [{"role": role, "content": part}]
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and "role" in message for message in messages
    ):
        raise Error(f"{place}: expected 'messages' with roles, or 'prompt' and 'completion'")
    return messages


def render_chat(tokenizer: Any, messages: Messages, template: str | None) -> tuple[str, list[Span]]:
    """The conversation's text, and where in it the assistant's turns lie."""

    def render(count: int, **options: bool) -> str:
        text: str = tokenizer.apply_chat_template(
            messages[:count], chat_template=template, tokenize=False, **options
        )
        return text

    text, spans = render(len(messages)), []
    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        before = render(index, add_generation_prompt=True) if index else ""
        through = render(index + 1)
        if text.startswith(before) and text.startswith(through):
            spans.append((len(before), len(through)))
        else:
            # Some templates write a turn differently once others follow it. One character more
            # takes in the token that closes it.
            answer = message["content"].strip()
            start = text.index(answer, len(render(index).rstrip()) if index else 0)
            spans.append((start, start + len(answer) + 1))
    return text, spans


def encode_record(
    place: str, record: dict[str, Any], tokenizer: Any, template: str | None
) -> tuple[list[int], list[bool]]:
    """The tokens, and for each whether it is part of an answer."""
    prompt, completion = record.get("prompt"), record.get("completion")
    is_plain = isinstance(prompt, str) and isinstance(completion, str) and template is None
    if is_plain:
        text = record["prompt"] + record["completion"]
        spans = [(len(record["prompt"]), len(text))]
    else:
        messages = messages_of(place, record)
        if template is None and tokenizer.chat_template is None:
            raise Error(f"{place}: the tokenizer has no chat template; give one with --template")
        try:
            text, spans = render_chat(tokenizer, messages, template)
        except Exception as error:  # A template may raise anything.
            raise Error(f"{place}: the chat template fails: {error}") from None
    encoded = tokenizer(
        text, add_special_tokens=is_plain, return_offsets_mapping=True, verbose=False
    )
    tokens = list(encoded.input_ids)
    answers = [
        any(start < last and first < end for start, end in spans)
        for first, last in encoded.offset_mapping
    ]
    if is_plain:
        end = special_id(tokenizer, "eos", "sep")
        if tokens[-1:] == [end]:
            del tokens[-1], answers[-1]
        return [*tokens, end], [*answers, True]
    return tokens, answers


def tokenize_chat(
    paths: Sequence[str], output: str, tokenizer: Any, length: int, template: str | None = None
) -> int:
    """Writes input_ids, attention_mask and labels as Hugging Face's models take them."""
    filler = special_id(tokenizer, "pad", "eos")
    cut: list[str] = []
    dropped: list[str] = []

    def rows() -> Iterator[dict[str, list[int]]]:
        for place, record in read_objects(paths):
            tokens, answers = encode_record(place, record, tokenizer, template)
            if not any(answers[1:length]):
                dropped.append(place)
                continue
            if len(tokens) > length:
                cut.append(place)
            labels = [t if counts else IGNORED for t, counts in zip(tokens, answers, strict=True)]
            yield {
                "input_ids": padded(tokens, length, filler),
                "attention_mask": padded([1] * len(tokens), length, 0),
                "labels": padded(labels, length, IGNORED),
            }

    try:
        return write_rows(output, rows())
    finally:
        for places, fate in ((cut, "cut to"), (dropped, "left out for having no answer within")):
            if places:
                warnings.warn(
                    f"{places[0]}: {len(places)} in all {fate} {length} tokens", stacklevel=2
                )
