"""A caller that knows only docs/onnx.md, and whose JSON parser loses the keys' order."""

import json
import unicodedata
from itertools import combinations, combinations_with_replacement, count, groupby
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import regex

import nertagger
from nertagger.features.attributes import shape
from nertagger.features.lexicon import Lexicon, Normaliser
from tests.encoders import spacy_pipeline
from tests.support import ROOT, SAMPLE, read, rows_of, train_tiny, write

PAGE = (ROOT / "docs/onnx.md").read_text("utf-8")
TYPES = {"int64": "tensor(int64)", "float64": "tensor(double)"}
ENTRIES = ["Ada", "oslo", "OSLO", "Oslo", "le", " ft", " s", "00", "-", "O'Neil", "cafe", "Le"]
ODD = ["McCoy-19", "OSLO", "LEFT", "lefts-19", "o'neil", "Cafés", "le#ft", "qft", "x²", "ab" * 30]


def table(heading):
    rows = regex.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, regex.M)[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines()]


def quoted(cell):
    return regex.findall("`(.*?)`", cell)


def word(token):
    return regex.sub(r"\p{Nd}", "0", token.lower())


def shape_of(token):
    if token.isalpha() and regex.fullmatch(r"\P{Lu}*\p{Ll}\P{Lu}*", token):
        return "x"
    if regex.fullmatch(r"\p{Lu}\p{Ll}+\p{Lo}*", token):
        return "Xx"
    token = token[:32]
    for letters, symbol in [(r"\p{Ll}", "x"), (r"\p{Lu}", "X"), (r"\p{Lo}", "c"), (r"[\d²]", "0")]:
        token = regex.sub(letters, symbol, token)
    return "".join(symbol for symbol, _ in groupby(token))[:8]


class Hashes(list):
    """A list of model.json that holds hashes, in which strings can be sought all the same."""

    def __init__(self, hashes, salt):
        super().__init__(hashes)
        self.salt = int(salt, 16)

    def __contains__(self, text):
        return super().__contains__(self.hash(text))

    def index(self, text):
        return super().index(self.hash(text))

    def hash(self, text):
        state = self.salt
        for character in text:
            x = (state ^ ord(character)) * 0x9E3779B97F4A7C15 % 2**64
            x = (x ^ x >> 32) * 0xBF58476D1CE4E5B9 % 2**64
            state = (state + (x ^ x >> 32)) % 2**64
        return f"{state:016x}"


def with_hashes(description):
    if salt := description.get("salt"):
        for lists in description["vocabularies"], description["gazetteers"]:
            lists |= {name: Hashes(hashes, salt) for name, hashes in lists.items()}
        for lexicon in description["lexicons"].values():
            lexicon["entries"] = Hashes(lexicon["entries"], salt)
    return description


def pieces_of(entries):
    pieces = [entry for entry in entries if entry.startswith(" ")]
    return "none" if not pieces else "uncased" if all(p == p.lower() for p in pieces) else "cased"


def number(entries, value):
    return entries.index(value) + 1 if value in entries else 0


def vector_numbers(entries, token, normaliser=None, pieces=None):
    pieces = pieces or pieces_of(entries)

    def look_up(text):
        spellings = [text, text.lower(), text.title(), word(text)]
        if len(text) > 3 and text.isupper():
            spellings.insert(0, text.title())
        return [number(entries, s) for s in spellings if s in entries][:1]

    def cut(part):
        if not normaliser and pieces == "uncased":
            part = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", part.lower()))
        elif part.isupper():
            part = part.title()
        start = 0
        while pieces != "none" and start < len(part):
            mark = " " if start else ""
            sizes = [n for n in range(1, 19) if mark + part[start : start + n] in entries]
            if sizes:
                yield number(entries, mark + part[start : start + max(sizes)])
            start += max(sizes, default=1)

    token = token[:48].strip()
    parts = regex.findall(r"[\p{L}\p{M}\p{N}]+|\S", token)
    if normaliser:
        token = "".join(normaliser["characters"].get(c, c) for c in token)
        token = (unicodedata.normalize("NFC", token) if normaliser["composes"] else token).strip()
        parts = regex.findall(r"[\p{L}\p{M}\p{N}\u200c\u200d]+|\S", token)
    return look_up(token) or [n for part in parts for n in look_up(part) or cut(part)] or [0]


def covering_numbers(lexicon, tokens):
    entries = lexicon["entries"]
    rows = [0, *lexicon.get("rows", range(1, len(entries) + 1))]
    n, found = 1 + max(rows), [[rows[number(entries, token)]] for token in tokens]
    for first, last in combinations(range(len(tokens)), 2):
        if last - first < 8 and (row := rows[number(entries, "".join(tokens[first : last + 1]))]):
            for place in range(first, last + 1):
                word_set = 1 if place == first else 3 if place == last else 2
                found[place].append(row + n * word_set)
    return found


