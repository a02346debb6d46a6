"""A nested model, through every command."""

import json
import shutil
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest

import nertagger
from nertagger import UserError
from nertagger.bundle.spec import Tuning
from nertagger.bundle.storage import load_bundle, load_graph
from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings
from nertagger.tagging.chunks import Texts
from nertagger.tagging.onnx_backend import inputs_of, session
from nertagger.tagging.streaming import _marked_line
from nertagger.text.entity import Entity
from nertagger.text.spans import Span
from nertagger.training.augmentation import Augmenter
from nertagger.training.splits import chains_for, learnable
from nertagger.training.trainer import Trainer
from tests.support import DEFAULT, ROOT, as_arguments, read, settings, train_tiny, write
from tests.training.test_distributed import TORCHRUN

TOWNS, PEOPLE = ["Oslo", "Lyon", "Porto", "Cork"], ["Ada", "Ivo", "Mia"]
# An entity inside one of its own type, three depths, and two types on one span.
STORY = """\
{person} B-PER O O
joined O O O
Friends B-ORG O O
of I-ORG O O
{town} I-ORG B-ORG B-LOC
Rovers I-ORG I-ORG O
. O O O

Then O O O
{town} B-LOC B-ORG O
won O O O
. O O O

"""
TEXT = "Ada joined Friends of Oslo Rovers. Then Cork won."
FOUND = [
    ("Ada", "PER"),
    ("Friends of Oslo Rovers", "ORG"),
    ("Oslo Rovers", "ORG"),
    ("Oslo", "LOC"),
    ("Cork", "LOC"),
    ("Cork", "ORG"),
]
STORIES = "".join(
    "-DOCSTART- O O O\n\n" + STORY.format(person=p, town=t) for p, t in product(PEOPLE, TOWNS)
)


def keys(folder=Path(), **more):
    path = write(folder / "stories", STORIES * 3)
    data = {"data.train": path, "data.dev": path, "data.test": None, "data.nested": True}
    return data | {"training.epochs": 10, "training.recase": 0, "training.keep_last": True} | more


def found(model, **options):
    return [(e.text, e.label) for e in nertagger.load(model, **options).predict([TEXT])[0]]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    return train_tiny(folder / "run", keys(folder))


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_it_finds_entities_at_every_depth_outer_first(nested, precision):
    assert load_bundle(nested)[0].chains == 3
    assert found(nested, precision=precision) == FOUND


def test_a_feature_crf_nests_and_an_hmm_is_refused():
    crf = settings(
        "crf", keys() | {"model.kind": "feature-crf", "training.learning_rate": 0.2}, base={}
    )
    nertagger.train(DEFAULT, crf)
    assert found("crf") == FOUND
    with pytest.raises(UserError, match="HMM has one chain"):
        nertagger.train(DEFAULT, settings("hmm", keys() | {"model.kind": "hmm"}, base={}))


def test_the_onnx_export_gives_the_same_entities_and_a_row_for_each_chain(nested, cli):
    cli("export", nested, "onnx", "--format", "onnx")
    ours, theirs = (
        nertagger.load(model, precision="float32").predict([TEXT, "Mia won."])[0]
        for model in (nested, "onnx")
    )
    assert ours == theirs
    assert [e.confidence for e in ours] == pytest.approx([e.confidence for e in theirs], abs=1e-4)
    spec, graph = load_graph(Path("onnx"))
    batch = spec.featurizer.encode([["Ada", "won"], ["Then", "Cork", "won", "."]])
    (tags,) = session(graph).run(["tags"], inputs_of(batch))
    assert [spec.tagset.names[tag] for tag in tags[3:, 1]] == ["S-LOC", "S-ORG", "O"]


def test_the_document_pass_carries_an_inner_name_to_its_other_mentions(nested):
    def inner_confidence(weight):
        engine = nertagger.load(nested).engine
        engine = replace(engine, spec=replace(engine.spec, tuning=Tuning(weight)))
        (entities,) = engine.tag(Texts([TEXT.replace("Cork", "Oslo")]))
        return next(e.confidence for e in entities if (e.text, e.label) == ("Oslo", "ORG"))

    assert inner_confidence(2.0) > inner_confidence(0.0)


def test_every_score_of_a_nested_model_counts_every_span(nested, english, cli):
    gold = write("gold", STORIES)
    scores = json.loads(cli("evaluate", nested, gold, "--json").out)
    assert (scores["support"], scores["f1"]) == (72, 1)
    assert scores["inner"] == {"recall": 1, "support": 24}
    both = json.loads(cli("compare", english, nested, gold, "--json").out)
    assert both["a"]["support"] == both["b"]["support"] == 72 and both["difference"] > 0
    assert "inner recall" in cli("compare", english, nested, gold).out
    assert "leave out 36 gold spans" in cli("compare", english, english, gold).out
    assert "leave out 36 gold spans" in cli("evaluate", english, gold).out
    tagged = write("tagged", cli("predict", nested, gold, "--tokenized").out)
    assert [e.spans for e in read(tagged, nested=True).examples] == [
        e.spans for e in read(gold, nested=True).examples
    ]


def test_what_a_model_cannot_do_is_refused(nested, english, cli):
    text = write("text", TEXT)
    assert "no n-best" in cli("predict", nested, text, "--n-best", "2", status=2).err
    assert "is flat" in cli("predict", english, text, "--nested", status=2).err
    with pytest.raises(UserError, match="teacher is flat"):
        train_tiny("run", keys() | {"distillation.teacher": str(english)})


