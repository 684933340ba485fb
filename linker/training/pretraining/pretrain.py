"""Train a detector and a ranker on samples, with the samples' own links out of sight."""

import random
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from db.common.errors import BadInputError, MissingStepError
from db.common.records import Dataset, Thread, mentions_of
from db.datasets.splits import draw
from db.kb.store import KnowledgeBase
from linker.detectors import LineOptions
from linker.model.assembly import assemble
from linker.model.card import ModelCard
from linker.model.filling import fill_in
from linker.model.folder import finished_card
from linker.model.parts import Model
from linker.settings import LinkerSettings
from linker.training.job import Job
from linker.training.pretraining import samples as sources
from linker.training.pretraining.silver import SilverLabeller
from linker.training.pretraining.unseen import UnseenKb
from linker.training.train import train_into

MAX_EPOCHS = 6
DEV_SHARE = 0.08
# Every link has a page, so some are withheld to teach "none of these".
WITHHELD_SHARE = 0.08


def _gather(kb: KnowledgeBase, corpus: Sequence[Thread], dice: random.Random) -> sources.Samples:
    info, samples = kb.info(), sources.Samples()
    if info.get("articles") and "sampled_articles" not in info:
        raise MissingStepError(
            f"{kb.path} was built before qbuild kept a sample of links in context. Rebuild it with "
            "`qbuild kb build`; your own entities and all labels are kept."
        )
    labeller = SilverLabeller(kb, [post.text for thread in corpus for post in thread.posts])
    sources.add_articles(samples, kb, dice)
    sources.add_descriptions(samples, kb, labeller, dice)
    dice.shuffle(samples.for_ranker)
    sources.add_corpus(samples, corpus, labeller)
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
            left = [each for each in mention.candidates if each.entity not in gone]
            total = sum(each.prior for each in left) or 1.0
            mention.candidates = [replace(each, prior=each.prior / total) for each in left]


def pretrain_model(
    kb: KnowledgeBase,
    corpus: Sequence[Thread],
    settings: LinkerSettings,
    options: LineOptions,
    out: Path,
    *,
    mentions: int,
    overwrite: bool,
) -> ModelCard:
    """`corpus` holds training threads, with their authors' links as their only labels."""
    if mentions < 1:
        raise BadInputError("Pretraining needs --mentions 1 or more.")
    finished_card(out)
    samples = _gather(kb, corpus, random.Random(settings.seed))
    threads = _within(samples.for_ranker, mentions)
    if not threads:
        raise MissingStepError(
            f"{kb.path} has no article with links and no own entity, and no author in the corpus "
            "links to Wikipedia. Run `qbuild kb build` or `qbuild kb import` first."
        )
    for thread in (*threads, *samples.for_detector):
        thread.split = "dev" if draw("pretraining", thread.id) < DEV_SHARE else "train"
    dataset = Dataset("links in the knowledge base and the corpus", threads, {})
    with UnseenKb(kb, samples.links) as unseen:
        fill_in(dataset, unseen, assemble(Model(), unseen, options))
        _withhold_pages(dataset)
        spans = [thread for thread in samples.for_detector if thread.split == "train"]
        job = Job(dataset, settings, unseen, options, span_threads=spans)
        return train_into(out, job, overwrite=overwrite)