def values(description, name, tokens):
    words = list(map(word, tokens))
    if name.startswith("gazetteer"):
        marks = [set() for _ in tokens]
        for first, last in combinations_with_replacement(range(len(tokens)), 2):
            if " ".join(words[first : last + 1]) in description["gazetteers"][name]:
                roles = "S" if first == last else "B" + "I" * (last - first - 1) + "E"
                for place, role in enumerate(roles, first):
                    marks[place].add(role)
        return ["".join(mark for mark in "BEIS" if mark in found) for found in marks]
    if name.startswith("prefix"):
        return [word(token[: int(name[-1])]) for token in tokens]
    if name.startswith("suffix"):
        return [word(token[-int(name[-1]) :]) for token in tokens]
    bigrams = [f"{a} {b}" for a, b in zip(["", *words], [*words, ""], strict=True)]
    shapes = list(map(shape_of, tokens))
    simple = {"token": tokens, "word": words, "shape": shapes}
    return (simple | {"bigram": bigrams[1:], "previous-bigram": bigrams[:-1]})[name]


def version_1_order(vocabularies):
    with_it, without = (quoted(order) for _, order in table("Version 1"))
    names = with_it if "previous-bigram" in vocabularies else without
    numbered = [f"{kind}{n}" for kind in ("column", "gazetteer") for n in range(len(vocabularies))]
    return [name for name in [*names, *numbered] if name in vocabularies]


def padded(rows, filler):
    width = max(map(len, rows)) + 1
    return [row + [filler] * (width - len(row)) for row in rows]


def call(folder, sentences, spacings=None):
    """Each sentence's entities, as (start, end, type, confidence)."""
    text = (folder / "model.json").read_text("utf-8")
    description = with_hashes(json.loads(text, object_pairs_hook=lambda pairs: dict(sorted(pairs))))
    known, alphabet = description["vocabularies"], description["alphabet"]
    order = version_1_order(known)
    if spacings:
        order.append("spacing")
    if description["format_version"] > 1:
        assert description["attributes"] == order

    if description["model"].get("fold"):
        assert "`model.fold` is true" in PAGE
        sentences = [[unicodedata.normalize("NFKC", token) for token in s] for s in sentences]
    forms = sorted({token for tokens in sentences for token in tokens})
    rows = [list(map(forms.index, tokens)) for tokens in sentences]
    if any(lexicon.get("covers") for lexicon in description["lexicons"].values()):
        forms, numbers = [token for tokens in sentences for token in tokens], count()
        rows = [[next(numbers) for _ in tokens] for tokens in sentences]
    attributes = {
        name: spacings if name == "spacing" else [values(description, name, s) for s in sentences]
        for name in order
    }
    inputs = {
        "lengths": list(map(len, sentences)),
        "attributes": [
            padded([[number(known[name], v) for v in row] for row in attributes[name]], 0)
            for name in order
        ],
    }
    for name, lexicon in description["lexicons"].items():
        if lexicon.get("covers"):
            found = [row for tokens in sentences for row in covering_numbers(lexicon, tokens)]
        else:
            found = [
                vector_numbers(
                    lexicon["entries"], f, lexicon.get("normaliser"), lexicon.get("pieces")
                )
                for f in forms
            ]
        inputs[name] = padded(found, -1)
    if alphabet is not None:
        spelt = [form[:12] + form[-12:] if len(form) > 24 else form for form in forms]
        inputs["characters"] = padded([[number(alphabet, c) for c in form] for form in spelt], -1)
    if alphabet is not None or description["lexicons"]:
        inputs["forms"] = padded(rows, 0)

    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    given, taken = ([(quoted(r[0])[0], r[1]) for r in table(side)] for side in ("Input", "Output"))
    given = [(name, kind) for name, kind in given if name in inputs]
    for listed, actual in ((given, session.get_inputs()), (taken, session.get_outputs())):
        assert [(name, TYPES[kind]) for name, kind in listed] == [(a.name, a.type) for a in actual]
    results = session.run(None, {name: np.array(inputs[name], kind) for name, kind in given})
    outputs = {name: result for (name, _), result in zip(taken, results, strict=True)}
    return [entities(description, outputs, n, len(s)) for n, s in enumerate(sentences)]


def entities(description, outputs, sentence, length):
    y, alpha, marginals = (outputs[name][sentence] for name in ("tags", "alpha", "marginals"))
    spans, before = [], "O"
    for t, tag in enumerate(description["tags"][n] for n in y[:length]):
        if tag[0] in "IE" and before[0] in "BI" and tag[2:] == before[2:]:
            spans[-1][1] = t
        elif tag != "O":
            spans.append([t, t, tag[2:]])
        before = tag
    found = []
    for s, e, label in spans:
        confidence = marginals[e, y[e]]
        for t in range(s + 1, e + 1):
            weights = np.exp(alpha[t - 1] + outputs["transitions"][:-2, y[t]])
            confidence *= weights[y[t - 1]] / weights.sum()
        found.append((s, e + 1, label, pytest.approx(confidence, abs=1e-4)))
    return found


