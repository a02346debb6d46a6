"""Every key of a config, with its type, default and description."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nertagger.config.models import AnyModel, NeuralConfig
from nertagger.config.section import (
    ANY_CASE,
    LISTED,
    NUMBER,
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Section,
    UserPath,
)


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Format = Literal[
    "auto",
    "columns",
    "tokens",
    "records",
    "inline",
    "doccano",
    "label-studio",
    "prodigy",
    "cluener",
    "brat",
]
Case = Annotated[Literal["lower", "upper", "title"], ANY_CASE]
Files = Annotated[list[UserPath], Field(min_length=1), LISTED]


class ReadingOptions(Section):
    """How labelled files are read."""

    encoding: str | None = None
    """The files' encoding, such as `latin-1` or `gbk`, if it is not UTF-8."""
    format: Annotated[Format, ANY_CASE] = "auto"
    """The files' format. `auto` recognises it by content."""
    columns: dict[str, int | str] = Field(default_factory=dict)
    """Where the `token`, `tag` and `sentence` columns are, by number from 1 or by header. In
    records, the keys of `token` and `tag`, or of `text` and `spans`, and of a span's `start`,
    `end`, `type` and `mention`."""
    offsets: Annotated[Literal["auto", "code-points", "utf-16", "bytes", "tokens"], ANY_CASE] = (
        "auto"
    )
    """What the spans' offsets count. `auto` checks them against the text."""
    ends: Annotated[Literal["auto", "exclusive", "inclusive"], ANY_CASE] = "auto"
    """Whether a span's end lies after it, or is its last place."""
    skip_bad: bool = False
    """Leave out, and list, each record or sentence that cannot be read."""
    label_names: Annotated[list[str], BeforeValidator(_split_at_commas)] | None = None
    """The names of tags that are numbers, from 0 up. By default, a `label.json` beside the file."""
    strip_positions: bool = False
    """Remove the number that is glued to each character, as in the Weibo corpus."""
    nested: bool = False
    """Keep spans that overlap, and read every column of entity tags. A model that is trained so
    finds entities inside others."""


class DataConfig(ReadingOptions):
    train: Annotated[list[UserPath], LISTED] = Field(default_factory=list)
    """The labelled data to learn from: a file, a folder, or a list of them. With `weak`, it may be
    left out."""
    weak: Files | None = None
    """Data whose labels may be wrong or incomplete, as `prelabel` makes them. They are corrected,
    with the help of `train`, and then learned."""
    dev: Files | None = None
    """The data that chooses the best epoch. Without it, part of `train` is held out."""
    test: Files | None = None
    """The data on which the best model is scored once, at the end."""
    merge_records: bool = True
    """Count a document once where doccano or Prodigy has several records of it."""
    holdout: Fraction = 0.1
    """The share of `train` that is held out when there is no `dev`. It can be 0 under a teacher
    with a frozen encoder, which is then cross-validated on `train`."""
    holdout_by: Annotated[Literal["document", "sentence"], ANY_CASE] = "document"
    """What is held out whole. Where `train` marks no documents, runs of neighbouring sentences
    stand in for them."""
    unlabelled: Annotated[Literal["outside", "unknown"], ANY_CASE] = "outside"
    """What the tokens of `train` that lie in no entity are. Choose `unknown` if only some entities
    are labelled, as with a dictionary."""
    labelled_share: Annotated[Fraction, Field(gt=0)] = 0.5
    """With `unknown`, about what share of the entities is labelled. The lower, the more the model
    may tag."""
    labelled_types: (
        Annotated[list[str], Field(min_length=1), BeforeValidator(_split_at_commas)] | None
    ) = None
    """The only types that `train` was labelled for. The model in `training.start_from` supplies the
    others."""


class TrainingConfig(Section):
    start_from: UserPath | None = None
    """A model to carry on from, with new words and types. It decides the `model` keys."""
    epochs: Count | None = None
    """Passes over the data. By default, more for a small corpus than for a large one."""
    patience: Count | None = 15
    """Stop after this many epochs without a better dev F1. `null` turns early stopping off."""
    dev_margin: NonNegative = 1.0
    """An epoch within this many standard errors of the highest dev F1 counts as just as good: the
    latest such epoch is kept, and `patience` counts from it."""
    min_dev_entities: Annotated[int, Field(ge=0, le=10**18), NUMBER] = 50
    """A dev set with fewer entities chooses no epoch: the run goes to its end, and keeps that."""
    keep_last: bool = False
    """Run to the end and keep the last epoch, whatever dev says."""
    document_pass: bool = True
    """Use a name's other mentions in its document, unless that lowers F1 on dev."""
    batch_size: Count | None = None
    """Sentences in one update, over all processes. By default 32, and fewer for a small corpus."""
    accumulation: Count = 1
    """Work through each batch in this many parts, to save memory."""
    learning_rate: Positive = 3e-3
    """Adam's peak learning rate. It rises over the warm-up, then falls in a line to zero. With
    `data.labelled_types`, the default is 0.0005."""
    transformer_learning_rate: Positive = 3e-5
    """The same for a transformer that is fine-tuned."""
    warmup: Fraction = 0.05
    """The share of all updates over which the learning rate rises."""
    clip: Positive | None = 5.0
    """The largest norm of the gradient, embedding tables aside. `null` turns clipping off."""
    word_dropout: Fraction = 0.1
    """How often a word, or another attribute, is replaced by the unknown one."""
    rare_dropout: NonNegative = 1.0
    """One that was seen n times is also replaced with probability this / (this + n)."""
    swap: Fraction = 0.3
    """How often, in each epoch, an entity is swapped for another of its type."""
    splice: Fraction = 0.5
    """How often what is swapped in is the start of one entity joined to the end of another, so that
    the model learns where a name ends from its context. Names of characters are not spliced."""
    recase: Fraction = 0.25
    """How often, in each epoch, a sentence is put in one of the `cases`."""
    cases: Annotated[list[Case], Field(min_length=1), LISTED] = Field(
        default=["lower", "upper", "title"]
    )
    """Any of `lower`, `upper` and `title`. Each in the list is equally likely."""
    run_on: Fraction = 0.3
    """How often, in each epoch, a sentence without a final stop, such as a headline, runs on into
    the next of its document."""
    margin: NonNegative = 2.0
    """The gold tag has to beat each other tag by this much."""
    miss_margin: NonNegative | None = None
    """Inside an entity, it has to beat O by this much more. That trades precision for recall. By
    default it is 0, and rises to 1.5 times `margin` where most names in `train` occur only once."""
    bf16: bool = True
    """Do the large products in bf16 where the device has it. The recurrence and the CRF stay in
    fp32."""
    tensorboard: bool = False
    """Also write the log to `tensorboard/` in the run folder."""


