"""The forms in which a row of JSON Lines holds a conversation."""

import json
from dataclasses import dataclass
from typing import Any

from dtc_torch.errors import Error
from dtc_torch.tokenizing.answers import Messages

# ShareGPT's words.
KEYS = {"from": "role", "value": "content"}
ROLES = {"human": "user", "gpt": "assistant"}


@dataclass
class Conversation:
    messages: Messages
    # The positions of the assistant's messages that count for the loss.
    answers: list[int]
    # For the chat template: the tools, and the row's own variables.
    options: dict[str, Any]


def conversation_of(place: str, record: dict[str, Any]) -> Conversation:
    messages, context = record.get("messages") or record.get("conversations"), 0
    if messages is None and "prompt" in record and "completion" in record:
        prompt, completion = (
            part if isinstance(part, list) else [{"role": role, "content": part}]
            for role, part in (("user", record["prompt"]), ("assistant", record["completion"]))
        )
        messages, context = prompt + completion, len(prompt)
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        messages = [_tidied(message) for message in messages]
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and "role" in message for message in messages
    ):
        raise Error(f"{place}: expected 'messages' with roles, or 'prompt' and 'completion'")
    own = [i for i in range(context, len(messages)) if messages[i]["role"] == "assistant"]
    if not own:
        raise Error(f"{place}: there is nothing to learn, as no answer has the role 'assistant'")
    for message in messages:
        if message.get("weight", 1) not in (0, 1):
            raise Error(f"{place}: a message's weight is {message['weight']!r}, but must be 0 or 1")
    answers = [index for index in own if messages[index].get("weight", 1)]
    return Conversation(messages, answers, _options_of(place, record))


def _tidied(message: dict[str, Any]) -> dict[str, Any]:
    """Tables write null for a key that a message lacks, and templates take that for a value."""
    tidy = {KEYS.get(key, key): value for key, value in message.items() if value is not None}
    if isinstance(tidy.get("role"), str):
        tidy["role"] = ROLES.get(tidy["role"], tidy["role"])
    return {"content": ""} | tidy


def _options_of(place: str, record: dict[str, Any]) -> dict[str, Any]:
    tools, variables = record.get("tools"), record.get("chat_template_kwargs") or {}
    try:
        tools = json.loads(tools) if isinstance(tools, str) and tools else tools
    except ValueError as error:
        raise Error(f"{place}: 'tools' is a string, but not JSON: {error}") from None
    if not isinstance(variables, dict):
        raise Error(f"{place}: 'chat_template_kwargs' must be an object")
    # Some templates describe how to call tools even for an empty list.
    return {"tools": tools or None} | variables
