"""The Python API. The commands call it too.

Tagging needs few packages, so everything else is imported when it is first used.
"""

import logging
import math
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from nertagger.config.loading import load_config, reading_options
from nertagger.corpus.example import Example
from nertagger.errors import UserError, needs_extra, quote, withholding_text
from nertagger.io.limits import MAX_READINGS
from nertagger.io.notebook import as_path, naming_keywords, showing_progress
from nertagger.io.outputs import Output
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.inputs import Input, checked_texts, example_batches
from nertagger.tagging.loading import ModelFiles, Precision
from nertagger.tagging.readings import best_readings, log_likelihoods
from nertagger.text.entity import Document, Entity, Reading, SpanArrays, confident
from nertagger.text.paragraphs import WRAPPED, holds_wrapped
from nertagger.text.rules import RulesSource, read_rules
from nertagger.text.splitting import Newlines

if TYPE_CHECKING:
    from nertagger.corpus.checks import DataCheck
    from nertagger.corpus.corpus import Corpus
    from nertagger.corpus.data import Data
    from nertagger.evaluation.run_record import RunRecord
    from nertagger.evaluation.scores import Comparison, Scores
    from nertagger.labelling.prompts import TypesSource
    from nertagger.tagging.redaction.finding import Finder
    from nertagger.tagging.redaction.placeholders import Key
    from nertagger.training.crossval import CrossValidation
    from nertagger.training.fitting import Text
    from nertagger.web.labelling_page import LabellingPage
    from nertagger.web.report import Report

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]
KeySource = MutableMapping[str, str] | StrPath


class Settings(NamedTuple):
    """How a tagger runs its model."""

    device: str = "auto"
    threads: int | None = None
    precision: Precision = "auto"
    newlines: Newlines | None = None


