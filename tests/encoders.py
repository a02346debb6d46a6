"""Tiny Hugging Face models and spaCy pipelines, built on the spot."""

from pathlib import Path
from string import ascii_letters, digits, punctuation

import numpy as np
import torch

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
WORDS = ["Ada", "Oslo", "Bergen", "left", "the", "in", "##ton", "##ville"]


def tiny_bert(folder, labels=None):
    """It reads 16 positions, so most sentences need several windows."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    letters = [*ascii_letters, *digits]
    pieces = [*SPECIAL, *WORDS, *letters, *punctuation]
    pieces += [f"##{letter}" for letter in letters]
    cutter = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]"))
    cutter.normalizer = normalizers.BertNormalizer(lowercase=False)
    cutter.pre_tokenizer, cutter.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    cutter.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=cutter, **special).save_pretrained(folder)

    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=16,
        id2label=dict(enumerate(labels or "ab")),
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = (transformers.BertForTokenClassification if labels else transformers.BertModel)(
            config
        )
    model.save_pretrained(folder)
    return folder


def byte_level(prefix_space=False):
    """A tokenizer like ModernBERT's, where a space is part of a word's first piece."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    merges = [("\u0120", "A"), ("\u0120", "O"), ("\u0120", "l"), ("\u0120", "a")]
    pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    cutter = Tokenizer(models.BPE({p: n for n, p in enumerate(pieces)}, merges))
    cutter.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    cutter.decoder = decoders.ByteLevel()
    return cutter


def sentence_piece(pieces, normalizer=None):
    """A tokenizer like XLM-R's. In `pieces`, an underscore opens a word."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    pieces = [piece.replace("_", "\u2581") for piece in (*SPECIAL, "_a", *pieces)]
    cutter = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=1))
    if normalizer is not None:
        cutter.normalizer = normalizer
    cutter.pre_tokenizer, cutter.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return cutter


def tiny_encoder(folder, cutter, kind="bert", labels=None):
    """A model of any architecture, around this tokenizer."""
    import transformers
    from tokenizers import processors

    cutter.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    # Unless it is told otherwise, transformers 4 turns a tokenizer's prefix space off.
    special["add_prefix_space"] = getattr(cutter.pre_tokenizer, "add_prefix_space", False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=cutter, **special).save_pretrained(folder)

    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=cutter.get_vocab_size(),
        embedding_size=16,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        **{"d_model": 16, "n_head": 2, "d_inner": 16}
        if kind == "xlnet"
        else {"max_position_embeddings": 64},
        pad_token_id=0,
        bos_token_id=2,
        cls_token_id=2,
        eos_token_id=3,
        sep_token_id=3,
        id2label=dict(enumerate(labels or "ab")),
    )
    head = transformers.AutoModelForTokenClassification if labels else transformers.AutoModel
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        head.from_config(config).save_pretrained(folder)
    return folder


def spacy_pipeline(folder, rows):
    """A saved pipeline with a word for each of `rows`, the commonest first. Row n is [n, 1, n²]."""
    import spacy

    nlp = spacy.blank("xx")
    if rows:
        table = np.array([[n, 1, n * n] for n in range(1 + max(rows.values()))], np.float32)
        nlp.vocab.vectors = spacy.vectors.Vectors(strings=nlp.vocab.strings, data=table)
    for word, row in rows.items():
        nlp.vocab.vectors.add(nlp.vocab.strings.add(word), row=row)
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    nlp.to_disk(folder)
    return Path(folder)
