"""Train a preset on `news`, and give its accuracy, time and memory."""

import argparse
import os
import time
from pathlib import Path

import quorael_builder as qb
from benchmarks.learning import some_threads, spelled
from benchmarks.measuring import DATA, measure


def train(data, out, settings):
    started = time.process_time()
    qb.train(data, out, **settings)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the model and its scores are kept")
    parser.add_argument("changes", nargs="+", metavar="SETTING=VALUE")
    parser.add_argument("--threads", type=int, help="learn from only so many, for a short run")
    parser.add_argument("--split", default="dev")
    options = parser.parse_args()
    folder, data = options.folder, DATA / "news"
    # The training pays for its vectors, as a user's first one does.
    os.environ.setdefault("QBUILD_CACHE", str(folder / "cache"))
    if options.threads:
        data = some_threads("news", options.threads, folder / "some")
    settings = dict(change.split("=") for change in options.changes)
    training = measure(train, data, folder / "model", settings)
    print(f"trained in {training.result:.0f} CPU s and {training.mebibytes:.0f} MiB", flush=True)
    found = qb.evaluate(DATA / "news", folder / "model", split=options.split, out=folder / "scores")
    print(f"{options.split}: {spelled(found.accuracy, found.interval)}")


if __name__ == "__main__":
    main()
