"""Other tools' ways with columns, marks and field names."""

import json

import pytest

from nertagger import UserError
from tests.corpus.files import contents, phrases, write_records
from tests.support import findings, read, write

FOUND = [("Ada Holm", "PER"), ("Oslo", "LOC")]
WORDS, TAGS = ["Ada", "Holm", "left", "Oslo", "now"], ["B-PER", "I-PER", "O", "B-LOC", "O"]
TEXT, TRIPLES = " ".join(WORDS), [[0, 8, "PER"], [14, 18, "LOC"]]


def rows(form, tags=TAGS, header=""):
    numbered = enumerate(zip(WORDS, tags, strict=True), 1)
    return header + "".join(form.format(n=n, word=w, tag=t) + "\n" for n, (w, t) in numbered)


def outside(tag):
    return [tag if own == "O" else own for own in TAGS]


FILES = {
    "plus.conllup": rows("{n}\t{word}\tx\t{tag}", header="# global.columns = ID FORM LEMMA NER\n"),
    "key.conllu": rows("{n}\t{word}" + "\t_" * 7 + "\tTag={tag}"),
    "space.conllu": rows("{n}\t{word}" + "\t_" * 7 + "\tSpaceAfter=No name={tag} Lang=en"),
    "prefixed-outside": rows("{word} {tag}", outside("B-O")),
    "zero": rows("{word} {tag}", outside("0")),
    "other": rows("{word} {tag}", ["PER", "PER", "OTHER", "LOC", "Other"]),
    "all-outside": rows("{word} O {tag}"),
    "wikiann": rows("de:{word}\t{tag}"),
    "indented": rows("{word}\t{tag}").replace("left", "\tleft"),
    "webanno.tsv": rows(
        "1-{n}\t0-1\t{word}\t_\t*\t{tag}\t",
        ["PER[4]", "PER[4]", "_", "LOC", "_"],
        "#FORMAT=WebAnno TSV 3.2\n#T_SP=a.POS|PosValue\n#T_SP=b.NamedEntity|identifier|value\n\n",
    ),
    "ontonotes": rows(
        "d 0 {n} {word} N (S*) - - - - {tag} (V*) -", ["(PER*", "*)", "*", "(LOC)", "*"]
    ),
    "pubtator": "5|t|Ada Holm left\n5|a|Oslo now\n"
    "5\t0\t8\tAda Holm\tPER\n5\t14\t18\tOslo\tLOC\t1\n",
    "enamex": '<DOC>\n<enamex type="PER">Ada Holm</enamex> left '
    '<ENAMEX ID="2" TYPE="LOC">Oslo</ENAMEX> now',
    "opennlp": "<START:PER> Ada Holm <END> left <START:LOC> Oslo <END> now",
    "elements": "<PER>Ada Holm</PER> left <LOC>Oslo</LOC> now",
    "elements.xml": '<?xml version="1.0"?>\n<notes>\n<!-- checked -->\n'
    '<s n="1"><PER>Ada Holm</PER> <b>left</b> <LOC>Oslo</LOC> now</s>\n</notes>',
    "attributes": "<ne type='PER'>Ada Holm</ne> left<br/><span label=LOC>Oslo</span> now",
    "elements.csv": "id,text\n1,<PER>Ada Holm</PER> left <LOC>Oslo</LOC> now\n",
    "brackets": "[PER Ada Holm] left [LOC Oslo] now",
    "spaced-brackets": "[PER Ada Holm ] left [LOC Oslo ] now",
    "colons.jsonl": json.dumps({"text": "[PER : Ada Holm] left [LOC: Oslo] now"}),
    "lengths.csv": f"text,offset,length,label\n{TEXT},0,8,PER\n{TEXT},14,4,LOC\n",
    "utterances.json": json.dumps(
        {"assets": {"utterances": [{"text": TEXT, "entities": TRIPLES}]}}
    ),
    "bars": " ".join(f"{w}|X|{t}" for w, t in zip(WORDS, TAGS, strict=True)),
    "underscores": " ".join(f"{w}_{t}" for w, t in zip(WORDS, TAGS, strict=True)),
    "rasa.yml": "nlu:\n- synonym: x\n  examples: |\n    - y\n- intent: go\n  examples: |\n"
    '    - [Ada Holm](PER:ada) left [Oslo]{"entity": "LOC", "value": "x"} now\n',
    "rasa.json": json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": [
                    {
                        "text": TEXT,
                        "entities": [
                            {"start": a, "end": b, "entity": x, "value": "?"} for a, b, x in TRIPLES
                        ],
                    }
                ]
            }
        }
    ),
    "pairs.json": json.dumps({"annotations": [None, [TEXT, {"entities": TRIPLES}]]}),
    "numpy.csv": f'tokens,tags\n"{WORDS}","[{", ".join(f"np.str_({t!r})" for t in TAGS)}]"',
    "spans.csv": f"text,start,end,label\n{TEXT},0,8,PER\n{TEXT},14,18,LOC\n",
    "rasa.md": "## intent:go\n- [Ada Holm](PER) left [Oslo](LOC) now\n## synonym:x\n- y\n",
    "pandas.json": json.dumps(
        {"tokens": {"0": WORDS}, "tags": {"0": ["X"] * 5}, "labels": {"0": TAGS}}
    ),
    "a-token-a-row.json": json.dumps(
        [{"sentence_id": 1, "word": w, "tag": t} for w, t in zip(WORDS, TAGS, strict=True)]
    ),
    "groups.json": json.dumps(
        {"text": TEXT, "spans": {"sc": [{"start": a, "end": b, "label": x} for a, b, x in TRIPLES]}}
    ),
    "boxes.csv": rows('{word},"[1, 2, 3]",{tag}', header="word,box,label\n"),
    "link.conllu": rows("{n}\t{word}" + "\t_" * 7 + "\tname={tag}", header="# text = [a](b)\n"),
    "pairs.jsonl": json.dumps([TEXT, {"entities": TRIPLES}]),
    "pairs.txt": repr([(TEXT, {"entities": list(map(tuple, TRIPLES))})]),
    "rows.json": json.dumps([list(zip(WORDS, TAGS, strict=True))]),
    "span.json": json.dumps(
        {"text": TEXT, "entities": [{"span": t[:2], "type": t[2]} for t in TRIPLES]}
    ),
    "arrow.json": json.dumps(
        {"text": TEXT, "spans": {"start": [0, 14], "end": [8, 18], "label": ["PER", "LOC"]}}
    ),
    "studio.csv": "annotation_id,label,text\n"
    '1,"'
    + json.dumps([{"start": a, "end": b, "labels": [x]} for a, b, x in TRIPLES]).replace('"', '""')
    + f'",{TEXT}\n',
}


