"""Finds the assistant's answers in the text that a chat template makes of a conversation.

An answer is what the model generates: all after the generation prompt, through the end of the turn.
If a template only ever appends, the texts of the conversation's beginnings show where that is.
Many do more. Qwen3 drops the reasoning of earlier turns, and Mistral moves the system prompt to the
last question. So an answer is located from a mark that is put into the message before it:

    whole            <user>Hi|<end><bot>Hello.<end><user>When?<end><bot><think></think>Now.<end>
    with its prompt  <user>Hi|<end><bot>
    through it       <user>Hi|<end><bot><think></think>Hello.<end>

The answer starts where the first two part, and is as much of the whole text from there on as occurs
in its turn in the third: `Hello.<end>`.

A template may have two prompts, with and without thinking, and write a turn in the form of either.
Then the prompt that the turn continues counts. Gemma 4 puts the results of tools inside the turn
that called them, so that an answer has two parts: the calls, and its text after the results.
"""

import bisect
import os
import re
from collections.abc import Iterator
from typing import Any, Protocol

Messages = list[dict[str, Any]]
Span = tuple[int, int]


class Render(Protocol):
    """Applies the template. The variables replace the row's own."""

    def __call__(self, messages: Messages, adds_prompt: bool, /, **variables: Any) -> str: ...


# Plain letters and digits pass through tojson and trim unchanged.
MARK = "dtc7mark4of9place"
UNFINISHED_TAG = re.compile(r"[<\[][^<>\[\]\s]*$")
TAG = re.compile(r"(<[^<>\s]+>|\[[^\[\]\s]+\])\n*")
EMPTY_BLOCK = re.compile(r"\n(?=</)")


def find_answer(render: Render, messages: Messages, index: int, text: str) -> list[Span]:
    """Where the parts of `messages[index]` lie in `text`, the whole conversation."""
    after_results = _find_text_after_results(render, messages, index, text)
    if after_results is None:
        return [_find_turn(render, messages, index, text)]
    calls_alone = _changed(messages, index, content="", tool_responses=None)
    shorter = render(calls_alone, False)
    start, end = _find_turn(render, calls_alone, index, shorter)
    return [(start, min(end, _shared_length(shorter, text))), after_results]


def _find_text_after_results(
    render: Render, messages: Messages, index: int, text: str
) -> Span | None:
    """The message's own text and the end of its turn, if the results of its calls come first."""
    if not messages[index].get("tool_calls"):
        return None
    stop = index + 1
    while stop < len(messages) and messages[stop]["role"] == "tool":
        stop += 1
    marked = _changed(messages, index, content=MARK)
    before, mark, after = render(marked, False).partition(MARK)
    other_results = _changed(marked, index, tool_responses=None)
    if stop > index + 1:
        other_results = _changed(other_results, stop - 1, content=MARK)
    if not mark or render(other_results, False).startswith(before):
        return None
    # A last message without text leaves its turn open.
    end = max(len(text) - len(after), len(before))
    closing = render(marked[:stop], False).partition(MARK)[2]
    return len(before), end + _shared_length(closing, text[end:])


def _changed(messages: Messages, index: int, **keys: Any) -> Messages:
    return [*messages[:index], messages[index] | keys, *messages[index + 1 :]]


def _find_turn(render: Render, messages: Messages, index: int, text: str) -> Span:
    if index == 0:
        # Templates cannot render an empty conversation, so another first answer shows the header.
        other = render([{"role": "assistant", "content": MARK}, *messages[1:]], False)
        anchor, prompt, through = 0, other.partition(MARK)[0], render(messages[:1], False)
    else:
        anchor, prompt, through = _beginnings(render, messages, index, text)
    start = anchor + _shared_length(prompt, text[anchor:])
    turn = _without_prompt(through, prompt)[_shared_length(text[anchor:start], through) :]
    end = start + _length_of_turn(text[start:], turn, str(messages[index]))
    if not text.startswith(prompt, anchor):
        start = _after_other_prompt(render, text, start)
    elif messages[index - 1]["role"] == "tool":
        # After a result, a template may write a header for which it has no prompt.
        start += next((len(x) for x in _prompts(render) if text.startswith(x, start)), 0)
    # Where the prompt opens a block and the answer leaves it empty, the model writes only its end.
    blank = EMPTY_BLOCK.match(text, start, end)
    return blank.end() if blank else start, end


