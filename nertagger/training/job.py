"""All that a trainer needs: the data, and a model that is new or carried on."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from nertagger.bundle.spec import OUTSIDE, ModelSpec, Tuning
from nertagger.bundle.storage import Arrays, load_bundle, without_words
from nertagger.config.schema import Config
from nertagger.corpus.example import Example, columns_of, types_of
from nertagger.errors import UserError, quote
from nertagger.io.limits import MAX_TYPES
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger
from nertagger.model.building import as_tensors, build_model, load_model
from nertagger.model.feature_crf import WindowFeatures
from nertagger.text.tags import TagSet
from nertagger.training.augmentation import CASES
from nertagger.training.distill.labels import StandInDev, TeacherLabels, sentences_in
from nertagger.training.distill.student import to_be_labelled
from nertagger.training.pseudo_labels import MORE_VARIED, add_pseudo_labels, with_finetuning_rate
from nertagger.training.resources import blank_model, check_unchanged, with_vector_words
from nertagger.training.splits import DataSplits, chains_for, read_splits

log = logging.getLogger(__name__)

# The model keys that may change when a model is carried on.
_FREE = {"columns", "dropout", "input_dropout", "l2", "smoothing"}
_FREE |= {"fine_tune", "tuned_layers", "transformer_bf16"}
# A teacher's text adds at most this many words or bigrams, which keeps the student small.
_MOST_TAUGHT_VALUES = 30_000


@dataclass(frozen=True)
class Job:
    config: Config
    splits: DataSplits
    spec: ModelSpec
    taught: TeacherLabels
    origin: ModelSpec
    weights: Arrays
    """Pretrained weights, or all of the model that is carried on, which `origin` describes."""
    resumed: bool = False
    """Whether that model is the run's own."""
    stand_in: StandInDev | None = None

    @property
    def dev(self) -> list[Example]:
        """What the model is watched and tuned on."""
        return self.stand_in.examples if self.stand_in else self.splits.dev

    @property
    def dev_entities(self) -> int:
        return sum(len(example.spans) for example in self.dev)

    def initial_model(self) -> CrfTagger:
        model = build_model(self.spec)
        if self.resumed or self.config.training.start_from:
            _inherit(model, load_model(self.origin, self.weights))
        else:
            model.load_state_dict(as_tensors(self.weights), strict=False)
        return model


@torch.no_grad()
def _inherit(new: CrfTagger, old: CrfTagger) -> None:
    """New words and tags come after the old ones, so old weights fill a corner of each new one."""
    for ours, theirs in zip(_blocks(new), _blocks(old), strict=True):
        ours[tuple(map(slice, theirs.shape))] = theirs
    new.temperature.fill_(1)


def _blocks(model: CrfTagger) -> list[Tensor]:
    """Its tensors, with an axis of their own for whatever can grow: words, chains and tags."""
    by_tag = -1, model.crf.num_tags
    joined: dict[int, list[Tensor]] = {}
    for module in model.modules():
        if isinstance(module, WindowFeatures):
            joined[id(module.table.weight)] = [b.unflatten(2, by_tag) for b in module.blocks()]
        elif isinstance(module, BiLSTMEmitter):
            joined |= {id(w): [w.unflatten(0, by_tag)] for w in module.output.parameters()}
    tensors = model.state_dict(keep_vars=True).values()
    return [block for tensor in tensors for block in joined.get(id(tensor), [tensor])]


