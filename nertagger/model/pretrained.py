"""Loading Hugging Face encoders and token classifiers, and their embedding tables."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from nertagger.config.models import Unit
from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.features.lexicon import CONTINUES, IN_WORD, Normaliser
from nertagger.features.subwords import Spaces, Subwords
from nertagger.features.vectors import Table
from nertagger.io.files import check_not_output

_MAX_WINDOW = 512
_PER_LAYER_SETTINGS = "layer_types", "attention_window"
# Token classifiers of these types are trained with `add_prefix_space`, whatever the saved tokenizer
# says: their tokenizers in transformers 4 refuse a list of words without it.
_PREFIX_SPACE_TYPES = {"bloom", "deberta", "gpt2", "longformer", "roberta"}
# Unicode's first three planes, less the surrogates and private use. The rest has no other form.
_CODE_POINTS = range(0xD800), range(0xF900, 0x30000)


def load_pretrained(name: str, key: str, layers: int | None = None) -> tuple[Any, Subwords]:
    """Return an encoder and its tokenizer. With `layers`, only the lowest so many are kept.

    `key` is the config key that gave `name`, for error messages.
    """
    return _load(name, key, "AutoModel", layers)


def for_unit(subwords: Subwords, unit: Unit) -> Subwords:
    """Return the subwords with the spacing that suits tokens of this unit.

    WordPiece was trained on Chinese one character at a time. Other tokenizers have pieces of
    several characters, so they are given whole sentences.
    """
    if unit == "word" or type(subwords.backend_tokenizer.model).__name__ == "WordPiece":
        return subwords
    return replace(subwords, spaces="sentence")


def load_classifier(name: str, key: str) -> tuple[Any, Subwords]:
    """Return a token classifier, set to tokenize each word alone like `is_split_into_words`."""
    model, subwords = _load(name, key, "AutoModelForTokenClassification")
    if model.config.model_type in _PREFIX_SPACE_TYPES:
        return model, replace(subwords, spaces="before")
    return model, replace(subwords, spaces="none")


def encoder_table(name: str) -> tuple[list[str], Table, Normaliser]:
    """Return an encoder's pieces, their input embeddings, and its tokenizer's normaliser.

    Running the encoder on each piece gives vectors that are no better.
    """
    model, subwords = load_pretrained(name, "model.vectors")
    entries = _entries(subwords)
    table = model.get_input_embeddings().weight.numpy(force=True)
    return list(entries), table[list(entries.values())], _normaliser(subwords)


def open_encoder(name: str, key: str, layers: int | None = None) -> tuple[Any, Subwords]:
    """Return the config and subwords of the model that `key` names, without its weights.

    Words are tokenized as in the running text that it was trained on.
    """
    advice = "Check the name and the network, or download the model and give its folder."
    config = _from_pretrained("AutoConfig", name, key, "config", advice)
    advice = (
        "Save it with the model, as tokenizer.json. One that is only SentencePiece's file needs "
        "`pip install sentencepiece protobuf`."
    )
    tokenizer = _from_pretrained("AutoTokenizer", name, key, "tokenizer", advice)
    source = f"{key}: {quote(name, 200)}"
    if config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"{source} is not an encoder with a fast tokenizer, as BERT is.")
    # transformers makes an empty tokenizer where it finds no files for one.
    if len(tokenizer.get_vocab().keys() - {*tokenizer.all_special_tokens, "\u2581"}) < 2:
        raise UserError(f"{source} has no tokenizer, so every word would be unknown. {advice}")
    if len(tokenizer) > getattr(config, "vocab_size", len(tokenizer)):
        raise UserError(
            f"{source} has a tokenizer of {len(tokenizer):,} pieces, and weights for only "
            f"{config.vocab_size:,}. Save the tokenizer that the model was trained with."
        )
    if layers and layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        for setting in _PER_LAYER_SETTINGS:
            if isinstance(values := getattr(config, setting, None), list):
                setattr(config, setting, values[:layers])
    subwords = _subwords(config, tokenizer)
    return config, replace(subwords, spaces=_spaces_in_text(subwords))


def _load(name: str, key: str, head: str, layers: int | None = None) -> tuple[Any, Subwords]:
    """Return the model with this head. Only safetensors are opened."""
    config, subwords = open_encoder(name, key, layers)
    advice = "Get the whole model, with its weights as safetensors."
    options = {"config": config, "use_safetensors": True, "output_loading_info": True}
    model, info = _from_pretrained(head, name, key, "weights", advice, **options)
    if missing := sorted(weight for weight in info["missing_keys"] if "pooler" not in weight):
        raise UserError(
            f"{key}: {quote(name, 200)} lacks {count(len(missing), 'weight')} of a "
            f"{type(model).__name__}, such as {missing[0]}, which would be random. {advice}"
        )
    model = model.float().eval()
    try:
        _smoke_test(model, subwords)
    except Exception as error:
        raise UserError(
            f"{key}: {quote(name, 200)} is a {config.model_type} model, which cannot be used here "
            f"({_first_line(error)}). Choose an encoder such as BERT, RoBERTa or DeBERTa."
        ) from None
    return model, replace(subwords, config=_portable_config(model.config))


def _smoke_test(model: Any, subwords: Subwords) -> None:
    """Raise an error unless every layer gives a state for each piece."""
    if subwords.window < 1:
        raise ValueError("it has no room for text")
    pieces = (subwords.pieces("a") * 8)[: subwords.window]
    ids = torch.tensor([[*subwords.opening, *pieces, *subwords.closing]])
    with torch.no_grad():
        output = model(ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    if any(states.shape[:2] != ids.shape for states in output.hidden_states):
        raise ValueError("its layers merge pieces")


def _from_pretrained(kind: str, name: str, key: str, part: str, advice: str, **options: Any) -> Any:
    with needs_extra("transformers"):
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    for file in Path(source).glob("*"):
        check_not_output(file)
    try:
        return getattr(transformers, kind).from_pretrained(
            source, trust_remote_code=False, **options
        )
    except Exception as error:  # Each library on the way has errors of its own.
        if part == "config" and Path(source).is_dir():
            advice = "Give a folder that `save_pretrained` wrote."
        raise UserError(
            f"{key}: the {part} of {quote(name, 200)} cannot be loaded ({_first_line(error)}). "
            + advice
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _subwords(config: Any, tokenizer: Any) -> Subwords:
    sample = tokenizer("a", return_special_tokens_mask=True)
    ids = sample["input_ids"]
    special = sample["special_tokens_mask"]
    opening = ids[: special.index(0)]
    closing = ids[len(ids) - special[::-1].index(0) :]
    positions = getattr(config, "max_position_embeddings", _MAX_WINDOW)
    if positions < 0:  # XLNet has no limit.
        positions = _MAX_WINDOW
    # RoBERTa's first two positions are not for text.
    window = min(positions - 2, tokenizer.model_max_length, _MAX_WINDOW)
    return Subwords(
        config=_portable_config(config),
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        opening=tuple(opening),
        closing=tuple(closing),
        unknown=tokenizer.unk_token_id or 0,
        window=window - len(opening + closing),
    )


def _portable_config(config: Any) -> dict[str, Any]:
    settings = config.to_diff_dict().items()
    return {name: value for name, value in settings if name not in ("_name_or_path", "auto_map")}


def _spaces_in_text(subwords: Subwords) -> Spaces:
    """Return the spacing under which words, tokenized one by one, match running text."""
    alone, spaced, text = (
        subwords.backend_tokenizer.encode(sample, add_special_tokens=False).ids
        for sample in ("a", " a", "a a")
    )
    if text == spaced + spaced:
        return "before"
    if text == alone + alone:
        return "none"
    return "between"


def _normaliser(subwords: Subwords) -> Normaliser:
    """Return the tokenizer's normaliser as a table, so that tagging needs no tokenizer."""
    if subwords.backend_tokenizer.normalizer is None:
        return Normaliser({}, composes=False)
    normalise = subwords.backend_tokenizer.normalizer.normalize_str
    # Between two digits, a character escapes whatever is done to the ends of a text.
    opening = normalise("0")
    characters = {}
    for character in map(chr, chain(*_CODE_POINTS)):
        text = normalise(f"0{character}0").removeprefix(opening).removesuffix("0")
        # BERT puts spaces around each Chinese character. That only splits words.
        if text not in (character, f" {character} "):
            characters[character] = text.replace("\u2581", " ")  # SentencePiece's sign for a space.
    return Normaliser(characters, composes="\u00e9" in normalise("e\u0301"))


def _entries(subwords: Subwords) -> dict[str, int]:
    """Return each piece's id by its plain text, with `CONTINUES` before one inside a word."""
    tokenizer = subwords.backend_tokenizer
    # Decoding a piece after another one shows whether it starts a word.
    anchor = subwords.pieces("a")[0]
    anchor_length = len(tokenizer.decode([anchor], skip_special_tokens=False))
    entries: dict[str, int] = {}
    for piece in range(tokenizer.get_vocab_size(with_added_tokens=False)):
        text = tokenizer.decode([anchor, piece])[anchor_length:]
        if re.fullmatch(r" ?[^\s\ufffd]+", text) and not re.fullmatch(r" \[unused\d+\]", text):
            continues = IN_WORD.match(text)
            entries.setdefault(CONTINUES + text if continues else text.strip(), piece)
    # Byte-level vocabularies have no piece for a character that opens a word only after a space.
    for entry, piece in list(entries.items()):
        if len(entry) == 2 and entry[0] == CONTINUES:
            entries.setdefault(entry[1], piece)
    return entries
