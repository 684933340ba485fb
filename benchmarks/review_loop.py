"""Corrections that a simulated reviewer makes on `news`, with and without the learning loop.

The reviewer gives the gold labels of the training threads, round by round. Tasks, pulls,
retraining and pre-linking are the real ones; only the server is left out. Counted are the
mentions whose gold entity is one of the original candidates.
"""

import argparse
import copy
import tempfile
from pathlib import Path

import msgspec
from matplotlib.figure import Figure
from quorael_builder.api.learning import retrain

import quorael_builder as qb
from benchmarks.measuring import DATA
from tests.support.reviews import open_tasks, submit
from tests.support.studio import page

ROUNDS = 6


def simulate(folder, dataset, *, learn, order):
    """Return each round's counted mentions and corrections."""
    workspace, unlabelled = qb.Workspace(folder), copy.deepcopy(dataset)
    workspace.settings = msgspec.structs.replace(
        workspace.settings, prefill=msgspec.structs.replace(workspace.settings.prefill, learn=learn)
    )
    for thread in unlabelled.threads:
        for _, mention in thread.mentions():
            mention.entity = mention.source = msgspec.UNSET
    qb.write_dataset(unlabelled, folder / "unlabelled")
    qb.import_dataset(workspace, folder / "unlabelled")
    gold = {(post.id, *m.span): m for thread in dataset.threads for post, m in thread.mentions()}
    rounds = []
    for number in range(ROUNDS):
        qb.prefill(
            workspace, detector="none", model=retrain(workspace) if learn and number else None
        )
        answers, counted = [], []
        for built in open_tasks(
            workspace, limit=-(-len(dataset.threads) // ROUNDS), order=order if number else "random"
        ):
            posts = {post.revision_id: post.id for post in built.thread.posts}
            regions = copy.deepcopy(built.task["predictions"][0]["result"])
            for region, proposal in zip(regions, built.layout.proposals, strict=True):
                mention = gold[posts[proposal.revision], proposal.start, proposal.end]
                region["value"]["labels"] = [page(mention.gold)]
                counted += [proposal.entity != mention.gold] * (mention.gold_index is not None)
            answers.append((built.task, regions))
        submit(workspace, "simulated", answers)
        rounds.append((len(counted), sum(counted)))
    return rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("review_loop.png"))
    plot = parser.parse_args().plot
    dataset = qb.read_dataset(DATA / "news")
    dataset.threads = dataset.split("train")
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    variants = {
        "dictionary": (False, "random"),
        "loop, random order": (True, "random"),
        "loop, uncertain first": (True, "uncertain"),
    }
    for name, (learn, order) in variants.items():
        with tempfile.TemporaryDirectory() as scratch:
            rounds = simulate(Path(scratch), dataset, learn=learn, order=order)
        mentions, corrections = (
            [sum(each[column] for each in rounds[1:at]) for at in range(1, ROUNDS + 1)]
            for column in (0, 1)
        )
        print(
            f"{name}: {corrections[-1]} corrections in {mentions[-1]} mentions after the first "
            f"round; by round {rounds}"
        )
        axes.plot(mentions, corrections, "o-", label=name)
    axes.set(xlabel="Mentions reviewed after the first round", ylabel="Corrections")
    axes.legend(frameon=False)
    figure.savefig(plot, dpi=100)


if __name__ == "__main__":
    main()
