import shutil

import pytest

import quorael_builder as qb
from annotation.review.quality import krippendorff_alpha, review_quality
from quorael_builder.workspace import opened
from tests.support.reviews import open_tasks, review_in_place, submit
from tests.support.studio import added, corrected, page, plain, project_of
from tests.support.threads import labelled, write_rows


def test_alpha_on_krippendorffs_published_example():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [
        {str(at): value for at, value in enumerate(column) if value != "."}
        for column in zip(*observers, strict=True)
    ]
    assert krippendorff_alpha(units) == pytest.approx(0.743, abs=0.0005)


@pytest.fixture
def one_thread(workspace, kb_file, tmp_path):
    rows = [
        {"thread": 1, "title": "Python or Java?", "text": "Ask Jordan about Linux, says Zorblat."}
    ]
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
    shutil.copy(kb_file, workspace.kb_path)
    qb.prefill(workspace, detector="dictionary")
    return workspace


def test_two_accounts_disagree_and_adjudication_decides(one_thread, label_studio, cli):
    workspace, lead, second = (
        one_thread,
        label_studio.lead,
        label_studio.invited("second@example.org"),
    )
    pushed = qb.push(workspace, overlap=1)
    [task] = lead.tasks(pushed)
    lead.submit(task, lead_time=0.3)
    assert second.call("GET", f"/api/projects/{project_of(pushed)}/next")["id"] == task["id"]
    second.submit(
        task,
        result=corrected(task, {"Java": page("Java"), "Linux": "NONE"})
        + added(task, "Zorblat", "NIL"),
    )
    qb.pull(workspace)

    quality = qb.agreement(workspace)
    # Each marked four spans, three of them the same. Two of those three links are equal, so the
    # observed disagreement is 2/6; of the 30 ordered pairs of the six values, 26 differ.
    overall = quality.prelinked.overall
    assert (overall.span_f1, overall.alpha) == pytest.approx((6 / 8, 1 - (2 / 6) / (26 / 30)))
    assert quality.prelinked.pairs == {"lead@example.org & second@example.org": overall}
    hasty, careful = quality.reviewers.values()
    assert (hasty.too_quick, hasty.share_changed, careful.too_quick, careful.share_changed) == (
        ["forum/1"],
        0,
        [],
        3 / 5,
    )
    assert "0.615" in cli("-w", workspace.path, "review", "agreement").out
    assert qb.export(workspace, workspace.path / "out").notes == {
        "mentions on which reviewers disagree": 3
    }
    assert [words for words, _ in labelled(qb.read_dataset(workspace.path / "out"))] == [
        "Python",
        "Jordan",
    ]

    disputes = qb.adjudicate(plain(workspace))
    [task] = lead.tasks(disputes)
    assert (disputes.queued, qb.adjudicate(workspace).sent, len(task["data"]["m"])) == (3, 0, 3)
    assert (
        "Java (programming language)</b><br>second@example.org: <b>Java</b>"
        in task["data"]["m"][0]["head"]
    )
    lead.submit(task, {"Java": page("Java"), "Linux": page("Linux"), "Zorblat": "NONE"})
    qb.pull(workspace)
    assert qb.export(workspace, workspace.path / "out").notes == {}
    dataset = qb.read_dataset(workspace.path / "out")
    assert [entity for _, entity in labelled(dataset)] == [
        "Python (programming language)",
        "Java",
        "Michael Jordan",
        "Linux",
    ]
    prelinks = qb.agreement(workspace).drafts["prefill"]
    assert (prelinks.precision, prelinks.recall, prelinks.accuracy) == (1, 1, 3 / 4)
    assert "alpha 0.615" in (workspace.path / "out" / "README.md").read_text()