def _after_other_prompt(render: Render, text: str, start: int) -> int:
    """The text parts from the row's prompt at `start`, but may hold the other one whole."""
    prompts = _prompts(render)
    for prompt in prompts:
        found = text.rfind(prompt, max(start - len(prompts[0]), 0), start + len(prompt))
        if found >= 0:
            return found + len(prompt)
    return start


def _prompts(render: Render) -> list[str]:
    """What the generation prompt adds to a question, with and without thinking; longest first."""
    question = [{"role": "user", "content": MARK}]
    added = (
        render(question, True, enable_thinking=thinks).removeprefix(
            render(question, False, enable_thinking=thinks)
        )
        for thinks in (False, True)
    )
    return sorted(added, key=len, reverse=True)


def _beginnings(render: Render, messages: Messages, index: int, text: str) -> tuple[int, str, str]:
    """A place in the text, and from there on the texts with the prompt and through the answer."""
    prompt, through = render(messages[:index], True), render(messages[: index + 1], False)
    if text.startswith(prompt) and text.startswith(through):
        return 0, prompt, through
    for marked in _marked_copies(messages, index):
        whole = render(marked, False)
        if MARK in whole and whole.replace(MARK, "") == text:
            # A template may show a message twice, and then the later one is nearer the answer.
            return (
                len(whole.rpartition(MARK)[0].replace(MARK, "")),
                render(marked[:index], True).rpartition(MARK)[2],
                render(marked[: index + 1], False).rpartition(MARK)[2],
            )
    raise ValueError(f"cannot tell where message {index + 1} lies in the text")


def _without_prompt(through: str, prompt: str) -> str:
    """Some templates end with a generation prompt even when they are not asked for one."""
    shared = len(os.path.commonprefix([through[::-1], prompt[::-1]]))  # noqa: RUF071
    tags = list(TAG.finditer(through, len(through) - shared))
    return through[: tags[1].start()] if len(tags) > 1 else through


def _marked_copies(messages: Messages, index: int) -> Iterator[Messages]:
    """The conversation with a mark in a message before `index`, the nearest first."""
    for earlier in reversed(range(index)):
        for content in _marked_contents(messages[earlier].get("content")):
            yield _changed(messages, earlier, content=content)


def _marked_contents(content: object) -> Iterator[object]:
    if isinstance(content, str) and content.strip():
        # Templates may look at how a message ends.
        for place in (len(content.rstrip()), len(content) // 2):
            yield content[:place] + MARK + content[place:]
    elif isinstance(content, list) and content and isinstance(content[-1], dict):
        for text in _marked_contents(content[-1].get("text")):
            yield [*content[:-1], content[-1] | {"text": text}]


def _shared_length(prompt: str, text: str) -> int:
    """Of the start that both have, without half of a tag: `<think>` and `<tool>` share nothing."""
    shared = os.path.commonprefix([prompt, text])  # noqa: RUF071
    return len(shared if shared == prompt else UNFINISHED_TAG.sub("", shared))


def _length_of_turn(text: str, turn: str, message: str) -> int:
    """Of the longest start of `text` that occurs in `turn`."""
    lengths = range(1, min(len(text), len(turn)) + 1)
    length = bisect.bisect(lengths, False, key=lambda length: text[:length] not in turn)
    if turn.endswith(text[:length]):
        return length
    found = UNFINISHED_TAG.sub("", text[:length])
    # The whole text may leave out a middle part of the turn, and go on to the same end.
    later, rest = text[len(found) :], turn[turn.index(found) + len(found) :]
    if rest.strip() and later.startswith(rest.lstrip()):
        return len(found) + len(rest.lstrip())
    # Otherwise the two part at the end: the last turn has an extra tag, or another closing one.
    last = [tag for tag in TAG.finditer(found) if tag.end() == len(found)]
    is_closed = bool(last) and last[0][0].strip() not in message
    closing = None if is_closed else TAG.match(text, len(found))
    return closing.end() if closing else len(found)
