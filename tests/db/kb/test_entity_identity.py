"""A label keeps its entity, whatever becomes of the knowledge base."""

import gzip
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import quorael_builder as qb
from db.kb.own_entities import add_entity
from db.kb.store import KnowledgeBase
from tests.support import wikis
from tests.support.reviews import review_in_place
from tests.support.shared import ROOT
from tests.support.threads import write_rows

TOOLS = {1: "Auger", 2: "Bevel", 3: "Chisel", 4: "Dibber"}
ROOMS = {1: "Attic", 2: "Cellar", 3: "Auger"}
TOWNS = ["Ambleby", "Brindle", "Corvale"]


def import_list(workspace, entries, name="list", **options):
    workspace.path.mkdir(exist_ok=True)
    rows = [{"id": key, "title": title} for key, title in entries.items()]
    file = write_rows(workspace.path / f"{name}.jsonl", rows)
    return qb.import_entities(workspace, file, **options)


def build(workspace, wiki, titles, items=()):
    """The pages are numbered from 1, and `items` are their Wikidata ids."""
    pages = {title: f"'''{title}''' is a town." for title in titles}
    header = wikis.HEADER.replace("testwiki", wiki)
    dump = wikis.write_dump(workspace.path / "wiki.xml", pages, header=header)
    rows = ",".join(f"({at},'wikibase_item','{item}',NULL)" for at, item in enumerate(items, 1))
    (props := workspace.path / "props.sql.gz").write_bytes(gzip.compress(rows.encode()))
    return qb.build_kb(workspace, dump, page_props=props if items else None)


def review(workspace, names):
    rows = [{"thread": 1, "text": f"I saw {', then '.join(names)} today."}]
    qb.crawl(workspace, write_rows(workspace.path / "forum.jsonl", rows))
    qb.prefill(workspace, detector="dictionary")
    review_in_place(workspace, "r")


def labels(workspace, source="review"):
    qb.export(workspace, workspace.path / "out", labels=source)
    threads = qb.read_dataset(workspace.path / "out").threads
    return [mention.entity for thread in threads for _, mention in thread.mentions()]


@pytest.fixture
def towns(workspace):
    build(workspace, "simplewiki", TOWNS)
    review(workspace, TOWNS)
    return workspace


@pytest.fixture
def tools(workspace):
    import_list(workspace, TOOLS, "tools")
    review(workspace, ["Auger", "Bevel", "Chisel"])
    return workspace


@pytest.mark.parametrize("how", ["rebuilt", "deleted", "shared"])
def test_page_ids_stay_with_their_wiki(towns, tmp_path, how):
    builder = towns
    if how == "deleted":
        towns.kb_path.unlink()
    elif how == "shared":
        (tmp_path / "qbuild.toml").write_text('kb = "workspace/kb.db"')
        builder = qb.Workspace(tmp_path)
    build(builder, "enwiki", TOWNS[::-1])
    assert labels(towns) == labels(towns, "prefill") == TOWNS
    build(builder, "simplewiki", ["Ambleby Quay", *TOWNS[1:]])
    assert labels(towns) == labels(towns, "prefill") == ["Ambleby Quay", *TOWNS[1:]]


def test_wikidata_leads_into_another_wiki_and_past_a_namesake(workspace):
    build(workspace, "simplewiki", TOWNS, ["Q1", "Q2"])
    review(workspace, TOWNS)
    changes = build(workspace, "dewiki", ["Brindle", "Ambelbach", "Corvale"], ["Q9", "Q1", "Q3"])
    assert labels(workspace) == ["Ambelbach", "Brindle (Q2)", "Corvale"]
    assert (changes.deleted_pages, changes.matched_by_title) == (["Brindle"], ["Corvale"])


@pytest.mark.parametrize(
    ("titles", "expected"),
    [(TOWNS[1:] + TOWNS[:1], TOWNS), (["Quay", *TOWNS[1:]], ["Quay", *TOWNS[1:]])],
)
def test_ids_of_an_unnamed_wiki_count_only_where_most_fit(towns, titles, expected):
    towns.kb_path.unlink()
    with closing(sqlite3.connect(towns.path / "corpus.db")) as corpus, corpus:
        corpus.execute("UPDATE labels SET wiki = NULL")
    build(towns, "somewiki", titles)
    assert labels(towns) == expected


def test_a_second_catalogue_is_refused_until_it_is_named(tools):
    with pytest.raises(qb.QbuildError, match=r"1 is 'Attic', and was 'Auger'.*--catalogue tools"):
        import_list(tools, ROOMS, "tools", replace=True)
    added = import_list(tools, ROOMS | {9: "Loft"}, catalogue="rooms").added
    assert added == ["rooms:1", "rooms:2", "rooms:3", "9"]
    assert labels(tools) == ["Auger (1)", "Bevel", "Chisel"]
    changes = import_list(tools, {1: "Attic", 2: "Cellar", 4: "Porch"}, "later", replace=True)
    assert (changes.added, changes.removed) == (["rooms:4"], ["9", "rooms:3"])
    assert labels(tools) == ["Auger", "Bevel", "Chisel"]


