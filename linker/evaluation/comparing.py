"""Compare linkers on the same mentions."""

import copy
import logging
from collections.abc import Sequence

from msgspec import Struct

from db.common.records import Dataset
from linker.evaluation.evaluating import Examiner, choose_test_set
from linker.evaluation.intervals import Estimate, estimate
from linker.evaluation.scores import Graded

logger = logging.getLogger(__name__)


class Standing(Struct):
    """One linker's result in a comparison.

    `difference` is from the first linker, with a paired interval.

    `wins` and `losses` count the mentions that only it, and only the first, got right.
    """

    model: str
    accuracy: Estimate
    difference: Estimate
    wins: int
    losses: int


class Difference(Struct):
    """A mention on which the linkers disagree.

    `answers` has each linker's best candidate, in their order.
    """

    id: str
    text: str
    gold: str
    answers: list[str | None]


class Compared(Struct):
    """What `compare` reports."""

    dataset: str
    split: str
    mentions: int
    models: list[Standing]
    differences: list[Difference]


def compare_models(
    examiners: Sequence[Examiner], dataset: Dataset, split: str, *, all_threads: bool
) -> Compared:
    """Score linkers on the same mentions, with paired intervals."""
    models = [examiner.model for examiner in examiners]
    test = choose_test_set(dataset, split, models, all_threads=all_threads)
    graded, warnings = [], test.warnings
    for examiner in examiners:
        graded.append(examiner.grade(copy.deepcopy(test.dataset)))
        warnings += examiner.warnings(graded[-1])
    for warning in warnings:
        logger.warning("%s", warning)
    names = [examiner.name for examiner in examiners]
    return _compare(names, graded, dataset=dataset.name, split=test.split)


def _compare(
    names: Sequence[str], graded: Sequence[Sequence[Graded]], *, dataset: str, split: str
) -> Compared:
    linked = [[case for case in cases if case.mention.gold] for cases in graded]
    threads, standings = [case.thread.id for case in linked[0]], []
    for name, cases in zip(names, linked, strict=True):
        gains = [new.is_right - old.is_right for new, old in zip(cases, linked[0], strict=True)]
        accuracy = estimate([case.is_right for case in cases], threads)
        standings.append(
            Standing(name, accuracy, estimate(gains, threads), gains.count(1), gains.count(-1))
        )
    differences = []
    for same in zip(*linked, strict=True):
        first, answers = same[0], [outcome.link.best for outcome in same]
        if len(set(answers)) > 1:
            differences.append(
                Difference(first.link.id, first.link.text, first.mention.gold or "", answers)
            )
    return Compared(dataset, split, len(threads), standings, differences)
