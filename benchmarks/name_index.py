"""Build and search the index of a catalogue of invented names, by their letters."""

import argparse
import random
import resource
import string
import tempfile
import time
from pathlib import Path

from linker.candidates.catalogue import NearNames


class Invented:
    """Names of three words from a vocabulary of 50,000. None is held in memory."""

    def __init__(self, count):
        rng, self.count = random.Random(0), count
        self.words = [
            "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(50_000)
        ]

    def ids(self):
        return list(range(self.count))

    def texts(self, ids):
        return {n: " ".join(random.Random(n).choices(self.words, k=3)) for n in ids}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=1_000_000)
    names, rng = Invented(parser.parse_args().names), random.Random(1)
    meant = names.texts(rng.sample(range(names.count), 500))
    typos = {
        n: name[: (at := rng.randrange(len(name)))] + name[at + 1 :] for n, name in meant.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        for step in ("build", "open"):
            started = time.monotonic()
            near = NearNames(names, None, Path(folder))
            near.nearest(["first"])
            print(f"{step}: {time.monotonic() - started:.1f} s")
        megabytes = sum(file.stat().st_size for file in Path(folder).iterdir()) / 2**20
    started = time.monotonic()
    nearest = near.nearest(list(typos.values()))
    found = 0
    for number, typo in typos.items():
        alike = near.compare(typo, nearest[typo])
        found += max(alike, key=alike.get) == number
    rate = len(typos) / (time.monotonic() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{megabytes:.0f} MiB on disk, {peak:.0f} MiB at the peak, {rate:.0f} names a second")
    print(f"{found} of {len(typos)} names with a letter left out are found first")


if __name__ == "__main__":
    main()
