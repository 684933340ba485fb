"""A team's own entities keep their ids, from the import to the server."""

import json
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import httpx
import pytest
import spacy

import quorael_builder as qb
from tests.support.reviews import review_in_place
from tests.support.screens import OwnScreen, log_in
from tests.support.studio import page as link_to
from tests.support.threads import labelled, write_rows

HEADER = "id,title,type,description,url,aliases,Launched\n"
PUMP = "P-1,Heron,pump,A water pump for ponds.,https://example.org/p1,,2019\n"
LAMP = "L-7,Heron,lamp,A desk lamp with a bulb.,https://example.org/l7,,2021\n"
KETTLE = "K-2,Osprey,kettle,An electric kettle.,,Osprey Mini,\n"
QUESTIONS = ["My Heron leaks water into the pond.", "The bulb of my Heron is dim on the desk."]


def import_lines(workspace, *lines, name="catalogue.csv", **options):
    workspace.path.mkdir(exist_ok=True)
    (file := workspace.path / name).write_text(HEADER + "".join(lines))
    return qb.import_entities(workspace, file, **options)


def exported(workspace):
    qb.export(workspace, workspace.path / "out", extra_columns=True)
    return qb.read_dataset(workspace.path / "out")


def ask(workspace, *texts):
    rows = [{"thread": at, "text": text} for at, text in enumerate(texts)]
    qb.crawl(workspace, write_rows(workspace.path / "forum.jsonl", rows))
    qb.prefill(workspace, detector="dictionary")


def test_namesakes_go_through_review_and_training_to_the_server(
    workspace, label_studio, page, tmp_path
):
    assert import_lines(workspace, PUMP, LAMP, KETTLE).added == ["P-1", "L-7", "K-2"]
    things = "garden tank hose fountain basin stream well barrel".split()
    rooms = "office bedroom study shelf studio library attic hall".split()
    pairs = zip(things, rooms, strict=True)
    templates = "No water: Heron, {0} {0} pond.", "{1}: Heron, dim {1} light bulb."
    ask(workspace, *(each.format(*pair) for pair in pairs for each in templates))
    pushed = qb.push(workspace)
    log_in(page, label_studio)
    (screen := OwnScreen(page, label_studio, pushed)).start()
    screen.click("Heron")
    assert "P-1 · pump · Launched: 2019" in page.locator(".qb-options").inner_text()
    link = page.locator(".qb-options li", has_text="Heron (P-1)").locator("a")
    assert link.get_attribute("href") == "https://example.org/p1"
    screen.choose("Heron (P-1)" if "pond" in page.inner_text(".qb-text") else "Heron (L-7)")
    screen.submit()
    for task in label_studio.lead.tasks(pushed):
        if not task["annotations"]:
            own = "P-1" if "pond" in task["data"]["text"] else "L-7"
            label_studio.lead.submit(task, {"Heron": link_to(f"Heron ({own})")})
    qb.pull(workspace)
    dataset = exported(workspace)
    assert (
        sorted(m.entity_id for t in dataset.threads for _, m in t.mentions())
        == ["L-7"] * 8 + ["P-1"] * 8
    )
    assert dataset.entity("Heron (L-7)").extra == {"Launched": "2021"}

    qb.train(workspace.path / "out", tmp_path / "model", preset="light", workspace=workspace)
    by_type = qb.evaluate(
        workspace.path / "out", tmp_path / "model", split="all", all_threads=True
    ).by_type
    assert {name: each.mentions for name, each in by_type.items()} == {"lamp": 8, "pump": 8}
    with qb.link_server(
        tmp_path / "model", workspace=workspace, detector="dictionary", port=0, token=False
    ) as server:
        links = httpx.post(f"{server.url}/link", json={"texts": QUESTIONS}, timeout=60).json()[
            "links"
        ]
    assert [(e["entity_id"], e["candidates"][0]["type"]) for e in links] == [
        ("P-1", "pump"),
        ("L-7", "lamp"),
    ]


@pytest.fixture
def reviewed(workspace):
    import_lines(workspace, PUMP, KETTLE)
    ask(workspace, "My Heron leaks, and so does my Osprey.")
    review_in_place(workspace, "r")
    return workspace


def test_labels_follow_their_ids_through_renames_swaps_and_removals(reviewed):
    changes = import_lines(reviewed, PUMP, LAMP, KETTLE, name="v2.csv")
    assert (changes.added, changes.changed, changes.removed) == (["L-7"], [], [])
    assert labelled(exported(reviewed)) == [("Heron", "Heron (P-1)"), ("Osprey", "Osprey")]

    swapped = PUMP.replace("Heron", "Osprey"), KETTLE.replace("Osprey,", "Heron,")
    changes = import_lines(reviewed, *swapped, name="v3.csv", replace=True)
    assert (changes.added, changes.changed, changes.removed) == ([], ["P-1", "K-2"], ["L-7"])
    assert labelled(exported(reviewed)) == [("Heron", "Osprey"), ("Osprey", "Heron")]
    assert [each.id for each in qb.lookup(reviewed, "Heron").entities] == ["K-2"]

    changes = import_lines(reviewed, swapped[0], "N-9,Heron,fan,A fan.,,,\n", replace=True)
    assert (changes.removed, changes.deleted_pages) == (["K-2"], ["Osprey"])
    mentions = exported(reviewed).threads[0].posts[0].mentions
    assert [each.entity_id for each in mentions] == ["P-1", "K-2"]


