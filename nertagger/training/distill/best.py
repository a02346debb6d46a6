"""The config of `init --best`: a teacher and a student, in plain numbers that fit a given time."""

import logging
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import regex

from nertagger.config.schema import Config, ReadingOptions
from nertagger.corpus.example import Example
from nertagger.errors import UserError, count
from nertagger.io.files import STANDARD_STREAM, open_input
from nertagger.io.progress import duration
from nertagger.model.device import choose_device
from nertagger.training.distill.planning import (
    Plan,
    described,
    measure,
    plan_for,
    seconds_of,
    sizes_of,
)
from nertagger.training.distill.text import unlabelled
from nertagger.training.splits import FEWEST_TO_HOLD_OUT, DataSplits, read_splits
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
{training}
distillation:
  encoder: {encoder}
  encoder_layers: {plan.encoder_layers}
  tuned_layers: {plan.tuned_layers}
  teacher_epochs: {plan.teacher_epochs}
  self_training: {plan.self_training}  # tokens that the teacher labels for itself first
  context: {context}  # it reads neighbouring sentences together, up to so many tokens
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
# A margin distorts the teacher's probabilities, and its text takes the place of most augmentation.
_STUDENT_TRAINING = {"keep_last": True, "margin": 0, "swap": 0.1, "recase": 0.1}
_CONTEXT = 120
_NOTHING_HELD_OUT = (
    "  holdout: 0  # with so few labels all are learned, and the teacher is cross-validated"
)
MINUTES, _MOST_MINUTES = 30, 100_000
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


class Recipe(NamedTuple):
    encoder: str
    model: dict[str, Any]
    """The student's keys."""
    plan: Plan
    seconds: float
    has_dev: bool

    def settings(self) -> dict[str, Any]:
        """Return the dotted keys that `best_config` writes, but for the data and the text."""
        plan = self.plan
        keys = {f"model.{key}": value for key, value in self.model.items()}
        keys |= {f"training.{key}": value for key, value in _STUDENT_TRAINING.items()}
        if not self.has_dev:
            keys["data.holdout"] = 0
        return keys | {
            "training.epochs": plan.epochs,
            "distillation.encoder": self.encoder,
            "distillation.encoder_layers": plan.encoder_layers,
            "distillation.tuned_layers": plan.tuned_layers,
            "distillation.teacher_epochs": plan.teacher_epochs,
            "distillation.self_training": plan.self_training,
            "distillation.context": _CONTEXT,
            "distillation.tokens": plan.tokens or None,
            "distillation.copies": plan.copies,
            "distillation.per_epoch": plan.per_epoch,
        }


def best_recipe(
    plain: Config,
    splits: DataSplits,
    text: Sequence[Path],
    encoder: str | None,
    minutes: float | None,
) -> Recipe:
    """Return a teacher and a student for the data of a config, that train in so many minutes."""
    minutes = MINUTES if minutes is None else minutes
    if not 0 < minutes <= _MOST_MINUTES:
        raise UserError(f"--minutes must be above 0, and at most {_MOST_MINUTES:,}.")
    for path in filterfalse(Path.is_dir, text):
        if path == STANDARD_STREAM or (path.exists() and not path.is_file()):
            raise UserError(f"--text: {path} is no file or folder. Give each by its name.")
        open_input(path).close()
    encoder = encoder or encoder_for(splits.train)
    _say_what_is_downloaded(encoder)
    model = {"unit": splits.tokenizer.unit, "vectors": encoder, **_STUDENT}
    teaching = {"encoder": encoder, "tuned_layers": 0, "text": list(text)}
    config = Config.model_validate({"data": plain.data, "model": model, "distillation": teaching})

    log.info("Timing this machine.")
    seconds = 60 * minutes
    rates = measure(config, splits, choose_device(plain.device))
    most_tokens = 1.5 * seconds / (rates.layers * rates.reading)
    sizes = sizes_of(splits, unlabelled(config, splits), most_tokens)
    if not (text or splits.text):
        log.warning(_NO_TEXT)
    elif not sizes.text:
        raise UserError("--text: the files hold no text.")
    elif not splits.dev and sizes.text < 2 * _CONTEXT:
        raise UserError(f"--text has only {count(sizes.text, 'token')}. Give more, or none.")
    elif sizes.text_sentence < min(sizes.sentence / 3, 6):
        log.warning(_SHORT_LINES)
    plan = plan_for(_PLANNED_SHARE * seconds, sizes, rates)

    needed = seconds_of(plan, sizes, rates)
    log.info(f"Training will take {described(needed)}.")
    if sum(needed) > seconds:
        log.warning(f"No teacher and student fit {minutes:g} minutes here. This is the quickest.")
    return Recipe(encoder, model, plan, sum(needed), bool(splits.dev))


def best_config(
    files: Mapping[str, Path | None],
    options: ReadingOptions,
    text: Sequence[Path],
    encoder: str | None,
    minutes: float | None,
) -> str:
    """Return commented YAML for the files of a config's `data` keys, and files of `text`."""
    data, options, unit = data_section(files, options)
    given = {name: path for name, path in files.items() if path}
    plain = Config.model_validate({"data": given | options.model_dump(), "model": {"unit": unit}})
    splits = read_splits(plain.data, plain.model, whole_below=FEWEST_TO_HOLD_OUT if text else 0)
    recipe = best_recipe(plain, splits, text, encoder, minutes)
    if not recipe.has_dev:
        data += f"\n{_NOTHING_HELD_OUT}"
    if text:
        sources = f"  text: [{', '.join(as_yaml(location(path)) for path in text)}]\n"
        sources += f"  tokens: {recipe.plan.tokens}  # so many of that text are labelled"
    else:
        sources = "  # text: FILE  # unlabelled text from your field gives a better student"
    return _TEMPLATE.format(
        header=HEADER,
        time=duration(recipe.seconds),
        data=data,
        model=_as_lines(recipe.model),
        training=_as_lines(_STUDENT_TRAINING),
        encoder=as_yaml(recipe.encoder),
        text=sources,
        plan=recipe.plan,
        context=_CONTEXT,
    )


def _as_lines(section: Mapping[str, Any]) -> str:
    return "\n".join(f"  {key}: {as_yaml(value)}" for key, value in section.items())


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