@pytest.mark.parametrize("name", FILES)
def test_each_gives_the_same_sentence(name):
    corpus = read(write(name, FILES[name]))
    assert (contents(corpus), phrases(corpus)) == ([TEXT], FOUND)
    assert findings(corpus).keys() <= {"language-prefix", "respelt-tag"}


@pytest.mark.parametrize("tag", ["-", "B-null"])
def test_a_tag_without_a_type_is_unknown(tag):
    corpus = read(write("a", rows("{word} {tag}", [*TAGS[:4], tag])))
    assert phrases(corpus) == FOUND and corpus.examples[0].unknown == (4,)


@pytest.mark.parametrize("token", ["a[i](x)", "('s", "1|t|x", "<END>", "[1,2]"])
def test_no_token_turns_a_file_of_columns_into_something_else(token):
    corpus = read(write("a", f"{token} O\nAda PER\nHolm PER\n"))
    assert (contents(corpus), phrases(corpus)) == ([f"{token} Ada Holm"], FOUND[:1])


SPANS = {
    "length": [{"start": a, "length": b - a, "label": x} for a, b, x in TRIPLES],
    "offset": [{"offset": a, "length": b - a, "category": x} for a, b, x in TRIPLES],
    "inner-length": [{"span": {"offset": a, "len": b - a}, "type": x} for a, b, x in TRIPLES],
    "start-and-text": [{"start": a, "text": TEXT[a:b], "type": x} for a, b, x in TRIPLES],
    "type-first": [[x, a, b] for a, b, x in TRIPLES],
    "text-first": [[TEXT[a:b], a, b, x] for a, b, x in TRIPLES],
    "offsets-by-type": {x: [[a, b]] for a, b, x in TRIPLES},
    "strings": [{"text": text, "type": x} for text, x in FOUND],
    "entity-and-label": [{"entity": text, "label": x, "confidence": 1} for text, x in FOUND],
    "entity-and-value": [{"entity": x, "value": text} for text, x in FOUND],
    "null-offsets": [{"span": text, "type": x, "start": None, "end": None} for text, x in FOUND],
    "pairs": FOUND,
    "reversed-pairs": [pair[::-1] for pair in FOUND],
    "strings-by-type": {"PER": ["Ada Holm"], "ORG": [], "LOC": ["Oslo"]},
    "string-by-type": {"PER": "Ada Holm", "ORG": None, "LOC": "Oslo"},
    "type-by-string": dict(FOUND),
    "lists-of-strings": {"text": ["Ada Holm", "Oslo"], "type": ["PER", "LOC"]},
}


