"""`serve` with eight clients beside `link`, and its memory over many requests.

Both link the same threads, one in each request, with every vector cached and the model loaded.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import msgspec
import psutil

import quorael_builder as qb
from benchmarks.measuring import measure
from tests.support.threads import stored_threads

BAD_BODIES = [
    "{",
    '{"txt": 1}',
    '{"text": "a", "spans": [[0, 9]]}',
    json.dumps({"texts": ["a"] * 2000}),
]


def link(folder, model, threads):
    with qb.Linker(model, workspace=qb.Workspace(folder)) as linker:
        linker.link_text("Ready.")
        started = time.perf_counter()
        return linker.link_threads(threads), time.perf_counter() - started


def post_all(url, bodies):
    with httpx.Client(timeout=600) as http, ThreadPoolExecutor(8) as clients:
        return list(clients.map(lambda body: http.post(f"{url}/link", content=body), bodies))


def compare(url, threads, links, seconds):
    started = time.perf_counter()
    replies = post_all(url, [msgspec.json.encode({"threads": [each]}) for each in threads])
    serving = time.perf_counter() - started
    served = [e for reply in replies for e in msgspec.convert(reply.json()["links"], list[qb.Link])]
    assert [(each.id, each.entity) for each in served] == [(each.id, each.entity) for each in links]
    gap = max(abs(a.confidence - b.confidence) for a, b in zip(served, links, strict=True))
    print(
        f"{len(links)} equal links, probabilities within {gap:.0e}: link {seconds:.1f} s, "
        f"serve {serving:.1f} s, {seconds / serving:.0%} of the throughput"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=qb.Workspace)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=100)
    parser.add_argument("--requests", type=int, default=10_000)
    given = parser.parse_args()
    folder, threads = given.workspace.path, stored_threads(given.workspace)
    threads = threads[:: max(1, len(threads) // given.threads)][: given.threads]
    measure(link, folder, given.model, threads)
    links, seconds = measure(link, folder, given.model, threads).result
    command = ["-w", folder, "serve", "--model", given.model, "--port", "0", "--no-token"]
    with subprocess.Popen(
        [sys.executable, "-m", "quorael_builder", *command], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[1]
            compare(url, threads, links, seconds)
            titles = [json.dumps({"text": t.posts[0].text.partition("\n")[0]}) for t in threads]
            mixed = titles + BAD_BODIES * (len(titles) // 16)
            for done in range(1000, given.requests + 1, 1000):
                replies = post_all(url, (mixed * 1000)[:1000])
                assert {each.status_code for each in replies} == {200, 400, 413}
                memory = psutil.Process(server.pid).memory_info().rss / 2**20
                print(f"after {done:,} requests: {memory:.0f} MiB", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