def test_blind_threads_have_candidates_but_no_link_and_are_reported_apart(one_thread, label_studio):
    [task] = label_studio.lead.tasks(qb.push(plain(one_thread), blind=1, overlap=1))
    assert {region["value"]["labels"][0] for region in task["predictions"][0]["result"]} == {"OPEN"}
    assert task["data"]["m"][0]["options"][5]["value"] == "Pythonidae"
    assert "#16a34a" not in str(task["data"])
    label_studio.lead.submit(
        task, {"Python": page("Pythonidae"), "Java": page("Java"), "Jordan": "NIL", "Linux": "NIL"}
    )
    label_studio.invited("second@example.org").submit(
        task, {"Python": page("Pythonidae"), "Java": page("Java"), "Jordan": "NIL"}
    )
    assert "left undecided" in qb.pull(one_thread).problems[0]
    quality = qb.agreement(one_thread)
    assert (
        quality.blind.overall.links,
        quality.blind.overall.alpha,
        quality.prelinked.overall.spans,
    ) == (3, 1, 0)


def test_a_lone_reviewer_labels_blind_and_is_asked_again(one_thread, label_studio):
    lead = label_studio.lead
    [task] = lead.tasks(qb.push(one_thread, blind=1))
    assert {region["value"]["labels"][0] for region in corrected(task)} == {"OPEN"}
    lead.submit(task, {"Python": page("Pythonidae"), "Java": "NIL", "Jordan": "NONE"})
    qb.pull(one_thread)
    done, again = lead.tasks(qb.push(one_thread))
    assert done["is_labeled"] and again["data"]["mentions"] == 1


def test_what_goes_into_a_report_numbers_the_reviewers(one_thread):
    [built] = open_tasks(one_thread, overlap=1)
    review_in_place(one_thread, "zoe@example.org")
    submit(one_thread, "abe@example.org", [(built.task, corrected(built.task, {"Java": "NIL"}))])
    with opened(one_thread) as stores:
        quality = review_quality(stores)
    changed = {name: reviewer.share_changed for name, reviewer in quality.reviewers.items()}
    assert changed == {"Reviewer 1": 1 / 4, "Reviewer 2": 0}
    assert list(quality.prelinked.pairs) == ["Reviewer 1 & Reviewer 2"]
    assert "@" not in repr(quality)


def test_a_draft_is_scored_on_the_threads_where_it_found_nothing(one_thread, tmp_path):
    rows = [{"thread": n, "text": "Only Zorblat knows."} for n in (2, 3, 4)]
    qb.crawl(one_thread, write_rows(tmp_path / "forum.jsonl", rows))
    qb.prefill(one_thread, detector="dictionary")
    tasks = [built.task for built in open_tasks(one_thread)]
    submit(one_thread, "ann", [(t, corrected(t) + added(t, "Zorblat", "NIL")) for t in tasks])
    draft = qb.agreement(one_thread).drafts["prefill"]
    assert (draft.mentions, draft.precision, draft.recall) == (8, 1, 4 / 8)


def test_a_round_counts_corrections_as_evaluate_does(workspace, kb_file, tmp_path):
    text = "Ask Jordan about the Linux of Zorblat, Java or Python today."
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", [{"thread": 1, "text": text}]))
    shutil.copy(kb_file, workspace.kb_path)
    qb.prefill(workspace, detector="dictionary")
    [task] = [built.task for built in open_tasks(workspace)]
    changes = {"Jordan": "NIL", "Linux": "NONE", "Java": "NONE", "Python": "NONE"}
    regions = corrected(task, changes) + added(task, "Zorblat", "NIL")
    # A boundary that moves is one correction, but taking in an article is none.
    regions += added(task, "Python today", page("Pythonidae"))
    regions += added(task, "the Linux", page("Linux"))
    submit(workspace, "ann", [(task, regions)])
    [effort] = qb.agreement(workspace).rounds
    assert (effort.mentions, effort.corrections) == (4, 4)


def test_pushes_of_the_same_prelinks_are_one_round(crawled):
    qb.prefill(crawled, detector="dictionary")
    for _ in range(2):
        review_in_place(crawled, "ann", limit=1)
    qb.prefill(crawled, detector="dictionary")
    review_in_place(crawled, "ann", limit=1)
    rounds = qb.agreement(crawled).rounds
    assert [(effort.round, effort.threads) for effort in rounds] == [(1, 2), (2, 1)]
