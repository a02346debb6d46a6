"""Tags, colour codes and escapes neither glue to a name nor split it."""

import html
import json
import unicodedata
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.corpus.example import Example
from nertagger.corpus.passages import tokenizer_for
from nertagger.text import splitting
from nertagger.text.markup import MARKUP, plain_text
from nertagger.text.spacing import unmarked
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer

WORDS, FINE = Tokenizer(markup=MARKUP), Tokenizer(fine=True, markup=MARKUP)
FRAGMENTS = [
    *["Ada", "é", "x", "7", " ", "\n", ".", "<", ">", "\\", "%", "&", "_", '"', "北"],
    *["<b>", "</b>", "<p>", "<br>", '<img alt="Bo &amp; Li">', "&nbsp;", "&eacute;", "&#0;"],
    *["\x1b[1m", "\\n", "\\u00e9", "\\ud83d", "%20", "%C3%A9", "\xad", "\u200b"],
]
marked_up = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)


def split(text, tokenizer=WORDS):
    return [" ".join(unmarked(sentence.tokens)) for sentence in sentences(tokenizer, text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>Ada</b> <i class='Big'>Lind</i>, hi", ["Ada Lind , hi"]),
        ("<B>A</B>da<sup>1</sup> <span>to</span><span>Oslo</span>", ["Ada 1 to Oslo"]),
        ("<td>Ada</td><td>Oslo<br/>Bo</td>", ["Ada", "Oslo", "Bo"]),
        ("<first>Ada</first><last>Lind</last>", ["Ada Lind"]),
        ("<!DOCTYPE html><style>p {font: Times}</style><!-- Ada", ["Ada"]),
        ('By <a href="http://x.no/Bo">Ada</a>.', ["By Ada ."]),
        ('<img src="A.png" alt="Ren&eacute; Li">', ["René Li"]),
        ("<a href='mailto:bo@x.no'>Bo</a>", ["mailto : bo @ x.no", "Bo"]),
        ("Ada&nbsp;Lind of AT&amp;T, Ren&#233;&amp;amp;", ["Ada Lind of AT&T , René &"]),
        ("\x1b[1;32mAda\x1b[0m L\x1b[Kind \\033[1mBo", ["Ada Lind Bo"]),
        ("\x1b]8;;http://x.no\x1b\\Ada\x1b]8;;\x1b\\", ["Ada"]),
        ("hi,\\nAda\\tLind\\r\\nand\\nbo\\\\nLi", ["hi ,", "Ada Lind", "and", "bo", "Li"]),
        ("who=Ada%20L%C3%AFnd%2C%20Oslo", ["who = Ada Lïnd , Oslo"]),
        ("An\xadne\xad\ngret \u200eLi\u200bnd Mc\xadCoy", ["Annegret Lind McCoy"]),
        ("_Ada Lind_ and __Bo__", ["Ada Lind and Bo"]),
    ],
)
def test_markup_is_read_as_a_reader_sees_it(text, expected):
    assert split(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "<Ada> hi <bo> <Ada Lind> <ada@x.no>",
        "if a<b and c>d, or p<0.05",
        r"C:\new\tom \\nas\rita CORP\nancy home\Users\tina",
        "yüzde %20 (%25) %50'si, 5%-10% and 50%de",
        "http://x.no/Ada%20Lind",
        "R&D; &nosuch; snake_case_name @_bo_",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert plain_text(text).text == text


@pytest.mark.parametrize(
    "encode", [html.escape, quote, lambda text: json.dumps(text)[1:-1]], ids=["html", "url", "json"]
)
def test_what_a_library_encodes_is_decoded(encode):
    text = 'Zoë O\'Neil & "Łukasz"\n李明 𠮷田'
    assert plain_text(encode(text)).text == text


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("<a>http://x.no/a</a>Ada", "http://x.no/a"),
        ('{"at":"http://x.no/a","by":"Ada"}', "http://x.no/a"),
        ("('http://x.no/a','Ada')", "http://x.no/a"),
        ("[see](http://x.no/a)Ada", "http://x.no/a"),
        ("[url=http://x.no/a]Ada[/url]", "http://x.no/a"),
        ("<http://x.no/a|Ada>", "http://x.no/a"),
        ("http://x.no/a,Ada", "http://x.no/a"),
        ("http://x.no/Li_(poet)?a=1,2&b=o'k Ada", "http://x.no/Li_(poet)?a=1,2&b=o'k"),
    ],
)
def test_a_url_ends_before_what_encloses_it(text, url):
    assert {url, "Ada"} <= set(" ".join(split(text)).split())


@pytest.mark.parametrize("tokenizer", [WORDS, FINE])
def test_accents_written_apart_change_no_token(tokenizer):
    text = "É. Ångström's café.Émile Dvořák-Núñez, ÉCOLE Trần2 DRÁlvaro"
    apart = split(unicodedata.normalize("NFD", text), tokenizer)
    assert [unicodedata.normalize("NFC", s) for s in apart] == split(text, tokenizer)


def test_offsets_are_those_of_the_original():
    text = "<p><b>Ren&eacute;</b>&nbsp;L\xadind\\nx"
    found = [
        text[start:end]
        for sentence in sentences(WORDS, text)
        for start, end in zip(sentence.starts, sentence.ends, strict=True)
    ]
    assert found == ["Ren&eacute;", "L\xadind", "x"]


@given(text=marked_up)
def test_each_plain_character_maps_to_its_source_and_back(text):
    plain = plain_text(text)
    offsets = np.arange(len(plain.text))
    starts, ends = plain.original_offsets(offsets, offsets + 1)
    replaced = {(edit.start, edit.end): edit.replacement for edit in plain.edits}
    sources = zip(starts.tolist(), ends.tolist(), strict=True)
    assert "".join(replaced.get((a, b), text[a:b]) for a, b in sources) == plain.text
    assert plain.plain_offsets(starts).tolist() == offsets.tolist()
    assert plain.plain_offsets(ends).tolist() == (offsets + 1).tolist()


@pytest.mark.parametrize("tokenizer", [WORDS, FINE])
def test_a_long_text_is_split_as_its_parts_are(tokenizer):
    part = "<p>Ren&eacute; <b>Li</b>nd left at 5pm. He slept.</p>"
    count = 3 * splitting._CHARACTERS // len(plain_text(part).text)
    expected = [
        (s.tokens, [start + n * len(part) for start in s.starts])
        for n in range(count)
        for s in sentences(tokenizer, part)
    ]
    assert [(s.tokens, s.starts) for s in sentences(tokenizer, part * count)] == expected


def test_the_values_of_xml_s_attributes_are_read_and_html_s_layout_is_not():
    text = '<user id="Bo Lind" city="oslo"/><img class="wide" alt="ada" loading="lazy">'
    assert plain_text(text).text.split() == ["Bo", "Lind", "oslo", "ada"]


@pytest.mark.parametrize(("slips", "read_as_markup"), [(2, True), (3, False)])
def test_a_slip_does_not_turn_a_kind_of_markup_off_and_more_are_announced(
    slips, read_as_markup, caplog
):
    tokenizer = tokenizer_for(
        [Example("<b>Ana Gil</b> came.", [(3, end, "PER")]) for end in [10] * 60 + [11] * slips]
    )
    assert ("tag" in tokenizer.markup) == read_as_markup == ("'tag'" not in caplog.text)
