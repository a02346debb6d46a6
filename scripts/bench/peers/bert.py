"""dslim/bert-base-NER as published, in bf16 where the processor has it, in batches by length."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from nertagger.model.device import has_bf16
from scripts.bench.peers import Predict, spans_of

NAME = "dslim/bert-base-NER"


def train(folder: Path, splits: Any) -> None:
    for kind in (AutoTokenizer, AutoModelForTokenClassification):
        kind.from_pretrained(NAME).save_pretrained(folder)


def load(folder: Path) -> Predict:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    dtype = torch.bfloat16 if has_bf16(torch.device("cpu")) else torch.float32
    model = AutoModelForTokenClassification.from_pretrained(folder).to(dtype).eval()

    @torch.inference_mode()
    def predict(texts: Any) -> Any:
        order, found = sorted(range(len(texts)), key=lambda n: len(" ".join(texts[n]))), {}
        for numbers in (order[start : start + 32] for start in range(0, len(order), 32)):
            words = [list(texts[number]) for number in numbers]
            batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
            for row, tags in enumerate(model(**batch).logits.argmax(2).tolist()):
                firsts = dict(reversed(list(zip(batch.word_ids(row), tags, strict=True))))
                names = [model.config.id2label[firsts.get(n, 0)] for n in range(len(words[row]))]
                found[numbers[row]] = spans_of(names)
        return [found[number] for number in range(len(texts))]

    return predict
