"""Corrections per 100 mentions, round by round, through the real `review next`.

A simulated reviewer gives a set's gold spans and labels to a real Label Studio. The counts are
those that `review next` reports. Only the training threads whose posts are all complete take part.
"""

import argparse
import os
import time
from pathlib import Path

from matplotlib.figure import Figure

import quorael_builder as qb
from annotation.studio.choices import choice_for
from benchmarks.learning import first_day
from benchmarks.measuring import DATA
from db.corpus.labels.tasks import tasks_of_kind
from quorael_builder.workspace import opened
from tests.support.studio import LabelStudio


def gold_regions(layout, texts, gold):
    regions = []
    for segment in filter(lambda segment: segment.open, layout.segments):
        text, shift = texts[segment.revision], segment.offset - segment.start
        for mention in gold[text]:
            if segment.start <= mention.start and mention.end <= segment.end:
                span = {"start": mention.start + shift, "end": mention.end + shift}
                choice = choice_for("linked" if mention.gold else "nil", mention.gold)
                value = span | {"text": text[mention.start : mention.end], "labels": [choice]}
                region = {"id": f"g{len(regions)}", "from_name": "new", "to_name": "text"}
                regions.append(region | {"type": "labels", "value": value})
    return regions


def review(workspace, studio, pushed, gold):
    with opened(workspace) as stores:
        stored = {task.key: task for task in tasks_of_kind(stores.corpus, "review")}
        batches = stores.corpus.thread_batches({task.thread_id for task in stored.values()})
        texts = {k: r.text for batch in batches for t in batch for k, r in t.revisions.items()}
    for task in studio.lead.tasks(pushed):
        if not task["annotations"] and (own := stored.get(task["meta"]["key"])):
            studio.lead.submit(task, result=gold_regions(own.layout, texts, gold))


def plot(rounds, name, path):
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    before = [sum(earlier.threads for earlier in rounds[:at]) for at in range(len(rounds))]
    axes.plot(before, [effort.corrections_per_100 for effort in rounds], "o-", color="#2563eb")
    axes.set(xlabel="Threads reviewed before", ylabel="Corrections per 100 mentions", title=name)
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a set, such as symptoms")
    parser.add_argument("folder", type=Path, help="a new folder for the workspace")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 30, 50, 50, 50])
    parser.add_argument("--wiki", type=Path, help="a kb.db, for a set without a catalogue")
    parser.add_argument("--plot", type=Path, default=Path("review_loop.png"))
    options = parser.parse_args()
    threads = qb.read_dataset(DATA / options.name).split("train")
    threads = [thread for thread in threads if all(post.complete for post in thread.posts)]
    gold = {post.text: post.mentions for thread in threads for post in thread.posts}
    workspace = first_day(options.folder, options.name, wiki=options.wiki, threads=threads)
    qb.pretrain(workspace, options.folder / "pretrained", preset="light")
    qb.prefill(workspace, model=options.folder / "pretrained", threads=[])
    with LabelStudio(options.folder / "server") as studio:
        os.environ |= {"LABEL_STUDIO_URL": studio.url, "LABEL_STUDIO_API_KEY": studio.token}
        for size in options.sizes:
            started = time.monotonic()
            done = qb.next_round(workspace, limit=size, order="random")
            print(
                f"review next: {time.monotonic() - started:.0f} s; {done.rounds[-1:]}", flush=True
            )
            review(workspace, studio, done.pushed, gold)
        qb.pull(workspace)
    print(*(rounds := qb.agreement(workspace).rounds), sep="\n")
    plot(rounds, options.name, options.plot)


if __name__ == "__main__":
    main()
