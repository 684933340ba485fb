"""Gather what there is to learn from: articles, and the workspace's corpus."""

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from db.common.batches import batched
from db.common.progress import track
from db.common.records import Post, Thread
from db.kb.excerpts import read_excerpts
from db.kb.store import KnowledgeBase
from linker.training.pretraining.articles import article_posts, as_thread

# Most threads are short, and some are a lone question.
POSTS_IN_A_THREAD = (1, 1, 2, 2, 3, 4)
MAX_CORPUS_CHARACTERS = 600_000


@dataclass
class Samples:
    """`links` counts the knowledge base's own links that the samples were made from."""

    for_ranker: list[Thread] = field(default_factory=list)
    for_detector: list[Thread] = field(default_factory=list)
    links: Counter[tuple[str, str]] = field(default_factory=Counter)


def add_articles(samples: Samples, kb: KnowledgeBase, rng: random.Random) -> None:
    resolve = cache(kb.current_title)
    for excerpt in track(list(read_excerpts(kb)), "Making posts of articles"):
        for name, target, count in excerpt.anchors:
            samples.links[name, resolve(target)] += count
        lead, *rest = article_posts(excerpt, resolve, kb.language, rng)
        # The lead is the article's own description, which would give its links away.
        linked = [post for paragraph in rest or [lead] for post in paragraph if post.mentions]
        chosen = rng.sample(linked, min(len(linked), rng.choice(POSTS_IN_A_THREAD)))
        samples.for_ranker.append(as_thread(excerpt.title, copy.deepcopy(chosen), rng))
        everything = [post for paragraph in (lead, *rest) for post in paragraph]
        chosen = rng.sample(everything, min(len(everything), 4))
        samples.for_detector.append(as_thread(excerpt.title, chosen, rng))


def _up_to(threads: Iterable[Thread], characters: int) -> Iterator[Thread]:
    for thread in threads:
        if characters > 0:
            yield thread
        characters -= sum(len(post.text) for post in thread.posts)


def add_corpus(
    samples: Samples, threads: Sequence[Thread], label: Callable[[list[Post]], None]
) -> None:
    """The ranker learns from the authors' links, and the detector how the site writes."""
    linked = (
        replace(t, posts=[post for post in t.posts if post.mentions or post.kind == "question"])
        for t in threads
        if t.names()
    )
    samples.for_ranker += _up_to(linked, MAX_CORPUS_CHARACTERS)
    sample = copy.deepcopy(list(_up_to(threads, MAX_CORPUS_CHARACTERS)))
    for batch in track(list(batched(sample, 50)), "Marking the corpus"):
        label([post for thread in batch for post in thread.posts])
        samples.for_detector += batch
