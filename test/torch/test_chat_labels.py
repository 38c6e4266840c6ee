"""Which tokens of a conversation get labels, under templates that behave as published ones do."""

import json
import sys
import warnings

import pytest
import tokenizers
import transformers as hf
from harness import ROOT
from safetensors.numpy import load_file

sys.path.append(str(ROOT / "tools" / "python"))

from dtc_torch import Error
from dtc_torch.tokenizing.chat import tokenize_chat

LAST_QUESTION = (
    "{% set ns = namespace(last=0) %}"
    "{% for m in messages %}{% if m.role == 'user' %}{% set ns.last = loop.index0 %}"
    "{% endif %}{% endfor %}"
)
CALLS = "{% for c in m.tool_calls %}<call>{{ c.function.name }}</call>{% endfor %}"
TOOLS = "{% if tools %}<tools>{{ tools | tojson }}</tools>{% endif %}"
PROMPT = "{% if add_generation_prompt %}<assistant>{% endif %}"
TURNS = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}" + CALLS + "<end>\n{% endfor %}"
)
TEMPLATES = {
    "appends": TOOLS + TURNS + PROMPT,
    "always prompts": TOOLS + TURNS + "<assistant>",
    "closes the text": TOOLS
    + TURNS
    + PROMPT
    + "{% if not add_generation_prompt %}<eos>{% endif %}",
    "moves the system prompt": (
        LAST_QUESTION + "{% for m in messages %}{% if m.role == 'assistant' %}"
        "{{ m.content | trim }}" + CALLS + "<end>\n{% elif m.role != 'system' %}"
        "{% if loop.index0 == ns.last %}" + TOOLS + "{% endif %}[ASK]"
        "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}"
        "{{ m.content }}[/ASK]{% endif %}{% endfor %}"
    ),
    "marks what is generated": (
        TOOLS + "{% for m in messages %}<{{ m.role }}>{% if m.role == 'assistant' %}"
        "{% generation %}{{ m.content | trim }}" + CALLS + "<end>\n{% endgeneration %}"
        "{% else %}{{ m.content }}<end>\n{% endif %}{% endfor %}" + PROMPT
    ),
}
REASONING = (
    LAST_QUESTION + "{% for m in messages %}<{{ m.role }}>"
    "{% if m.role == 'assistant' and loop.index0 > ns.last and (loop.last or m.reasoning) %}"
    "<think>{{ m.reasoning }}</think>{% endif %}{{ m.content }}" + CALLS + "<end>\n{% endfor %}"
    + PROMPT + "{% if add_generation_prompt and quick %}<think></think>{% endif %}"
)  # fmt: skip

CALL = [{"type": "function", "function": {"name": "clock", "arguments": {}}}]
CLOCK = [{"type": "function", "function": {"name": "clock", "description": "Tells the time."}}]


def user(text):
    return {"role": "user", "content": text}


def bot(text, **more):
    return {"role": "assistant", "content": text, **more}


WITH_TOOLS = [
    {"role": "system", "content": "Be brief."},
    user("Time?"),
    bot(None, tool_calls=CALL),
    {"role": "tool", "content": "9"},
    bot(" 9 ", tool_calls=None),
    user("9"),
    bot("<b>s</b>"),
]


@pytest.fixture(scope="module")
def tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<eos>")


@pytest.fixture
def encode(tmp_path, tokenizer):
    def run(template, **row):
        """The row's text, and the part of it that has labels."""
        (tmp_path / "in.jsonl").write_text(json.dumps(row))
        output = str(tmp_path / "out.safetensors")
        tokenize_chat([str(tmp_path / "in.jsonl")], output, tokenizer, 500, template)
        fields = {name: array[0] for name, array in load_file(output).items()}
        tokens, labels = fields["input_ids"], fields["labels"]
        real = tokens[fields["attention_mask"] == 1]
        return tokenizer.decode(real), tokenizer.decode(labels[labels != -100])

    return run


@pytest.mark.parametrize("name", TEMPLATES)
def test_answers_and_calls_have_labels_through_the_end_of_their_turn(encode, name):
    with warnings.catch_warnings(action="error"):
        text, labels = encode(TEMPLATES[name], messages=WITH_TOOLS, tools=json.dumps(CLOCK))
    assert "Tells the time." in text
    assert labels == "<call>clock</call><end>\n9<end>\n<b>s</b><end>\n" + (
        "<eos>" if name == "closes the text" else ""
    )


