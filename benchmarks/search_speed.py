"""How long the review screen's search takes, letter by letter, through a real Label Studio.

The typed names are the gold titles of `conel2` dev. No start of a name is asked twice.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import quorael_builder as qb
from benchmarks.measuring import DATA
from db.records import mentions_of
from tests.support.studio import LabelStudio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    os.environ["QBUILD_KB"] = str(parser.parse_args().kb.resolve())
    titles = {each.gold for each in mentions_of(qb.read_dataset(DATA / "conel2").split("dev"))}
    typed = sorted(
        {title.lower()[:size] for title in filter(None, titles) for size in range(1, 13)}
    )
    with tempfile.TemporaryDirectory() as scratch, LabelStudio(Path(scratch)) as studio:
        reviewer, times = studio.invited("reviewer@example.org"), []
        for words in typed:
            started = time.perf_counter()
            reviewer.call("GET", "/qbuild/search", params={"q": words})
            times.append(1000 * (time.perf_counter() - started))
    median, high, most = np.percentile(times, [50, 95, 100])
    print(
        f"{len(times)} times: median {median:.0f} ms, 95th percentile {high:.0f}, most {most:.0f}"
    )


if __name__ == "__main__":
    main()
