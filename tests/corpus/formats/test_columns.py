import pytest

from nertagger import UserError
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from tests.corpus.files import contents, phrases
from tests.support import findings, read, write

SENTENCES = [
    [("Mia", "B-PER"), ("Holm", "I-PER"), ("left", "O"), ("Bodø", "B-LOC"), ("early", "O")],
    [("Rain", "O"), ("hit", "O"), ("Lyon", "B-LOC")],
]
TEXTS = ["Mia Holm left Bodø early", "Rain hit Lyon"]
ENTITIES = [("Mia Holm", "PER"), ("Bodø", "LOC"), ("Lyon", "LOC")]


def table(row, header="", gap="\n"):
    """`s` and `n` number sentence and token; `first` names a sentence on its first row alone."""
    return header + gap.join(
        "".join(
            row.format(s=s, n=n, token=token, tag=tag, first=f"Sentence: {s}" * (n == 1)) + "\n"
            for n, (token, tag) in enumerate(sentence, 1)
        )
        for s, sentence in enumerate(SENTENCES, 1)
    )


PLAIN = table("{token} {tag}")
LAYOUTS = {
    "spaces": PLAIN,
    "tabs": table("{token}\t{tag}"),
    "aligned": table("{token:10}{tag:8}"),
    "tag first": table("{tag}\t{token}"),
    "tag in the middle": table("{n}\t{token}\t{tag}\t-\t-"),
    "chunks": table("{token} NN I-NP {tag}"),
    "index alone parts sentences": table("{n} {token} {tag}", gap=""),
    "index of sentence and token": table("{s}-{n}\t{token}\t{tag}"),
    "index with a slip": table("{n}\t{token}\t{tag}").replace("3", "x", 1),
    "comments": table("{token} {tag}", "# sent_id = 1\n", "\n# text = Rain hit Lyon\n"),
    "header": table("{token}\t{tag}", "Token\tNER\n"),
    "title": table("{s},{token},{tag}", "My data,,\n,,\nSENTENCE_ID,WORD,TAG\n", ",,\n"),
    "conllu": table("{n}\t{token}\t_\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No|name={tag}").replace(
        "3\tleft", "3-4\tleftBodø" + "\t_" * 8 + "\n3\tleft"
    ),
    "sentence on first row": table("{first};{token};{tag}", "Sentence #;Word;Tag\n", ""),
    "sentence last": table("{tag},{token},{first}", "Tag,Word,Sentence #\n", ""),
    "sentence without header": table("{s},{token},{tag}", gap=""),
    "sentence as a decimal": table("{s}.0,{token},{tag}", "sentence_id,word,tag\n", ""),
    "all quoted": table('"{s}","{token}","{tag}"', '"sentence","word","tag"\n', ""),
    "notepad": "\ufeff" + PLAIN.replace("\n\n", "\n\n\n").replace("\n", " \r\n").rstrip(),
    "old mac": PLAIN.replace("\n", "\r"),
    "a lone tab ends a sentence": table("{token}\t{tag}", gap="\t\n"),
    "document markers": table("{token} {tag}", "-DOCSTART- O\n", "-DOCSTART- O\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_sentences(layout):
    corpus = read(write("data", LAYOUTS[layout]))
    assert (contents(corpus), phrases(corpus)) == (TEXTS, ENTITIES)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("# O\n#Lyon B-LOC\n#2 O\n", ("#", "#Lyon", "#2")),
        ("王 B-PER\n\u3000 O\n来 O\n", ("王", "\u3000", "来")),
        ("Le Havre\tB-LOC\nwakes\tO\n", ("Le Havre", "wakes")),
        ('"\tO\nMia\tB-PER\n"\tO\n', ('"', "Mia", '"')),
        ('word;tag\nMia;B-PER\n";";O\nNA;O\n"""";O\n', ("Mia", ";", "NA", '"')),
    ],
)
def test_awkward_tokens_are_kept(text, tokens):
    assert [sentence.tokens for sentence in read(write("data", text)).examples] == [tokens]


def test_document_markers_number_the_documents():
    corpus = read(write("data", LAYOUTS["document markers"]))
    assert [(s.document, s.location.line) for s in corpus.examples] == [(1, 2), (2, 8)]


def test_a_choice_among_tag_columns_is_told_and_can_be_changed():
    path = write("data", "Lyon B-ORG B-LOC\nFC I-ORG O\n")
    assert phrases(read(path)) == [("Lyon FC", "ORG")]
    assert findings(read(path)) == {"several-tag-columns": 1}
    assert phrases(read(path, columns={"tag": 3})) == [("Lyon", "LOC")]


def test_columns_can_be_named_by_header():
    path = write("data", table("{tag},{token},{first}", "Klasse,Wort,Satz\n", ""))
    corpus = read(path, columns={"token": "wort", "tag": "Klasse", "sentence": "Satz"})
    assert (contents(corpus), phrases(corpus)) == (TEXTS, ENTITIES)


def test_further_inputs_are_read_beside_their_tokens():
    path = write("data", "Mia NNP B-PER\nsings VBZ O\n")
    (sentence,) = read_corpus([path], ReadingOptions(), inputs={"pos": 2}).examples
    assert (sentence.tokens, sentence.columns) == (("Mia", "sings"), (("NNP", "VBZ"),))


@pytest.mark.parametrize("row", ["{}", "{} NN", "{} O"])
def test_tokens_to_be_tagged_need_no_tags(row):
    words = "O Mia , I think that we all left far too early for Lyon and for the sea at Brest today"
    path = write("data", "".join(row.format(word) + "\n" for word in words.split()))
    assert contents(read_corpus([path], ReadingOptions(), labelled=False)) == [words]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (PLAIN.replace("Holm", "\nHolm"), "ill-formed"),
        (PLAIN.replace("\n\n", "\n") * 50, "no-sentence-breaks"),
        ("Mia B-PER\n\nleft O\n\nLyon B-LOC\n", "one-token-sentences"),
        ("Mia\tB-PER\n\tO\nleft\tO\n", "empty-token"),
        (LAYOUTS["title"], "title"),
    ],
    ids=lambda value: value[:20],
)
def test_what_may_be_misread_is_told(text, kind):
    assert findings(read(write("data", text))) == {kind: 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("left O", "left"), "data, line 3: expected 2 columns"),
        (PLAIN.replace("left O", "left off O"), "line 3: .* file with tabs"),
        (PLAIN.replace("B-LOC", "B-LOC,B-ORG"), "line 4: .* one tag"),
        ("Report\n" + PLAIN, "line 1: .* title"),
        (table("{s},,NN,{tag}", "sentence,word,pos,tag\n"), "no column holds tokens"),
        ('word,tag\n"Mia,B-PER\n', "line 2: a quoted cell is broken"),
        ("Mia left Lyon.\nRain hit Brest.\n", "no column holds tags"),
        ("word " * 2000, "2,000 columns"),
        ("Mia\nleft\n", "a token and its tag"),
        ("", "holds no sentences"),
    ],
    ids=lambda value: value[-25:],
)
def test_faults_are_named(text, message):
    with pytest.raises(UserError, match=message):
        read(write("data", text))
