"""Whoever runs the step that `status` names gets from a crawl to the site's page."""

import shlex
from pathlib import Path

import quorael_builder as qb
from annotation.review.sampling import queue_sample
from db.corpus.labels.tasks import drop_tasks, tasks_of_kind
from quorael_builder.workspace import opened
from tests.support.namesakes import FILLER, NAMES
from tests.support.reviews import review_in_place
from tests.support.threads import write_rows


def test_status_leads_through_every_stage(cli, tiny):
    def next_step():
        return cli("status", "--json").json["next_step"]

    def run(command, *options):
        """Run one of the commands that `status` names."""
        assert f"qbuild {command}" in next_step()
        result = cli(*shlex.split(command), *options)
        assert result.code == 0, result.err

    names = [name.title() for name in NAMES[:6]]
    titles = [f"{FILLER[n % 5]} {FILLER[n % 7]} {names[n % 6]} and {n * 7}" for n in range(24)]
    posts = [{"thread": n, "title": title} for n, title in enumerate(titles)]
    cli("crawl", write_rows(Path("forum.jsonl"), posts))
    run("kb suggest", "--limit", 6)
    assert sorted(cli("kb", "import", "suggestions.csv", "--json").json["added"]) == sorted(names)
    run("pretrain --out first-model", "--encoder", tiny["bert"], "--epochs", 1)
    run("link --model first-model")
    run("report links.jsonl")
    assert next_step().startswith("qbuild review sample")
    with opened(qb.Workspace(), write=True) as stores:
        queue_sample(stores, Path("links.jsonl"), 2)
    assert next_step() == "qbuild review pull, once the sample is judged"
    with opened(qb.Workspace(), write=True) as stores:
        drop_tasks(stores.corpus, {task.key for task in tasks_of_kind(stores.corpus, "sample")})

    run("prefill --model first-model", "--detector", "dictionary")
    assert next_step().endswith("qbuild review next")
    review_in_place(qb.Workspace(), "ann")
    assert next_step().startswith("qbuild review next, for another round")
    run("export dataset")
    run("train dataset --init first-model --out model", "--epochs", 1)
    run("link --model model")
    assert next_step() == "qbuild report links.jsonl"
    Path("links.jsonl").unlink()
    assert next_step() == "qbuild link --model model"
