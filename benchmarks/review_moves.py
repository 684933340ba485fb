"""Keys and clicks to bring `conel2` dev threads to their gold labels, in a real browser.

Only the turns that were labelled are shown. A drag counts as one click.
"""

import argparse
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

import quorael_builder as qb
from benchmarks.measuring import DATA
from benchmarks.reviewers import OwnReviewer, PlainReviewer
from db.kb.store import KnowledgeBase
from linker.evaluation.metrics import in_points, ratio
from linker.pipeline import without_spans
from tests.support.browser import loopback_page
from tests.support.screens import log_in
from tests.support.studio import LabelStudio, plain


def labels_of(threads):
    return {(t.id, post.id, m.span, m.gold) for t in threads for post, m in t.mentions()}


def gold_in(text, thread):
    """Place the labels of those posts that a task holds."""
    gold, at = {}, 0
    for post in thread.posts:
        if (found := text.find(f"━\n{post.text}", at)) >= 0 and "context only) ━" not in text[
            found - 16 : found
        ]:
            at = found + 2
            gold |= {(at + m.start, at + m.end): m.gold for m in post.mentions}
    return gold


def drive(reviewer, tasks, threads):
    """Return the moves spent on each thread."""
    reviewer.start()
    moves, done = dict.fromkeys(threads, 0), []
    for _ in tasks:
        reviewer.page.wait_for_function(
            "done => !Htx.isLoading && Htx.task && !done.includes(Htx.task.dataObj.key)", arg=done
        )
        reviewer.page.wait_for_timeout(1000)
        data, before = reviewer.page.evaluate("Htx.task.dataObj"), reviewer.moves.total()
        reviewer.review(data["text"], gold_in(data["text"], threads[data["thread"]]))
        moves[data["thread"]] += reviewer.moves.total() - before
        done.append(data["key"])
    return moves


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, default=20)
    given = parser.parse_args()
    dev = qb.read_dataset(DATA / "conel2").split("dev")[: given.threads]
    threads = {t.id: replace(t, posts=[p for p in t.posts if p.complete]) for t in dev}
    os.environ["QBUILD_KB"] = str(given.kb.resolve())

    with (
        tempfile.TemporaryDirectory() as scratch,
        LabelStudio(Path(scratch, "studio")) as studio,
        loopback_page() as page,
        KnowledgeBase(given.kb) as kb,
    ):
        os.environ |= {"LABEL_STUDIO_URL": studio.url, "LABEL_STUDIO_API_KEY": studio.token}
        raw, arms = Path(scratch, "raw"), {}
        qb.write_dataset(qb.Dataset("raw", list(map(without_spans, threads.values())), {}), raw)
        for at, model in enumerate([None, None, *given.models]):
            qb.import_dataset(workspace := qb.Workspace(Path(scratch, str(at))), raw)
            qb.prefill(workspace, model=model, detector=None if model else "dictionary")
            name = f"{'Our' if at else 'The plain'} screen, {model or 'dictionary'}"
            arms[name] = workspace.path, qb.push(workspace if at else plain(workspace))
        log_in(page, studio)
        first, gold = None, labels_of(threads.values())
        for name, (folder, pushed) in arms.items():
            reviewer = (OwnReviewer if first else PlainReviewer)(page, studio, pushed)
            reviewer.kb = kb
            moves = drive(reviewer, studio.lead.tasks(pushed), threads)
            first = first or moves
            share = ratio(list(moves.values()), list(first.values()), list(threads))
            qb.pull(workspace := qb.Workspace(folder))
            qb.export(workspace, folder / "out")
            reached = labels_of(qb.read_dataset(folder / "out").threads)
            print(
                f"| {name} | {reviewer.moves['keys']} keys | {reviewer.moves['clicks']} clicks "
                f"| {in_points(share)} percent of the first row's moves "
                f"| {len(gold & reached)} of {len(gold)} labels reached "
                f"| {len(reached - gold)} others |",
                flush=True,
            )


if __name__ == "__main__":
    main()
