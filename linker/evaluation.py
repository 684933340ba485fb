"""Score a ranker against labels."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from db.errors import MissingStepError
from db.files import staging, write_json, write_jsonl
from db.links import Link, Ranker
from db.progress import progress
from db.records import Dataset, Entity, Mention, Post, Thread, mentions_of
from linker.card import Epoch, ModelCard
from linker.intervals import estimate

EVALUATION_FILE = "evaluation.json"
ERRORS_FILE = "errors.jsonl"
CALIBRATION_BINS = 10

ErrorKind = Literal["gold not a candidate", "the prior misled", "left a right prior", "NIL"]


class Judged(NamedTuple):
    """A labelled mention with the ranker's answer."""

    thread: Thread
    post: Post
    mention: Mention
    link: Link

    @property
    def is_right(self) -> bool:
        return self.mention.gold is not None and self.link.best == self.mention.gold

    @property
    def prior_is_right(self) -> bool:
        best = max(self.mention.candidates, key=lambda each: each.prior, default=None)
        return best is not None and best.entity == self.mention.gold

    @property
    def should_abstain(self) -> bool:
        return self.mention.gold_index is None and not self.is_right

    @property
    def error_kind(self) -> ErrorKind | None:
        if self.mention.gold is None:
            return "NIL" if self.link.entity else None
        if self.is_right:
            return None if self.link.entity else "NIL"
        if self.mention.gold_index is None:
            return "gold not a candidate"
        return "left a right prior" if self.prior_is_right else "the prior misled"


class Share(Struct):
    mentions: int
    accuracy: float | None


class Abstaining(Struct):
    """Abstaining is right on NIL, and where the gold entity is no candidate."""

    abstained: int
    precision: float | None
    recall: float | None


class CalibrationBin(Struct):
    mentions: int
    confidence: float
    accuracy: float


class Evaluation(Struct, kw_only=True):
    """`mentions` counts those with a gold entity, whether or not it is a candidate."""

    version: int = 1
    dataset: str
    split: str
    model: str
    mentions: int
    correct: int
    accuracy: float
    interval: tuple[float, float]
    prior_accuracy: float
    among_candidates: int
    candidate_recall: float
    accuracy_among_candidates: float | None
    prior_wrong: Share
    unseen_entities: Share | None
    nil_mentions: int
    abstaining: Abstaining
    calibration_error: float
    calibration: list[CalibrationBin]
    training: list[Epoch]


class Mistake(Struct):
    """`posts` is the question, then the mention's own post if that is an answer."""

    kind: ErrorKind
    gold: str | None
    link: Link
    posts: list[str]


def judge(
    ranker: Ranker, threads: Sequence[Thread], entities: Mapping[str, Entity]
) -> list[Judged]:
    places = [(thread, post, mention) for thread in threads for post, mention in thread.mentions()]
    judged = []
    with progress("Linking", len(places)) as advance:
        for place, link in zip(places, ranker.rank(threads, entities), strict=True):
            if place[2].is_labelled:
                judged.append(Judged(*place, link))
            advance(1)
    return judged


def judge_split(ranker: Ranker, dataset: Dataset, split: str) -> list[Judged]:
    threads = dataset.split(split)
    if not any(mention.gold for mention in mentions_of(threads)):
        raise MissingStepError(
            f"The dataset {dataset.name} has no linked mentions in the split {split!r}. Choose "
            "another --split (train, dev, test, all), or label more threads and export again."
        )
    return judge(ranker, threads, dataset.entities)


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _share(judged: Sequence[Judged]) -> Share:
    return Share(len(judged), _mean([each.is_right for each in judged]))


def _calibration(judged: Sequence[Judged]) -> list[CalibrationBin]:
    bins: dict[int, list[tuple[float, bool]]] = {}
    for each in judged:
        if each.link.candidates:
            confidence = each.link.candidates[0].probability
            place = min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)
            bins.setdefault(place, []).append((confidence, each.is_right))
    return [
        CalibrationBin(
            len(pairs), *(sum(column) / len(pairs) for column in zip(*pairs, strict=True))
        )
        for _, pairs in sorted(bins.items())
    ]


def summarise(
    judged: Sequence[Judged],
    *,
    dataset: str,
    split: str,
    model: str,
    card: ModelCard | None = None,
) -> Evaluation:
    linked = [each for each in judged if each.mention.gold]
    listed = [each for each in linked if each.mention.gold_index is not None]
    accuracy = estimate([each.is_right for each in linked], [each.thread.id for each in linked])
    seen = set(card.seen_entities if card else ())
    unseen = _share([each for each in linked if each.mention.gold not in seen])
    abstained = [each.should_abstain for each in judged if each.link.entity is None]
    bins = _calibration(judged)
    gaps = sum(each.mentions * abs(each.confidence - each.accuracy) for each in bins)
    return Evaluation(
        dataset=dataset,
        split=split,
        model=model,
        mentions=len(linked),
        correct=sum(each.is_right for each in linked),
        accuracy=accuracy.value,
        interval=(accuracy.low, accuracy.high),
        prior_accuracy=sum(each.prior_is_right for each in linked) / len(linked),
        among_candidates=len(listed),
        candidate_recall=len(listed) / len(linked),
        accuracy_among_candidates=_share(listed).accuracy,
        prior_wrong=_share([each for each in linked if not each.prior_is_right]),
        unseen_entities=unseen if card else None,
        nil_mentions=len(judged) - len(linked),
        abstaining=Abstaining(
            len(abstained),
            precision=_mean(abstained),
            recall=_mean([each.link.entity is None for each in judged if each.should_abstain]),
        ),
        calibration_error=gaps / max(1, sum(each.mentions for each in bins)),
        calibration=bins,
        training=card.history if card else [],
    )


def mistakes(judged: Sequence[Judged]) -> Iterator[Mistake]:
    for each in judged:
        if kind := each.error_kind:
            posts = {post.id: post.text for post in (each.thread.posts[0], each.post)}
            yield Mistake(kind, each.mention.gold, each.link, list(posts.values()))


def write_evaluation(evaluation: Evaluation, judged: Sequence[Judged], folder: Path) -> None:
    with staging(folder) as scratch:
        write_json(scratch / EVALUATION_FILE, evaluation)
        write_jsonl(scratch / ERRORS_FILE, mistakes(judged))
