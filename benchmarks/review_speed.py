"""How quickly the screen answers a key on a long thread, and `review relabel` changes a corpus."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import quorael_builder as qb
from tests.support import wikis
from tests.support.browser import loopback_page
from tests.support.screens import OwnScreen, log_in
from tests.support.studio import LabelStudio
from tests.support.threads import write_rows

# From the key going down until the frame that shows its effect has been painted.
_WATCH = """() => {
    globalThis.delays = [];
    addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(() => setTimeout(() => {
        delays.push(performance.now() - timeStamp);
    })), { capture: true });
}"""


def prelinked(folder, rows):
    workspace = qb.Workspace(folder)
    qb.build_kb(workspace, wikis.write_dump(folder.with_suffix(".xml"), wikis.PAGES))
    qb.crawl(workspace, write_rows(folder / "forum.jsonl", rows))
    return workspace, qb.prefill(workspace, detector="dictionary").mentions


def time_keys(folder):
    rows = [
        {"thread": 1, "text": f"Post {n} says that Java, Python and Linux do."} for n in range(100)
    ]
    workspace, mentions = prelinked(folder, rows)
    with LabelStudio(folder) as studio, loopback_page() as page:
        os.environ |= {"LABEL_STUDIO_URL": studio.url, "LABEL_STUDIO_API_KEY": studio.token}
        screen = OwnScreen(page, studio, qb.push(workspace))
        log_in(page, studio)
        screen.start()
        page.evaluate(_WATCH)
        for key in ["Tab", "2", "Tab", "-", "Control+z"] * 20:
            screen.press(key)
            page.wait_for_timeout(300)
        delays = page.evaluate("delays")
    median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
    print(f"{len(delays)} keys on {mentions} mentions: median {median:.0f} ms, 95% {slow:.0f} ms")


def time_relabelling(folder):
    rows = [
        {"thread": n, "title": f"{n} on Python {n * 7}, or Python {n * 3}"} for n in range(5000)
    ]
    workspace, _ = prelinked(folder, rows)
    started = time.monotonic()
    done = qb.relabel(workspace, name="Python", to="Pythonidae", yes=True)
    print(f"Relabelled {done.count:,} mentions in {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_keys(Path(scratch, "keys"))
        time_relabelling(Path(scratch, "relabelling"))
