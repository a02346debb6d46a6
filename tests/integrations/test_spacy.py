import pickle
import shutil

import pytest

from tests.support import python, write

spacy = pytest.importorskip("spacy")

TEXT, FOUND = "😀 Ada left Oslo.", [("Ada", "PER"), ("Oslo", "LOC")]


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("nertagger", config={"model": str(model), **config})
    return nlp


def entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def test_pipe_tags_in_batches(english, monkeypatch):
    from nertagger import Tagger

    sizes, predict = [], Tagger.predict

    def counted(self, texts, **options):
        sizes.append(len(texts))
        return predict(self, texts, **options)

    monkeypatch.setattr(Tagger, "predict", counted)
    docs = pipeline(english).pipe([TEXT, "", TEXT], batch_size=2)
    assert list(map(entities, docs)) == [FOUND, [], FOUND] and sizes == [2, 1]


def test_entities_that_a_doc_has_are_kept(english):
    nlp = pipeline(english)
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "X", "pattern": "left Oslo"}])
    assert entities(nlp(TEXT)) == [("Ada", "PER"), ("left Oslo", "X")]


def test_a_saved_pipeline_brings_its_model_and_its_rules(english):
    model, rules = shutil.copytree(english, "model"), write("rules.yaml", "always: {X: [left]}")
    nlp = pipeline(model, rules=str(rules))
    nlp.to_disk("saved")
    pickled, content = pickle.dumps(nlp), nlp.to_bytes()
    shutil.rmtree(model)
    rules.unlink()
    expected = [FOUND[0], ("left", "X"), FOUND[1]]
    assert entities(pickle.loads(pickled)(TEXT)) == expected
    assert entities(pipeline("absent").from_bytes(content)(TEXT)) == expected
    # Nothing imports nertagger there, so spaCy finds the component by its entry point.
    code = "import spacy; print(spacy.load('saved')('Ada left Oslo.').ents)"
    assert python("-c", code).stdout == "(Ada, left, Oslo)\n"


def test_spacy_can_score_it(english):
    nlp = pipeline(english)
    example = spacy.training.Example.from_dict(nlp.make_doc(TEXT), {"entities": [(2, 5, "PER")]})
    scores = nlp.evaluate([example])
    assert (scores["ents_p"], scores["ents_r"]) == (0.5, 1)
