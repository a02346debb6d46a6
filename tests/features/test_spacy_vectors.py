import pytest

from nertagger import UserError
from nertagger.config.models import Pretrained
from nertagger.features.vectors import find_vocabulary, read_spacy_vectors
from nertagger.training.resources import load_vectors
from tests.encoders import spacy_pipeline
from tests.support import read, rows_of, write

ROWS = {"the": 3, " ": 2, "The": 3, "of": 1, "rare": 0, "Oslo": 2}


def test_the_commonest_words_are_kept_whatever_their_rows():
    words, rows, table = read_spacy_vectors(spacy_pipeline("en", ROWS) / "vocab", 4, {"oslo"})
    assert words == ["the", "The", "of", "Oslo"]
    assert table[rows, 0].tolist() == [3, 3, 1, 2] and len(table) == 3


def test_a_pipeline_is_found_by_package_or_folder_and_its_code_is_not_run(monkeypatch):
    pipeline = spacy_pipeline("site/xx_tiny_md/xx_tiny_md-1.0.0", ROWS)
    write("site/xx_tiny_md/__init__.py", "raise SystemExit")
    monkeypatch.syspath_prepend("site")
    for source in ("xx_tiny_md", pipeline.parent, pipeline, pipeline / "vocab"):
        assert find_vocabulary(str(source)).samefile(pipeline / "vocab")
    assert find_vocabulary("gpt2") is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("xx_absent_lg", "spacy download xx_absent_lg"),
        ("small", "holds no word vectors"),
        ("damaged", "cannot read it"),
    ],
)
def test_a_pipeline_without_vectors_is_refused(source, message):
    spacy_pipeline("small", {})
    (spacy_pipeline("damaged", ROWS) / "vocab/vectors").write_bytes(b"\x93NUMPY")
    with pytest.raises(UserError, match=message):
        load_vectors(source, Pretrained(), [], covers=False)


def test_words_that_share_a_row_share_it_in_the_model():
    lexicon, table = load_vectors(str(spacy_pipeline("en", ROWS)), Pretrained(), [], covers=False)
    assert rows_of(lexicon, "the") == rows_of(lexicon, "The") != rows_of(lexicon, "of")
    assert len(lexicon) == len(table) == 5


def test_an_encoder_s_table_is_cut_down_to_the_script_of_train(bert):
    train = read(write("a", "bad B-X\n")).examples
    lexicon, _ = load_vectors(str(bert), Pretrained(vector_limit=13), train, covers=False)
    assert sorted(lexicon.words.entries) == sorted(["Ada", *"abdABD", *(f" {c}" for c in "abdABD")])
