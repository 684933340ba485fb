"""Files as databases, spreadsheets and other tools really write them."""

import gzip
import io
import json
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import openpyxl
import pytest

import quorael_builder as qb
from db.io.files import read_text
from quorael_builder.cli import main
from tests.support.namesakes import namesakes
from tests.support.threads import labelled, stored_rows, stored_threads, write_rows


def file(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def meant(name):
    return [found.entity for found in qb.lookup(qb.Workspace(), name).candidates if found.prior]


@pytest.mark.parametrize(
    "cell",
    [
        "Fuzz Box, Big Muff, Ram",
        "['Fuzz Box', 'Big Muff']",
        '[""Fuzz Box"", ""Big Muff""]',
        '{Ram,""Big Muff""}',
        'c(""Ram"", ""Big Muff"")',
        "Ram\nBig Muff",
    ],
)
def test_a_list_of_aliases_in_one_cell(cli, cell):
    cli("kb", "import", file("list.csv", f'title,aliases\nPedal,"{cell}"\n'))
    assert meant("Big Muff") == ["Pedal"]


def test_an_inverted_title_is_one_alias(cli):
    cli("kb", "import", file("list.csv", 'title,aliases\nAda Byron,"Byron, Ada"\n'))
    assert (meant("Byron, Ada"), meant("Ada")) == (["Ada Byron"], [])


def test_several_columns_give_aliases_and_a_mapping_must_find_its_column(cli):
    file("jobs.csv", "title,Other,Hidden\nBaker,Bread maker,Loafer\n")
    cli("kb", "import", "jobs.csv", "--column", "Other=aliases", "--column", "Hidden=aliases")
    assert meant("Bread maker") == meant("Loafer") == ["Baker"]
    assert "has no column Sku" in cli("kb", "import", "jobs.csv", "--column", "Sku=id").err


def test_nulls_and_wikidata_addresses(cli):
    rows = [
        {"title": "Oslo", "aliases": None, "anchors": None, "id": 7.0, "wikidata": "wd:Q585"},
        {"title": "Bergen", "wikidata": "https://www.wikidata.org/wiki/Q26793", "type": None},
    ]
    cli("kb", "import", write_rows(Path("list.jsonl"), rows))
    found = [qb.lookup(qb.Workspace(), name).entities[0] for name in ("Oslo", "Bergen")]
    assert [(entity.id, entity.wikidata) for entity in found] == [("7", "Q585"), (None, "Q26793")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,title\n1,Oslo\n2,\n", "the title is empty"),
        ("a.jsonl", '{"label": "Oslo"}\n', "--column KEY=title"),
        ("a.csv", "title,description\nOslo," + "x" * 2**21 + "\n", "cell"),
    ],
    ids=["empty title", "other key", "huge cell"],
)
def test_a_refusal_names_the_cause(cli, name, text, message):
    assert message in cli("kb", "import", file(name, text)).err


def test_a_workbook_gives_its_ids_as_it_shows_them(cli):
    book = openpyxl.Workbook()
    for row in (["id", "title"], [52, "Valve"], [3.5, "Hose"]):
        book.active.append(row)
    book.active["A2"].number_format, book.active["A3"].number_format = "00000", "0.00"
    book.active["XFD2"].number_format = "0"
    book.save("parts.xlsx")
    assert cli("kb", "import", "parts.xlsx", "--json").json["added"] == ["00052", "3.50"]


@pytest.mark.parametrize(
    ("written", "day"),
    [
        ("14 Mar 2021", "2021-03-14"),
        ("9-Jul-98", "1998-07-09"),
        ("11/23/97", "1997-11-23"),
        ("March 5, 2020 4:10 PM", "2020-03-05"),
    ],
)
def test_dates_and_scores_as_people_write_them(cli, written, day):
    file("posts.csv", f'thread,text,date,score\n1,Why?,"{written}","1,500"\n')
    assert cli("crawl", "posts.csv", "--min-score", 1500, "--json").json["threads"] == 1
    assert str(stored_rows(qb.Workspace())[0].posts[0].created_at.date()) == day


def test_every_row_is_stored_or_counted(cli):
    file("posts.csv", "thread,text\n1,\n1,First reply\n1,Second reply\n2,Why?\n")
    done = cli("crawl", "posts.csv", "--json").json
    stored = sum(bool(post.text) for t in stored_threads(qb.Workspace()) for post in t.posts)
    assert (stored, stored + sum(done["skipped"].values())) == (3, 4)


def test_closed_accounts_are_not_one_person(cli):
    authors = ["[deleted]", "[removed]", "[deleted]", "ada", "ada"]
    rows = [{"thread": n, "title": f"Why {n}?", "author": who} for n, who in enumerate(authors)]
    cli("crawl", write_rows(Path("posts.jsonl"), rows))
    known = [thread.posts[0].author for thread in stored_threads(qb.Workspace())]
    assert [author and author.asked for author in known] == [None] * 3 + [["Why 4?"], ["Why 3?"]]


def test_half_an_emoji_costs_one_character(cli):
    file("posts.jsonl", '{"thread": 1, "text": "So \\ud83e"}\n{"thread": 2, "text": "Why?"}\n')
    cli("crawl", "posts.jsonl")
    assert [t.posts[0].text for t in stored_threads(qb.Workspace())] == ["So \ufffd", "Why?"]


def test_a_nif_mention_with_two_references_takes_dbpedias(cli):
    file(
        "a.ttl",
        """@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
        @prefix its: <http://www.w3.org/2005/11/its/rdf#> .
        <urn:d#char=0,7> a nif:Context ; nif:isString "Oslo is" .
        <urn:d#char=0,4> nif:referenceContext <urn:d#char=0,7> ; nif:anchorOf "Oslo" ;
            nif:beginIndex 0 ; nif:endIndex 4 ;
            its:taIdentRef <http://aksw.org/a/1>, <http://dbpedia.org/resource/Oslo> .
        """,
    )
    cli("convert", "a.ttl", "out")
    assert labelled(qb.read_dataset("out")) == [("Oslo", "Oslo")]


def test_a_packed_document_past_the_limit_is_refused_without_being_held(tmp_path):
    (path := tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2**26))
    tracemalloc.start()
    with pytest.raises(qb.QbuildError, match=r"a\.json\.gz is larger than the limit"):
        read_text(path, 2**25)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24


def test_json_is_utf_8_on_any_console(cli, monkeypatch):
    cli("kb", "import", write_rows(Path("list.jsonl"), [{"title": "Łódź"}]))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console := io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit):
        main(["kb", "lookup", "lodz", "--json"])
    assert json.loads(console.getvalue())["entities"][0]["title"] == "Łódź"


def test_a_write_that_fails_is_explained_and_leaves_the_earlier_output(cli):
    qb.write_dataset(namesakes("users", 60), "data")
    command = ["link", "data", "--model", "prior", "--out", "links.jsonl"]
    cli(*command)
    before = Path("links.jsonl").read_bytes()
    result = subprocess.run(
        [sys.executable, "-B", "-m", "quorael_builder", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "ulimit -f" in result.stderr and Path("links.jsonl").read_bytes() == before


def test_lines_with_one_title_are_joined_unless_they_contradict(cli):
    header = "title,description,aliases\nKite,A toy.,Flyer\n"
    cli("kb", "import", file("same.csv", header + "Kite,,Drachen\n"))
    assert meant("Flyer") == meant("Drachen") == ["Kite"]
    refusal = cli("kb", "import", file("other.csv", header + "Kite,A bird.,Milvus\n")).err
    assert "'Kite' comes again with another description" in refusal and meant("Milvus") == []
