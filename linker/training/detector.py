"""Teach the span scorer what a mention is."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from db.common.batches import batched
from db.common.errors import MissingStepError
from db.common.progress import progress, track
from db.common.records import Post, Span, Thread
from db.kb.store import KnowledgeBase
from linker.detectors.proposals import read_spans
from linker.detectors.trained import TrainedDetector, build_detector_network
from linker.model.card import DetectorCard
from linker.model.folder import TrainedModel
from linker.networks.span_scorer import SpanInputs
from linker.spans import Selection, searchable
from linker.training.loop import rate_factor

# Word states are held in memory, at about 1.5 kB each.
MAX_CHARACTERS = 1_500_000
MIN_MENTIONS = 20
EPOCHS = 10
MIN_STEPS, MAX_STEPS = 200, 1500
BATCH_SPANS = 500
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1
UNKNOWN = -1.0


class Lesson(NamedTuple):
    inputs: SpanInputs
    targets: Tensor


def span_targets(post: Post, spans: Sequence[Span]) -> list[float]:
    """1 for a mention, 0 for a span known to be none, and UNKNOWN where nobody has said.

    In an incomplete post, only rejected spans and other boundaries of a mention are known.
    """
    gold = {mention.span for mention in post.mentions}
    open_ = {mention.span for mention in post.neighbours or ()}
    rejected = {(each.start, each.end) for each in post.rejected or ()}
    inside = {place for span in gold for place in range(*span)}

    def target(span: Span) -> float:
        if span in gold or span in rejected:
            return float(span in gold)
        is_known = post.complete or not inside.isdisjoint(range(*span))
        return 0.0 if is_known and span not in open_ else UNKNOWN

    return list(map(target, spans))


def teaching_posts(threads: Sequence[Thread]) -> list[Post]:
    """Give none unless some posts are complete: links alone teach that anything is a mention."""
    posts = [post for thread in threads for post in thread.posts]
    if sum(len(post.mentions) for post in posts if post.complete) < MIN_MENTIONS:
        return []
    useful = [post for post in posts if post.complete or post.rejected or post.mentions]
    random.Random(0).shuffle(useful)
    totals = accumulate(len(post.text) for post in useful)
    return useful[: max(1, sum(total <= MAX_CHARACTERS for total in totals))]


def _lessons(detector: TrainedDetector, posts: Sequence[Post]) -> Iterator[Lesson]:
    for batch in track(list(batched(posts, 200)), "Reading posts"):
        read = read_spans(list(map(searchable, batch)), detector.network.frozen, detector.names)
        for post, inputs in zip(batch, read, strict=True):
            if inputs.spans:
                yield Lesson(inputs, torch.tensor(span_targets(post, inputs.spans)))


def _batches(lessons: list[Lesson], shuffler: random.Random) -> Iterator[list[Lesson]]:
    batch: list[Lesson] = []
    while True:
        for lesson in shuffler.sample(lessons, len(lessons)):
            batch.append(lesson)
            if sum(len(each.targets) for each in batch) >= BATCH_SPANS:
                yield batch
                batch = []


def fit_detector(detector: TrainedDetector, posts: Sequence[Post], seed: int) -> None:
    if not (lessons := list(_lessons(detector, posts))):
        return
    spans = sum(len(lesson.targets) for lesson in lessons)
    steps = min(MAX_STEPS, max(MIN_STEPS, EPOCHS * spans // BATCH_SPANS))
    scorer = detector.network.scorer.train()
    optimizer = torch.optim.AdamW(scorer.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    torch.manual_seed(seed)
    with progress("Training the detector", steps) as advance:
        for step, batch in zip(range(steps), _batches(lessons, random.Random(seed)), strict=False):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_factor(step, steps)
            logits = scorer([lesson.inputs for lesson in batch])
            targets = torch.cat([lesson.targets for lesson in batch])
            targets = targets.to(logits.device)[:, None].expand_as(logits)
            known = (targets != UNKNOWN).float()
            functional.binary_cross_entropy_with_logits(
                logits, targets.clamp(min=0), known
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
            advance(1)


def train_detector(
    model: TrainedModel, threads: Sequence[Thread], kb: KnowledgeBase | None
) -> None:
    """Train the model's detector, or a new one. Without lessons, it stays as it is."""
    card, posts = model.card, teaching_posts(threads)
    if card.detector and card.detector.uses_knowledge_base and kb is None:
        raise MissingStepError(
            "The detector of the --init model reads a knowledge base. Give --kb FILE, or set "
            "train.detect = false to train the ranker alone."
        )
    network, encoder = model.ranker.network, card.settings.detector_encoder
    if posts and (encoder or network.frozen):
        model.detector = model.detector or build_detector_network(network, encoder)
        selection = card.detector.selection if card.detector else Selection(0.4)
        card.detector = DetectorCard(kb is not None, selection)
        fit_detector(TrainedDetector(model.detector, kb, 0.0), posts, card.settings.seed)