@pytest.mark.parametrize("name", SPANS)
def test_each_way_of_giving_spans_gives_the_same(name):
    corpus = read(write_records("a.jsonl", {"text": TEXT, "entities": SPANS[name]}))
    assert (phrases(corpus), findings(corpus)) == (FOUND, {})


@pytest.mark.parametrize("container", ["lines", "object", "csv"])
@pytest.mark.parametrize(
    "more",
    [
        {"doc_id": "d", "label": "travel"},
        {"sentence_id": 1, "tag": 0},
        {"id": 1, "label": ["travel"]},
        {"tags": ["a", "b"]},
        {"start": 0, "end": 4, "type": "heading"},
        {"offset": 0, "length": 4, "category": "heading"},
    ],
    ids=str,
)
def test_what_describes_a_whole_record_does_not_replace_its_entities(more, container):
    records = [{"text": "Rain", "entities": []} | more, {"text": TEXT, "entities": TRIPLES} | more]
    path = write_records("a.json", *(records if container == "lines" else [{"data": records}]))
    if container == "csv":
        table = [records[0], *(record.values() for record in records)]
        path = write("a.csv", "".join(",".join(f'"{c}"' for c in row) + "\n" for row in table))
    corpus = read(path)
    assert (contents(corpus), phrases(corpus)) == (["Rain", TEXT], FOUND)


@pytest.mark.parametrize(
    ("labels", "found"), [({"tokens": WORDS, "ner_tags": TAGS}, FOUND), ({"spans": []}, [])]
)
def test_a_record_s_own_offsets_do_not_replace_its_tags_or_its_empty_list(labels, found):
    record = {"text": TEXT, "start": 0, "end": 3, "type": "heading"} | labels
    assert phrases(read(write_records("a.jsonl", record))) == found


def test_texts_with_only_a_class_are_no_tokens():
    with pytest.raises(UserError, match="found no labels"):
        read(write_records("a.jsonl", *[{"doc_id": 1, "text": TEXT, "label": "travel"}] * 2))


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("{word} {tag}", "# sent_id=s2"),
        ("{word} {tag}", "# s2"),
        ("{word} {tag}", "# 2"),
        ("{word} {tag}", "# newpar"),
        ("{word} {tag}", "sent_id s2"),
        ("{word} {tag}", "#doc news"),
        ("{word} {tag}", "// s2"),
        ("{word}\t{tag}", "#id\tnews-2"),
        ("{word} X {tag}", "# id two"),
        ("{word} X Y {tag}", "# lang = EN"),
    ],
)
@pytest.mark.parametrize("first", ["", "{line}\n"])
def test_a_line_that_names_its_sentence_is_no_token(form, line, first):
    sentence = rows(form, ["PER", "PER", "O", "LOC", "O"])
    corpus = read(write("a", f"{first.format(line=line)}{sentence}\n{line}\n{sentence}"))
    assert (contents(corpus), phrases(corpus)) == ([TEXT] * 2, FOUND * 2)


def test_a_hash_with_a_bare_type_is_a_token():
    assert phrases(read(write("a", "# TOPIC\nis O\nAda PER\nhere O\n")))[0] == ("#", "TOPIC")
    assert contents(read(write("b", "Ada PER\nleft O\n\n#doc O\nhere O\n")))[1] == "#doc here"


