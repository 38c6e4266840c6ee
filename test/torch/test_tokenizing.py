"""`dtc-torch tokenize`, and the loader on what it writes."""

import bz2
import gzip
import json
import lzma
import sys

import numpy as np
import pytest
import tokenizers
import transformers as hf
from data_files import encoded, load_all, pixels, recipe, refusal, save
from harness import MODELS, ROOT
from safetensors.numpy import load_file

sys.path.append(str(ROOT / "tools" / "python"))

from dtc_torch.cli import main
from dtc_torch.tokenizing import text
from dtc_torch.tokenizing.pairs import sentences_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

KINDS = ("pad", "unk", "cls", "sep", "mask", "eos")
SPECIAL = {f"{kind}_token": f"[{kind.upper()}]" for kind in KINDS}
WORDS = [*SPECIAL.values(), "user", "assistant", ":", *"abcdefgh"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} : {{ m.content }} [EOS] {% endfor %}"
    "{% if add_generation_prompt %}assistant :{% endif %}"
)


def spelled(tokens):
    return " ".join("-" if token == -100 else WORDS[token] for token in tokens)


@pytest.fixture
def tokenize(project, monkeypatch):
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]")
    core = tokenizers.Tokenizer(model)
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A [EOS]", special_tokens=[("[CLS]", 2), ("[EOS]", 5)]
    )
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=TEMPLATE, **SPECIAL)
    tokenizer.save_pretrained(project.path / "tokenizer")
    monkeypatch.chdir(project.path)

    def run(arguments, status=0):
        words = ["dtc-torch", "tokenize", *arguments.split(), "--tokenizer", "tokenizer"]
        monkeypatch.setattr(sys, "argv", words)
        assert main() == status

    return run


def write_jsonl(project, name, records):
    project.write(name, "\n\n".join(map(json.dumps, records)))


def test_documents_become_one_stream(project, tokenize, capsys):
    save(project, "a.txt", b"\xef\xbb\xbfa b\r\n" + b"c\r\n" * 70000)
    write_jsonl(project, "b.jsonl", [{"text": "d e"}, {"text": "f"}])
    tokenize("text a.txt b.jsonl -o tokens.npy")
    tokens = np.load("tokens.npy")
    assert spelled(tokens) == "[CLS] a b " + "c " * 70000 + "[EOS] [CLS] d e [EOS] [CLS] f [EOS]"
    batch = load_all(project, "tokens.npy", format="tokens", sequence_length=len(tokens) - 1)
    assert list(batch["targets"][0]) == list(tokens[1:])

    tokenize("text b.jsonl --key body -o tokens.npy", status=2)
    assert "error: b.jsonl:1: no string under 'body'" in capsys.readouterr().err
    assert len(np.load("tokens.npy")) == len(tokens)


@pytest.mark.parametrize("gap", [" ", ".\n\n", " \n ", "\u3002"])
@pytest.mark.parametrize("kind", ["Metaspace", "ByteLevel"])
def test_pieces_give_the_tokens_of_the_whole_text(tmp_path, monkeypatch, gap, kind):
    document = gap.join(["tide", "is", "high", "today"] * 20)
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = getattr(tokenizers.pre_tokenizers, kind)()
    core.train_from_iterator([document, "a"], tokenizers.trainers.BpeTrainer(vocab_size=18))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    (tmp_path / "a.txt").write_text(document)
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 50)
    assert max(len(piece) for piece, _ in text.pieces([str(tmp_path / "a.txt")], "")) <= 50
    text.tokenize_text([str(tmp_path / "a.txt")], str(tmp_path / "out.npy"), tokenizer)
    assert list(np.load(tmp_path / "out.npy")) == tokenizer(document + "</s>").input_ids


@pytest.mark.parametrize(
    ("suffix", "packing"), [("gz", gzip), ("xz", lzma), ("bz2", bz2), ("zst", zstd)]
)
def test_compressed_text_is_read_or_refused(project, tokenize, capsys, suffix, packing):
    packed = packing.compress(b'{"text": "a b"}\n' * 50)
    save(project, f"a.jsonl.{suffix}", packed)
    tokenize(f"text a.jsonl.{suffix} -o tokens.npy")
    assert spelled(np.load("tokens.npy")) == " ".join(["[CLS] a b [EOS]"] * 50)
    for damaged in (packed[:-9], packed[:12] + b"\xff" * 8 + packed[20:]):
        save(project, f"a.jsonl.{suffix}", damaged)
        tokenize(f"text a.jsonl.{suffix} -o tokens.npy", status=2)
        assert f"error: a.jsonl.{suffix}:" in capsys.readouterr().err


def test_torn_text_and_an_output_that_is_an_input_are_refused(project, tokenize, capsys):
    write_jsonl(project, "a.jsonl", [{"text": "a", "note": "\ud83d"}, {"text": "b \ud83d"}])
    tokenize("text a.jsonl -o tokens.npy", status=2)
    assert "a.jsonl:3: the text has \\ud83d" in capsys.readouterr().err
    tokenize("text a.jsonl -o ./a.jsonl", status=2)
    assert "would overwrite an input" in capsys.readouterr().err


