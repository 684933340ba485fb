"""Train a detector and a ranker on samples, with the samples' own links out of sight."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from db.datasets.splits import draw
from db.errors import BadInputError, MissingStepError
from db.kb.store import KnowledgeBase
from db.records import Dataset, Post, Thread, mentions_of
from linker.encoders.processes import join_processes
from linker.model.assembly import assemble, plain_pipeline
from linker.model.card import ModelCard
from linker.model.filling import fill_in
from linker.model.folder import finished_card
from linker.settings import LinkerSettings, PipelineOptions, without_reader
from linker.training.job import Job
from linker.training.pretraining import samples as sources
from linker.training.pretraining.silver import SilverLabeller, mark_spans
from linker.training.pretraining.unseen import UnseenKb
from linker.training.train import train_into, untrained_model

MAX_EPOCHS = 6
DEV_SHARE = 0.08
# Every link has a page, so some are withheld, to train "none of these".
WITHHELD_SHARE = 0.08


def _labeller(
    kb: KnowledgeBase, corpus: Sequence[Thread], settings: LinkerSettings, options: PipelineOptions
) -> Callable[[list[Post]], None]:
    """A catalogue has no links to go by, so the meaning of its names proposes the spans."""
    texts = [post.text for thread in corpus for post in thread.posts]
    if not (kb.is_catalogue and texts):
        return SilverLabeller(kb, texts).label
    job = Job(Dataset("no labels", [], {}), without_reader(settings), kb, options)
    return partial(mark_spans, assemble(untrained_model(job), kb, options, detector="model"))


def _gather(
    kb: KnowledgeBase,
    corpus: Sequence[Thread],
    label: Callable[[list[Post]], None],
    rng: random.Random,
) -> sources.Samples:
    info, samples = kb.info(), sources.Samples()
    if info.get("articles") and "sampled_articles" not in info:
        raise MissingStepError(
            f"{kb.path} was built before qbuild kept a sample of links in context. Rebuild it with "
            "`qbuild kb build`; your own entities and all labels are kept."
        )
    sources.add_articles(samples, kb, rng)
    rng.shuffle(samples.for_ranker)
    sources.add_corpus(samples, corpus, label)
    return samples


def _within(threads: Sequence[Thread], mentions: int) -> list[Thread]:
    """Take threads from the end, where the corpus's stand."""
    kept = []
    for thread in reversed(threads):
        if mentions > 0 and thread.names():
            kept.append(thread)
            mentions -= len(thread.names())
    return kept


def _withhold_pages(dataset: Dataset) -> None:
    for thread in dataset.threads:
        golds = filter(None, (mention.gold for mention in mentions_of([thread])))
        gone = {gold for gold in golds if draw(thread.id, gold) < WITHHELD_SHARE}
        for mention in mentions_of([thread]) if gone else ():
            left = [candidate for candidate in mention.candidates if candidate.entity not in gone]
            total = sum(candidate.prior for candidate in left) or 1.0
            mention.candidates = [
                replace(candidate, prior=candidate.prior / total) for candidate in left
            ]


def pretrain_model(
    kb: KnowledgeBase,
    corpus: Sequence[Thread],
    settings: LinkerSettings,
    options: PipelineOptions,
    out: Path,
    *,
    mentions: int,
    overwrite: bool,
) -> ModelCard:
    """Train a first model, with no reviewed label.

    `corpus` holds training threads, with their authors' links as their only labels.
    """
    if settings.preset == "paper" and kb.is_catalogue:
        raise BadInputError("`paper` needs links to learn from. For a catalogue, use `light`.")
    if mentions < 1:
        raise BadInputError("Pretraining needs --mentions 1 or more.")
    join_processes()
    finished_card(out)
    samples = _gather(
        kb, corpus, _labeller(kb, corpus, settings, options), random.Random(settings.seed)
    )
    threads = _within(samples.for_ranker, mentions)
    if not (threads or kb.has_own_entities):
        raise MissingStepError(
            f"{kb.path} has no article with links and no own entity, and no author in the corpus "
            "links to Wikipedia. Run `qbuild kb build` or `qbuild kb import` first."
        )
    for thread in (*threads, *samples.for_detector):
        thread.split = "dev" if draw("pretraining", thread.id) < DEV_SHARE else "train"
    dataset = Dataset("links in the knowledge base and the corpus", threads, {})
    with UnseenKb(kb, samples.links) as unseen:
        fill_in(dataset, unseen, plain_pipeline(unseen, options))
        _withhold_pages(dataset)
        job = Job(dataset, settings, unseen, options, span_threads=samples.for_detector)
        job.skips_small_sets = kb.has_own_entities and not samples.links
        return train_into(out, job, overwrite=overwrite)
