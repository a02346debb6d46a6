"""Taking models from Hugging Face, and static vectors from those."""

import re
from pathlib import Path
from typing import Any

from nertagger.errors import UserError, needs_extra, quote
from nertagger.features.lexicon import CONTINUES
from nertagger.features.subwords import Subwords
from nertagger.features.vectors import Table

_LONGEST_WINDOW = 512


def load_pretrained(name: str, key: str, head: str = "AutoModel") -> tuple[Any, Subwords]:
    """The model that the config's `key` names, with this head. Only safetensors are opened."""
    with needs_extra("transformers"):
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        model = getattr(transformers, head).from_pretrained(
            source, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"{key}: {quote(name, 200)} is no usable file or folder, and could not be fetched "
            f"from Hugging Face ({str(error).strip().splitlines()[0]}). Check the name and the "
            "network, or download the model, with its safetensors, and give its folder."
        ) from None
    if model.config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(
            f"{key}: {quote(name, 200)} is not an encoder with a fast tokenizer, as BERT is."
        )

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


def encoder_vectors(name: str) -> tuple[list[str], Table]:
    """An encoder's embedding table. Running the encoder on each piece gives vectors no better."""
    model, subwords = load_pretrained(name, "model.vectors")
    entries, table = _entries(subwords), model.get_input_embeddings().weight.numpy(force=True)
    return list(entries), table[list(entries.values())]


def _entries(subwords: Subwords) -> dict[str, int]:
    """Each piece as plain text. Decoding it after another piece shows whether it opens a word."""
    tokenizer, (anchor, *_) = subwords.cutter, subwords.pieces("a")
    size, before = tokenizer.get_vocab_size(False), len(tokenizer.decode([anchor], False))
    entries: dict[str, int] = {}
    for piece in range(size):
        text = tokenizer.decode([anchor, piece])[before:]
        if re.fullmatch(r" ?[^\s\ufffd]+", text) and not re.fullmatch(r" \[unused\d+\]", text):
            opens = text[0] == " " or not text[0].isalnum()
            entries.setdefault(text.strip() if opens else CONTINUES + text, piece)
    # Byte-level vocabularies have no piece for a character that opens a word only after a space.
    for entry, piece in list(entries.items()):
        if len(entry) == 2 and entry[0] == CONTINUES:
            entries.setdefault(entry[1], piece)
    return entries
