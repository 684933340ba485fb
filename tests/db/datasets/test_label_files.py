"""Labelling tools' files give what the same labels give in our own format."""

import json
import shutil
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET

import quorael_builder as qb
from annotation.review.layouts import proposals_for
from db.datasets.formats.registry import read_format
from quorael_builder.workspace import opened
from tests.support.threads import WIKI, labelled, stored_labels, stored_rows, write_rows

CATALOGUE = "id,title,url\nP-1,Heron,\nL-7,Heron,https://example.org/lamp\n17,Osprey Mini,\n"
# Each text, with its mentions' offsets and ids. None stands for NIL, and "" for no id.
DOCUMENTS = [
    ("😀 My Heron leaks\nso Zed says", [(5, 10, "P-1"), (20, 23, None)]),
    ("Café Heron or Blue Kite", [(5, 10, "L-7"), (14, 23, "")]),
]
TITLES = {"P-1": "Heron (P-1)", "L-7": "Heron (L-7)", None: None, "": UNSET}


def file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())
    return Path(path)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def brat(folder, documents, count=len):
    for number, (text, spans) in enumerate(documents):
        lines = []
        for at, (start, end, entity) in enumerate(spans):
            offsets = f"{count(text[:start])} {count(text[:end])}"
            lines.append(f"T{at}\tThing {offsets}\t{text[start:end]}\n")
            if entity != "":
                lines.append(f"N{at}\tReference T{at} Shop:{entity or 'NIL'}\tHeron\n")
        file(folder / "brat" / f"{number}.txt", text)
        file(folder / "brat" / f"{number}.ann", "".join(lines))
    return folder / "brat"


def pubtator(folder, documents):
    lines = []
    for number, (text, spans) in enumerate(documents):
        title, _, abstract = text.partition("\n")
        lines += [f"{number}|t|{title}", f"{number}|a|{abstract}"]
        for start, end, entity in spans:
            entity = "-1" if entity is None else entity
            lines.append(f"{number}\t{start}\t{end}\t{text[start:end]}\tThing\t{entity}")
        lines.append("")
    return file(folder / "corpus.txt", "\n".join(lines))


def bio(folder, documents):
    lines = []
    for text, spans in documents:
        lines.append("-DOCSTART- -X- -X- O\n\n")
        at = 0
        for sentence in text.split("\n"):
            for word in sentence.split(" "):
                tags = ("BI"[at > start] + "-X" for start, end, _ in spans if start <= at < end)
                lines.append(f"{word} NN B-NP {next(tags, 'O')}\n")
                at += len(word) + 1
            lines.append("\n")
    return file(folder / "corpus.conll", "".join(lines))


def doccano(folder, documents, count=units):
    rows = [
        {
            "id": at,
            "text": text,
            "label": [[count(text[:s]), count(text[:e]), "X"] for s, e, _ in own],
        }
        for at, (text, own) in enumerate(documents)
    ]
    return write_rows(folder / "admin.jsonl", rows)


def prodigy(folder, documents):
    def span(start, end, entity):
        return {"start": start, "end": end, "kb_id": "NIL" if entity is None else entity}

    rows = [
        {"text": text, "_input_hash": 1, "spans": [span(*each) for each in own], "answer": "accept"}
        for text, own in documents
    ]
    return write_rows(folder / "tasks.jsonl", rows)


def nif(folder, documents, base="https://example.org/product/"):
    lines = [
        "@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .",
        "@prefix its: <http://www.w3.org/2005/11/its/rdf#> .",
    ]
    for number, (text, spans) in enumerate(documents):
        lines.append(f"<urn:{number}> nif:isString {json.dumps(text, ensure_ascii=False)} .")
        for start, end, entity in spans:
            link = (
                f"; its:taIdentRef <{entity if ':' in entity else base + entity}>" if entity else ""
            )
            lines.append(
                f"<urn:{number}#{start}> nif:referenceContext <urn:{number}>; nif:beginIndex "
                f'{start}; nif:endIndex {end}; nif:anchorOf "{text[start:end]}" {link} .'
            )
    return file(folder / "gold.ttl", "\n".join(lines))


def native(folder, documents):
    threads = []
    for number, (text, spans) in enumerate(documents):
        mentions = [qb.Mention(start, end, TITLES[entity]) for start, end, entity in spans]
        post = qb.Post(id="p", kind="question", text=text, mentions=mentions, complete=True)
        threads.append(qb.Thread(id=str(number), posts=[post]))
    qb.write_dataset(qb.Dataset("own", threads, {}), folder / "own")
    return folder / "own"


