"""What several test files need."""

import http.client
import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import torch

import nertagger
from nertagger.config.loading import load_config
from nertagger.config.schema import ReadingOptions
from nertagger.corpus import writing
from nertagger.corpus.reading import read_corpus
from nertagger.io.outputs import Output
from nertagger.text.splitting import Splitter
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.distill.student import labelled
from nertagger.training.distributed import Distributed
from nertagger.training.job import assemble
from nertagger.training.trainer import Trainer

ROOT = Path(__file__).parent.parent
SAMPLE, CONFIGS = ROOT / "data" / "sample", ROOT / "configs"
DEFAULT = CONFIGS / "default.yaml"
# What the `mirror` fixture serves, and from where.
PUBLISHED, SERVED = b"Mia B-PER\n" * 20, Path("site/ours/tiny/abc/sets/train.conll")

TINY = {
    "model.word_dim": 16,
    "model.bigram_dim": 8,
    "model.character_dim": 8,
    "model.character_filters": 16,
    "model.hidden_size": 24,
    "model.dropout": 0.2,
    "model.input_dropout": 0.1,
    "training.learning_rate": 0.02,
    "training.batch_size": 16,
}


def settings(output, overrides=None, language="en", base=TINY):
    """Overrides for a small model on a sample corpus."""
    data = {f"data.{s}": SAMPLE / language / f"{s}.conll" for s in ("train", "dev", "test")}
    common = {"output": output, "device": "cpu", "threads": 1, "training.epochs": 2}
    return common | data | base | (overrides or {})


def train_tiny(output, overrides=None, language="en", **flags):
    nertagger.train(DEFAULT, settings(output, overrides, language), **flags)
    return Path(output)


def tiny_trainer(overrides=None, distributed=None, base=TINY):
    distributed = distributed or Distributed(torch.device("cpu"))
    job = assemble(load_config(DEFAULT, settings("run", overrides, base=base)))
    taught = labelled(job.taught, job.config, job.spec, distributed.device, Path("run/teacher"))
    return Trainer(replace(job, taught=taught), distributed)


def as_arguments(overrides):
    return [f"{key}={value}" for key, value in overrides.items()]


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(*paths, **options):
    return read_corpus(list(map(Path, paths)), ReadingOptions(**options))


def convert(path, out, scheme="bio", **options):
    with Output(Path(out), overwrite=True) as output:
        corpus = read(path, **options)
        writing.write(corpus.examples, output, writing.format_for(output, None), scheme)
    return corpus


def entities(corpus):
    """Each entity's text and type."""
    return [
        (" ".join(example.tokens[start:end]), label)
        for example in corpus.examples
        for start, end, label in example.spans
    ]


def findings(corpus):
    return {kind.name: len(cases) for kind, cases in corpus.findings}


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


@contextmanager
def serving(model, command=(sys.executable, "-m", "nertagger"), **variables):
    """The process of `serve`, and its port."""
    arguments = [*command, "serve", str(model), "--port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | variables}
    with subprocess.Popen(arguments, **options) as process:
        try:
            line = next(line for line in process.stderr if "Serving on http://127.0.0.1:" in line)
            yield process, int(line.rpartition(":")[2])
        finally:
            process.kill()


def ask(port, path, body=None, headers=None):
    """The status and the JSON of an answer."""
    content = json.dumps(body) if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        response = connection.getresponse()
        return response.status, json.load(response)


def emit(backend, sentences, columns=()):
    """The emissions of sentences whose tokens are the model's own units."""
    tokens = [token for sentence in sentences for token in sentence]
    (batch,) = Splitter(Tokenizer()).tokenize_batches([["a"] * len(s) for s in sentences])
    forms, form_ids = backend.splitter.number(tokens)
    return backend.emit(batch._replace(forms=forms, form_ids=form_ids), columns)


def rows_of(lexicon, token):
    return lexicon.rows([token]).values.tolist()