def test_only_answers_have_labels(project, tokenize, capsys):
    turns = [("user", "a"), ("assistant", "b c"), ("user", "d"), ("assistant", "e")]
    records = [
        {"messages": [{"role": role, "content": words} for role, words in turns]},
        {"prompt": "a b", "completion": " c"},
        {"prompt": "a " * 20, "completion": "b"},
    ]
    write_jsonl(project, "chat.jsonl", records)
    tokenize("chat chat.jsonl --length 18 -o chat.safetensors")
    assert "warning: chat.jsonl:5: 1 in all left out" in capsys.readouterr().err
    batch = load_all(project, "chat.safetensors")
    assert [spelled(row).replace(" [PAD]", "") for row in batch["input_ids"]] == [
        "user : a [EOS] assistant : b c [EOS] user : d [EOS] assistant : e [EOS]",
        "[CLS] a b c [EOS]",
    ]
    assert list(map(spelled, batch["labels"])) == [
        "- - - - - - b c [EOS] - - - - - - e [EOS] -",
        "- - - c [EOS]" + " -" * 13,
    ]
    assert list(batch["attention_mask"].sum(1)) == [17, 5]


def test_half_of_the_pairs_follow_each_other(project, tokenize, capsys):
    project.write("corpus.txt", "\n\n".join("\n".join([f"{c} {c} {c}"] * 90) for c in "abcdefgh"))
    tokenize("pairs corpus.txt --length 14 -o pairs.safetensors")
    assert "mask_id = 4, vocabulary_size = 17, special = [0, 2, 3]" in capsys.readouterr().out
    pairs = load_file("pairs.safetensors")
    for row, tokens in enumerate(pairs["input_ids"]):
        first, second, padding = map(str.split, spelled(tokens[1:]).split("[SEP]"))
        assert tokens[0] == 2 and len({*first}) == len({*second}) == 1
        assert pairs["next_sentence_label"][row] == (first[0] != second[0])
        types = [0] * (len(first) + 2) + [1] * (len(second) + 1) + [0] * len(padding)
        assert list(pairs["token_type_ids"][row]) == types
        assert pairs["attention_mask"][row].sum() == 14 - len(padding)
    assert pairs["next_sentence_label"].mean() == pytest.approx(0.5, abs=0.1)


def test_sentences_end_at_their_punctuation_or_their_paragraph():
    prose = 'A title\n\nIt is 3.5\nmetres. "Is it?" Yes! \u597d\u3002No end '
    expected = ["A title", "It is 3.5 metres.", '"Is it?"', "Yes!", "\u597d\u3002", "No end"]
    assert sentences_of(prose) == expected


def test_bert_trains_on_the_pairs_of_prose(project, tokenize):
    documents = [f"{c} {c}\n{c} . " * 9 for c in "abcd"]
    project.write("prose.txt", "\n\n".join(documents))
    write_jsonl(project, "prose.jsonl", [{"body": body} for body in ["", *documents]])
    tokenize("pairs prose.txt --split-sentences --length 11 -o a.safetensors")
    tokenize("pairs prose.jsonl --key body --length 11 -o b.safetensors")
    tokens = load_file("a.safetensors")["input_ids"]
    assert np.array_equal(tokens, load_file("b.safetensors")["input_ids"])
    assert spelled(tokens[0, :6]) == "[CLS] a a a [UNK] [SEP]"

    project.write(
        "recipe.toml",
        f"""
        model.source = "{MODELS / "bert.dt"}"
        model.args = {{ vocabulary = 17, width = 8, depth = 1, heads = 2 }}
        data.train = "a.safetensors"
        data.batch_size = 4
        data.transforms = [{{ name = "mask_tokens", mask_id = 4, vocabulary_size = 17 }}]
        train.steps = 1
        """,
    )
    (line,) = project.train().lines()
    assert line["masked_lm_loss"] == pytest.approx(np.log(17), abs=0.1)
    assert line["next_sentence_loss"] == pytest.approx(np.log(2), abs=0.1)


def test_captions_are_looked_up_by_their_text(project, tokenize):
    save(project, "0.png", encoded(pixels(0)))
    project.write(
        "a.csv", 'path,text\n0.png,"a \n b"\n0.png,c d e f g\n0.png,größer\n0.png,\n0.png,a b'
    )
    project.write("b.csv", "path,text\n0.png,h")
    keys = {"format": "image_text", "caption_tokens": "captions.safetensors"}
    project.run("dtc", "data", recipe(project, train="a.csv", **keys), "--captions", "captions.txt")
    tokenize("captions captions.txt --length 5 -o captions.safetensors")
    batch = load_all(project, "a.csv", **keys)
    assert list(map(spelled, batch["input_ids"])) == [
        "[CLS] a b [EOS] [PAD]",
        "[CLS] c d e [EOS]",
        "[CLS] [UNK] [EOS] [PAD] [PAD]",
        "[CLS] [EOS] [PAD] [PAD] [PAD]",
        "[CLS] a b [EOS] [PAD]",
    ]
    assert list(batch["length"]) == [4, 5, 3, 2, 4]
    assert "b.csv:2: 0.png: captions.safetensors lacks this" in refusal(project, "b.csv", **keys)
