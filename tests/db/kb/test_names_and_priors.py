"""What a catalogue's names are found under, and how namesakes share their prior."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config

import quorael_builder as qb
from db.errors import BadInputError
from db.io.spreadsheets import amount, decimal_mark
from db.kb.references import EntityReference, EntityResolver
from db.kb.store import KnowledgeBase
from db.kb.writing import transaction
from db.migrations.engine import MIGRATIONS
from db.text.languages import lemma_key


@pytest.fixture
def listed(workspace, tmp_path):
    def add(text, name="list.csv", **options):
        (tmp_path / name).write_text(text)
        return qb.import_entities(workspace, tmp_path / name, **options)

    return add


def priors(workspace, name):
    return {c.entity: round(c.prior, 2) for c in qb.lookup(workspace, name).candidates if c.prior}


def links(workspace, text):
    with qb.Linker("prior", workspace=workspace, detector="dictionary") as linker:
        return [(text[link.start : link.end], link.entity) for link in linker.link_text(text)]


def speaking(workspace, language):
    workspace.path.mkdir(exist_ok=True)
    (workspace.path / "qbuild.toml").write_text(f'language = "{language}"')
    return qb.Workspace(workspace.path)


@pytest.mark.parametrize(
    ("heading", "columns"),
    [("Sales", {}), ("population", {}), ("popularity", {}), ("Sold", {"Sold": "popularity"})],
)
def test_popularity_is_the_prior_among_namesakes(workspace, listed, heading, columns):
    listed(f'id,title,{heading}\na,Heron,"1,000"\nb,Heron,3k\nc,Osprey,0\n', columns=columns)
    assert priors(workspace, "heron") == {"Heron (b)": 0.75, "Heron (a)": 0.25}
    assert priors(workspace, "Osprey") == {"Osprey": 1}
    assert qb.lookup(workspace, "Heron").entities[0].extra == {heading: "3k"}


def test_an_entry_without_a_popularity_is_not_the_least_popular(workspace, listed, caplog):
    rows = (
        "a,Heron,pump,10\nb,Heron,pump,unknown\nc,Osprey,pump,50\nd,Osprey,brand,\ne,Kite,pump,90"
    )
    listed(f"id,title,type,sales\n{rows}\n")
    assert "line 3: the popularity 'unknown' is no number" in caplog.text
    assert priors(workspace, "Heron") == {"Heron (b)": 0.83, "Heron (a)": 0.17}
    assert priors(workspace, "Osprey") == {"Osprey (d)": 0.75, "Osprey (c)": 0.25}


def test_a_popularity_can_change_or_be_left_unread(workspace, listed):
    listed("id,title,sales\na,Heron,1\nb,Heron,9\n")
    assert listed("id,title,sales\na,Heron,81\n").changed == ["a"]
    assert priors(workspace, "Heron") == {"Heron (a)": 0.9, "Heron (b)": 0.1}
    listed("id,title,sales\na,Heron,81\nb,Heron,9\n", columns={"sales": "extra"})
    assert priors(workspace, "Heron") == {"Heron (a)": 0.5, "Heron (b)": 0.5}


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.345", "8.5", "1e-05"], [12.345, 8.5, 0.00001]),
        (["12.345", "800", "1.200.000"], [12345, 800, 1200000]),
        (["1.200,50 €", "0,125"], [1200.5, 0.125]),
        (["$1,200", "1 500", "2.5M", "-3", "high"], [1200, 1500, 2500000, None, None]),
    ],
)
def test_a_column_shows_its_decimal_mark(cells, numbers):
    assert [amount(cell, decimal_mark(cells)) for cell in cells] == numbers


def test_a_language_that_is_set_after_the_import_counts(workspace, listed):
    listed("id,title\n1,Pompe solaire\n2,Bassin\n")
    french = speaking(workspace, "fr")
    assert priors(french, "pompes solaires") == {"Pompe solaire": 1}
    assert qb.kb_info(french)["language"] == "fr"


def test_own_names_over_a_wiki_follow_the_language_and_the_wiki_keeps_its_own(crawled, listed):
    listed("id,title\n1,Roter Ahorn\n")
    german = speaking(crawled, "de")
    assert priors(german, "roten Ahorn") == {"Roter Ahorn": 1}
    assert qb.kb_info(german)["language"] == "en"
    assert priors(german, "Linux") == {"Linux": 1}


@pytest.mark.parametrize(
    ("language", "name", "spellings"),
    [
        ("fr", "École privée", ["écoles privées", "ecoles privees", "ECOLES PRIVEES"]),
        ("el", "Αθήνα", ["Αθήνας", "ΑΘΗΝΑΣ", "αθηνας"]),
        ("ar", "أسد", ["الأسد", "الاسد", "بالاسد"]),
    ],
)
def test_base_forms_need_neither_case_nor_accents(language, name, spellings):
    assert {lemma_key(spelling, language) for spelling in spellings} == {lemma_key(name, language)}


def test_arabic_without_hamza_or_dots(workspace, listed):
    listed("title\nإبراهيم أحمد\nمكتبة الإسكندرية\n")
    assert priors(workspace, "ابراهيم احمد") == {"إبراهيم أحمد": 1}
    assert links(workspace, "زرت مكتبه الاسكندريه امس") == [
        ("مكتبه الاسكندريه", "مكتبة الإسكندرية")
    ]


def test_rare_characters_do_not_move_later_words(workspace, listed):
    listed("title\n北京大学\n")
    assert links(workspace, "𠀋先生和𡈽先生在北京大学教书") == [("北京大学", "北京大学")]


def test_keys_of_version_4_are_migrated(tmp_path):
    name, old_key = "أمل إدريس", "ا\u0654مل ا\u0655دريس"
    config = Config()
    config.set_main_option("path_separator", "newline")
    config.set_main_option("script_location", str(MIGRATIONS))
    config.set_main_option("version_locations", str(MIGRATIONS / "kb"))
    with transaction(path := tmp_path / "kb.db") as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "kb_0004")
    with closing(sqlite3.connect(path)) as old, old:
        old.execute("INSERT INTO pages VALUES (1, ?, '', NULL, NULL, 0)", (name,))
        for key, spelling, weight in ((old_key, name, 3), ("امل ادريس", "امل ادريس", 1)):
            old.execute("INSERT INTO senses VALUES (?, ?, ?, 0, ?)", (key, spelling, name, weight))
            old.execute(
                "INSERT INTO names VALUES (?, ?, ?, ?)", (len(key), key, key[::-1], weight / 10)
            )
    with KnowledgeBase(path) as kb:
        senses = kb.senses(["امل ادريس", old_key])
        assert {key: sorted(s.weight for s in senses[key]) for key in senses} == {
            "امل ادريس": [1, 3]
        }
        assert kb.link_probabilities(["امل ادريس", old_key]) == {"امل ادريس": 0.3}
        assert [match.title for match in kb.search("title", ["ادريس"], 5)] == [name]


@pytest.mark.parametrize("key", ["P-1,", ",Heron"])
def test_many_rows_of_one_entity_keep_every_name_once(workspace, listed, key):
    rows = "".join(f"{key},Model {number % 700}\n" for number in range(1200))
    listed(f"id,title,alias\n{key.rstrip(',')}{',Heron' * key.endswith(',')},First\n{rows}")
    assert qb.kb_info(workspace)["names"] == 702
    assert priors(workspace, "Model 699") == priors(workspace, "First") == {"Heron": 1}


def test_a_thesaurus_lists_plurals(workspace, listed):
    listed("title\nSalt marshes\nTidal estuaries\nOtters\nAdams\nPeat bog\n")
    text = "A salt marsh, a tidal estuary and two peat bogs, said Adam."
    assert [entity for _, entity in links(workspace, text)] == [
        "Salt marshes",
        "Tidal estuaries",
        "Peat bog",
    ]
    assert priors(workspace, "otter") == {"Otters": 1}
    assert priors(workspace, "PEAT BOGS") == {"Peat bog": 1}
    assert priors(workspace, "Adam") == {}


def test_capitals_cost_no_link_and_accents_tell_entities_apart(workspace, listed):
    listed("title\nWindow\nWindows\nPapa\nPapá\nVitamin A\nHeron\n")
    for name, entity in {"windows": "Windows", "papá": "Papá", "PAPÁ": "Papá"}.items():
        assert qb.lookup(workspace, name).candidates[0].entity == entity
    assert links(workspace, "my heron needs vitamin a") == [
        ("heron", "Heron"),
        ("vitamin a", "Vitamin A"),
    ]
    assert links(workspace, "I saw a heron.") == []


def test_a_label_follows_a_listed_name_that_holds_its_id(workspace, listed):
    listed("id,title\n7,Tolby (7)\n")
    label = EntityReference("Tolby (7)", entity_id="7", catalogue="an earlier build")
    with KnowledgeBase(workspace.kb_path) as kb:
        assert EntityResolver(kb, lambda: [label]).title(label) == "Tolby (7)"


RDF = """<!DOCTYPE r [<!ENTITY a "{}"><!ENTITY b "{}"><!ENTITY c "{}">]>
<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
       xmlns="http://www.w3.org/2004/02/skos/core#">
<Concept r:about="urn:1"><prefLabel>Heron</prefLabel>{}</Concept></r:RDF>"""


def test_a_note_may_be_a_resource_in_another_language(workspace, listed):
    note = '<scopeNote r:parseType="Resource"><r:value xml:lang="fr">&c;.</r:value></scopeNote>'
    listed(RDF.format("Une", "&a; pompe", "&b; solaire", note), "terms.rdf")
    assert qb.lookup(workspace, "Heron").entities[0].description == "Une pompe solaire."


@pytest.mark.parametrize(
    ("piece", "use"),
    [("x", "<note>&c;</note>"), ("x", '<related r:resource="&c;"/>'), ("<note/>", "&c;")],
)
def test_xml_entities_may_not_blow_a_file_up(listed, piece, use):
    with pytest.raises(BadInputError, match="its XML entities make it"):
        listed(RDF.format(piece * 50, "&a;" * 50, "&b;" * 50, use), "terms.rdf")