def assemble(
    config: Config, begun: tuple[ModelSpec, Arrays] | None = None, splits: DataSplits | None = None
) -> Job:
    """Read and check all that a run needs, but for a teacher's labels.

    `begun` is a resumed run's model, whose tokenizer, vocabularies and vectors are kept. `splits`
    take the place of the config's data, unless a model that is carried on has its own tokenizer.
    """
    _check_sources(config)
    if begun:
        spec, weights = replace(begun[0], tuning=Tuning()), begun[1]
        splits = splits or read_splits(config.data, config.model, spec.tokenizer)
        splits = _completed(splits, config)
        check_unchanged(config, splits, spec, weights)
        makes_copies = config.distillation and config.distillation.copies
        with_words = with_vector_words(config, splits, spec) if makes_copies else spec
        taught = to_be_labelled(config, with_words, splits)
        return Job(config, splits, spec, taught, spec, weights, resumed=True)
    if base := config.training.start_from:
        origin, weights = load_bundle(base)
        config = with_finetuning_rate(with_model_of(origin, config))
        if origin.rules:
            log.warning(f"The rules of {base} are not carried on. Add them with `export --rules`.")
            origin = replace(origin, rules=None)
        if origin.nested and not config.data.nested:
            raise UserError("the model in training.start_from is nested. Set data.nested: true.")
        if not (splits and splits.tokenizer == origin.tokenizer):
            splits = read_splits(config.data, config.model, origin.tokenizer)
        splits = _completed(splits, config)
        origin = without_words(origin, weights)  # As a resumed run will find it.
    else:
        splits = splits or read_splits(config.data, config.model)
        origin, weights = blank_model(config, splits)

    if config.data.nested and config.model.counted:
        raise UserError("an HMM has one chain. Remove data.nested, or choose another model.")
    new = sorted(types_of(splits.train) - {*origin.tagset.types})
    if len(types := [*origin.tagset.types, *new]) > MAX_TYPES:
        raise UserError(
            f"data.train: with the model's own, over the limit of {MAX_TYPES} entity types."
        )
    if base and (absent := sorted({*types} - types_of(splits.train))):
        labelled = ",".join(sorted(types_of(splits.train)))
        advice = f" If it was labelled for {labelled} alone, set data.labelled_types={labelled}."
        log.warning(
            f"train has no entity of the types {quote(absent)}, so the model will unlearn them."
            + (f" {MORE_VARIED}" if config.data.labelled_types or splits.weak else advice)
        )
    tagset = TagSet(types, config.model.scheme)
    chains = max(chains_for(splits.train), origin.chains) if config.data.nested else 1
    spec = replace(origin, config=config.model, tagset=tagset, tuning=Tuning(), chains=chains)
    taught = to_be_labelled(config, spec, splits)
    sentences = [sentence.tokens for sentence in splits.train]
    if config.model.counted:
        sentences.append(("",))  # The missing word.
    featurizer = spec.featurizer.learn(sentences, columns_of(splits.train))
    if taught.text:
        featurizer = featurizer.learn_common(sentences_in(taught.text), _MOST_TAUGHT_VALUES)
    if config.training.recase and not config.model.counted:
        # Some letters, shapes and words arise only in another case: Ы, or STRASSE from Straße.
        forms = list(dict.fromkeys(token for sentence in splits.train for token in sentence.tokens))
        recased = (CASES[name](form) for name in config.training.cases for form in forms)
        featurizer = featurizer.learn_forms(list(dict.fromkeys(recased)))
    return Job(config, splits, replace(spec, featurizer=featurizer), taught, origin, weights)


def _completed(splits: DataSplits, config: Config) -> DataSplits:
    types, base = config.data.labelled_types, config.training.start_from
    return add_pseudo_labels(splits, types, base, config.data.nested) if types and base else splits


def _check_sources(config: Config) -> None:
    if config.data.labelled_types and not config.training.start_from:
        raise UserError(
            "data.labelled_types needs training.start_from, the model that supplies other types."
        )
    teacher = config.distillation and config.distillation.teacher
    sources = {
        "training.start_from": config.training.start_from,
        "distillation.teacher": Path(teacher).expanduser() if teacher else None,
    }
    replaced = [(config.output / name).resolve() for name in ("", "best")]
    for key, source in sources.items():
        if source and source.resolve() in replaced:
            raise UserError(f"{key} lies in output, where it would be lost. Choose a new output.")


def with_model_of(base: ModelSpec, config: Config) -> Config:
    given = {key: getattr(config.model, key) for key in config.model.model_fields_set}
    if "kind" in given and given["kind"] == "neural":  # It is filled in wherever it is left out.
        del given["kind"]
    for key, value in given.items():
        had = getattr(base.config, key, None)
        if key == "unit" and value in ("auto", base.tokenizer.unit):
            continue
        renamed = key == "columns" and list(value) != list(had or ())
        if renamed or (key in OUTSIDE and value) or (key not in _FREE and value != had):
            raise UserError(
                f"model.{key} is decided by the model in training.start_from. Remove it."
            )
    free = {key: value for key, value in given.items() if hasattr(base.config, key)}
    return config.model_copy(update={"model": base.config.model_copy(update=free)})