class DistillationConfig(Section):
    teacher: Name | None = None
    """A nertagger model, or a Hugging Face token classifier by name or folder."""
    encoder: Name | None = None
    """In place of `teacher`: a Hugging Face encoder, over which a teacher is trained first."""
    encoder_layers: Count | None = None
    """Keep only this many of its layers, from the lowest. By default, all."""
    tuned_layers: Annotated[int, Field(ge=0, le=1024), NUMBER] = 6
    """How many of the top ones are fine-tuned. With 0, the encoder runs once over the data."""
    teacher_epochs: Count = 6
    """That teacher's passes over the data."""
    self_training: Annotated[int, Field(ge=0, le=10**7), NUMBER] = 0
    """That teacher then also learns from its own labels, on this many of the `tokens`."""
    context: Annotated[int, Field(ge=0, le=512), NUMBER] = 0
    """A teacher's transformer reads neighbouring sentences of the text together, in passages of up
    to this many tokens. With 0, it reads each alone."""
    text: Annotated[list[UserPath], LISTED] = Field(default_factory=list)
    """For the teacher to label: files of raw text, which may be compressed, documents such as
    PDFs, or folders of those."""
    tokenized: Annotated[list[UserPath], LISTED] = Field(default_factory=list)
    """More text, in any format of labelled data. Its labels are ignored."""
    tokens: Count | None = None
    """Label only this many tokens of that text, in the sentences that teach most."""
    copies: Annotated[int, Field(ge=0, le=100), NUMBER] = 2
    """How many altered copies of the training set the teacher labels too."""
    per_epoch: Positive = 1.0
    """How many of the teacher's sentences an epoch has for each gold one."""
    temperature: Positive = 1.0
    """Above 1, softens the teacher's probabilities."""
    alter: bool = True
    """Recase the teacher's sentences too, and swap the names that it finds into gold ones."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.teacher is None) == (self.encoder is None):
            raise ValueError("give either a teacher, or an encoder to train one over")
        return self


class Config(Section):
    output: UserPath = Path("runs/default")
    """The run folder. By default, `runs/` and the config file's name."""
    seed: Annotated[int, Field(ge=0, lt=2**63), NUMBER] = 1
    """Seeds the initial weights, the batches and dropout."""
    device: Annotated[str, ANY_CASE] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU where one works."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """CPU threads. By default, one for each core that the process may use, or `OMP_NUM_THREADS`."""
    cache: UserPath = Path("runs/.cache")
    """Where what a transformer or teacher has computed is kept for later runs."""
    data: DataConfig
    """The labelled data, and how it is read."""
    model: AnyModel = NeuralConfig()
    """What is trained."""
    training: TrainingConfig = TrainingConfig()
    """How it is trained."""
    distillation: DistillationConfig | None = None
    """A teacher to learn from, beside the gold labels."""

    @model_validator(mode="after")
    def _has_labels(self) -> Self:
        data = self.data
        if not (data.train or data.weak):
            raise ValueError(
                "data.train is required. Add it to the config, or pass data.train=FILE"
            )
        if data.weak and (data.unlabelled == "unknown" or data.labelled_types):
            raise ValueError(
                "data.weak is corrected without data.unlabelled and data.labelled_types. Remove "
                "those"
            )
        if data.weak and not (data.dev or data.holdout):
            raise ValueError("with data.weak, data.holdout can be 0 only with data.dev")
        return self

    @model_validator(mode="after")
    def _has_dev_or_folds(self) -> Self:
        teaching = self.distillation
        has_folds = teaching and teaching.encoder and not teaching.tuned_layers
        if not (self.data.dev or self.data.holdout or has_folds):
            raise ValueError(
                "data.holdout can be 0 only with data.dev, or with distillation.encoder and "
                "distillation.tuned_layers: 0"
            )
        return self
