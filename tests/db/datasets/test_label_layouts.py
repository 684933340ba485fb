"""The layouts in which labelling tools and public corpora really give their spans."""

import csv
import json

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from db.datasets.formats.marking import Mark, code_point_spans
from db.datasets.formats.registry import read_format
from db.errors import BadInputError
from db.records import Entity


@pytest.fixture
def read(tmp_path):
    def posts(content, name="labels.txt", find=None):
        if not isinstance(content, str):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        (tmp_path / name).write_text(content)
        dataset, _ = read_format(tmp_path / name, find=find)
        return [post for thread in dataset.threads for post in thread.posts]

    return posts


def words(post):
    return [post.text[mention.start : mention.end] for mention in post.mentions]


@pytest.mark.parametrize(
    "content",
    [
        "To O\nOld B-LOC\nPort M-LOC\nTolby E-LOC\n# O\n",
        "To O\nOld LOC-B\nPort LOC-I\nTolby LOC-I\n# O\n",
        "To\tO\nOld\tLOC\nPort\tLOC\nTolby\tLOC\n#\tO\n\n" + "So\tO\n" * 3,
        "# text = O\n# made by me and I\n#\tO\n1\tTo\tO\t_\n2\tOld\tB-X\t_\n3\tPort\tI-X\t_\n"
        "4\tTolby\tI-X\t_\n5\t#\tO\t_\n",
        "Token\tLabel\nTo\tO\nOld\tB-X\nPort\tI-X\nTolby\tI-X\n#\tO\n",
    ],
)
def test_conlls_layouts(read, content):
    post, *_ = read(content)
    assert (post.text, words(post)) == ("To Old Port Tolby #", ["Old Port Tolby"])


def test_hipes_documents_links_and_spaces(read):
    first, second = read(
        "TOKEN\tNE\tNE-NESTED\tNEL\tMISC\n# hipe2022:document_id = a\n"
        "Orla\tB-pers\tO\tNIL\tNoSpaceAfter\n,\tO\tO\t_\t_\n# segment = 2\n"
        "Tolby\tB-loc\tB-x\tQ7\t_\n\nSo\tO\tO\t_\t_\n# hipe2022:document_id = b\nNo\tO\tO\t_\t_\n"
    )
    assert (first.text, second.text) == ("Orla, Tolby\nSo", "No")
    assert [mention.entity for mention in first.mentions] == [None, "Q7"]


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("東京 で Blue Kite を 買っ た 。", "東京でBlue Kiteを買った。"),
        ("他 看 N B A , 2 0 次", "他看NBA,20次"),
        ("ฉัน ไป ตลาด", "ฉันไปตลาด"),
        ("She wrote 青 禾 on it .", "She wrote 青禾 on it ."),
        ("나는 서울 에 간다", "나는 서울 에 간다"),
    ],
)
def test_tokens_are_joined_as_their_script_is_written(read, tokens, text):
    lines = tokens.split()
    assert read("".join(f"{token} O\n" for token in lines))[0].text == text
    assert read("-DOCSTART- (a)\n" + "\n".join(lines))[0].text == text


def test_label_studios_conll_has_a_task_in_each_block(read):
    blocks = "Orla -X- _ B-PER\n\nTam -X- _ B-PER\n"
    assert list(map(words, read(f"-DOCSTART- -X- O\n{blocks}"))) == [["Orla"], ["Tam"]]
    assert list(map(words, read(f"-DOCSTART- -X- -X- O\n{blocks}"))) == [["Orla", "Tam"]]


TEXT = "😀 Orla rows to Tolby"
ORLA = {"start": 2, "end": 6, "text": "Orla", "labels": ["PER"]}
TOLBY = {"start": 15.0, "end": "20", "text": "Tolby", "labels": ["LOC"]}


def annotation(*values, **fields):
    return {"result": [{"from_name": "ner", "value": value} for value in values], **fields}


