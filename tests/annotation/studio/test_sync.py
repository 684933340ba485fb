"""Push and pull against a real Label Studio."""

import json
import random
import re
import shutil

import pytest

import quorael_builder as qb
from tests.support.proxy import Proxy
from tests.support.shared import run_until
from tests.support.sites import StackExchange
from tests.support.studio import added, corrected, page, plain, project_of
from tests.support.threads import THREADS, labelled, stored_labels, write_rows


@pytest.fixture
def pushed(crawled, label_studio):
    qb.prefill(crawled, detector="dictionary")
    return qb.push(crawled)


@pytest.fixture
def task(pushed, label_studio):
    """The task of the thread about Python, Java, Jordan and Linux."""
    return next(
        each for each in label_studio.lead.tasks(pushed) if each["data"]["thread"] == "forum/1"
    )


def exported(workspace):
    qb.export(workspace, workspace.path / "out")
    return qb.read_dataset(workspace.path / "out")


def test_a_correction_travels_from_the_api_through_stanza_and_review_to_training(
    cli, label_studio, stanza_dir, kb_file, tiny, monkeypatch
):
    common = {"CreationDate": "2020-01-01T00:00:00", "OwnerUserId": "7"}
    rows = [
        common
        | {
            "Id": "2",
            "PostTypeId": "1",
            "Title": "What does Python eat?",
            "Tags": "<pets>",
            "Body": "<p>We used Linux in 1999.</p>",
        },
        common
        | {
            "Id": "3",
            "PostTypeId": "2",
            "ParentId": "2",
            "Body": "<p>I know Java.</p><pre>Ask Jordan about Linux.</pre>",
        },
    ]
    with StackExchange(rows) as api:
        monkeypatch.setenv("QBUILD_CRAWL_STACKEXCHANGE_API", api.url)
        assert (
            cli("crawl", "pets.stackexchange.com", "--tag", "pets", "--json").json["threads"] == 1
        )
    shutil.copy(kb_file, "kb.db")
    monkeypatch.setenv("QBUILD_PREFILL_STANZA_DIR", str(stanza_dir))
    assert cli("prefill", "--json").json["mentions"] == 3
    [task] = label_studio.lead.tasks(qb.push(qb.Workspace()))
    assert task["predictions"][0]["result"][0]["value"]["labels"] == [
        page("Python (programming language)")
    ]
    label_studio.lead.submit(task, {"Python": page("Pythonidae")})
    assert cli("review", "pull", "--json").json["labels"] == 3
    assert cli("export", "dataset").code == 0

    dataset = qb.read_dataset("dataset")
    assert [thread.split for thread in dataset.threads] == ["train"]
    assert labelled(dataset) == [
        ("Python", "Pythonidae"),
        ("Linux", "Linux"),
        ("Java", "Java (programming language)"),
    ]
    assert all(post.complete for post in dataset.threads[0].posts)
    assert (
        cli(
            "train",
            "dataset",
            "--out",
            "model",
            "--preset",
            "light",
            "--encoder",
            tiny["bert"],
            "--json",
        ).json["train_mentions"]
        == 3
    )
    links = cli("link", "dataset", "--model", "model", "--json").json["links"]
    assert links[0]["candidates"][0]["entity"] == "Pythonidae"


def test_push_sends_batches_and_never_doubles(crawled, label_studio):
    qb.prefill(crawled, detector="dictionary")
    assert [qb.push(crawled, limit=2).sent for _ in range(3)] == [2, 1, 0]
    pushed = qb.push(crawled)
    first = label_studio.lead.tasks(pushed)[0]
    copy = {"data": first["data"], "meta": first["meta"]}
    label_studio.lead.call("POST", f"/api/projects/{project_of(pushed)}/import", json=[copy])
    label_studio.lead.call(
        "PATCH", f"/api/projects/{project_of(pushed)}/", json={"title": "Renamed"}
    )
    assert qb.push(crawled).url == pushed.url
    assert sorted(each["data"]["thread"] for each in label_studio.lead.tasks(pushed)) == [
        "forum/1",
        "forum/2",
        "forum/3",
    ]


