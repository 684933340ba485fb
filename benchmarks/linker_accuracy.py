"""Accuracy on the test split of `news` over several seeds, with and without auxiliary data."""

import argparse
import os
import tempfile
import time

import numpy as np

from benchmarks.measuring import DATA
from db.datasets.native import read_dataset
from linker.detectors import LineOptions
from linker.evaluation.intervals import estimate, in_points
from linker.evaluation.scores import grade
from linker.model.filling import fill_for_model
from linker.settings import make_settings
from linker.training.job import Job
from linker.training.train import train_model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset")
    parser.add_argument("changes", nargs="*", metavar="SETTING=VALUE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--aux", action="append")
    arguments = parser.parse_args()
    changes = dict(change.split("=") for change in arguments.changes)
    right = {}
    with tempfile.TemporaryDirectory() as cache:
        # The first training pays for the vectors, as a user's first one does.
        os.environ["QBUILD_CACHE"] = cache
        for aux in arguments.aux or ["all", "none"]:
            for seed in range(arguments.seeds):
                started = time.perf_counter()
                settings = make_settings(arguments.preset, changes | {"aux": aux, "seed": seed})
                linker = train_model(Job(read_dataset(DATA / "news"), settings))
                seconds = time.perf_counter() - started
                dataset = read_dataset(DATA / "news")
                fill_for_model(dataset, linker, None, LineOptions())
                graded = grade(linker.ranker, dataset.split("test"), dataset.entities)
                right.setdefault(aux, []).append([each.is_right for each in graded])
                print(
                    f"aux {aux}, seed {seed}: {np.mean(right[aux][-1]):.1%}, "
                    f"trained in {seconds:.0f} s on the {linker.card.device}"
                )
    threads = np.array([each.thread.id for each in graded])
    means = {aux: np.mean(runs, 0) for aux, runs in right.items()}
    for aux, values in means.items():
        print(f"aux {aux}, mean of seeds: {in_points(estimate(list(values), list(threads)))}")
    if len(means) == 2:
        several = np.array([len(each.thread.posts) > 1 for each in graded])
        gain = estimate(list((means["all"] - means["none"])[several]), list(threads[several]))
        print(
            f"gain on threads of several posts ({several.sum()} mentions): {in_points(gain, '+')}"
        )


if __name__ == "__main__":
    main()