@pytest.mark.parametrize(
    ("marked", "text", "found"),
    [
        ("<org>A &amp; B</org> < R&reg", "A & B < R&reg", [("A & B", "org")]),
        ("<PER>Ada</PER> <unk> <a@b.no>", "Ada <unk> <a@b.no>", None),
        ("<q><PER>Ada</PER> left</q>\n<q>Rain</q>", "Ada left|Rain", None),
        ("<人名>李明</人名>来了", "李明来了", [("李明", "人名")]),
        ("At <A1>x <B1>y</B1></A1>", "At x y", [("x y", "A1"), ("y", "B1")]),
        ("[PER Ada] [sic] [see below] :]", "Ada [sic] [see below] :]", None),
        ("[ORG Arc [UK] Ltd]", "Arc [UK] Ltd", [("Arc [UK] Ltd", "ORG")]),
        ("[ORG [LOC Oslo] Bank]", "Oslo Bank", [("Oslo Bank", "ORG"), ("Oslo", "LOC")]),
        ("at [time : ten am]", "at ten am", [("ten am", "time")]),
        ("[PER:Ada] at [http://a.no]", "Ada at [http://a.no]", None),
        ("<doc>his <BODY>arm</BODY></doc>", "his arm", [("arm", "BODY")]),
        ("[Person Ada] left", "Ada left", [("Ada", "Person")]),
        ("to [NEW YORK](city)", "to NEW YORK", [("NEW YORK", "city")]),
    ],
)
def test_only_marks_are_taken_out_of_a_text(marked, text, found):
    corpus = read(write("a", marked), nested=True)
    assert (contents(corpus), phrases(corpus)) == (text.split("|"), found or [("Ada", "PER")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<PER>Ada</PER> left\n<LOC>Oslo", "line 2: .*'LOC' is not closed"),
        ("<PER>Ada</PER> left\n<PER>Mia</LOC>", "line 2: '</LOC>' does not close '<PER>'"),
        ("[PER Ada] left\n[LOC Oslo", "line 2: .*'LOC' is not closed"),
        ("[IBM Corp ORG] hired [Ada Holm PER]", "no column holds tags"),
        ("Rain is <b>wet</b> [see below]", "no column holds tags"),
        ('<?xml version="1.0"?>\n<r>\n<offset>0</offset>\n<w>Ada</w>\n</r>', "no known layout"),
    ],
)
def test_marks_that_are_broken_or_none_are_refused(content, message):
    with pytest.raises(UserError, match=message):
        read(write("a", content))


def test_spans_that_count_tokens_count_the_record_s_own():
    record = {"text": "Yes, Ada left.", "tokens": ["Yes", ",", "Ada", "left", "."]}
    assert phrases(read(write_records("a.jsonl", record | {"ner": [[2, 2, "X"]]}))) == [
        ("Ada", "X")
    ]


def test_spans_under_an_unknown_key_are_not_taken_for_none():
    with pytest.raises(UserError, match="--columns spans=slots"):
        read(write_records("a.jsonl", {"text": TEXT, "intent": "go", "slots": TRIPLES}))


def test_offsets_that_nothing_can_check_are_said_to_be_so():
    path = write_records("a.jsonl", {"text": "我在北京市", "entities": [[2, 4, "X"]]})
    assert findings(read(path)) == {"unchecked-offsets": 1}


def test_other_is_a_type_where_the_file_has_o():
    assert phrases(read(write("a", "Ada OTHER\nleft O\nus O\n"))) == [("Ada", "OTHER")]


def test_hipe_has_sentences_documents_and_a_column_of_nested_entities():
    header = "TOKEN\tNE-COARSE-LIT\tNE-FINE-LIT\tNE-NESTED\tMISC\n"
    body = "St.\tB-org\tB-org.x\tO\tEndOfSentence\nOslo\tI-org\tI-org.x\tB-loc\tEndOfSentence\n"
    path = write("a.tsv", header + f"# hipe2022:document_id = 1\n{body}{body}\n" * 2)
    assert [e.document for e in read(path).examples] == [1, 1, 2, 2]
    assert phrases(read(path, nested=True))[:3] == [
        ("St. Oslo", "org"),
        ("Oslo", "loc"),
        ("St. Oslo", "org"),
    ]


