"""What is hidden in a text."""

import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from nertagger.tagging.redaction.patterns import PATTERNS
from tests.support import write

PARTS = ["Ada", "Oslo", "Maria Berg", "left", "met", ".", "😀", "é", "北京", "\u200b", "\x00", ""]
PARTS += ["<b>", "J.", "a@b.org", "%20"]
GAPS = [" ", " ", " ", "", "\t", "\r\n", "\n", "\n\n", "\xa0", "  "]
TEXTS = st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(GAPS))).map(
    lambda pairs: "".join(map("".join, pairs))
)
RULES = st.lists(
    st.tuples(
        st.sampled_from(["always", "patterns"]),
        st.sampled_from(["PER", "LOC", "NEW"]),
        st.sampled_from(["Ada", "Maria", "Berg left", "Oslo Ada", "met Maria", "北", "left"]),
    ),
    unique_by=lambda rule: rule[2],
    max_size=4,
)


@pytest.fixture(scope="module")
def tagger(english):
    return nertagger.load(english)


def with_rules(model, rules):
    mapping = {}
    for kind, label, text in rules:
        mapping.setdefault(kind, {}).setdefault(label, []).append(text)
    return nertagger.load(model, rules=mapping)


def hidden_offsets(tagger, text, **options):
    audit = []
    tagger.redact([text], audit=audit, **options)
    return {n for e in audit for n in range(e["start"], e["end"]) if not text[n].isspace()}


@given(TEXTS)
def test_each_entity_is_hidden_and_the_audit_says_all_that_changed(tagger, text):
    audit = []
    [result] = tagger.redact([text], audit=audit)
    expected = text
    for entry in reversed(audit):
        tags = "<b>" * text[entry["start"] : entry["end"]].count("<b>")
        expected = f"{expected[: entry['start']]}[{entry['label']}]{tags}{expected[entry['end'] :]}"
    assert result == expected
    assert result.count("\n") == text.count("\n")
    entities = tagger.predict([text])[0]
    offsets = {n for e in entities for n in range(e.start, e.end) if not text[n].isspace()}
    assert offsets <= hidden_offsets(tagger, text)


@given(TEXTS)
def test_a_lower_threshold_only_ever_hides_more(tagger, text):
    low, high = (hidden_offsets(tagger, text, threshold=value) for value in (0.01, 0.5))
    assert high <= low


@given(TEXTS, RULES, st.sampled_from([None, ["PER"], ["LOC", "EMAIL"]]))
def test_more_rules_never_uncover_a_character(english, text, rules, types):
    fewer, more = (with_rules(english, chosen) for chosen in (rules[1:], rules))
    assert hidden_offsets(fewer, text, types=types) <= hidden_offsets(more, text, types=types)


def test_a_low_threshold_hides_what_the_best_path_leaves(tagger):
    text = ["They saw quux there."]
    assert "quux" in tagger.redact(text, threshold=1)[0]
    assert "quux" not in tagger.redact(text, threshold=1e-6)[0]


def test_never_holds_against_the_model_the_threshold_and_the_patterns(english):
    tagger = nertagger.load(english, rules={"never": ["Oslo", "help@tarn.org"]})
    [text] = tagger.redact(["Ada left Oslo"], threshold=1e-6)
    assert text.endswith(" Oslo") and "Ada" not in text
    addresses = ["help@tarn.org, my.help@tarn.org"]
    assert tagger.redact(addresses, types=["EMAIL"]) == ["help@tarn.org, [EMAIL]"]


