"""Taking models from Hugging Face, and static vectors from those."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from nertagger.errors import UserError, needs_extra, quote
from nertagger.features.lexicon import CONTINUES, IN_WORD, Normaliser
from nertagger.features.subwords import Spaces, Subwords
from nertagger.features.vectors import Table

_LONGEST_WINDOW = 512
# Token classifiers of these types are trained with `add_prefix_space`, whatever the saved tokenizer
# says: their tokenizers in transformers 4 refuse a list of words without it.
_PREFIX_SPACE_TYPES = {"bloom", "deberta", "gpt2", "longformer", "roberta"}
# Unicode's first three planes, less the surrogates and private use. The rest has no other form.
_CODE_POINTS = range(0xD800), range(0xF900, 0x30000)


def load_pretrained(name: str, key: str, layers: int | None = None) -> tuple[Any, Subwords]:
    """An encoder, with words cut up as in the running text that it was trained on.

    Of its `layers`, only so many of the lowest are kept.
    """
    model, subwords = _load(name, key, "AutoModel", layers)
    return model, replace(subwords, spaces=_spaces_in_text(subwords))


def load_classifier(name: str, key: str) -> tuple[Any, Subwords]:
    """A token classifier, with each word cut up alone, as `is_split_into_words` does."""
    model, subwords = _load(name, key, "AutoModelForTokenClassification")
    if model.config.model_type in _PREFIX_SPACE_TYPES:
        return model, subwords
    return model, replace(subwords, spaces="none")


def encoder_table(name: str) -> tuple[list[str], Table, Normaliser]:
    """An encoder's embedding table. Running the encoder on each piece gives vectors no better."""
    model, subwords = load_pretrained(name, "model.vectors")
    entries, table = _entries(subwords), model.get_input_embeddings().weight.numpy(force=True)
    return list(entries), table[list(entries.values())], _normaliser(subwords)


def open_encoder(name: str, key: str, layers: int | None = None) -> tuple[Any, Any]:
    """The config and tokenizer of the model that the config's `key` names, without its weights."""
    config = _fetch("AutoConfig", name, key)
    tokenizer = _fetch("AutoTokenizer", name, key)
    if config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(
            f"{key}: {quote(name, 200)} is not an encoder with a fast tokenizer, as BERT is."
        )
    if layers and layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    return config, tokenizer


def _fetch(kind: str, name: str, key: str, **options: Any) -> Any:
    with needs_extra("transformers"):
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        return getattr(transformers, kind).from_pretrained(
            source, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"{key}: {quote(name, 200)} is no usable file or folder, and could not be fetched "
            f"from Hugging Face ({str(error).strip().splitlines()[0]}). Check the name and the "
            "network, or download the model, with its safetensors, and give its folder."
        ) from None


def _load(name: str, key: str, head: str, layers: int | None = None) -> tuple[Any, Subwords]:
    """The model with this head. Only safetensors are opened."""
    shape, tokenizer = open_encoder(name, key, layers)
    model = _fetch(head, name, key, config=shape, use_safetensors=True)
    sample = tokenizer("a", return_special_tokens_mask=True)
    ids, special = sample["input_ids"], sample["special_tokens_mask"]
    opening, closing = ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
    # RoBERTa's first two positions are not for text.
    positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW) - 2
    window = min(positions, tokenizer.model_max_length, _LONGEST_WINDOW) - len(opening + closing)
    config = {
        k: v
        for k, v in model.config.to_diff_dict().items()
        if k not in ("_name_or_path", "auto_map")
    }
    cutter, unknown = tokenizer.backend_tokenizer.to_str(), tokenizer.unk_token_id or 0
    return model.float().eval(), Subwords(config, cutter, (*opening,), (*closing,), unknown, window)


def _spaces_in_text(subwords: Subwords) -> Spaces:
    """The spaces with which words, cut up one at a time, give the pieces of running text."""
    alone, spaced, text = (
        subwords.cutter.encode(sample, add_special_tokens=False).ids
        for sample in ("a", " a", "a a")
    )
    if text == spaced + spaced:
        return "before"
    if text == alone + alone:
        return "none"
    return "between"


def _normaliser(subwords: Subwords) -> Normaliser:
    """The tokenizer's own, tried on every character, so that tagging needs no tokenizer."""
    if subwords.cutter.normalizer is None:
        return Normaliser({}, composes=False)
    normalise = subwords.cutter.normalizer.normalize_str
    # Between two digits, a character escapes whatever is done to the ends of a text.
    opening, characters = normalise("0"), {}
    for character in map(chr, chain(*_CODE_POINTS)):
        text = normalise(f"0{character}0").removeprefix(opening).removesuffix("0")
        # BERT puts spaces around each Chinese character. That cuts words, and respells nothing.
        if text not in (character, f" {character} "):
            characters[character] = text.replace("\u2581", " ")  # SentencePiece's sign for a space.
    return Normaliser(characters, composes="\u00e9" in normalise("e\u0301"))


def _entries(subwords: Subwords) -> dict[str, int]:
    """Each piece as plain text. Decoding it after another piece shows whether it opens a word."""
    tokenizer, (anchor, *_) = subwords.cutter, subwords.pieces("a")
    size, before = tokenizer.get_vocab_size(False), len(tokenizer.decode([anchor], False))
    entries: dict[str, int] = {}
    for piece in range(size):
        text = tokenizer.decode([anchor, piece])[before:]
        if re.fullmatch(r" ?[^\s\ufffd]+", text) and not re.fullmatch(r" \[unused\d+\]", text):
            continues = IN_WORD.match(text)
            entries.setdefault(CONTINUES + text if continues else text.strip(), piece)
    # Byte-level vocabularies have no piece for a character that opens a word only after a space.
    for entry, piece in list(entries.items()):
        if len(entry) == 2 and entry[0] == CONTINUES:
            entries.setdefault(entry[1], piece)
    return entries
