"""One decision for the whole corpus."""

import re
import shutil
from pathlib import Path

import pytest

import quorael_builder as qb
from linker.link_files import read_links
from tests.support.reviews import open_tasks, review_in_place, submit
from tests.support.screens import exported
from tests.support.shared import run_until
from tests.support.studio import added, corrected, page
from tests.support.threads import labelled, stored_labels, stored_rows, write_rows

LANGUAGE = "Python (programming language)"


@pytest.fixture
def forum(workspace, kb_file, tmp_path):
    names = ["Python", "PYTHON", "Python", "Linux"] * 3
    rows = [{"thread": n, "title": f"{n * 7} 😀 on {name} {n * 3}"} for n, name in enumerate(names)]
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
    shutil.copy(kb_file, workspace.kb_path)
    qb.prefill(workspace, detector="dictionary")
    return workspace


def entities(workspace):
    qb.export(workspace, workspace.path / "out")
    return sorted(
        entity or "NIL" for _, entity in labelled(qb.read_dataset(workspace.path / "out"))
    )


def test_a_relabelling_is_shown_done_once_and_undone(forum, cli):
    review_in_place(forum, "ann@example.org")
    start = ["-w", forum.path, "review"]
    listed = cli(*start, "mentions", "--name", "python", "--json").json["mentions"]
    assert len(listed) == 9 and len(qb.mentions(forum, entity="linux")) == 3
    assert {(m["before"][-5:], *m["entities"], *m["reviewers"]) for m in listed} == {
        ("😀 on ", LANGUAGE, "ann@example.org")
    }
    before, reviews = entities(forum), stored_labels(forum, "review")
    command = [
        *start,
        "relabel",
        "--name",
        "python",
        "--to",
        "https://en.wikipedia.org/wiki/Monty_Python",
    ]
    assert "would change 9 mentions" in cli(*command).out and entities(forum) == before
    assert [cli(*command, "--yes", "--json").json["count"] for _ in range(2)] == [9, 0]
    assert entities(forum) == ["Linux"] * 3 + ["Monty Python"] * 9
    assert stored_labels(forum, "review") == reviews

    qb.relabel(forum, entity="Linux", reject=True, yes=True)
    assert entities(forum) == ["Monty Python"] * 9
    assert len(qb.mentions(forum, rejected=True)) == 3
    assert [qb.relabel(forum, undo=True, yes=True).count for _ in range(3)] == [3, 9, 0]
    assert entities(forum) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--name Python --to Nowhere", "has no entity 'Nowhere'"),
        ("--name Python --to-nil --reject", "--to TITLE, --to-nil or --reject"),
        ("--to-nil", "Say which mentions"),
    ],
)
def test_an_unclear_relabelling_is_refused(forum, cli, flags, message):
    assert message in cli("-w", forum.path, "review", "relabel", *flags.split(), "--yes").err


def test_it_reaches_waiting_tasks_whose_reviewer_has_the_last_word(forum, label_studio):
    pushed = qb.push(forum, name="python", limit=2)
    qb.relabel(forum, name="Python", to="Pythonidae", yes=True)
    assert entities(forum) == ["Pythonidae"] * 9
    assert qb.push(forum, limit=0).refreshed == 2
    first, _ = tasks = label_studio.lead.tasks(pushed)
    shown = [task["predictions"][0]["result"][0]["value"] for task in tasks]
    assert [value["labels"] for value in shown] == [[page("Pythonidae")]] * 2
    label_studio.lead.submit(first, {shown[0]["text"]: "NIL"})
    assert [entity for _, entity in exported(forum)].count(None) == 1


def test_a_team_can_label_its_test_set_first(forum, label_studio):
    wanted = {thread.id for thread in stored_rows(forum) if thread.split == "test"}
    tasks = label_studio.lead.tasks(qb.push(forum, split="test"))
    assert {task["data"]["thread"] for task in tasks} == wanted != set()


