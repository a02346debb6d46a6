"""The config of `init --best`: a teacher and a student, in plain numbers that fit a given time."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import regex

from nertagger.config.schema import Config, ReadingOptions
from nertagger.corpus.example import Example
from nertagger.errors import UserError
from nertagger.io.files import STANDARD_STREAM, open_input
from nertagger.io.progress import duration
from nertagger.model.device import choose_device
from nertagger.training.distill.planning import described, measure, plan_for, seconds_of, sizes_of
from nertagger.training.distill.text import unlabelled
from nertagger.training.splits import read_splits
from nertagger.training.starter import HEADER, as_yaml, data_section, location

log = logging.getLogger(__name__)

_TEMPLATE = """\
{header}
# It trains a teacher, which labels text for a student that needs no transformer.
# Where this was written, that takes about {time}.
data:
{data}
model:  # the student
{model}
training:
  epochs: {plan.epochs}
  keep_last: true
distillation:
  encoder: {encoder}
  encoder_layers: {plan.encoder_layers}
  tuned_layers: {plan.tuned_layers}
  teacher_epochs: {plan.teacher_epochs}
{text}
  copies: {plan.copies}  # altered copies of train, which the teacher labels too
  per_epoch: {plan.per_epoch}
"""
# With a teacher's text, the student needs less dropout and no window features.
_STUDENT = {
    "vector_limit": 60_000,
    "word_dim": 32,
    "bigram_dim": 32,
    "window": None,
    "input_dropout": 0.25,
    "dropout": 0.35,
}
# The machine may be busier during the run than while it is timed.
_PLANNED_SHARE = 0.95
_SHORT_LINES = (
    "The sentences of --text are far shorter than those of train. It should be raw text, with no "
    "line break inside a sentence. A file of columns goes under distillation.tokenized."
)
_NO_TEXT = (
    "With no --text, the teacher labels only altered copies of train, and the student keeps less "
    "of its lead. Unlabelled text from your field shows the student the names that train lacks."
)

ENGLISH = "FacebookAI/roberta-base"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
MEGABYTES = {ENGLISH: 500, CHINESE: 410, MULTILINGUAL: 1100}

# Many languages share the Latin script. These make up over a tenth of English, even of its tweets.
_ENGLISH_WORDS = {"the", "and", "of", "to", "with", "that", "is", "for", "it", "you", "from", "was"}
_LEAST_ENGLISH = 0.07


def best_config(
    files: Mapping[str, Path | None],
    options: ReadingOptions,
    text: Sequence[Path],
    encoder: str | None,
    minutes: float,
) -> str:
    """Commented YAML for these `train`, `dev` and `test` files, and files of unlabelled `text`."""
    for path in text:
        if path == STANDARD_STREAM or (path.exists() and not path.is_file()):
            raise UserError(f"--text: {path} is no file. Give each file of raw text by its name.")
        open_input(path).close()
    data, options, unit = data_section(files, options)
    reading = {"data": {**files, **options.model_dump()}, "model": {"unit": unit}}
    plain = Config.model_validate(reading)
    splits = read_splits(plain.data, plain.model)
    encoder = encoder or encoder_for(splits.train)
    _say_what_is_downloaded(encoder)

    model = {"unit": unit, "vectors": encoder, **_STUDENT}
    teaching = {"encoder": encoder, "text": list(text)}
    config = Config.model_validate(reading | {"model": model, "distillation": teaching})
    assert config.distillation is not None
    log.info("Timing this machine.")
    rates, seconds = measure(config, splits, choose_device(config.device)), 60 * minutes
    lines = unlabelled(config.distillation, options.encoding)
    sizes = sizes_of(splits, lines, 1.5 * seconds / (rates.layers * rates.reading))
    if text and not sizes.text:
        raise UserError("--text: the files hold no text.")
    if text and sizes.text_sentence < min(sizes.sentence / 3, 6):
        log.warning(_SHORT_LINES)
    plan = plan_for(_PLANNED_SHARE * seconds, sizes, rates)

    needed = seconds_of(plan, sizes, rates)
    log.info(f"Training will take {described(needed)}.")
    if sum(needed) > seconds:
        log.warning(f"No teacher and student fit --minutes {minutes:g} here. This is the quickest.")
    if text:
        sources = f"  text: [{', '.join(as_yaml(location(path)) for path in text)}]\n"
        sources += f"  tokens: {plan.tokens}  # so many of that text are labelled"
    else:
        log.warning(_NO_TEXT)
        sources = "  # text: FILE  # unlabelled text from your field gives a better student"
    return _TEMPLATE.format(
        header=HEADER,
        time=duration(sum(needed)),
        data=data,
        model="\n".join(f"  {key}: {as_yaml(value)}" for key, value in model.items()),
        encoder=as_yaml(encoder),
        text=sources,
        plan=plan,
    )


def _say_what_is_downloaded(encoder: str) -> None:
    if Path(encoder).expanduser().is_dir():
        return
    size = f" ({MEGABYTES[encoder]:,} MB)" if encoder in MEGABYTES else ""
    log.info(
        f"The encoder is {encoder}. Its tokenizer is fetched from Hugging Face now, and `train` "
        f"will download its weights{size}, unless they are already cached."
    )


def encoder_for(sentences: Sequence[Example]) -> str:
    tokens = [token for sentence in sentences for token in sentence.tokens]
    text = "".join(tokens)
    letters, han, kana_or_hangul = (
        len(regex.findall(pattern, text))
        for pattern in (r"\p{L}", r"\p{Han}", r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
    )
    if han > letters / 4 and kana_or_hangul < han / 20:
        return CHINESE
    words = [token.lower() for token in tokens if token.isalpha()]
    found = [word for word in words if word in _ENGLISH_WORDS]
    # Polish has `to` and Dutch has `is`, but only English has `the`.
    english = len(found) > _LEAST_ENGLISH * len(words) and found.count("the") > len(found) / 10
    return ENGLISH if english else MULTILINGUAL