def test_another_list_removes_nothing_unless_asked_and_an_id_is_used_once(reviewed, kb_file):
    assert import_lines(reviewed, LAMP).removed == []
    assert import_lines(reviewed, PUMP, replace=False).removed == []
    with pytest.raises(qb.QbuildError, match=r"line 3: 'P-1' comes again with another description"):
        import_lines(reviewed, PUMP, LAMP.replace("L-7", "P-1"))
    assert import_lines(reviewed, PUMP, "J-1,Java,mug,A mug.,,,\n", replace=True).removed == [
        "K-2",
        "L-7",
    ]
    qb.build_kb(reviewed, kb_file.with_name("wiki.xml"))
    found = {each.title: each.id for each in qb.lookup(reviewed, "Java").entities}
    assert (found["Java"], found["Java (J-1)"]) == (None, "J-1")
    assert [m.entity_id for _, m in exported(reviewed).threads[0].mentions()] == ["P-1", "K-2"]


@pytest.mark.parametrize("form", ["nif", "elevant", "aida"])
def test_ids_come_back_from_other_formats(reviewed, tmp_path, form):
    qb.export(reviewed, tmp_path / "file.txt", format=form)
    qb.convert(tmp_path / "file.txt", tmp_path / "back", source_format=form, kb=reviewed.kb_path)
    back = qb.read_dataset(tmp_path / "back")
    assert [(gold, back.entity(gold).id) for _, gold in labelled(back)] == [
        ("Heron", "P-1"),
        ("Osprey", "K-2"),
    ]


def test_ids_survive_an_import_into_a_workspace_without_the_catalogue(reviewed, tmp_path):
    before = exported(reviewed).entity("Heron")
    qb.import_dataset(other := qb.Workspace(tmp_path / "other"), reviewed.path / "out")
    qb.export(other, tmp_path / "again", labels="imported", extra_columns=True)
    assert qb.read_dataset(tmp_path / "again").entity("Heron") == before


def test_nil_mentions_are_suggested_and_the_file_imports(workspace, cli, tmp_path):
    import_lines(workspace, PUMP, KETTLE)
    names = ["Kestrel", "kestrels", "Kestrell", "NB-1", "NB-2", "Ospray", "Kestrel"]
    qb.crawl(
        workspace,
        write_rows(tmp_path / "f.jsonl", [{"thread": 1, "id": 1, "text": " ".join(names)}]),
    )
    starts = [sum(len(name) + 1 for name in names[:at]) for at in range(len(names))]
    nils = [
        {"id": f"f/1|f/1/1|{at}|{at + len(name)}", "entity": None}
        for at, name in zip(starts, names, strict=True)
    ]
    qb.prefill(workspace, predictions=write_rows(tmp_path / "nil.jsonl", nils))
    review_in_place(workspace, "r")
    found = cli("-w", workspace.path, "kb", "suggest", "--json").json["suggestions"]
    assert [(e["title"], e["id"], e["aliases"], e["suggested"]) for e in found] == [
        ("Kestrel", None, ["Kestrel", "kestrels", "Kestrell"], 4),
        ("NB-1", None, ["NB-1"], 1),
        ("NB-2", None, ["NB-2"], 1),
        ("Osprey", "K-2", ["Ospray"], 1),
    ]
    assert "may hold your edits" in cli("-w", workspace.path, "kb", "suggest").err
    changes = qb.import_entities(workspace, Path("suggestions.csv"))
    assert (changes.added, changes.changed, changes.removed) == (
        ["Kestrel", "NB-1", "NB-2"],
        ["K-2"],
        [],
    )
    for name in ("Ospray", "Osprey Mini"):
        assert qb.lookup(workspace, name).entities[0].description == "An electric kettle."


def test_the_spacy_component_and_standard_input(reviewed):
    nlp = spacy.blank("en")
    config = {"model": "prior", "workspace": str(reviewed.path), "detector": "dictionary"}
    nlp.add_pipe("qbuild", config=config)
    docs = nlp.pipe(["😀 My Heron and Osprey Mini", "", "Nothing."])
    assert [[(e.text, e.label_, e.kb_id_) for e in doc.ents] for doc in docs] == [
        [("Heron", "pump", "P-1"), ("Osprey Mini", "kettle", "K-2")],
        [],
        [],
    ]
    command = [
        sys.executable,
        "-m",
        "quorael_builder",
        "-w",
        reviewed.path,
        "link",
        "-",
        "--model",
        "prior",
        "--detector",
        "dictionary",
    ]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as process:
        print('{"id": "a", "text": "My Heron"}', file=process.stdin, flush=True)
        first = json.loads(process.stdout.readline())
        _, error = process.communicate("\nnot json\n")
    assert (first["thread"], first["entity_id"], process.returncode) == ("a", "P-1", 1)
    assert "Standard input, line 3" in error