class Tagger:
    """Finds entities in text. Get one from `nertagger.fit` or `nertagger.load`.

    Threads may share it, and it pickles with the model's own bytes.

    `predict` and its like take a list of texts. A text is a string of any length, or a list of
    tokens. For a model that reads further columns, each token is a tuple such as `("Ada", "NNP")`.
    """

    def __init__(self, files: ModelFiles, settings: Settings, folder: Path | None = None) -> None:
        self._files = files
        self._settings = settings
        self._name = folder
        self._folder = folder and folder.absolute()
        self._has_warned = False
        engine = files.engine(settings.device, settings.threads, settings.precision)
        # The commands use it too. It is no part of the public API.
        self.engine = replace(engine, newlines=settings.newlines or "break")

    def __reduce__(self) -> tuple[Any, ...]:
        return Tagger, (self._files, self._settings)

    def __repr__(self) -> str:
        return f"Tagger(labels={quote(list(self.labels), 120)})"

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model and its rules know."""
        return self.engine.spec.types

    def __call__(self, text: str) -> Document:
        """Return one text with its entities. Many texts go faster through `pipe`."""
        if not isinstance(text, str):
            raise TypeError(f"expected a string, got {text!r:.60}; for many, call pipe(texts)")
        return Document(text, self.predict([text])[0])

    def pipe(
        self, texts: Iterable[str | Example], *, min_confidence: float = 0.0
    ) -> Iterator[Document]:
        """Yield each string with its entities, in order. Any iterable is streamed."""
        for examples in example_batches(texts):
            batch = [example.text for example in examples]
            yield from map(Document, batch, self.predict(batch, min_confidence=min_confidence))

    def predict(
        self,
        texts: Iterable[Input],
        *,
        min_confidence: float = 0.0,
        documents: Iterable[Hashable] | None = None,
        newlines: Newlines | None = None,
    ) -> list[list[Entity]]:
        """Return the entities of each text: by start, then the longer first, then by type.

        Args:
            texts: Strings, or lists of tokens.
            min_confidence: Leave out the entities that are less probable.
            documents: A key for each text. Texts with equal keys make one document. By default,
                each is a document of its own.
            newlines: Whether a single line break ends a sentence (`break`) or is a `space`.
        """
        _check_confidence(min_confidence)
        checked = checked_texts(texts, documents)
        return confident(self._engine_for(checked, newlines).tag(checked), min_confidence)

    def predict_arrays(
        self,
        texts: Iterable[Input],
        *,
        min_confidence: float = 0.0,
        documents: Iterable[Hashable] | None = None,
        newlines: Newlines | None = None,
    ) -> SpanArrays:
        """Return what `predict` does, as NumPy arrays. No object is made for an entity."""
        _check_confidence(min_confidence)
        checked = checked_texts(texts, documents)
        return self._engine_for(checked, newlines).find(checked).confident(min_confidence).arrays()

    def n_best(
        self,
        texts: Iterable[Input],
        n: int,
        *,
        documents: Iterable[Hashable] | None = None,
        newlines: Newlines | None = None,
    ) -> list[list[Reading]]:
        """Return the `n` likeliest readings of each text. The keywords are those of `predict`."""
        if not 1 <= n <= MAX_READINGS:
            raise ValueError(f"n must be from 1 to {MAX_READINGS}, got {n}")
        checked = checked_texts(texts, documents)
        return best_readings(self._engine_for(checked, newlines), checked, n)

    def mentions(
        self, texts: Iterable[str | Example], *, min_confidence: float = 0.0
    ) -> list[dict[str, Any]]:
        """Return a row for each distinct entity of any number of texts, the commonest first.

        A row has `text`, `label` and `count`. It also has the `files` that mention the entity, if
        the texts are from `nertagger.read_documents`, or else the number of such `records`.
        """
        from nertagger.tagging.mentions import mentions

        _check_confidence(min_confidence)
        return mentions(self.engine, example_batches(texts), min_confidence)

    @naming_keywords()
    def redact(
        self,
        texts: Iterable[str],
        *,
        types: Iterable[str] | None = None,
        number: bool = False,
        threshold: float | None = None,
        newlines: Newlines | None = None,
        key: KeySource | None = None,
        audit: list[dict[str, Any]] | None = None,
    ) -> list[str]:
        """Return each string with a placeholder, such as `[PER]`, for all that is likely a name.

        A model misses some names. `evaluate_redaction` says how many.

        Args:
            texts: Strings. What is hidden in one is hidden throughout that one.
            types: Replace only these. By default, the model's, the rules', and the built-in EMAIL,
                PHONE, IBAN, CARD and IP.
            number: Give a name one placeholder throughout its text, as `[PER_1]`.
            threshold: Hide each token that is at least so likely to lie in an entity. By default,
                the one that training chose.
            newlines: Read a line break only as a `break` or as a `space`. By default, both count.
            key: A dictionary, or the path of a file. Placeholders are numbered across all texts,
                and what each stands for is added to it, for `nertagger.restore`.
            audit: A list, which gets `index`, `start`, `end` and `label` of each replacement.
        """
        from nertagger.tagging.redaction.redactor import Redactor

        contents: Any = checked_texts(texts).contents
        if not all(isinstance(text, str) for text in contents):
            raise TypeError("redact takes strings, not lists of tokens")
        finder = self._finder(types, threshold, newlines)
        redactor = Redactor(finder, number, _key(key), None if audit is None else audit.extend)
        return redactor.texts(contents, [{"index": index} for index in range(len(contents))])

    @naming_keywords()
    @withholding_text()
    def redact_files(
        self,
        source: StrPath,
        output: StrPath,
        *,
        types: Iterable[str] | None = None,
        number: bool = False,
        threshold: float | None = None,
        key: KeySource | None = None,
        audit: StrPath | None = None,
        fields: Iterable[str] = (),
        each_line: bool = False,
        encoding: str | None = None,
        skip_bad: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write a redacted copy of a file or a folder. A document, such as a PDF, becomes text.

        Args:
            source: A text file, a document, a table, or a folder of text files and documents.
            output: The file or the folder to write.
            types: As for `redact`.
            number: As for `redact`, throughout each file or record.
            threshold: As for `redact`.
            key: As for `redact`.
            audit: A file for JSON lines of `file`, `start`, `end` and `label`.
            fields: Those of a table that hold the texts.
            each_line: Take each line of a text file for a document, and write it at once.
            encoding: Of text files, if it is not UTF-8.
            skip_bad: Leave out a table's records that cannot be read.
            overwrite: Replace the output and the audit, if they exist.

        Raises:
            UserError: Also if a file of a folder cannot be read, once the others are written.
        """
        from nertagger.io.tables import TableOptions
        from nertagger.tagging.redaction.files import redact_files
        from nertagger.tagging.redaction.redactor import Redactor

        options = TableOptions(
            [fields] if isinstance(fields, str) else [*fields], encoding, skip_bad
        )
        with ExitStack() as stack:
            out = stack.enter_context(Output(as_path(output), overwrite))
            trail = stack.enter_context(Output(as_path(audit), overwrite)) if audit else None
            redactor = Redactor(self._finder(types, threshold, None), number, _key(key))
            redact_files(redactor, as_path(source), out, options, trail, each_line)

    @naming_keywords()
    def evaluate_redaction(
        self,
        data: "Data",
        *,
        types: Iterable[str] | None = None,
        threshold: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Return how much `redact` hides of labelled data.

        Args:
            data: Whatever `nertagger.read` takes.
            types: As for `redact`. Only the spans of these types then have to be hidden.
            threshold: As for `redact`.
            **options: As for `nertagger.read`.

        Returns:
            The `threshold`, and three shares from 0 to 1: the spans that are `hidden` whole, the
                `clean_documents` in which all are, and the other words that are `over_hidden`.
                `thresholds` has the same at others.
        """
        from nertagger.corpus.data import name_of
        from nertagger.evaluation import redaction, scoring

        finder = self._finder(types, threshold, None)
        examples = scoring.read_for(self._run, self.engine, data, reading_options(options))
        scoring.warn_if_trained_on(examples, name_of(data), self._run.fingerprints, self.engine)
        figures = redaction.figures(finder, examples, None if types is None else finder.types)
        if figures is None:
            raise UserError(f"{name_of(data)}: has no span to hide.")
        return figures

    def log_likelihood(self, texts: Iterable[Input]) -> list[float]:
        """Return the log probability of each text's words under an HMM. `""` is any word."""
        return log_likelihoods(self.engine, checked_texts(texts))

    @naming_keywords()
    def evaluate(self, data: "Data", **options: Any) -> "Scores":
        """Return the scores of what `predict` finds in labelled data.

        Args:
            data: Whatever `nertagger.read` takes.
            **options: As for `nertagger.read`.
        """
        from nertagger.corpus.data import name_of
        from nertagger.evaluation import scoring

        name = name_of(data)
        examples = scoring.read_for(self._run, self.engine, data, reading_options(options))
        scoring.warn_if_trained_on(examples, name, self._run.fingerprints, self.engine)
        scoring.warn_of_unknown_types(examples, name, self.engine)
        engine = self._engine_for(Texts([example.content for example in examples]), None)
        return scoring.evaluate(engine, examples)

    @naming_keywords()
    def report(
        self,
        data: "Data",
        path: StrPath | None = None,
        *,
        train: "Data | None" = None,
        overwrite: bool = False,
        **options: Any,
    ) -> "Report":
        """Return a page that shows where and why the model errs on labelled data.

        Args:
            data: Whatever `nertagger.read` takes.
            path: Also write it to this `.html` file.
            train: The data that the model learned from. By default, what its run remembers.
            overwrite: Replace a file at `path` that is no earlier report.
            **options: As for `nertagger.read`.
        """
        from nertagger.web.report import model_report, page_output

        with ExitStack() as stack:
            output = path and stack.enter_context(page_output(as_path(path), overwrite))
            finder = self._finder(None, None, None)
            flags = reading_options(options)
            report = model_report(self.engine, finder, self._run, data, train, flags)
            if output:
                output.write([report.html])
        return report

    @naming_keywords()
    def suggest(
        self, texts: Iterable[str | Example], n: int = 100, *, train: "Data | None" = None
    ) -> "Corpus":
        """Return the texts most worth labelling, the best first, with the model's entities.

        Args:
            texts: The pool. Any iterable is streamed, so memory grows only with `n`.
            n: How many to choose. Texts that the model's run has seen are left out.
            train: Further labelled data, whose texts are left out too.
        """
        from nertagger.corpus.corpus import Corpus
        from nertagger.labelling.suggest import already_labelled, suggest

        if n < 1:
            raise ValueError(f"n must be at least 1, got {n}")
        seen = already_labelled(self._run, self.engine, train)
        chosen = suggest(self.engine, example_batches(texts), n, seen)
        if not chosen:
            log.warning("Every text of the pool is empty, or already labelled.")
        found = self.engine.tag(Texts([example.content for example in chosen]))
        return Corpus(list(map(Example.with_predictions, chosen, found)))

    @naming_keywords()
    def save(
        self,
        path: StrPath,
        *,
        format: Literal["bundle", "onnx"] = "bundle",
        quantize: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write the model, with its rules, to a folder that `nertagger.load` opens.

        Args:
            path: A folder that is new or empty.
            format: `onnx` runs without Numba or torch, and needs the `onnx` extra.
            quantize: Store the weights of an ONNX graph as int8.
            overwrite: Replace an earlier export in that folder.
        """
        from nertagger.export.folder import Format, export

        _check_choice("format", format, Format)
        export(self._files, as_path(path), format, quantize, overwrite)

    @cached_property
    def _run(self) -> "RunRecord":
        from nertagger.evaluation.run_record import RunRecord

        return RunRecord(self._folder, str(self._name or "The model"))

    def _finder(
        self, types: Iterable[str] | None, threshold: float | None, newlines: Newlines | None
    ) -> "Finder":
        from nertagger.tagging.redaction.finding import Finder

        if threshold is not None and not 0 < threshold <= 1:
            raise ValueError(f"threshold must be above 0 and at most 1, got {threshold}")
        _check_choice("newlines", newlines or "break", Newlines)
        chosen = [types] if isinstance(types, str) else None if types is None else [*types]
        rules = list(filter(None, (self.engine.spec.rules, self._files.replaced_rules)))
        return Finder(self.engine, rules, chosen, threshold, newlines or self._settings.newlines)

    def _engine_for(self, texts: Texts, newlines: Newlines | None) -> Engine:
        if newlines is not None:
            _check_choice("newlines", newlines, Newlines)
            return replace(self.engine, newlines=newlines)
        if not (self._settings.newlines or self._has_warned) and holds_wrapped(texts.contents):
            self._has_warned = True
            log.warning(WRAPPED)
        return self.engine


@naming_keywords()
def load(
    model: StrPath,
    device: str = "auto",
    *,
    threads: int | None = None,
    precision: Precision = "auto",
    rules: RulesSource | None = None,
    newlines: Newlines | None = None,
) -> Tagger:
    """Return the tagger of a run folder, a bundle or an ONNX export.

    Args:
        model: The folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU only for a model with a
            transformer inside. An ONNX export runs on the CPU.
        threads: How many CPU threads one call may use. By default, one for each core that the
            process may use.
        precision: `int8`, `float32`, or `auto`, which takes int8 for a model that lost next to
            nothing by it on its dev set. Only an LSTM on a CPU has int8.
        rules: A YAML file of `patterns`, and of names that are `always` or `never` entities, or a
            mapping with those keys. They replace any that were exported with the model, but
            redaction applies both.
        newlines: Whether a single line break ends a sentence (`break`) or is a `space`.

    Raises:
        UserError: If the folder holds no whole model.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    _check_choice("precision", precision, Precision)
    _check_choice("newlines", newlines or "break", Newlines)
    folder = as_path(model)
    settings = Settings(str(device), threads, precision, newlines)
    tagger = Tagger(ModelFiles.read(folder, rules), settings, folder)
    if precision == "int8" and not tagger.engine.backend.int8:
        log.warning(
            f"{folder} runs in float32. int8 is for an LSTM without a transformer, from a run "
            "folder or a bundle, on a CPU."
        )
    return tagger


@naming_keywords()
def read(data: "Data", **options: Any) -> "Corpus":
    """Return labelled data as a sequence of examples.

    Args:
        data: A path, a list of paths, a DataFrame, a Hugging Face dataset, or any iterable of
            `Example`s, `(text, spans)` pairs or records in a shape that a file may have. A span is
            `(start, end, label)`, a dictionary or an `Entity`.
        **options: How to read it, under the names of a config's `data` keys: `encoding`, `format`,
            `columns`, `offsets`, `ends`, `skip_bad`, `label_names`, `strip_positions` and `nested`.

    Raises:
        UserError: If it cannot be read. The message says where, and how to mend it.
    """
    from nertagger.corpus.data import read_data

    corpus = read_data(data, reading_options(options))
    corpus.findings.log()
    return corpus


def read_documents(source: StrPath, *, encoding: str | None = None) -> Iterator[Example]:
    """Yield the text of each file of a folder, or of one, with its path in `meta["file"]`.

    It reads .txt, .md, .html, .eml, .docx and .pdf. A folder's other files, and those that cannot
    be read, are named in a warning.
    """
    from nertagger.io import documents

    with naming_keywords():
        for file, text in documents.read_documents(as_path(source), encoding):
            yield Example(text).replace(meta={"file": file})


@naming_keywords()
def check(
    train: "Data",
    dev: "Data | None" = None,
    test: "Data | None" = None,
    *more: "Data",
    **options: Any,
) -> "DataCheck":
    """Return what is in labelled data, and what is wrong with it. The arguments are as `read`'s."""
    from nertagger.corpus.checks import check_data

    splits = {"train": train, "dev": dev, "test": test}
    splits |= {f"test {number}": data for number, data in enumerate(more, 2)}
    given = [(name, data) for name, data in splits.items() if data is not None]
    return check_data(given, reading_options(options))


@naming_keywords()
@showing_progress()
def prelabel(
    texts: Iterable[str | Example],
    *,
    rules: RulesSource | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    types: "TypesSource | None" = None,
    examples: "Data | None" = None,
    parallel: int = 4,
    timeout: float = 300,
    cache: StrPath = "runs/.cache",
) -> "Corpus":
    """Return texts with first labels, from lists of names or from a language model.

    Args:
        texts: Strings, or what `read_documents` yields. Empty ones are left out.
        rules: A YAML file of names and patterns, or a mapping with its keys. Beside `llm`, they
            overrule the model.
        llm: The URL of an OpenAI-compatible API. The texts are sent there, with any key in the
            environment's `OPENAI_API_KEY`. It needs the `llm` extra.
        llm_model: The name of the model to ask.
        types: Each type to ask for, with its description: a mapping, or a YAML file.
        examples: Checked sentences, as `read` takes them. A request shows the most similar ones.
        parallel: How many requests are sent at a time.
        timeout: Seconds to wait for an answer, before it is asked for again.
        cache: The folder that keeps the answers, so that nothing is asked twice.

    Raises:
        Unfinished: If the server cannot be asked any further. It holds the texts that were done.
    """
    from nertagger.labelling import prelabel
    from nertagger.labelling.chat import Server
    from nertagger.labelling.prompts import read_types

    if not llm and (llm_model or types or examples is not None):
        raise UserError("--llm-model, --types and --examples are for a language model. Add --llm.")
    if parallel < 1 or not 0 < timeout < math.inf:
        raise UserError("--parallel and --timeout must be above 0.")
    matcher = None if rules is None else read_rules(rules)
    pool = [text for batch in example_batches(texts) for text in batch if text.text.strip()]
    if not pool:
        raise UserError("there is no text to label.")
    if not llm:
        if not matcher:
            raise UserError("say where the labels come from: give --rules, or --llm.")
        return prelabel.from_rules(pool, matcher)
    if not (llm_model and types):
        raise UserError("--llm needs --llm-model and --types: which model to ask, and for what.")
    server = Server(llm, llm_model, parallel, timeout)
    server.check()
    checked = [] if examples is None else read(examples)
    return prelabel.from_model(pool, server, read_types(types), checked, matcher, as_path(cache))


@naming_keywords()
@showing_progress()
def label(
    pool: StrPath | Iterable[str | Example],
    output: StrPath,
    *,
    types: Iterable[str] | None = None,
    model: StrPath | None = None,
    rules: RulesSource | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    allow_hosts: Iterable[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    newlines: Newlines | None = None,
    skip_bad: bool = False,
) -> "LabellingPage":
    """Serve a page on which a person labels texts, while a model learns from the answers.

    It returns at once, and the page runs until it is closed. It needs the `serve` extra.

    Args:
        pool: Strings, what `read_documents` or `prelabel` returns, or the path of a file or folder.
        output: The `.jsonl` file of answers. One that `label` wrote earlier is carried on.
        types: The entity types. By default, those of the model, the rules and the pool's labels.
        model: A run folder or a bundle to start from.
        rules: A YAML file of names and patterns, or a mapping with its keys.
        port: 0 takes any that is free.
        host: On any address but localhost, the page needs the token that is in its `url`.
        allow_hosts: The names that a proxy on this machine is reached by. They need the token too.
        columns: The field of a table that holds the texts, as in `{"text": "body"}`.
        encoding: Of the pool's files, if it is not UTF-8.
        newlines: With `space`, only an empty line ends a text of a plain file.
        skip_bad: Leave out a table's records that cannot be read.

    Raises:
        UserError: If the pool cannot be read, or `output` is another file or is in use.
    """
    from nertagger.tagging.streaming import TextFile, pool_file

    with needs_extra("serve"):
        from nertagger.web.labelling_page import open_page

    _check_choice("newlines", newlines or "break", Newlines)
    if columns and set(columns) != {"text"}:
        raise ValueError("columns names the field of the texts, as in {'text': 'body'}")
    source: TextFile | Iterable[str | Example]
    if isinstance(pool, str | os.PathLike):
        field = columns["text"] if columns else None
        source = pool_file(as_path(pool), encoding, newlines, field, skip_bad)
    else:
        source = pool
    return open_page(
        source,
        as_path(output),
        types.split(",") if isinstance(types, str) else None if types is None else [*types],
        None if model is None else as_path(model),
        None if rules is None else read_rules(rules),
        (host, port),
        [allow_hosts] if isinstance(allow_hosts, str) else [*allow_hosts],
    )


@naming_keywords()
@showing_progress()
def fit(
    train: "Data | None" = None,
    dev: "Data | None" = None,
    *,
    best: bool = False,
    text: "Text | None" = None,
    weak: "Data | None" = None,
    minutes: float | None = None,
    epochs: int | None = None,
    seed: int = 1,
    output: StrPath | None = None,
    overwrite: bool = False,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tagger:
    """Return a tagger that is trained on labelled data, as `nertagger init` and `train` would.

    Args:
        train: Whatever `read` takes.
        dev: The data that chooses the best epoch. By default, a tenth of train is held out,
            unless `best` and `text` are given for under 400 sentences.
        best: Train a transformer as a teacher first, and then a fast student of it. It is more
            accurate, and needs the `transformers` extra.
        text: With `best`, unlabelled text for the teacher to label: strings, or files of raw text.
        weak: Data whose labels may be wrong or incomplete, as `prelabel` returns it. They are
            corrected, with the help of `train`, which may be left out.
        minutes: With `best`, the time to train for. By default, 30.
        epochs: Passes over the data. By default, more for a small corpus than for a large one.
        seed: Seeds the initial weights, the batches and dropout.
        output: Keep the run in this folder. By default nothing stays on disk, until `Tagger.save`.
        overwrite: Replace the run that is in `output`.
        overrides: Any other keys of a config: `{"model.hidden_size": 64}`.
        **options: How to read the data, as for `read`.

    Raises:
        UserError: For a fault in the data, the keys or the folder.
    """
    if train is None and weak is None:
        raise TypeError("fit needs labelled data, such as [('Ada left.', [(0, 3, 'PER')]), ...]")
    from nertagger.training import fitting

    settings = fitting.reading_keys(options) | {"seed": seed}
    if epochs is not None:
        settings["training.epochs"] = epochs
    with ExitStack() as stack:
        if output is None:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            settings |= {"output": scratch / "run", "cache": scratch / "cache"}
        else:
            settings |= {"output": output}
        config = fitting.fit(
            {"train": train, "weak": weak, "dev": dev},
            settings,
            overrides,
            best=best,
            text=text,
            minutes=minutes,
            overwrite=overwrite,
            scratch=output is None,
        )
        tagger = load(config.output, config.device, threads=config.threads)
        if output is None:
            tagger._run = tagger._run.detached()
        else:
            log.info(f"The run is in {config.output}.")
    return tagger


@naming_keywords()
def train(
    config: StrPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train the model that a YAML config describes, into the run folder that it names.

    Args:
        config: The config file. To train on data without one, call `fit`.
        overrides: Values that replace the file's, by dotted key: `{"training.epochs": 3}`.
        resume: Carry on from the folder's checkpoint, if it has one.
        overwrite: Replace the run that is in the folder, once the new one is finished.

    Returns:
        The best model's scores, as in `scores.json`: `dev`, and `test` (None without test data).
            With `distillation.encoder`, `models` has the teacher's and the student's F1, speed and
            size. With `data.holdout: 0`, `dev` is the teacher's cross-validation on train. Under
            torchrun, both are None in every process but the first.

    Raises:
        UserError: For a fault in the config, the data or the folder.
    """
    if not isinstance(config, str | os.PathLike):
        raise TypeError(
            f"train takes the path of a YAML config, not a {type(config).__name__}. To train on "
            "data, call nertagger.fit(data)."
        )
    settings = load_config(Path(config), overrides)
    from nertagger.training.run import run

    scores = run(settings, resume, overwrite)
    if scores["dev"]:
        log.info(f"The model is in {settings.output / 'best'}.")
    return scores


@naming_keywords()
@showing_progress()
def cross_validate(
    data: "Data",
    *,
    folds: int = 5,
    curve: bool = False,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> "CrossValidation":
    """Return the scores of a model for each fold of the data, and its likely label mistakes.

    Args:
        data: Whatever `read` takes.
        folds: How many parts to cut it into. Each is scored by a model of all the others.
        curve: Also train on a quarter and on half, to see whether more labels would help.
        overrides: As for `fit`.
        **options: As for `read`.
    """
    from nertagger.training import crossval, fitting

    config, in_memory = fitting.config_for(
        {"train": data}, fitting.reading_keys(options), overrides
    )
    return crossval.cross_validate(config, folds, curve, in_memory)


@naming_keywords()
def score(gold: "Data", predicted: "Data | None" = None, **options: Any) -> "Scores":
    """Return the scores of any system's output.

    Args:
        gold: The right labels, as `read` takes them.
        predicted: The same texts in the same order with the system's labels, or what
            `Tagger.predict` returns. Without it, a gold file's last two columns are compared.
        **options: As for `read`.
    """
    from nertagger.evaluation.files import score_data

    return score_data(gold, predicted, reading_options(options))


@naming_keywords()
def compare(a: Tagger | StrPath, b: Tagger | StrPath, data: "Data", **options: Any) -> "Comparison":
    """Return whether `b` is really better than `a` on labelled data, by a paired test.

    Args:
        a: A tagger, or a model's folder.
        b: Another.
        data: Whatever `read` takes.
        **options: As for `read`.
    """
    from nertagger.evaluation import scoring

    first, second = (model if isinstance(model, Tagger) else load(model) for model in (a, b))
    engines = first.engine, second.engine
    if any(engine.spec.nested for engine in engines):
        options["nested"] = True
    flags = reading_options(options)
    examples = others = scoring.read_for(first._run, first.engine, data, flags)
    if first.engine.spec.config.columns != second.engine.spec.config.columns:
        others = scoring.read_for(second._run, second.engine, data, flags)
    return scoring.compare(engines, [examples, others], [first._run.name, second._run.name])


@naming_keywords()
def restore(texts: Iterable[str], key: KeySource) -> list[str]:
    """Return each string with the names of a key, from `Tagger.redact`, for its placeholders."""
    if isinstance(texts, str):
        raise TypeError("expected a list of texts; for one, call restore([text], key)[0]")
    names = _existing_key(key)
    restored = list(map(names.restored, texts))
    names.warn_of_unknown()
    return restored


@naming_keywords()
def restore_files(
    source: StrPath,
    output: StrPath,
    key: KeySource,
    *,
    encoding: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a copy of a file or a folder, with the names of a key for its placeholders."""
    from nertagger.tagging.redaction import files

    with Output(as_path(output), overwrite) as out:
        files.restore_files(_existing_key(key), as_path(source), out, encoding)


def compile_kernels() -> None:
    """Compile the code that tags on this processor, and save it for every later process.

    Otherwise that happens on first use. Call it while building an image or an install that will be
    read-only. It needs no model.

    Raises:
        UserError: If the code cannot be saved anywhere.
    """
    from nertagger.tagging.warming import compile_all

    compile_all()


def _key(source: KeySource | None) -> "Key | None":
    from nertagger.tagging.redaction.placeholders import Key

    if source is None:
        return None
    return Key(source if isinstance(source, MutableMapping) else as_path(source))


def _existing_key(source: KeySource) -> "Key":
    key = _key(source)
    if key is None or (key.path and not key.path.is_file()):
        raise UserError(f"{source}: there is no such key. Give the file that redact has written.")
    return key


def _check_confidence(min_confidence: float) -> None:
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence must be from 0 to 1, got {min_confidence}")


def _check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, got {value!r}")
