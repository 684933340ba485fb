"""`link` of a workspace's whole corpus, by the number of cores, and of one sentence."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import quorael_builder as qb
from benchmarks.measuring import measure

SENTENCE = "The monks of Westvleteren brew a strong ale in Belgium."


def link_site(folder, model, cores):
    """The cache starts empty, so every entity is encoded, as in a user's first run."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["QBUILD_CACHE"] = scratch
        return qb.link_corpus(qb.Workspace(folder), model, Path(scratch, "links.jsonl"))


def median_seconds(*arguments):
    def seconds():
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(seconds() for _ in range(5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("model")
    parser.add_argument("--cores", type=int, nargs="*", default=[1, 2])
    options = parser.parse_args()
    for cores in options.cores:
        run = measure(link_site, options.workspace, options.model, cores)
        print(
            f"{cores} cores: {run.result.posts:,} posts in {run.seconds:.0f} s and "
            f"{run.mebibytes:.0f} MiB; {run.seconds / run.result.posts * 1e6 / 3600:.1f} hours "
            "for a million",
            flush=True,
        )
    command = ["-w", options.workspace, "link", "--model", options.model, SENTENCE]
    linking = median_seconds("-m", "quorael_builder", *command)
    importing = median_seconds("-c", "import torch")
    print(f"One sentence: {linking:.1f} s; importing torch: {importing:.1f} s")


if __name__ == "__main__":
    main()