def test_skips_and_drafts_are_not_labels(crawled, label_studio, task):
    label_studio.lead.submit(task, was_cancelled=True)
    label_studio.lead.call(
        "POST", f"/api/tasks/{task['id']}/drafts", json={"result": corrected(task)}
    )
    pulled = qb.pull(crawled)
    assert (pulled.labels, pulled.skipped) == (0, {"skips": 1})


def test_edits_and_deletions_are_reflected(crawled, label_studio, task):
    lead = label_studio.lead
    address = f"/api/annotations/{lead.submit(task)['id']}/"
    assert [
        qb.pull(crawled).reviews,
        qb.pull(crawled).reviews,
        qb.pull(crawled, full=True).reviews,
    ] == [1, 0, 0]
    lead.call("PATCH", address, json={"result": corrected(task, {"Java": "NIL", "Linux": None})})
    assert qb.pull(crawled).withdrawn == 1
    dataset = exported(crawled)
    assert labelled(dataset) == [
        ("Python", "Python (programming language)"),
        ("Java", None),
        ("Jordan", "Michael I. Jordan"),
    ]
    answer = dataset.threads[0].posts[1]
    assert [answer.text[each.start : each.end] for each in answer.rejected] == ["Linux"]
    lead.call("DELETE", address)
    qb.pull(crawled)
    assert stored_labels(crawled, "review") == []


def test_a_deleted_task_keeps_its_labels_even_when_its_id_is_reused(
    crawled, label_studio, pushed, tmp_path
):
    lead = label_studio.lead
    last = lead.tasks(pushed)[-1]
    lead.submit(last)
    qb.pull(crawled)
    before = stored_labels(crawled, "review")
    lead.call("DELETE", f"/api/tasks/{last['id']}/")
    qb.crawl(crawled, write_rows(tmp_path / "forum.jsonl", [{"thread": 4, "title": "Why Linux?"}]))
    qb.prefill(crawled, detector="dictionary")
    assert qb.push(crawled).sent == 1
    qb.pull(crawled, full=True)
    assert stored_labels(crawled, "review") == before != []


@pytest.mark.parametrize(
    ("typed", "entity", "problem"),
    [
        (
            "https://en.m.wikipedia.org/wiki/Django_%28web_framework%29#History",
            "Django (web framework)",
            None,
        ),
        ("django framework", "Django (web framework)", None),
        ("Unheard of", None, "names no article"),
        ("https://en.wikipedia.org/wiki/Unheard_of", "Unheard of", "knowledge base lacks"),
        ("en.wikipedia.org/wiki/Mercury", None, "disambiguation page"),
        ("https://example.org/django", None, "names no article"),
    ],
)
def test_a_pasted_page_is_resolved(crawled, label_studio, task, typed, entity, problem):
    label_studio.lead.submit(task, result=corrected(task) + added(task, " hard", "URL", typed))
    problems = qb.pull(crawled).problems
    assert dict(labelled(exported(crawled))).get("hard") == entity
    assert [problem in each and f"?task={task['id']}" in each for each in problems] == [
        True
    ] * bool(problem)


def test_a_span_across_posts_is_listed_and_left_out(crawled, label_studio, task):
    across = re.search(r"Java\..*Ask", task["data"]["text"], re.DOTALL)[0]
    label_studio.lead.submit(task, result=corrected(task) + added(task, across, "NIL"))
    [problem] = qb.pull(crawled).problems
    assert "across two posts" in problem
    assert len(labelled(exported(crawled))) == 4


def test_a_task_that_opened_blank_rejects_nothing(crawled, label_studio, task):
    label_studio.lead.submit(task, result=[], parent_prediction=None)
    assert "without its pre-links" in qb.pull(crawled).problems[0]
    assert {state for _, _, state, _ in stored_labels(crawled, "review")} == {"undecided"}