def test_nil_mentions_get_the_entity_that_was_suggested_for_them(forum, tmp_path):
    tasks = [built.task for built in open_tasks(forum)]
    submit(forum, "ann", [(task, corrected(task, {"Linux": "NIL"})) for task in tasks])
    qb.suggest_entities(forum, file := tmp_path / "new.csv")
    file.write_text(file.read_text().replace("Linux (new),,", "Penguin Works,P-1,"))
    assert qb.import_entities(forum, file).mentions_linked == 3
    assert entities(forum).count("Penguin Works") == 3


def test_only_one_of_two_disputed_boundaries_is_relabelled(forum):
    tasks = [built.task for built in open_tasks(forum, overlap=1.0)]
    tasks = [task for task in tasks if "Linux" in task["data"]["text"]]
    submit(forum, "ann", [(task, corrected(task)) for task in tasks])
    submit(forum, "bo", [(task, added(task, "on Linux", page("Linux"))) for task in tasks])
    assert len(qb.mentions(forum, entity="Linux")) == 6
    assert qb.relabel(forum, entity="Linux", to="Bus", yes=True).count == 3
    assert entities(forum) == ["Bus"] * 3


def test_a_killed_relabelling_changes_all_or_nothing_and_can_be_run_again(forum, tmp_path):
    rows = [{"thread": n, "title": f"{n} " + "on Java and " * 10} for n in range(100, 400)]
    qb.crawl(forum, write_rows(tmp_path / "more.jsonl", rows))
    qb.prefill(forum, detector="dictionary")
    command = ["-w", forum.path, "review", "relabel", "--name", "Java", "--to", "Bus", "--yes"]
    journal = forum.path / "corpus.db-wal"
    assert run_until(command, lambda: journal.exists() and journal.stat().st_size > 50_000)
    survived = len(qb.mentions(forum, entity="Bus"))
    assert survived in (0, 3000)
    assert qb.relabel(forum, name="Java", to="Bus", yes=True).count == 3000 - survived
    assert len(stored_labels(forum, "adjudication")) == 3000


def test_an_undo_says_which_decision_it_takes_back(forum, cli):
    undo = ["-w", forum.path, "review", "relabel", "--undo"]
    assert "no relabelling to take back" in cli(*undo).out
    qb.relabel(forum, name="Python", to="Pythonidae", yes=True)
    qb.relabel(forum, name="Linux", to="Bus", yes=True)
    shown = cli(*undo).out
    assert "[Linux]" in shown and "Bus" in shown and "Pythonidae" not in shown
    assert re.search(r"would take back the relabelling of \d{4}-.* on 3 mentions", shown)


@pytest.mark.parametrize("name", ["links.jsonl", "links.parquet"])
def test_what_link_found_is_listed_and_relabelled(crawled, cli, name):
    link = [
        "-w",
        crawled.path,
        "link",
        "--model",
        "prior",
        "--detector",
        "dictionary",
        "--out",
        name,
    ]

    def pythons():
        assert cli(*link).code == 0
        return [(row.entity, row.source) for row in read_links(Path(name)) if row.text == "Python"]

    assert pythons() == [(LANGUAGE, "model")] * 2
    for wanted in ({"name": "python"}, {"entity": LANGUAGE}):
        assert [mention.source for mention in qb.mentions(crawled, **wanted)] == ["link"] * 2
    assert qb.relabel(crawled, entity=LANGUAGE, to="Pythonidae", yes=True).count == 2
    assert qb.mentions(crawled, entity=LANGUAGE) == []
    assert pythons() == [("Pythonidae", "adjudication")] * 2
    qb.relabel(crawled, undo=True, yes=True)
    assert pythons() == [(LANGUAGE, "model")] * 2
    qb.prefill(crawled, detector="dictionary")
    assert [mention.source for mention in qb.mentions(crawled, name="python")] == ["prefill"] * 2