def test_label_studios_json(read):
    annotations = [
        annotation(ORLA, TOLBY, {"choices": ["calm"]}, ground_truth=True),
        annotation(ORLA),
        annotation(was_cancelled=True),
    ]
    tasks = [
        {
            "data": {"source": "A much longer note about the source", "Body": TEXT},
            "annotations": annotations,
        },
        {"data": {"Body": "Tam"}, "annotations": [], "predictions": [annotation(ORLA)]},
        {"data": {"Body": "Nobody"}, "annotations": [annotation()]},
    ]
    posts = read(json.dumps(tasks, indent=1), "export.json")
    assert [(post.text, words(post), post.complete) for post in posts] == [
        (TEXT, ["Orla", "Tolby"], True),
        ("Tam", [], False),
        ("Nobody", [], True),
    ]


def test_label_studios_flat_exports(read, tmp_path):
    row = {"annotation_id": 4, "body": TEXT, "ner": [ORLA, TOLBY]}
    with (tmp_path / "made.csv").open("w") as stream:
        csv.writer(stream).writerows([row, (row | {"ner": json.dumps(row["ner"])}).values()])
    for content, name in (([row], "min.json"), ((tmp_path / "made.csv").read_text(), "a.csv")):
        assert list(map(words, read(content, name))) == [["Orla", "Tolby"]]


def test_an_export_of_qbuilds_own_project_is_pulled_and_not_converted(read):
    task = {"data": {"key": "k", "thread": "t", "text": TEXT}, "annotations": [annotation(ORLA)]}
    with pytest.raises(BadInputError, match="review pull --file"):
        read([task])


def test_doccano_counts_graphemes_throughout_a_project(read):
    posts = read(
        [
            {"text": "👨‍👩‍👧 met Orla", "label": [[6, 10, "X"]]},
            # By itself, this could count UTF-16 units.
            {"text": "👍🏿 ab cd ef", "label": [[5, 7, "X"]]},
            {"text": "वह दिल्ली में है", "label": [[3, 6, "X"]]},
        ]
    )
    assert list(map(words, posts)) == [["Orla"], ["cd"], ["दिल्ली"]]


@given(st.lists(st.sampled_from(["a", "e\u0301", "🇩🇰", "👋🏽", "क्षि", " "]), min_size=1), st.data())
def test_offsets_in_graphemes(pieces, data):
    clusters = regex.findall(r"\X", text := "".join(pieces))
    start = data.draw(st.integers(0, len(clusters) - 1))
    end = data.draw(st.integers(start + 1, len(clusters)))
    [span] = code_point_spans(text, [Mark(start, end)], "graphemes")
    assert text[slice(*span)] == "".join(clusters[start:end])


def test_prodigys_merged_decisions(read):
    answers = [(2, 6, "Accept"), (15, 20, "ignore"), (2, 6, "reject"), (7, 11, "reject")]
    spans = [{"start": start, "end": end, "answer": answer} for start, end, answer in answers]
    [post] = read([{"text": TEXT, "_input_hash": 1, "spans": spans}])
    assert (words(post), post.complete) == (["Orla"], False)


PUBTATOR = "1|t|Mice lack Trp \n1|a|a b c\n" + "".join(
    f"1\t{line}\n".replace(" / ", "\t")
    for line in (
        "0 / 4 / Mice / OrganismTaxon / 10090",
        "10 / 13 / Trp / Gene / 10090 ",
        "14 / 15 / a / Chemical / D1; D2;D1",
        "16 / 17 / b / Variant / p|SUB|V|600|E",
        "18 / 19 / c / Species / 10090,10090",
    )
)


def test_pubtators_ids(read):
    [post] = read(PUBTATOR)
    assert [m.entity for m in post.mentions] == [
        "10090",
        "Gene:10090",
        UNSET,
        "p|SUB|V|600|E",
        "10090",
    ]
    assert [candidate.entity for candidate in post.mentions[2].candidates] == ["D1", "D2"]


@pytest.mark.parametrize(
    "entry", [Entity("Trp", "", id="10090"), Entity("T", "", id="10090", type="gene")]
)
def test_a_catalogues_number_goes_to_its_own_type(read, entry):
    [post] = read(PUBTATOR, find=lambda key, _: entry if key == entry.id else None)
    assert [mention.entity for mention in post.mentions[:2]] == ["Species:10090", entry.title]