@pytest.mark.parametrize("name", ["appends", "moves the system prompt", "marks what is generated"])
def test_answers_that_are_only_context_have_none(encode, name):
    turns = [user("1+1?"), bot("3"), user("Again."), bot("2")]
    weighted = [turns[0], bot("3", weight=0), turns[2], bot("2", weight=1)]
    whole, _ = encode(TEMPLATES[name], messages=turns)
    assert encode(TEMPLATES[name], prompt=turns[:3], completion=turns[3:]) == (whole, "2<end>\n")
    assert encode(TEMPLATES[name], messages=weighted) == (whole, "2<end>\n")


def test_reasoning_has_labels_where_the_template_keeps_it(encode):
    turns = [user("Hi"), bot("Hi", reasoning="greet"), user("Time?")]
    turns += [bot("", tool_calls=CALL, reasoning="ask"), {"role": "tool", "content": "9"}, bot("9")]
    assert encode(REASONING, messages=turns)[1] == (
        "Hi<end>\n<think>ask</think><call>clock</call><end>\n<think></think>9<end>\n"
    )
    quick = {"messages": [user("a"), bot("<b>"), user("b"), bot("c")]}
    assert encode(REASONING, **quick, chat_template_kwargs={"quick": True})[1] == (
        "<b><end>\nc<end>\n"
    )


@pytest.mark.parametrize("thinks", [False, True])
def test_what_either_prompt_of_a_template_writes_has_none(encode, thinks):
    template = (
        "{% for m in messages %}<{{ m.role }}>{% if m.reasoning %}<think>{{ m.reasoning }}"
        "{% endif %}{% if m.role == 'assistant' %}</think>{% endif %}{{ m.content }}<end>"
        "{% endfor %}{% if add_generation_prompt %}<assistant>"
        "{{ '<think>' if enable_thinking else '</think>' }}{% endif %}"
    )
    turns = [user("a"), bot("b"), user("c"), bot("d", reasoning="why")]
    _, labels = encode(template, messages=turns, chat_template_kwargs={"enable_thinking": thinks})
    assert labels == "b<end>why</think>d<end>"


def test_results_inside_the_turn_that_called_for_them_have_none(encode):
    template = (
        "{% for m in messages if m.role != 'tool' %}<{{ m.role }}>" + CALLS +
        "{% if m.tool_calls %}<result>"
        "{% for r in m.tool_responses or [] %}{{ r.response }}</result>{% endfor %}"
        "{% for r in messages if r.role == 'tool' %}{{ r.content }}</result>{% endfor %}"
        "{% endif %}{{ m.content }}<end>{% endfor %}" + PROMPT
    )  # fmt: skip
    apart = [bot("Nine.", tool_calls=CALL), {"role": "tool", "content": "09:00"}]
    joined = [bot("Nine.", tool_calls=CALL, tool_responses=[{"response": "09:00"}])]
    for turns in (apart, joined):
        text, labels = encode(template, messages=[user("Time?"), *turns, user("Ta"), bot("Ok")])
        assert "<result>09:00</result>Nine." in text
        assert labels == "<call>clock</call><result>Nine.<end>Ok<end>"


def test_calls_that_the_template_omits_are_refused(encode):
    with pytest.raises(Error, match=r"in\.jsonl:1: .* leaves out message 3's call of 'clock'"):
        encode(TURNS.replace(CALLS, "") + PROMPT, messages=WITH_TOOLS)


def test_a_conversation_may_open_with_an_answer_or_use_sharegpts_words(encode):
    turns = [
        {"from": who, "value": text} for who, text in (("gpt", "a"), ("human", "b"), ("gpt", "c"))
    ]
    assert encode(TEMPLATES["appends"], conversations=turns) == (
        "<assistant>a<end>\n<user>b<end>\n<assistant>c<end>\n",
        "a<end>\nc<end>\n",
    )


def test_tools_that_the_template_omits_are_counted(encode):
    with pytest.warns(UserWarning, match=r"in\.jsonl:1: 1 in all have tools that"):
        encode(TURNS + PROMPT, messages=[user("a"), bot("b")], tools=CLOCK)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [user("a"), {"role": "bot", "content": "b"}]}, "the role 'assistant'"),
        ({"messages": [user("a"), bot("b", weight=0.5)]}, "must be 0 or 1"),
        ({"messages": [user("a"), bot("b")], "tools": "{"}, "not JSON"),
        ({"messages": [user("a"), bot("b\ud83d")]}, r"\\ud83d, half of a surrogate pair"),
        ({"messages": ["a"]}, "expected 'messages' with roles"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(encode, row, cause):
    with pytest.raises(Error, match=rf"in\.jsonl:1: .*{cause}"):
        encode(TEMPLATES["appends"], **row)
