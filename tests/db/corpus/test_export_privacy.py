"""What an export says about authors, catalogues and the models that drafted it."""

import csv

from sqlalchemy import text

import quorael_builder as qb
from quorael_builder.workspace import opened
from tests.support.reviews import review_in_place
from tests.support.threads import write_rows

DEMANDING = ["CC BY-SA 4.0", "cc-by-4.0", "https://creativecommons.org/licenses/by/3.0/", "GFDL"]
OTHERS = [None, "CC0", "Owned by us, limited use", "All rights reserved"]


def test_authors_are_named_only_where_the_licence_demands_it(workspace, tmp_path):
    rows = [
        {"thread": at, "text": "My Auger", "author": f"writer{at}", "license": licence}
        for at, licence in enumerate(DEMANDING + OTHERS)
    ]
    qb.crawl(workspace, write_rows(tmp_path / "desk.jsonl", rows))
    qb.import_entities(workspace, write_rows(tmp_path / "tools.jsonl", [{"title": "Auger"}]))
    qb.prefill(workspace, detector="dictionary")
    for real_ids, named in ((True, 8), (False, 4)):
        qb.export(workspace, tmp_path / "out", labels="prefill", real_ids=real_ids)
        credits = csv.DictReader(
            (tmp_path / "out/attribution.csv").read_text("utf-8-sig").split("\n")
        )
        assert [row["author"] for row in credits] == [f"writer{at}" for at in range(named)]


def test_a_catalogues_further_columns_leave_only_on_request(workspace, tmp_path):
    (tools := tmp_path / "tools.csv").write_text("id,title,margin\n1,Auger,38%\n")
    qb.import_entities(workspace, tools)
    qb.crawl(workspace, write_rows(tmp_path / "desk.jsonl", [{"thread": 1, "text": "My Auger"}]))
    qb.prefill(workspace, detector="dictionary")
    for asked, expected in ((True, {"margin": "38%"}), (False, {})):
        qb.export(workspace, tmp_path / "out", labels="prefill", extra_columns=asked)
        assert qb.read_dataset(tmp_path / "out").entity("Auger").extra == expected
    for asked, expected in ((True, {"margin": "38%"}), (False, {})):
        qb.convert(tmp_path / "out", tmp_path / "filled", kb=workspace.kb_path, extra_columns=asked)
        assert qb.read_dataset(tmp_path / "filled").entity("Auger").extra == expected


def draft_with(workspace, method):
    with opened(workspace) as stores, stores.corpus.writing() as session:
        change = text("UPDATE labels SET method = :method WHERE source = 'prefill'")
        session.execute(change, {"method": method})


def drafts(workspace, folder, labels):
    qb.export(workspace, folder, labels=labels)
    return sorted((t.prelinked or "", t.drafted_by or []) for t in qb.read_dataset(folder).threads)


def test_an_export_names_the_models_whose_pre_links_were_shown(crawled, tmp_path):
    qb.prefill(crawled, detector="dictionary")
    draft_with(crawled, "pretrained 77b1")
    review_in_place(crawled, "one", limit=1)
    draft_with(crawled, "model 3fa9")
    review_in_place(crawled, "one", limit=1)
    review_in_place(crawled, "one", blind=1.0)
    draft_with(crawled, "model later")
    expected = [("", []), ("model", ["3fa9"]), ("pretrained", ["77b1"])]
    assert drafts(crawled, tmp_path / "out", "review") == expected
    qb.import_dataset(other := qb.Workspace(tmp_path / "other"), tmp_path / "out")
    assert drafts(other, tmp_path / "again", "imported") == expected
    assert all("later" in models for _, models in drafts(crawled, tmp_path / "out", "prefill"))
