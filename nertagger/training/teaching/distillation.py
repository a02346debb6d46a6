"""The text that a teacher labels for a student."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from random import Random

import torch

from nertagger.bundle.spec import ModelSpec
from nertagger.config.schema import Config, DistillationConfig, ReadingOptions
from nertagger.corpus.reading import read_corpus
from nertagger.errors import UserError, count
from nertagger.features.lexicon import CONTINUES
from nertagger.files import read_lines
from nertagger.limits import MAX_TOKENS
from nertagger.text import splitting
from nertagger.text.joining import join_tokens
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.prepare.augmentation import Augmenter, Scrambler
from nertagger.training.prepare.splits import Splits
from nertagger.training.teaching.labels import TeacherLabels
from nertagger.training.teaching.teacher import Teacher

log = logging.getLogger(__name__)

Content = str | Sequence[str]


def teach(config: Config, spec: ModelSpec, splits: Splits, device: torch.device) -> TeacherLabels:
    if (settings := config.distillation) is None:
        return TeacherLabels()
    if config.model.counted or config.model.columns or spec.featurizer.subwords:
        raise UserError(
            "distillation: the student cannot be an HMM, read columns, or hold a transformer."
        )
    tokenizer = spec.tokenizer
    texts = list(_unlabelled(settings, config.data.encoding))
    teacher = Teacher(settings.teacher, tokenizer.unit, config.cache, device)
    teacher.check(spec.tagset)
    texts += _copies(spec, splits, texts, settings.copies)

    held = {
        _key(part)
        for example in (*splits.dev, *splits.test)
        for part in (example.content, *_parts(_raw(example.content), tokenizer))
    }
    sentences: dict[tuple[str, ...], None] = {}
    dropped = 0
    for text in texts:
        for sentence in _parts(text, tokenizer):
            if _key(sentence) in held or _key(text[:MAX_TOKENS]) in held:
                dropped += 1
            else:
                sentences[tuple(sentence)] = None
    log.info(
        f"The teacher labels {count(len(sentences), 'distinct sentence')}. Dropped "
        f"{count(dropped, 'sentence')} that dev or test has too."
    )
    if not sentences:
        raise UserError("distillation: the teacher has no text. Give text, tokenized or copies.")
    evidence = teacher.evidence(list(sentences), spec.tagset)
    evidence = torch.from_numpy(evidence / settings.temperature).log_softmax(1).numpy()
    return TeacherLabels(list(sentences), evidence)


def _unlabelled(settings: DistillationConfig, encoding: str | None) -> Iterator[Content]:
    for path in settings.text:
        yield from (line for _, line in read_lines(path, encoding))
    corpus = read_corpus(settings.tokenized, ReadingOptions(encoding=encoding), labelled=False)
    yield from (example.content for example in corpus.examples)


def _copies(
    spec: ModelSpec, splits: Splits, texts: Iterable[Content], copies: int
) -> list[Content]:
    """The same for every seed, so that runs share the teacher's cached labels."""
    words = [token for sentence in splits.train for token in sentence.tokens]
    words += (token for text in texts for part in _parts(text, spec.tokenizer) for token in part)
    for lexicon in spec.featurizer.lexicons.values():
        entries = (entry for entry in lexicon.entries if not entry.startswith(CONTINUES))
        words += (entry for entry in entries if len(spec.tokenizer.units([entry]).tokens) == 1)
    augmenter, scrambler, random = Augmenter(splits.train), Scrambler(words), Random(0)
    return [
        scrambler.scrambled(augmenter.altered(sentence, 0.5, 0, random), random)
        for _ in range(copies)
        for sentence in splits.train
    ]


def _parts(text: Content, tokenizer: Tokenizer) -> Iterator[Sequence[str]]:
    if isinstance(text, str):
        return (sentence.tokens for sentence in splitting.sentences(tokenizer, text))
    units = tokenizer.units(text).tokens
    return (units[start : start + MAX_TOKENS] for start in range(0, len(units), MAX_TOKENS))


def _raw(content: Content) -> str:
    return content if isinstance(content, str) else join_tokens(content)


def _key(content: Content) -> str:
    """The same whatever the tokenisation, letter case or punctuation."""
    return "".join(filter(str.isalnum, "".join(content).casefold()))
