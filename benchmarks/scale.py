"""Time and peak memory of the commands that go through a whole corpus, at several sizes.

The threads are those of a real dump, repeated with their sentences shuffled between them. Only
public names are used, so that an earlier release can be run beside this one.
"""

import argparse
import io
import json
import os
import random
import re
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import quorael_builder as qb
from benchmarks.measuring import DATA, measure
from quorael_builder.cli import main as qbuild


def run(*arguments):
    try:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
            qbuild([str(each) for each in arguments])
    except SystemExit as ended:
        return ended.code


def sentences(folder):
    workspace = qb.Workspace(folder / "source")
    qb.crawl(workspace, DATA / "stackexchange" / "beer.stackexchange.com.7z")
    qb.export(workspace, folder / "links", labels="author-link")
    posts = (post for thread in qb.read_dataset(folder / "links").threads for post in thread.posts)
    return [
        each for post in posts for each in re.split(r"(?<=[.?!])\s+", post.text) if len(each) < 400
    ]


def write_threads(path, count, pool):
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(3 * count):
            text = " ".join(rng.choices(pool, k=4))
            row = {"thread": number // 3, "text": text, "author": rng.randrange(count)}
            file.write(json.dumps(row | {"topics": [f"t{rng.randrange(200)}"]}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument(
        "--only", nargs="+", default=["prefill", "export", "check", "convert", "link"]
    )
    parser.add_argument("--model", default="prior", help="the one that `link` uses")
    arguments = parser.parse_args()
    detector = "dictionary" if arguments.model == "prior" else "model"
    with tempfile.TemporaryDirectory() as scratch:
        pool = sentences(Path(scratch))
        for count in arguments.threads:
            workspace = qb.Workspace(folder := Path(scratch, str(count)))
            os.environ["QBUILD_CACHE"] = str(folder / "cache")
            qb.import_entities(workspace, DATA / "kb" / "entities.jsonl.gz")
            write_threads(folder / "forum.jsonl", count, pool)
            qb.crawl(workspace, folder / "forum.jsonl")
            commands = {
                "prefill": ["--detector", "dictionary"],
                "export": [folder / "out", "--labels", "prefill"],
                "check": [folder / "out"],
                "convert": [folder / "out", folder / "zelda", "--format", "zelda"],
                "link": ["--model", arguments.model, "--detector", detector],
            }
            for name in arguments.only:
                found = measure(run, "-w", folder, name, *commands[name])
                print(
                    f"| {count:,} | {name} | {found.seconds:.0f} s "
                    f"| {found.mebibytes:.0f} MiB | exit {found.result} |"
                )
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