def test_only_untouched_tasks_are_refreshed(crawled, label_studio, pushed, tmp_path):
    lead = label_studio.lead
    before = {each["data"]["thread"]: each for each in lead.tasks(pushed)}
    lead.call(
        "POST",
        f"/api/tasks/{before['forum/1']['id']}/drafts",
        json={"result": corrected(before["forum/1"])},
    )
    qb.import_entities(
        crawled,
        write_rows(tmp_path / "own.jsonl", [{"title": "Python (pet)", "anchors": {"Python": 99}}]),
    )
    qb.prefill(crawled, detector="dictionary")
    assert qb.push(crawled).refreshed == 1
    after = {each["data"]["thread"]: each for each in lead.tasks(pushed)}
    assert after["forum/1"]["data"] == before["forum/1"]["data"]
    [prediction] = after["forum/2"]["predictions"]
    assert prediction["result"][0]["value"]["labels"] == [page("Python (pet)")]
    assert (
        prediction["model_version"]
        == lead.call("GET", f"/api/projects/{project_of(pushed)}/")["model_version"]
    )


def test_the_plain_screen_splits_a_long_thread_and_it_comes_back_whole(
    crawled, label_studio, tmp_path
):
    rows = [
        {"thread": 9, "title": "Which Linux?"},
        {"thread": 9, "text": "😀 Try Java today.\r\n" * 70},
    ]
    qb.crawl(crawled, write_rows(tmp_path / "forum.jsonl", rows))
    qb.prefill(crawled, detector="dictionary")
    tasks = [
        each
        for each in label_studio.lead.tasks(qb.push(plain(crawled)))
        if each["data"]["thread"] == "forum/9"
    ]
    assert len(tasks) > 2
    for each in tasks:
        assert "Which Linux?" in each["data"]["text"]
        assert len(each["predictions"][0]["result"]) <= 32
        label_studio.lead.submit(each)
    qb.pull(crawled)
    dataset = exported(crawled)
    assert [words for words, _ in labelled(dataset)] == ["Linux"] + ["Java"] * 70
    assert [post.complete for post in dataset.threads[0].posts] == [True, True]


def test_labels_stay_with_the_text_they_were_made_on(crawled, label_studio, task, tmp_path):
    label_studio.lead.submit(task)
    qb.crawl(
        crawled,
        write_rows(
            tmp_path / "forum.jsonl", [THREADS[0] | {"text": "Edited: I know Linux."}, THREADS[1]]
        ),
    )
    qb.pull(crawled)
    assert exported(crawled).threads[0].posts[0].text.endswith("I know Java.")
    qb.prefill(crawled, detector="dictionary")
    label_studio.lead.submit(label_studio.lead.tasks(qb.push(crawled))[-1])
    qb.pull(crawled)
    assert [words for words, _ in labelled(exported(crawled))] == [
        "Python",
        "Linux",
        "Jordan",
        "Linux",
    ]


def test_pull_from_an_export_file_never_undoes_a_later_pull(
    crawled, label_studio, pushed, task, tmp_path
):
    lead, file = label_studio.lead, tmp_path / "export.json"
    annotation = lead.submit(task, {"Java": page("Java")})
    file.write_text(
        json.dumps(lead.call("GET", f"/api/projects/{project_of(pushed)}/export?exportType=JSON"))
    )
    assert qb.pull(crawled, file=file).labels == 4
    assert qb.pull(crawled).reviews == 0
    lead.call(
        "PATCH",
        f"/api/annotations/{annotation['id']}/",
        json={"result": corrected(task, {"Java": "NIL"})},
    )
    qb.pull(crawled)
    qb.pull(crawled, file=file)
    assert ("Java", None) in labelled(exported(crawled))


