"""Tiny Hugging Face models, built on the spot."""

from string import ascii_letters, digits, punctuation

import torch

WORDS = ["Ada", "Oslo", "Bergen", "left", "the", "in", "##ton", "##ville"]


def tiny_bert(folder, labels=None):
    """It reads 16 positions, so most sentences need several windows."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    letters = [*ascii_letters, *digits]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, *letters, *punctuation]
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