def without_ids(documents):
    return [(text, [(start, end, "") for start, end, _ in spans]) for text, spans in documents]


def contents(dataset):
    posts = (post for thread in dataset.threads for post in thread.posts)
    return [
        (post.text, post.complete, [(m.span, m.entity, m.candidates) for m in post.mentions])
        for post in posts
    ]


@pytest.fixture
def shop(workspace, tmp_path):
    qb.import_entities(workspace, file(tmp_path / "products.csv", CATALOGUE))
    return workspace


def converted(path, workspace=None):
    written = qb.convert(path, path.parent / "out", kb=workspace and workspace.kb_path)
    return qb.read_dataset(written.path), written.notes


@pytest.mark.parametrize("write", [brat, pubtator, prodigy, bio, doccano, nif])
def test_convert_gives_what_our_own_format_gives(shop, tmp_path, write):
    documents = without_ids(DOCUMENTS) if write in (bio, doccano, nif) else DOCUMENTS
    own, _ = converted(native(tmp_path, documents), shop)
    theirs, _ = converted(write(tmp_path, documents), shop)
    assert contents(theirs) == contents(own)
    assert theirs.entities == own.entities


@pytest.mark.parametrize("write", [brat, pubtator, prodigy])
def test_import_stores_the_links_once_and_open_spans_come_up_in_review(shop, tmp_path, write):
    documents = [*DOCUMENTS, ("An Osprey Mini", [(3, 14, "")])]
    assert qb.import_dataset(shop, path := write(tmp_path, documents)).new["labels"] == 5
    assert qb.import_dataset(shop, path).new == {}
    assert {label[1:] for label in stored_labels(shop, "imported")} == {
        ("Heron", "linked", "Heron (P-1)"),
        ("Heron", "linked", "Heron (L-7)"),
        ("Zed", "nil", None),
        ("Blue Kite", "undecided", None),
        ("Osprey Mini", "undecided", None),
    }
    qb.prefill(shop, detector="none")
    [thread] = [each for each in stored_rows(shop) if each.title == "An Osprey Mini"]
    with opened(shop) as stores:
        [shown] = proposals_for(stores.resolver(thread), thread.posts[0].revision)
    assert (shown.start, shown.end, shown.entity) == (3, 14, "Osprey Mini")


def test_imported_spans_without_an_entity_are_exported_as_they_came(shop, tmp_path):
    qb.import_dataset(shop, doccano(tmp_path, DOCUMENTS[1:]))
    qb.export(shop, tmp_path / "out", labels="imported")
    dataset = qb.read_dataset(tmp_path / "out")
    assert labelled(dataset) == [("Heron", UNSET), ("Blue Kite", UNSET)]
    assert dataset.threads[0].posts[0].complete


def test_spans_alone_train_a_detector(tiny, kb_file, tmp_path):
    pairs = [(a, b) for a in ("rats", "code", "java", "linux") for b in "abcdefghij"]
    documents = [(f"{b} we like {a} a lot", [(10, 10 + len(a), "")]) for a, b in pairs]
    qb.convert(doccano(tmp_path, documents), tmp_path / "spans")
    qb.train(tmp_path / "spans", tmp_path / "model", preset="light", encoder=tiny["bert"], epochs=1)
    with qb.Linker(tmp_path / "model", kb=kb_file) as linker:
        assert [link.text for link in linker.link_text("c we like java a lot")] == ["java"]


@st.composite
def documents(draw):
    words = draw(st.lists(st.text("abé😀𝒳", min_size=1, max_size=4), min_size=2, max_size=8))
    text, spans = "T\nx", []
    for word in words:
        text += " "
        if not spans or draw(st.booleans()):
            spans.append((len(text), len(text + word), ""))
        text += word
    return [(text, spans)]


@pytest.mark.parametrize(
    "write", [brat, pubtator, bio, doccano, prodigy, lambda *given: brat(*given, units)]
)
@settings(max_examples=25)
@given(documents=documents())
def test_offsets_come_out_in_code_points(write, documents):
    [(text, spans)] = documents
    with tempfile.TemporaryDirectory() as folder:
        [thread] = read_format(write(Path(folder), documents))[0].threads
    assert thread.posts[0].text == text
    assert [mention.span for _, mention in thread.mentions()] == [span[:2] for span in spans]


