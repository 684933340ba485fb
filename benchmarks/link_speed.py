"""`link` from raw text, beside one bare pass of its encoder over the same posts.

The entities' vectors are cached. Those of the posts, topics and histories are not.
"""

import argparse
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import torch

import quorael_builder as qb
from benchmarks.measuring import measure
from db.common.batches import batched
from db.kb.store import KnowledgeBase
from linker.inputs.comparison import Piece
from linker.inputs.examples import describe, split_passages
from tests.support.threads import stored_threads


@torch.inference_mode()
def bare_pass(encoder, threads):
    """The quickest way to read the posts: in passages, sorted by length."""
    texts = (post.text for thread in threads for post in thread.posts)
    passages = sorted((each for text in texts for each in split_passages(text).values()), key=len)
    for batch in batched(passages, 32):
        encoder.model(
            **encoder.tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        )


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def keep_only_entities(cache, frozen, workspace, links):
    with KnowledgeBase(workspace.kb_path) as kb:
        titles = {each.entity for link in links for each in link.candidates}
        known = kb.entities(titles)
    texts = (
        describe(title, known[title].description if title in known else "") for title in titles
    )
    pieces = [Piece(text, is_entity=True) for text in texts]
    with closing(sqlite3.connect(next(cache.glob("vectors/*.db")))) as vectors, vectors:
        vectors.execute("CREATE TEMP TABLE kept (key)")
        vectors.executemany(
            "INSERT INTO kept VALUES (?)", [(frozen._key(each),) for each in pieces]
        )
        vectors.execute("DELETE FROM vectors WHERE key NOT IN kept")


def link(folder, model, threads):
    """Run in a fresh process, so that nothing is remembered. Loading the model is not timed."""
    with qb.Linker(model, workspace=qb.Workspace(folder)) as linker:
        frozen = linker.line.ranker.network.frozen
        assert frozen.fingerprint
        _, bare = timed(bare_pass, frozen.encoder, threads)
        links, linking = timed(linker.link_threads, threads)
    return len(links), linking, bare


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=qb.Workspace)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=100)
    arguments = parser.parse_args()
    workspace, threads = arguments.workspace, stored_threads(arguments.workspace)
    threads = threads[:: max(1, len(threads) // arguments.threads)][: arguments.threads]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["QBUILD_CACHE"] = cache
        with qb.Linker(arguments.model, workspace=workspace) as linker:
            frozen = linker.line.ranker.network.frozen
            seen, rank = [], linker.ranker.rank
            linker.ranker.rank = lambda *inputs: (
                seen.append(each) or each for each in rank(*inputs)
            )
            _, cold = timed(linker.link_threads, threads)
        print(f"with nothing cached: {cold:.1f} s")
        for _ in range(3):
            keep_only_entities(Path(cache), frozen, workspace, seen)
            links, linking, bare = measure(link, workspace.path, arguments.model, threads).result
            print(
                f"{links} links in {linking:.1f} s ({links / linking:.0f} a second); "
                f"bare pass {bare:.1f} s; {linking / bare:.2f} x"
            )


if __name__ == "__main__":
    main()