def test_killed_pushes_and_pulls_end_as_a_clean_run_does(
    label_studio, kb_file, tmp_path, monkeypatch
):
    rows = [
        {"thread": n, "title": f"Question {n} on Python", "text": f"Try Java {n} times."}
        for n in range(130)
    ]
    rng, states = random.Random(0), []

    def run(workspace, proxy, command, kill_points):
        for requests in kill_points:
            target = len(proxy.requests) + requests
            killed = run_until(
                ["-w", workspace.path, "review", *command],
                lambda at=target: len(proxy.requests) >= at,
                linger=rng.random() / 20,
            )
            assert killed

    for name in ("clean", "killed"):
        workspace = qb.Workspace(tmp_path / name)
        qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
        shutil.copy(kb_file, workspace.kb_path)
        qb.prefill(workspace, detector="dictionary")
        with Proxy(label_studio.url) as proxy:
            monkeypatch.setenv("LABEL_STUDIO_URL", proxy.url)
            if name == "killed":
                run(
                    workspace,
                    proxy,
                    ["push", "--limit", 120, "--overlap", 0.05],
                    [2, rng.choice([3, 4]), rng.choice([3, 4])],
                )
                label_studio.restart()
            tasks = label_studio.lead.tasks(qb.push(workspace, limit=120, overlap=0.05))
            for each in sorted(tasks, key=lambda each: each["data"]["thread"])[::6]:
                label_studio.lead.submit(each, {"Java": page("Java")})
            if name == "killed":
                run(workspace, proxy, ["pull"], [rng.choice([2, 3]), 4])
                label_studio.restart()
            qb.pull(workspace)
        on_server = sorted((t["data"]["key"], t["overlap"], len(t["predictions"])) for t in tasks)
        states.append((on_server, stored_labels(workspace, "review"), qb.status(workspace)))
    assert states[0] == states[1]
    assert (len(states[0][0]), len(states[0][1])) == (120, 40)


def test_a_malformed_annotation_and_wrong_offsets_cost_only_themselves(
    crawled, pushed, label_studio
):
    first, second, third = label_studio.lead.tasks(pushed)
    label_studio.lead.submit(first, result=[{"type": "labels", "value": {"start": "x"}}])
    regions = corrected(second)
    regions[0]["value"]["start"] += 1
    label_studio.lead.submit(second, result=regions)
    label_studio.lead.submit(third)
    pulled = qb.pull(crawled)
    assert (pulled.reviews, pulled.skipped["malformed annotations"]) == (2, 1)
    assert ["malformed" in pulled.problems[0], "do not match" in pulled.problems[1]] == [True, True]


def test_forget_takes_a_persons_text_off_the_server_and_keeps_the_reviews(
    crawled, pushed, task, label_studio
):
    label_studio.lead.submit(task)
    gone = qb.forget(crawled, "b")
    assert (gone.tasks, gone.tasks_removed) == (0, 2)
    assert [each[1] for each in stored_labels(crawled, "review")] == ["Python", "Java"]
    qb.push(crawled)
    shown = json.dumps(label_studio.lead.tasks(pushed))
    assert "Zorblat" in shown and "Jordan" not in shown and "Python eat" not in shown


def test_an_earlier_project_gets_the_screen_and_keeps_its_answers(crawled, label_studio):
    qb.prefill(crawled, detector="dictionary")
    lead, pushed = label_studio.lead, qb.push(plain(crawled))
    address = f"/api/projects/{project_of(pushed)}/"
    config = re.sub(r".*qb-screen.*", "", lead.call("GET", address)["label_config"])
    lead.call("PATCH", address, json={"label_config": config, "expert_instruction": "Our own."})
    lead.submit(lead.tasks(pushed)[0])
    assert qb.push(crawled).refreshed == 2
    project = lead.call("GET", address)
    assert "qb-screen" in project["label_config"] and project["expert_instruction"] == "Our own."
    assert [bool(each["data"]["screen"]) for each in lead.tasks(pushed)] == [False, True, True]
    assert qb.pull(crawled).reviews == 1