@pytest.mark.parametrize("write", [pubtator, doccano, prodigy])
def test_accents_that_were_taken_apart_after_the_labelling(tmp_path, write):
    text = write(tmp_path, [("Un café à Oslo", [(3, 7, ""), (10, 14, "")])]).read_text()
    apart = unicodedata.normalize("NFD", text.replace("\\u00e9", "é").replace("\\u00e0", "à"))
    dataset, _ = converted(file(tmp_path / "apart.txt", apart))
    assert [words for words, _ in labelled(dataset)] == ["cafe\u0301", "Oslo"]


def test_doccano_spans_that_a_program_made_count_code_points(tmp_path):
    dataset, _ = converted(doccano(tmp_path, DOCUMENTS, len))
    assert [words for words, _ in labelled(dataset)] == ["Heron", "Zed", "Heron", "Blue Kite"]


@pytest.mark.parametrize(
    "row",
    [
        {"data": "In Oslo now", "label": [[2, 8, "LOC"]]},
        {"text": "In Oslo now", "labels": [[3, 7, "LOC"], [3, 7, "CITY"]]},
        {"text": "In Oslo now", "annotations": [{"label": 2, "start_offset": 3, "end_offset": 7}]},
        {
            "text": "In Oslo now",
            "entities": [{"start_offset": 3, "end_offset": 7}],
            "relations": [],
        },
    ],
)
def test_doccanos_layouts_and_a_text_that_nobody_labelled(tmp_path, row):
    dataset, _ = converted(write_rows(tmp_path / "all.jsonl", [{"text": "Bergen"}, row]))
    assert contents(dataset) == [
        ("Bergen", False, []),
        ("In Oslo now", True, [((3, 7), UNSET, [])]),
    ]


@pytest.mark.parametrize(
    ("text", "offsets"),
    [("Hi\r\nOslo", "4 8"), ("Hi\r\nOslo", "3 7"), ("\ufeffHi\nOslo", "4 8"), ("Hi\nOslo", "3 7")],
)
def test_brat_with_and_without_crlf_or_a_bom_counted(tmp_path, text, offsets):
    file(tmp_path / "a.TXT", text)
    lines = f"T1\tLOC {offsets}\tOslo\r\nN1\tReference T1 Wikipedia:22309\tOslo\r\n"
    dataset, _ = converted(file(tmp_path / "a.ANN", lines))
    assert contents(dataset) == [("Hi\nOslo", True, [((3, 7), "Oslo", [])])]
    assert dataset.entity("Oslo").page_id == 22309


def test_brat_counts_what_it_leaves_out_and_takes_splits_from_folders(tmp_path):
    lines = (
        "T1\tLOC 0 3;4 8\tNew York\nT2\tLOC 9 14;25 32\tNorth America\nT3\tGo 33 36\tran\n"
        "E1\tGo:T3 Who:T1\nA1\tSure T1\nN1\tReference T1 Wikidata:Q60\tNew York City\n"
    )
    for name, annotations in {"Train/a": lines, "valid/b": ""}.items():
        file(tmp_path / f"in/{name}.txt", "New\nYork North and South America ran")
        file(tmp_path / f"in/{name}.ann", annotations)
    dataset, notes = converted(tmp_path / "in")
    assert [(t.split, t.posts[0].complete) for t in dataset.threads] == [
        ("train", False),
        ("dev", False),
    ]
    assert labelled(dataset) == [("New\nYork", "New York City")]
    assert (dataset.entity("New York City").wikidata, list(notes.values())) == ("Q60", [1, 1, 1])


@pytest.mark.parametrize(
    "text",
    [
        "In\tO\nNew\tB-LOC\nYork\tI-LOC\nAda\tB-PER\n\n#\tO\nBo\tB-PER\n",
        "In O\nNew I-LOC\nYork I-LOC\nAda I-PER\n\n\n# O\nBo I-PER",
        "In O\nNew B-LOC\nYork E-LOC\nAda S-LOC\n\n# O\nBo U-PER\n",
        "# id = 1\n1\tIn\tO\tO\n2\tNew\tB-L\tO\n3\tYork\tI-L\tB-L\n4\tAda\tB-P\tO\n\n"
        "1\t#\tO\tO\n2\tBo\tB-P\tO\n",
    ],
    ids=["BIO", "IOB1", "BIOES", "numbered, with inner tags"],
)
def test_tag_schemes_and_columns(tmp_path, text):
    dataset, _ = converted(file(tmp_path / "a.txt", text))
    assert [thread.posts[0].text for thread in dataset.threads] == ["In New York Ada", "# Bo"]
    assert [words for words, _ in labelled(dataset)] == ["New York", "Ada", "Bo"]


