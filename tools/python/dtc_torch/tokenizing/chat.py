"""Conversations, as padded examples in which only the answers count for the loss."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dtc_torch.errors import Error
from dtc_torch.tokenizing.answers import Messages, Span, find_answer
from dtc_torch.tokenizing.conversations import Conversation, conversation_of
from dtc_torch.tokenizing.files import read_objects, require_unicode, write_rows
from dtc_torch.tokenizing.tokenizer import padded, special_id

IGNORED = -100
GENERATION_BLOCK = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")

# The tokens, and for each whether it counts for the loss.
Example = tuple[list[int], list[bool]]


def encode_spans(tokenizer: Any, text: str, spans: list[Span], adds_special: bool) -> Example:
    encoded = tokenizer(
        text, add_special_tokens=adds_special, return_offsets_mapping=True, verbose=False
    )
    counts = [
        any(start < last and first < end for start, end in spans)
        for first, last in encoded.offset_mapping
    ]
    return list(encoded.input_ids), counts


def encode_completion(place: str, prompt: str, completion: str, tokenizer: Any) -> Example:
    text = require_unicode(place, prompt + completion)
    # Text that was rendered beforehand has its start token already.
    has_start = bool(tokenizer.bos_token) and text.startswith(tokenizer.bos_token)
    tokens, counts = encode_spans(tokenizer, text, [(len(prompt), len(text))], not has_start)
    end = special_id(tokenizer, "eos", "sep")
    while tokens[-1:] == [end]:
        del tokens[-1], counts[-1]
    return [*tokens, end], [*counts, True]


def name_of(tool_or_call: dict[str, Any]) -> str:
    return str(tool_or_call.get("function", tool_or_call).get("name", ""))


class ChatEncoder:
    def __init__(self, tokenizer: Any, template: str | None) -> None:
        self.tokenizer, self.template = tokenizer, template

    def apply(self, messages: Messages, **options: Any) -> Any:
        return self.tokenizer.apply_chat_template(messages, chat_template=self.template, **options)

    def shows_tools(self, chat: Conversation) -> bool:
        """Some templates have no place for tools, and expect them in the system prompt."""
        if not chat.options["tools"]:
            return True
        text = self.apply(chat.messages, tokenize=False, **chat.options)
        return all(name_of(tool) in text for tool in chat.options["tools"])

    def require_calls(self, place: str, chat: Conversation, text: str) -> None:
        """Without its calls, an answer would teach the model to stop where it should call."""
        for index in chat.answers:
            messages = [*chat.messages]
            calls = messages[index].get("tool_calls") or []
            if all(name_of(call) in str(messages[index]["content"]) for call in calls):
                continue
            messages[index] = {k: v for k, v in messages[index].items() if k != "tool_calls"}
            try:
                is_omitted = self.apply(messages, tokenize=False, **chat.options) == text
            except Exception:  # A template that insists on the calls reads them.
                continue
            if is_omitted:
                raise Error(
                    f"{place}: the chat template leaves out message {index + 1}'s call of "
                    f"'{name_of(calls[0])}'; give one that has a place for calls with --template, "
                    "or write the call into the message's content"
                )

    def encode(self, place: str, chat: Conversation) -> Example:
        def render(messages: Messages, adds_prompt: bool, /, **variables: Any) -> str:
            options = chat.options | variables | {"add_generation_prompt": adds_prompt}
            return str(self.apply(messages, tokenize=False, **options))

        def spans_of(indices: list[int]) -> list[Span]:
            return [span for i in indices for span in find_answer(render, chat.messages, i, text)]

        text = require_unicode(place, render(chat.messages, False))
        self.require_calls(place, chat, text)
        template = self.tokenizer.get_chat_template(self.template, chat.options["tools"])
        if not GENERATION_BLOCK.search(template):
            return encode_spans(self.tokenizer, text, spans_of(chat.answers), adds_special=False)

        # The template says itself what the assistant generates, in every one of its turns.
        marked = self.apply(
            chat.messages, return_dict=True, return_assistant_tokens_mask=True, **chat.options
        )
        context = [
            index
            for index, message in enumerate(chat.messages)
            if message["role"] == "assistant" and index not in chat.answers
        ]
        tokens, is_context = encode_spans(
            self.tokenizer, text, spans_of(context), adds_special=False
        )
        pairs = zip(marked["assistant_masks"], is_context, strict=True)
        return tokens, [bool(generated) and not passed for generated, passed in pairs]


def tokenize_chat(
    paths: Sequence[str], output: str, tokenizer: Any, length: int, template: str | None = None
) -> int:
    """Writes input_ids, attention_mask and labels as Hugging Face's models take them."""
    filler = special_id(tokenizer, "pad", "eos")
    encoder = ChatEncoder(tokenizer, template)
    places_by_fate: dict[str, list[str]] = defaultdict(list)

    def encode(place: str, record: dict[str, Any]) -> Example:
        prompt, completion = record.get("prompt"), record.get("completion")
        if isinstance(prompt, str) and isinstance(completion, str) and template is None:
            return encode_completion(place, prompt, completion, tokenizer)
        chat = conversation_of(place, record)
        if template is None and tokenizer.chat_template is None:
            raise Error(f"{place}: the tokenizer has no chat template; give one with --template")
        try:
            example = encoder.encode(place, chat)
            if not encoder.shows_tools(chat):
                places_by_fate["have tools that the chat template does not describe"].append(place)
        except Error:
            raise
        except Exception as error:  # A template may raise anything.
            raise Error(f"{place}: the chat template fails: {error}") from None
        return example

    def rows() -> Iterator[dict[str, list[int]]]:
        for place, record in read_objects(paths):
            tokens, answers = encode(place, record)
            if not any(answers[1:length]):
                places_by_fate[f"left out for having no answer within {length} tokens"].append(
                    place
                )
                continue
            if len(tokens) > length:
                places_by_fate[f"cut to {length} tokens"].append(place)
            labels = [t if counts else IGNORED for t, counts in zip(tokens, answers, strict=True)]
            yield {
                "input_ids": padded(tokens, length, filler),
                "attention_mask": padded([1] * len(tokens), length, 0),
                "labels": padded(labels, length, IGNORED),
            }

    try:
        return write_rows(output, rows())
    finally:
        for fate, places in places_by_fate.items():
            warnings.warn(f"{places[0]}: {len(places)} in all {fate}", stacklevel=2)
