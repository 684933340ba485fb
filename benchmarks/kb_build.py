"""Build a knowledge base from a generated dump, beside bare bz2 decompression and wikipedia2vec."""

import argparse
import bz2
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import quorael_builder as qb
from benchmarks.measuring import DATA, measure

# The tokenizer is named because the default needs ICU; the regexp one is also its quickest.
RIVAL_STEPS = (
    "build-dump-db {dump} dump.db --pool-size 2",
    "build-dictionary dump.db dictionary --pool-size 2 --tokenizer regexp",
    "build-mention-db dump.db dictionary mentions --pool-size 2 --tokenizer regexp",
)


def generate(path, megabytes):
    """Repeat the real English pages, each copy with its own titles, link targets and anchors."""
    texts = [
        bz2.decompress(each.read_bytes()) for each in sorted((DATA / "wikipedia").glob("enwiki-*"))
    ]
    header = texts[0].partition(b"<page>")[0]
    pages = [page for text in texts for page in re.findall(rb"<page>.*?</page>", text, re.DOTALL)]

    def copy(number):
        fresh = []
        for at, page in enumerate(pages):
            mark = b"%c%d" % (ord("a") + (at >= 206), number)
            page = re.sub(rb"<id>\d+", b"<id>%d" % (1 + number * len(pages) + at), page, count=1)
            page = re.sub(rb'(<title>[^<]*|<redirect title="[^"]*)', rb"\1 " + mark, page)
            fresh.append(re.sub(rb"(\[\[[^\[\]|:#\n]+)(?=[|\]])", rb"\1 " + mark, page))
        return bz2.compress(b"\n".join(fresh))

    copies = round(megabytes * 1e6 / sum(map(len, pages)) + 0.5)
    with path.open("wb") as stream, ThreadPoolExecutor(2) as pool:
        stream.writelines(
            [bz2.compress(header), *pool.map(copy, range(copies)), bz2.compress(b"</mediawiki>\n")]
        )
    return path


def decompress(path):
    with bz2.open(path) as stream:
        return sum(map(len, iter(lambda: stream.read(2**20), b"")))


def build(path):
    return qb.build_kb(qb.Workspace(path.with_suffix(".workspace")), path).info


def rival(program, path):
    for step in RIVAL_STEPS:
        subprocess.run(
            [program, *step.format(dump=path.name).split()],
            cwd=path.parent,
            check=True,
            capture_output=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--wikipedia2vec", metavar="PROGRAM", help="compare with it on a part")
    parser.add_argument("--part", type=int, default=500, help="that part's megabytes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        dump = generate(Path(scratch, "whole.xml.bz2"), arguments.megabytes)
        bare, ours = measure(decompress, dump), measure(build, dump)
        size = (dump.with_suffix(".workspace") / "kb.db").stat().st_size / 2**20
        print(
            f"{bare.result / 1e9:.2f} GB of XML: bz2 {bare.seconds:.1f} s, "
            f"build {ours.seconds:.1f} s, {ours.seconds / bare.seconds:.2f} x bz2; "
            f"peak {ours.mebibytes:,.0f} MiB; {ours.result['names']:,} names in {size:,.0f} MiB"
        )
        if arguments.wikipedia2vec:
            part = generate(Path(scratch, "part.xml.bz2"), arguments.part)
            ours, theirs = measure(build, part), measure(rival, arguments.wikipedia2vec, part)
            print(
                f"On {arguments.part} MB: build {ours.seconds:.1f} s, wikipedia2vec "
                f"{theirs.seconds:.1f} s, {theirs.seconds / ours.seconds:.1f} x"
            )


if __name__ == "__main__":
    main()