def test_prodigys_tasks_about_one_text_are_joined(tmp_path):
    def task(start, end, **keys):
        span = {"start": start, "end": end}
        return {"text": "Ada met Bo and Cy", "spans": [span], "answer": "accept", **keys}

    rows = [
        task(0, 3, _view_id="choice", accept=["Q7259"]),
        task(8, 10, _view_id="choice", accept=["NIL_otherLink"]),
        task(15, 17, _view_id="choice", accept=["NIL_ambiguous"]),
        task(4, 7, _view_id="ner", answer="reject"),
    ]
    dataset, notes = converted(write_rows(tmp_path / "a.jsonl", rows))
    assert labelled(dataset) == [("Ada", "Q7259"), ("Bo", None), ("Cy", UNSET)]
    assert (dataset.threads[0].posts[0].complete, sum(notes.values())) == (False, 1)


def test_ids_are_found_in_the_catalogue_or_kept_and_counted(shop, tmp_path):
    ids = ["17", "Gene:17", "SHOP:P-1", "https://example.org/lamp", "P-1|L-7", f"{WIKI}/Oslo", "X"]
    spans = [(2 * at, 2 * at + 1, each) for at, each in enumerate(ids)]
    dataset, notes = converted(pubtator(tmp_path, [("a b c d e f g", spans)]), shop)
    entities = ["Osprey Mini", "Gene:17", "Heron (P-1)", "Heron (L-7)", UNSET, "Oslo", "X"]
    assert [entity for _, entity in labelled(dataset)] == entities
    assert notes["ids that no catalogue here has, kept as they are"] == 2


def test_ids_wait_for_a_catalogue_that_comes_later(shop, tmp_path):
    converted(pubtator(tmp_path, DOCUMENTS))
    shutil.move(tmp_path / "out", tmp_path / "bare")
    assert labelled(converted(tmp_path / "bare", shop)[0])[0] == ("Heron", "Heron (P-1)")


def test_nif_with_a_teams_own_addresses(shop, tmp_path):
    own = [(0, 1, "P-1"), (2, 3, "https://example.org/lamp"), (4, 5, "X")]
    unknown = "https://example.org/product/X"
    dataset, _ = converted(nif(tmp_path, [("a b c d", own)]), shop)
    assert [entity for _, entity in labelled(dataset)] == ["Heron (P-1)", "Heron (L-7)", unknown]
    assert converted(tmp_path / "gold.ttl")[0].entity(unknown).id == unknown
    qb.import_dataset(shop, nif(tmp_path, [("a b c d", [*own, (6, 7, f"{WIKI}/Oslo")])]))
    stored = {words: entity for _, words, _, entity in stored_labels(shop, "imported")}
    assert stored == {"a": "Heron (P-1)", "b": "Heron (L-7)", "c": None, "d": "Oslo"}


def test_a_wikidata_id_is_imported_as_its_page(crawled, tmp_path):
    with opened(crawled) as stores:
        stores.kb.query("UPDATE pages SET wikidata = 'Q3757' WHERE title = 'Java'")
    qb.import_dataset(crawled, prodigy(tmp_path, [("On Jawa", [(3, 7, "Q3757")])]))
    assert [label[3] for label in stored_labels(crawled, "imported")] == ["Java"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ann", "T1\tLOC 0 4\tOslo\n", "a.txt does not exist"),
        ("b.ann", "T1 LOC 0 4 Oslo\n", "b.ann, line 1: expected an id"),
        ("a.txt", "1|t|Oslo\n1 0 4 Oslo LOC 7\n", "a.txt, line 2: expected ID|t|TITLE"),
        ("a.txt", "1|t|Oslo\n2\t0\t4\tOslo\tLOC\t7\n", "mentions of 2 follow no text"),
        ("a.jsonl", '{"text": "Oslo", "_input_hash": 1, "answer": "yes"}', "the answer is 'yes'"),
        ("a.conll", "Oslo B-LOC\nis O\nbig\n", "a.conll, line 3: expected a token"),
        ("a.jsonl", '{"body": "Oslo", "label": [[0, 4, "X"]]}', "line 1: there is no text"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(cli, name, text, message):
    file("b.txt", "Oslo")
    result = cli("convert", file(name, text), "out")
    assert (result.code, message in result.err, Path("out").exists()) == (1, True, False)