def test_a_list_that_matches_nothing_replaces_the_only_catalogue_but_never_several(tools):
    assert len(import_list(tools, {7: "Gimlet"}, "newer", replace=True).removed) == len(TOOLS)
    import_list(tools, {8: "Loft"}, "rooms")
    with pytest.raises(qb.QbuildError, match="none of the catalogues newer, rooms"):
        import_list(tools, {9: "Porch"}, "third", replace=True)
    changes = import_list(tools, {9: "Porch"}, "third", catalogue="rooms", replace=True)
    assert (changes.added, changes.removed) == (["9"], ["8"])


def test_a_part_of_a_catalogue_removes_nothing_and_may_rename(tools):
    changes = import_list(tools, {1: "Gimlet", 2: "Bevel", 3: "Chisel"}, "fixes")
    assert (changes.changed, changes.removed) == (["1"], [])
    import_list(tools, {2: "Mitre"}, catalogue="tools")
    assert labels(tools) == ["Gimlet", "Mitre", "Chisel"]
    assert qb.lookup(tools, "Dibber").entities[0].id == "4"


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (TOOLS, ["Auger", "Bevel", "Chisel"]),
        (TOOLS | {1: "Gimlet"}, ["Gimlet", "Bevel", "Chisel"]),
        (ROOMS, ["Auger (1)", "Bevel", "Chisel"]),
    ],
)
def test_a_base_that_is_built_anew_is_known_by_its_contents(tools, entries, expected):
    tools.kb_path.unlink()
    import_list(tools, entries, "tools")
    assert labels(tools) == expected


def test_a_new_pre_link_does_not_keep_the_ids_of_the_old(workspace):
    import_list(workspace, TOOLS)
    qb.crawl(workspace, write_rows(workspace.path / "f.jsonl", [{"thread": 1, "text": "My Auger"}]))
    qb.prefill(workspace, detector="dictionary")
    import_list(workspace, TOOLS | {1: "Bevel", 2: "Auger"})
    qb.prefill(workspace, detector="dictionary")
    assert labels(workspace, "prefill") == ["Auger"]


def test_a_title_outranks_every_spelling_of_anothers_alias(workspace, tmp_path):
    rows = [{"title": "Axle", "aliases": ["tie rod", "Tie rod", "tie-rod"]}, {"title": "Tie Rod"}]
    qb.import_entities(workspace, write_rows(tmp_path / "parts.jsonl", rows))
    for name in ("Tie Rod", "tie rod", "TIE ROD"):
        assert [c.entity for c in qb.lookup(workspace, name).candidates] == ["Tie Rod", "Axle"]


def test_a_released_workspace_gets_its_sources_and_weights(tmp_path):
    with tarfile.open(ROOT / "tests" / "releases" / "7a8e28c.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    workspace = qb.Workspace(tmp_path / "workspace")
    with closing(sqlite3.connect(workspace.kb_path)) as kb, kb:
        kb.execute("INSERT INTO senses VALUES ('zorblat', 'Zorblat', 'Osprey Plus', 1, 0.5)")
        kb.execute("INSERT INTO senses VALUES ('tuxtm os', 'Tux™ OS', 'Linux', 0, 3)")
    with closing(sqlite3.connect(workspace.path / "corpus.db")) as corpus, corpus:
        corpus.execute("INSERT INTO state VALUES ('llm cut', '-1'), ('llm whole', '2')")
        corpus.execute("UPDATE posts SET url = 'https://desk/q/1' WHERE thread_id = 'desk/1'")
    assert qb.lookup(workspace, "Zorblat").candidates[0].entity == "Zorblat"
    assert qb.lookup(workspace, "tux os").candidates[0].links == 3
    before = labels(workspace)
    import_list(workspace, {"K-2": "Osprey Max"}, catalogue="products")
    build(workspace, "enwiki", [f"Page {number}" for number in range(40)])
    assert "Osprey Plus" in before
    assert labels(workspace) == [title and title.replace("Plus", "Max") for title in before]
    with closing(sqlite3.connect(workspace.path / "corpus.db")) as corpus:
        replies = corpus.execute("SELECT key FROM state WHERE key LIKE 'llm %'").fetchall()
        invented = corpus.execute("SELECT url FROM posts WHERE url LIKE '%//desk/%'").fetchall()
    assert (replies, invented) == ([("llm whole",)], [])


def test_one_entity_is_added_while_the_base_is_open(workspace, kb_file):
    workspace.path.mkdir()
    shutil.copy(kb_file, workspace.kb_path)
    with KnowledgeBase(workspace.kb_path) as kb:
        links = kb.entities(["Linux"])["Linux"].links
        add_entity(kb.path, "Plumb line", "A weight on a string.", ["Plummet"])
        add_entity(kb.path, "Linux", "", ["Tuxos"])
        assert [match.title for match in kb.search("aliases", ["plummet"], 5)] == ["Plumb line"]
        assert kb.search("aliases", ["tuxos"], 5) == [("Linux", links, 1)]


def test_a_base_that_cannot_be_replaced_is_overwritten_in_place(towns, monkeypatch):
    replace = Path.replace

    def as_on_windows(source, target):
        if target == towns.kb_path:
            raise PermissionError(13, "The file is in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with KnowledgeBase(towns.kb_path) as kb:
        build(towns, "simplewiki", ["Dunmere"])
        assert list(kb.entities(["Ambleby", "Dunmere"])) == ["Dunmere"]