def assert_agrees(folder, language="en"):
    sentences = [list(s.tokens) for s in read(SAMPLE / language / "test.conll").examples[:20]]
    if language == "en":
        sentences.append(["Ada", "left", *ODD])
    expected = nertagger.load(folder).predict(sentences)
    assert any(expected)
    assert call(folder, sentences) == [
        [(e.start, e.end, e.label, e.confidence) for e in found] for found in expected
    ]


def exported(run):
    nertagger.load(run).save(Path("out"), format="onnx")
    return Path("out")


def test_an_export_of_version_1():
    assert_agrees(ROOT / "tests/fixtures/version-1/onnx")


@pytest.mark.parametrize(("name", "language"), [("chinese", "zh"), ("hmm", "en")])
def test_other_attributes(name, language):
    assert_agrees(exported(ROOT / "tests/fixtures/version-1" / name), language)


def test_the_spacing_of_a_model_of_raw_text():
    folder = exported(ROOT / "tests/fixtures/version-3/raw")
    text, tokens = "NHC123 left (Mc-9).", ["NHC", "123", "left", "(", "Mc", "-", "9", ")", "."]
    spacings = ["joined" if token in ("123", "-", "9") else "space" for token in tokens]
    (found,) = call(folder, [tokens], [spacings])
    (expected,) = nertagger.load(folder).predict([text])
    assert (
        [("".join(tokens[start:end]), *rest) for start, end, *rest in found]
        == [(entity.text.replace(" ", ""), entity.label, entity.confidence) for entity in expected]
        != []
    )


def test_vectors_and_a_gazetteer():
    words = [entry for entry in ENTRIES if not entry.startswith(" ")]
    vectors = write("v.txt", "".join(f"{w} {n} {n % 3} {n % 2}\n" for n, w in enumerate(words)))
    names = write("names.txt", "Ada\nAda left Oslo\nOslo\n")
    run = train_tiny("run", {"model.vectors": vectors.resolve(), "model.gazetteers": names})
    assert_agrees(exported(run))


def test_the_words_that_cover_each_character():
    both = read(SAMPLE / "zh/train.conll", SAMPLE / "zh/test.conll").examples
    names = {"".join(s.tokens[start:end]): label for s in both for start, end, label in s.spans}
    rows = {label: number for number, label in enumerate(sorted({*names.values()}))}
    pipeline = spacy_pipeline("zh", {name: rows[label] for name, label in names.items()})
    folder = exported(train_tiny("run", {"model.vectors": pipeline, "training.epochs": 4}, "zh"))
    assert json.loads((folder / "model.json").read_text("utf-8"))["lexicons"]["vectors0"]["covers"]
    assert_agrees(folder, "zh")


@pytest.mark.parametrize("entries", [ENTRIES, [*ENTRIES, " FT"], ENTRIES[:5]])
def test_the_rule_for_vectors(entries):
    for token in [*ODD, "", " Ada "]:
        assert vector_numbers(entries, token) == rows_of(Lexicon.of(entries, 3), token)


def test_the_rule_for_vectors_with_a_normaliser():
    normaliser = {"characters": {"q": "le", "#": " "}, "composes": True}
    lexicon = Lexicon.of(ENTRIES, 3, Normaliser(**normaliser))
    for token in [*ODD, "le\u200dft", "cafe\u0301", "#Ada"]:
        assert vector_numbers(ENTRIES, token, normaliser) == rows_of(lexicon, token)


def test_the_page_s_javascript_gives_the_saved_hashes(browser):
    folder = ROOT / "tests/fixtures/version-3/onnx"
    description = json.loads((folder / "model.json").read_text("utf-8"))
    script = regex.search(r"```js\n(.*?)```", PAGE, regex.S)[1]
    run = f"([texts, salt]) => {{ {script}; return texts.map(text => hash(text, salt)); }}"
    texts = ["oslo", "", "李😀"]
    hashes = browser.new_page().evaluate(run, [texts, description["salt"]])
    assert hashes == list(map(Hashes([], description["salt"]).hash, texts))
    assert f"`oslo` is `{Hashes([], '1').hash('oslo')}`" in PAGE
    assert hashes[0] in description["vocabularies"]["word"]


def test_the_rule_for_shapes():
    for token in [
        *ODD,
        "a李",
        "李a",
        "Ab李",
        "A李b",
        "Ab李c",
        "李",
        "...",
        "aA" * 9,
        "a" * 32 + "1",
    ]:
        assert shape_of(token) == shape(token)