def test_given_rules_add_to_stored_ones(english):
    nertagger.load(english, rules={"patterns": {"ID": "x-1"}}).save("export")
    tagger = pickle.loads(pickle.dumps(nertagger.load("export", rules={"patterns": {"NO": "y-2"}})))
    assert tagger.redact(["x-1 y-2"], types=["ID", "NO"]) == ["[ID] [NO]"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Zoë O'Dare", "ZOE O’DARE; zoe\u0308 o`dare", "[N]; [N]"),
        ("Ivo Pell", "Pell, Ivo or Ivo_Pell or IvoPell or ivo.pell7", "[N] or [N] or [N] or [N]"),
        ("Ivo Pell", "Ask Ivo Pell. Ivo knows", "Ask [N]. Ivo knows"),
        ("Pell, Ivo", "for Ivo\nPell", "for [N]\n[N]"),
        ("Ivo Pell", "Ivo&nbsp;Pell or <i>Ivo</i> Pell", "[N] or <i>[N]</i>"),
        ("Ivo Pell", r"\nIvo Pell http://h/?q=Ivo%20Pell&p", r"\n[N] http://h/?q=[N]&p"),
        ("Ivo Pell", "I\xadvo Pellin, Ｉｖｏ Ｐｅｌｌ", "[N], [N]"),
        ("Ivo Pelling", "Ivo K. Pelling or Ivo Pel-\r\nling", "[N] or [N]\r\n[N]"),
        ("Łucja Sørø", "lucja soro", "[N]"),
        ("Ivo Pell", "Ivo\tPell", "[N]\t[N]"),
        ("박새롬", "박새롬에게서 왔다", "[N]에게서 왔다"),
        ("王小二", "见王小\n二了", "见[N]\n[N]了"),
        ("Nora", "Noras book, nor a pen, Norway", "[N] book, nor a pen, Norway"),
        ("Mark", "the market, Markham", "the market, Markham"),
        ("C++", "C++ and c", "[N] and c"),
    ],
)
def test_a_listed_name_is_hidden_however_it_is_written(english, name, text, expected):
    tagger = nertagger.load(english, rules={"always": {"N": [name]}})
    assert tagger.redact([text], types=["N"]) == [expected]


def hidden_by_pattern(model, label, pattern, text):
    tagger = nertagger.load(model, rules={"patterns": {label: pattern}})
    return tagger.redact([text], types=[label])[0].replace(f"[{label}]", "#")


@pytest.mark.parametrize(
    ("label", "rest", "expected"),
    [
        ("NAME", "ivo pell. Ivo or PELL, ivo; I.P., ip", "#. # or #; #., ip"),
        ("NAME", "Dr. Th. Pell and Pell, M.K. said", "Dr. # and # said"),
        ("FIRM", "IVO PELL; Pell; pell; Ivo", "#; #; pell; Ivo"),
    ],
)
def test_a_hidden_name_is_hidden_at_its_other_mentions(english, label, rest, expected):
    result = hidden_by_pattern(english, label, "(?<=To: ).+", f"{rest}\n\nTo: Ivo Pell\n\n.")
    assert result == f"{expected}\n\nTo: #\n\n."


def test_a_name_does_not_spread_to_another_text(english):
    tagger = nertagger.load(english, rules={"patterns": {"N": "(?<=To: ).+"}})
    assert tagger.redact(["To: Pell", "Pell"], types=["N"]) == ["To: [N]", "Pell"]


@pytest.mark.parametrize(("word", "is_left"), [("left", True), ("pell", False)])
def test_one_slip_does_not_hide_an_ordinary_word_throughout(english, word, is_left):
    text = f"To: {word.title()}\n\n" + f"so {word} it\n\n" * 30 + f"ask {word.title()}"
    result = hidden_by_pattern(english, "NAME", "(?<=To: ).+", text)
    assert (word in result) == is_left and word.title() not in result


def test_a_pattern_holds_for_each_line_and_across_lines(english):
    assert hidden_by_pattern(english, "N", r"^\d+$|x\sy", "a 1\r\n23\rx\ny") == "a 1\r\n#\r#\n#"


def test_both_readings_of_a_line_break_count(tagger):
    text = "They met Maria\nBerg in\nOslo and Ada\nleft for the\nsea."
    alone = [hidden_offsets(tagger, text, newlines=way) for way in ("break", "space")]
    assert alone[0] | alone[1] == hidden_offsets(tagger, text)


