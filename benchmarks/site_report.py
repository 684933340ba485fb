"""`report` on the generated links of a large site, and the time that its page takes to open."""

import argparse
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

import msgspec

import quorael_builder as qb
from benchmarks.measuring import measure
from linker.link_files import SiteLink
from tests.support.browser import loopback_page

POSTS_IN_A_THREAD, LINKS_IN_A_POST, ENTITIES, TOPICS = 3, 3, 200_000, 2000


def generate(posts):
    """Entities, topics and authors follow Zipf's law. A thread's subject is in all its posts."""
    rng, threads = random.Random(0), posts // POSTS_IN_A_THREAD
    weights = list(accumulate(1 / rank for rank in range(1, ENTITIES + 1)))

    def draw(count):
        return rng.choices(range(ENTITIES), cum_weights=weights, k=count)

    for thread in range(threads):
        subject, *topics = draw(3)
        for post in range(POSTS_IN_A_THREAD):
            [author] = draw(1)
            for at, entity in enumerate([subject, *draw(LINKS_IN_A_POST - 1)]):
                yield SiteLink(
                    id=f"site/{thread}|{post}|{40 * at}|{40 * at + 9}",
                    thread=f"site/{thread}",
                    post=str(post),
                    url=f"https://example.org/q/{thread}/{post}",
                    start=40 * at,
                    end=40 * at + 9,
                    text=f"name {entity}",
                    entity=f"Entity {entity}",
                    entity_id=None,
                    wikidata=None,
                    probability=0.9,
                    source="model",
                    title=f"A question on name {subject}",
                    thread_url=f"https://example.org/q/{thread}",
                    topics=[f"topic {topic % TOPICS}" for topic in topics],
                    kind="answer" if post else "question",
                    created=datetime(2010, 1, 1, tzinfo=UTC) + timedelta(5000 * thread / threads),
                    score=post,
                    author=f"user {author}",
                    author_id=str(author),
                )


def cpu_seconds_to_report(links, out):
    qb.report(links, out)
    return time.process_time()


def seconds_to_open(path):
    """The CPU time of the page's main thread in Chromium."""
    with loopback_page() as page:
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(path.as_uri())
        page.locator("article:visible h3").wait_for()
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, nargs="*", default=[100_000, 1_000_000])
    for posts in parser.parse_args().posts:
        with tempfile.TemporaryDirectory() as folder:
            links, out = Path(folder, "links.jsonl"), Path(folder, "report.html")
            with links.open("wb") as stream:
                stream.writelines(msgspec.json.encode(link) + b"\n" for link in generate(posts))
            run = measure(cpu_seconds_to_report, links, out)
            print(
                f"{posts:,} posts ({links.stat().st_size / 2**20:,.0f} MiB of links): "
                f"{run.result:.0f} s of CPU and {run.mebibytes:.0f} MiB; the page has "
                f"{out.stat().st_size / 2**20:.1f} MiB and opens in {seconds_to_open(out):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
