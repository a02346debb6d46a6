import pickle
import shutil

import pytest

import nertagger


@pytest.mark.parametrize("format", ["bundle", "onnx"])
def test_a_tagger_pickles_as_its_bytes_with_its_rules(english, cli, format):
    cli("export", english, "model", "--format", format)
    tagger = nertagger.load("model", rules={"patterns": {"N": r"\d+"}})
    expected = tagger.predict(texts := ["Ada left Oslo in 1843."])
    shutil.rmtree("model")
    assert pickle.loads(pickle.dumps(tagger)).predict(texts) == expected
    assert [entity.rule for entity in pickle.loads(pickle.dumps(expected))[0]][-1] == "patterns"