def test_characters_with_rows_for_spaces_are_raw_text():
    path = write("a.tsv", "새\tB-X\n \tI-X\n집\tI-X\n에\tO\n")
    assert (contents(read(path)), phrases(read(path))) == (["새 집에"], [("새 집", "X")])


def test_a_space_among_characters_is_no_edge_of_a_span(cli):
    path = write("a.tsv", "새\tO\n \tB-X\n집\tI-X\n \tI-X\n에\tO\n \tB-Y\n가\tO\n")
    corpus = read(path)
    assert (phrases(corpus), findings(corpus)) == ([("집", "X")], {"trimmed": 1, "empty-span": 1})
    assert json.loads(cli("check", path, "--json").out)["files"][0]["types"] == {"X": 1}


def test_a_document_of_sentences_counts_its_spans_from_its_start():
    record = {"sentences": [WORDS[:3], WORDS[3:]], "ner": [[[0, 1, "PER"]], [[3, 3, "LOC"]]]}
    corpus = read(write_records("a.jsonl", record, record))
    assert phrases(corpus) == FOUND * 2 and [e.document for e in corpus.examples] == [1, 1, 2, 2]


def test_unknown_names_are_shown_and_can_be_given(cli):
    spans = [{"von": a, "bis": b, "art": x} for a, b, x in TRIPLES]
    path = write_records("a.jsonl", {"satz": TEXT, "namen": spans})
    assert "which has 'satz': 'Ada Holm" in cli("check", path, status=2).err
    columns = "text=satz,spans=namen"
    assert "--columns type=KEY" in cli("check", path, "--columns", columns, status=2).err
    said = cli("check", path, "--columns", f"{columns},start=von,end=bis,type=art").out
    assert "JSON records: text 'satz', spans 'namen'; offsets count code-points" in said


GOOD = json.dumps({"text": TEXT, "entities": TRIPLES}) + "\n"
BAD = {
    "row": ("{0}\nlone O\nrow\n\n{0}".format(rows("{word} {tag}")), 8),
    "tag": ("{0}\nodd B-X,B-Y\n\n{0}".format(rows("{word} {tag}")), 7),
    "syntax.jsonl": (GOOD + '{"text": "cut", "ent\n' + GOOD, 2),
    "offsets.jsonl": (GOOD + GOOD.replace("18", "99") + GOOD, 2),
    "field.jsonl": (GOOD + '{"text": 5, "entities": []}\n' + GOOD, 2),
    "lengths.csv": ("text,tags\n{0}a b,O\n{0}".format(f"{TEXT},{' '.join(TAGS)}\n"), 3),
    "list.csv": ("tokens,tags\n{0}\"['a', 'b'\",O O\n{0}".format(f'"{WORDS}","{TAGS}"\n'), 3),
    "regions.csv": (
        "{}2,[cut,Rain\n{}".format(FILES["studio.csv"], FILES["studio.csv"].split("\n")[1]),
        3,
    ),
    "marks": ("{0}\n<START:X> open\n{0}".format(FILES["opennlp"]), 2),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_item_is_named_and_may_be_skipped(name):
    content, line = BAD[name]
    with pytest.raises(UserError, match=f"{name}, line {line}: .*--skip-bad"):
        read(write(name, content))
    corpus = read(name, skip_bad=True)
    assert phrases(corpus) == FOUND * 2 and len(corpus.examples) == 2
    assert [(k.name, [c.location.line for c in cases]) for k, cases in corpus.findings] == [
        ("bad-item", [line])
    ]


def test_every_skipped_item_is_listed(cli):
    path = write("a.jsonl", GOOD + "{oops}\n" * 7)
    assert cli("convert", path, "b.jsonl", "--skip-bad").err.count("not valid JSON") == 7


def test_a_token_that_looks_like_a_title_does_not_make_columns_pubtator():
    assert phrases(read(write("data", "1|t|x O\nMia B-PER\n"))) == [("Mia", "PER")]


def test_a_list_of_intents_beside_words_and_tags_is_skipped():
    write("slots/seq.in", "Mia left\n")
    write("slots/seq.out", "B-PER O\n")
    write("slots/label", "departure\n")
    corpus = read("slots")
    assert phrases(corpus) == [("Mia", "PER")]
    assert [kind.name for kind, _ in corpus.findings] == ["skipped-file"]