@pytest.mark.parametrize(
    ("label", "value"),
    [
        ("EMAIL", "o'neil+x@mail.example.co.uk"),
        ("EMAIL", "josé@bücher.example"),
        ("PHONE", "+44 (0)20 7946 0958"),
        ("PHONE", "(+34) 912 345 678"),
        ("PHONE", "(555) 010-0199"),
        ("PHONE", "1-800-555-0199"),
        ("PHONE", "555-0199"),
        ("PHONE", "06 12 34 56 78"),
        ("PHONE", "030 / 123456"),
        ("PHONE", "912 34 56 78"),
        ("PHONE", "13800000000"),
        ("IBAN", "GB82 WEST 1234 5698 7654 32"),
        ("IBAN", "de89370400440532013000"),
        ("CARD", "4111 1111 1111 1111"),
        ("CARD", "3782-822463-10005"),
        ("IP", "192.0.2.17"),
        ("IP", "2001:db8::8a2e:370:7334"),
        ("IP", "2001:db8:0:0:0:8a2e:370:7334"),
    ],
)
@pytest.mark.parametrize("around", ["so {} and", "见{}并", "({}).", "{}", "1,{},34"])
def test_a_built_in_pattern_hides_the_value_alone(tagger, label, value, around):
    result = tagger.redact([around.format(value)], types=PATTERNS)
    assert result == [around.format(f"[{label}]")]


@pytest.mark.parametrize(
    "text",
    [
        *("2020-01-15", "01/02/2020 10:30:15", "1990-1995", "3.14159265358", "1,234,567,890"),
        *(
            "999.1.2.3",
            "500-1000 mg",
            "555\n010\n0199",
            "std::vector",
            "x[::2]",
            "4111111111111112",
            "DE89370400440532013001",
            "@ada",
        ),
    ],
)
def test_the_built_in_patterns_leave_what_only_looks_alike(tagger, text):
    assert tagger.redact([text], types=PATTERNS) == [text]


@pytest.mark.parametrize("gap", ["\n", " \r\n  "])
@pytest.mark.parametrize(
    "value", ["4111 1111{}1111 1111", "+44 20{}7946 0958", "GB82 WEST 1234{}5698 7654 32"]
)
def test_a_wrapped_number_is_hidden(tagger, value, gap):
    [text] = tagger.redact([f"The last words of a line: {value.format(gap)}."], types=PATTERNS)
    assert not re.search(r"\d", text)


def test_two_numbers_side_by_side_are_both_hidden(tagger):
    [text] = tagger.redact(["555-010-0199 555-010-0198, 4111 1111 1111 1111 123"], types=PATTERNS)
    assert re.findall(r"\d+", text) in ([], ["123"])


def test_one_name_keeps_one_number_in_a_text(tagger):
    texts = ["Ada left Oslo. Maria Berg left Oslo. Ada left Oslo.", "Maria Berg left Oslo."]
    assert tagger.redact(texts, types=["PER"], number=True, threshold=1) == [
        "[PER_1] left Oslo. [PER_2] left Oslo. [PER_1] left Oslo.",
        "[PER_1] left Oslo.",
    ]


def test_a_placeholder_in_the_text_is_not_confused_with_a_name(english):
    tagger = nertagger.load(english, rules={"always": {"N": ["Pell"]}})
    assert tagger.redact(["Pell, [N_1], x[i_1]"], types=["N"], number=True) == [
        "[N_1], [N_2], x[i_1]"
    ]


def test_a_type_that_the_model_lacks_is_refused(english, cli):
    err = cli("redact", english, write("in.txt", "Ada"), "--types", "PERSON", status=2).err
    assert "no type 'PERSON'" in err and "PER" in err


def test_the_tags_inside_an_entity_stay_without_their_attributes(english):
    text = '<p>Zed <a href="/zed">X<Bo> Yor</a></p>'
    assert hidden_by_pattern(english, "ID", "Zed.*Yor", text) == "<p>#<a></a></p>"


@pytest.mark.parametrize(
    "content",
    [
        'Ivo Pell\n"Roe, Una"\n',
        "Staff\n\nid;Name\n1;Ivo Pell\n2;Una Roe\n",
        "name\nIvo Pell\nUna Roe",
    ],
)
def test_a_table_of_names_is_read_by_its_column(english, content):
    tagger = nertagger.load(english, rules={"always": {"N": str(write("staff.csv", content))}})
    assert tagger.redact(["name: Ivo Pell, Una Roe"], types=["N"]) == ["name: [N], [N]"]


def test_a_table_of_names_without_such_a_column_is_refused(english):
    write("staff.csv", "who,team\nIvo Pell,Sales\n")
    with pytest.raises(nertagger.UserError, match="header"):
        nertagger.load(english, rules={"always": {"N": "staff.csv"}})