def test_a_terminal_shows_brackets_inside_brackets(monkeypatch):
    entities = [Entity(0, 11, "ORG", "", 1), Entity(0, 4, "LOC", "", 1), Entity(0, 4, "ORG", "", 1)]
    arguments = "Oslo Rovers won", entities, ["LOC", "ORG"]
    monkeypatch.setenv("NO_COLOR", "1")
    assert _marked_line(*arguments) == "[[[Oslo|ORG]|LOC] Rovers|ORG] won\n"
    monkeypatch.delenv("NO_COLOR")
    monkeypatch.setenv("TERM", "xterm")
    assert "|LOC]\x1b[1;33m Rovers|ORG]\x1b[0m won" in _marked_line(*arguments)


def test_a_resumed_run_ends_as_an_unbroken_one(nested, monkeypatch):
    train_epoch = Trainer.train_epoch

    def interrupted(trainer, epoch, *more):
        if epoch == 4:
            raise KeyboardInterrupt
        return train_epoch(trainer, epoch, *more)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Trainer, "train_epoch", interrupted)
        train_tiny("run", keys())
    with pytest.raises(UserError, match=r"data\.nested has changed"):
        train_tiny("run", keys() | {"data.nested": False}, resume=True)
    ours, theirs = load_bundle(train_tiny("run", keys(), resume=True))[1], load_bundle(nested)[1]
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_a_rule_s_name_may_lie_inside_an_entity_and_redaction_hides_the_whole(nested):
    tagger = nertagger.load(nested, rules={"always": {"CLUB": ["Rovers"]}, "never": ["Cork"]})
    found = [(entity.text, entity.label) for entity in tagger.predict([TEXT])[0]]
    assert found == [*FOUND[:4], ("Rovers", "CLUB")]
    assert tagger.redact([TEXT]) == ["[PER] joined [ORG]. Then Cork won."]


def test_spacy_gets_the_outer_entities_as_ents_and_all_as_spans(nested):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("nertagger", config={"model": str(nested)})
    doc = nlp(TEXT)
    assert [(span.text, span.label_) for span in doc.spans["nertagger"]] == FOUND
    assert [span.text for span in doc.ents] == ["Ada", "Friends of Oslo Rovers", "Cork"]


def test_two_processes_train_it(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    arguments = as_arguments(settings("run", keys() | {"data.test": "null"}))
    subprocess.run([*TORCHRUN, "-m", "nertagger", "train", DEFAULT, *arguments], check=True)
    assert found("run") == FOUND


def test_a_student_learns_the_inner_entities_that_only_its_teacher_knows(nested, caplog):
    write(
        "text", "".join(f"{p} joined Friends of {t} Rovers.\n" for p, t in product(PEOPLE, TOWNS))
    )
    gold = "Ada B-PER O O\nof O O O\nThe B-ORG B-ORG O\nCork I-ORG O B-LOC\n\n" * 30
    taught = {"distillation.teacher": str(nested), "distillation.text": "text", "cache": "cache"}
    few = {
        "data.train": write("few", gold + STORY.format(person="Mia", town="Cork").split("\n\n")[1])
    }
    dev = {"data.dev": write("dev", gold), "distillation.copies": 0, "training.epochs": 30}
    assert found(train_tiny("student", keys() | taught | few | dev))[:3] == FOUND[:3]
    assert "known to be O" not in caplog.text  # A token in two entities counts once.


def test_a_run_trains_a_nested_teacher_of_its_own(bert):
    teaching = {"distillation.encoder": bert, "distillation.teacher_epochs": 1, "cache": "cache"}
    train_tiny("run", keys() | teaching | {"training.epochs": 1})
    assert [load_bundle(Path("run", name))[0].chains for name in ("teacher", "best")] == [3, 3]


def test_carrying_on_with_a_new_type_keeps_every_chain(nested):
    more = write("more", STORIES + "Monday B-DAY O O\n")
    gentle = {"training.start_from": nested, "training.epochs": 1, "training.learning_rate": 1e-6}
    base = settings("run", keys() | gentle | {"data.train": more}, base={})
    nertagger.train(DEFAULT, base)
    assert found("run") == FOUND
    shutil.rmtree("run")
    with pytest.raises(UserError, match=r"Set data\.nested"):
        nertagger.train(DEFAULT, base | {"data.nested": False})


def sentence(*spans):
    return Example.unchecked(
        tuple("abcdef"), tuple(Span(*span) for span in spans), Location("f", 1)
    )


def test_spans_that_cannot_be_learned_are_counted():
    deep = sentence((0, 4, "A"), (0, 3, "B"), (1, 2, "C"), (3, 6, "D"))
    assert chains_for([deep] + [sentence((0, 1, "A"))] * 497) == 3
    findings = Findings()
    first, *_ = learnable([deep] + [sentence((0, 1, "A"))] * 498, findings)
    assert first.spans == deep.spans[:2]
    assert {kind.name: cases[0].detail for kind, cases in findings} == {
        "crossing": "'d e f' as 'D'",
        "too-deep": "'b' as 'C'",
    }


def test_a_swapped_entity_brings_those_inside_it():
    host, guest = sentence((1, 2, "A"), (4, 5, "C")), sentence((2, 6, "A"), (3, 5, "B"))
    random, augmenter = Random(0), Augmenter([host, guest])
    seen = {augmenter.altered(host, 1, 0, random).spans for _ in range(20)}
    assert seen == {host.spans, ((1, 5, "A"), (2, 4, "B"), (7, 8, "C"))}
