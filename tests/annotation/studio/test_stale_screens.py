"""Decisions outlast stale screens, in a real browser: on our own server, and on a team's."""

import shutil

import pytest

import quorael_builder as qb
from tests.support.screens import PlainScreen, exported, log_in
from tests.support.studio import corrected, plain, stock_studio
from tests.support.studio import page as link_to
from tests.support.threads import write_rows

LANGUAGE = "Python (programming language)"


@pytest.fixture
def workspace(label_studio, kb_file):
    """The workspace in which the server runs."""
    yield (served := label_studio.workspace)
    for path in served.path.glob("corpus.db*"):
        path.unlink()
    shutil.copy(kb_file, served.kb_path)


def import_suggestion(workspace, folder):
    qb.suggest_entities(workspace, file := folder / "new.csv")
    assert qb.import_entities(workspace, file).mentions_linked == 1


def test_our_own_screen_shows_and_keeps_every_decision(
    pushing, opening, workspace, label_studio, tmp_path, cli
):
    screen = opening(pushed := pushing("Does Zorblax use Python, Linux or a bus?"))
    screen.drag("Zorblax")
    screen.press("-")
    screen.wait_until_saved()
    qb.relabel(workspace, name="Python", to="Pythonidae", yes=True)
    qb.relabel(workspace, name="Linux", to="Java", yes=True)
    qb.push(workspace)
    screen.reload()
    assert screen.tags() == ["NIL", "Pythonidae", "Java", "Bus"]

    screen.click("Zorblax")
    screen.press("-")
    qb.relabel(workspace, undo=True, yes=True)
    qb.relabel(workspace, name="bus", to="Café", yes=True)
    screen.submit()
    shown = cli("-w", workspace.path, "review", "pull").out
    assert "'Linux' was submitted as Java, which was out of date; it is Linux" in shown
    assert "'bus' was submitted as Bus; the decision for Café stands" in shown
    others = [("Python", "Pythonidae"), ("Linux", "Linux"), ("bus", "Café")]
    assert exported(workspace) == [("Zorblax", None), *others]

    import_suggestion(workspace, tmp_path)
    screen.open_task(label_studio.lead.tasks(pushed)[0])
    assert screen.tags() == ["Zorblax", "Pythonidae", "Linux", "Café"]
    screen.click("Python")
    screen.choose(LANGUAGE)
    screen.submit()
    assert exported(workspace) == [("Zorblax", "Zorblax"), ("Python", LANGUAGE), *others[1:]]


def test_the_plain_screen_of_a_teams_server_does_too(
    pushing, workspace, label_studio, page, tmp_path, monkeypatch
):
    def tags():
        marks = page.locator(".htx-highlight[data-label]")
        marks.first.wait_for()
        return marks.evaluate_all("all => all.map(mark => mark.dataset.label.split(':')[1])")

    with stock_studio(tmp_path / "server", label_studio) as stock:
        monkeypatch.setenv("LABEL_STUDIO_URL", stock.url)
        [task] = stock.lead.tasks(pushed := pushing("Does Jordan use Python, Linux or a bus?"))
        log_in(page, stock)
        screen = PlainScreen(page, stock, pushed)
        screen.start()
        with page.expect_response(lambda r: "/drafts" in r.url and r.request.method == "POST"):
            screen.select("Jordan")
            screen.choose("NIL")
        qb.relabel(workspace, name="Python", to="Albert Einstein", yes=True)
        qb.relabel(workspace, name="Linux", to="Java", yes=True)
        assert qb.push(workspace).refreshed == 1
        screen.start()
        assert tags() == ["NIL", "Albert Einstein", "Java", "Bus"]

        qb.relabel(workspace, undo=True, yes=True)
        qb.relabel(workspace, name="bus", to="Café", yes=True)
        screen.submit()
        assert len(qb.pull(workspace).overridden) == 2
        others = [("Python", "Albert Einstein"), ("Linux", "Linux"), ("bus", "Café")]
        assert exported(workspace) == [("Jordan", None), *others]

        listed = [{"title": "Jordan (river)"}]
        qb.import_entities(workspace, write_rows(tmp_path / "own.jsonl", listed))
        qb.relabel(workspace, name="Jordan", to="Jordan (river)", yes=True)
        qb.push(workspace)
        screen.open_task(task)
        assert tags() == ["Jordan (river)", "Albert Einstein", "Linux", "Café"]
        screen.select("Python")
        screen.choose(LANGUAGE)
        screen.submit()
        assert exported(workspace) == [
            ("Jordan", "Jordan (river)"),
            ("Python", LANGUAGE),
            *others[1:],
        ]


def test_a_push_leaves_a_reviewers_work_theirs(crawled, label_studio):
    lead, reviewer = label_studio.lead, label_studio.invited("second@example.org")
    qb.prefill(crawled, detector="dictionary")
    pushed = qb.push(plain(crawled), name="Python")
    submitted, drafted = lead.tasks(pushed)
    reviewer.submit(submitted)
    reviewer.call("POST", f"/api/tasks/{drafted['id']}/drafts", json={"result": corrected(drafted)})
    qb.pull(crawled)
    qb.relabel(crawled, name="Python", to="Bus", yes=True)
    assert [qb.push(plain(crawled), limit=0).refreshed for _ in range(2)] == [2, 0]
    [annotation], [draft] = (
        reviewer.tasks(pushed)[0]["annotations"],
        reviewer.tasks(pushed)[1]["drafts"],
    )
    assert [work["result"][0]["value"]["labels"] for work in (annotation, draft)] == [
        [link_to("Bus")]
    ] * 2
    assert qb.pull(crawled).reviews == 0
    assert list(qb.agreement(crawled).reviewers) == ["second@example.org"]
