"""Whatever span a user labels in raw text, the tokenizer that is learned from it can return."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings
from nertagger.corpus.passages import in_units, make_passage, tokenizer_for, unreachable
from nertagger.text.spacing import JOINED, NEW_LINE, unmarked
from nertagger.text.spans import Span
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer
from tests.corpus.generated import span_lists, texts
from tests.support import write

HERE = Location("file", 1)
FINE = Tokenizer(fine=True)


def labelled(marked):
    """`{Ada} left` is a text with one span."""
    text, spans = "", []
    for number, part in enumerate(re.split("[{}]", marked)):
        if number % 2:
            spans.append(Span(len(text), len(text) + len(part), "X"))
        text += part
    return Example.unchecked(text, tuple(spans), HERE)


def learned(*marked):
    return tokenizer_for(list(map(labelled, marked)))


def shown(tokens):
    """A `+` marks a joined token, and a `/` one that begins a line."""
    return " ".join(tokens).replace(JOINED, "+").replace(NEW_LINE, "/")


def split(text, tokenizer):
    return [shown(sentence.tokens) for sentence in sentences(tokenizer, text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NHC48213 45years", ["NHC +48213 45 +years"]),
        ("(Oslo), 3.5 a@b.no.", ["( Oslo ) , 3 +. +5 a +@ +b +. +no ."]),
        ("DRAlberto McCoy URLs", ["DR +Alberto Mc +Coy URLs"]),
        ("Ankara'da CNN이 हिन्दी", ["Ankara +' +da CNN +이 हिन्दी"]),
        ("Sex: H. Dr. Li, No. 5. Go.", ["Sex : H . Dr . Li , No . 5 .", "Go ."]),
        ("李明 王五。他走了", ["李 +明 王 +五 。", "他 +走 +了"]),
    ],
)
def test_fine_tokens_end_at_each_change_of_class(text, expected):
    assert split(text, FINE) == expected


@pytest.mark.parametrize(
    ("train", "unseen"),
    [
        (["en {Avda. Sol 1}", "en {Ctra. Mar 2}"], "en {Urb. Luna 3}"),
        (["на {ул. Мира}"], "у {ул. Гоголя}"),
        (["saw {Wake! Rivers}", "saw {Run! Fields}"], "saw {Listen! Birds} twice"),
        (["看了{你好！北京}", "看了{再见！上海}"], "他看{早安！天津}了"),
        (["to {Elm Road\nOslo} now", "to {Bay Lane\nLund}"], "to {Oak Street\nBergen}"),
        (["{Ada} left"], "NHC{48213} is {45}years, {H}. in {İzmir}'de"),
        (["زار و{بيروت}", "ثم و{دمشق} ب{تونس} ب{مصر}"], "و{بغداد} و{بيروت} ب{الرباط}"),
        (["{서울}은 크다", "{부산}은 멀다"], "{인천}은 가깝다"),
        (["{Konya}dan geldi", "{Bursa}dan geldi"], "{Adana}dan geldi"),
        (["the {Yfe}{A}{B} genes"], "of {Yfe}{A}{B}"),
        (["in {CO<sub>2</sub>} gas"], "in {SO<sub>2</sub>} gas"),
        (["I love {🇳🇴}"], "to {🇸🇪} now"),
    ],
)
def test_spans_like_those_of_train_can_be_returned(train, unseen):
    assert unreachable([labelled(unseen)], learned(*train), Findings()) == 0


def test_one_slip_teaches_nothing_about_other_words():
    tokenizer = learned("{Londo}n is big. We saw {Lund. It} is small.", "{Ada} left.")
    assert split("London won. In Boston. It is.", tokenizer) == [
        "Londo +n won .",
        "In Boston .",
        "It is .",
    ]


def test_a_line_that_ends_no_sentence_is_marked():
    tokenizer = learned("to {Elm Road\nOslo}")
    assert split("to Bay Road\nLund\nBo\n\nLi", tokenizer) == ["to Bay Road /Lund", "Bo", "Li"]


def test_tokenised_data_keeps_its_words_and_teaches_its_breaks():
    tokens = ("Yahoo", "!", "News", "has", "B52s", ".")
    tokenizer = tokenizer_for([Example.unchecked(tokens, (Span(0, 3, "ORG"),), HERE)])
    assert split("Yahoo! Mail has 5G! Go.", tokenizer) == ["Yahoo ! Mail has 5G !", "Go ."]


@pytest.mark.parametrize(
    ("unit", "tokens"),
    [("word", ["Ada", ",", "45years", "."]), ("character", list("李明，在IBM。"))],
)
def test_given_tokens_are_read_as_their_text_is(unit, tokens):
    tokenizer = Tokenizer(unit, fine=True)
    (sentence,) = in_units([Example.unchecked(tuple(tokens), (), HERE)], tokenizer)
    text = "Ada, 45years." if unit == "word" else "".join(tokens)
    assert [shown(sentence.tokens)] == split(text, tokenizer)


@pytest.mark.parametrize("unit", ["word", "character"])
@given(text=texts)
def test_fine_tokens_cover_the_text_at_exact_offsets(unit, text):
    found = [
        (token, text[start:end])
        for tokens, starts, ends in sentences(Tokenizer(unit, fine=True), text)
        for token, start, end in zip(unmarked(tokens), starts, ends, strict=True)
    ]
    assert all(token == covered for token, covered in found)
    assert "".join(token for token, _ in found) == "".join(text.split())


@given(text=texts, data=st.data())
def test_any_span_of_train_can_be_returned(text, data):
    spans = [(Span(*span), HERE) for span in data.draw(span_lists(len(text)))]
    train = [make_passage(text, spans, HERE, Findings())]
    assert unreachable(train, tokenizer_for(train, "word"), Findings()) == 0


def test_check_gives_the_share_that_predict_could_return(cli):
    def save(name, *marked):
        records = [{"text": p.content, "entities": p.spans} for p in map(labelled, marked)]
        return write(name, "\n".join(map(json.dumps, records)))

    train = save("train.jsonl", "NHC{123} at {Avda. Sol 1}")
    dev = save("dev.jsonl", "CIP{4} at {Avda. Mar}", "{Lyon}nais saw {Wham! Live}")
    result = json.loads(cli("check", train, dev, "--json").out)
    assert [file["reachable_share"] for file in result["files"]] == [1, 0.5]
    (finding,) = [f for f in result["findings"] if f["kind"] == "unreachable-span"]
    assert [case["detail"] for case in finding["cases"]] == [
        "'Lyon' ends inside a word or markup",
        "'Wham! Live' crosses a sentence break",
    ]
    assert re.search(r"reachable share +100\.00% +50\.00%", cli("check", train, dev).out)
