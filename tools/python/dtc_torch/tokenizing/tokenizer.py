import itertools
from pathlib import Path
from typing import Any

from dtc_torch.errors import Error


def load_tokenizer(name: str) -> Any:
    """A Hugging Face tokenizer, from a model's name, its folder or a tokenizer.json file."""
    try:
        import transformers
    except ImportError:
        raise Error("tokenizing needs the package transformers") from None
    try:
        if Path(name).is_file():
            return transformers.PreTrainedTokenizerFast(tokenizer_file=name)
        return transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise Error(f"{name}: cannot load the tokenizer: {error}") from None


def encode(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """The texts' own tokens, however many, with no special ones around them."""
    tokens: list[list[int]] = tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
    return tokens


def opening_ids(tokenizer: Any) -> list[int]:
    """The special tokens that the tokenizer puts before a text, such as Llama's start token."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    pairs = zip(encoded.input_ids, encoded.special_tokens_mask, strict=True)
    return [token for token, _ in itertools.takewhile(lambda pair: pair[1], pairs)]


def special_id(tokenizer: Any, *kinds: str) -> int:
    """The first of these special tokens, such as "eos", that the tokenizer has."""
    for kind in kinds:
        if (token := getattr(tokenizer, f"{kind}_token_id")) is not None:
            return int(token)
    raise Error(f"{tokenizer.name_or_path or 'the tokenizer'} has no {' or '.join(kinds)} token")


def padded(values: list[int], length: int, filler: int) -> list[int]:
    return values[:length] + [filler] * (length - len(values))
