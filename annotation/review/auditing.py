"""Question the reviews, with models that were trained on the other folds."""

from collections.abc import Iterator

from annotation.review.adjudication import Doubt
from linker.evaluation.folds import fold_datasets
from linker.evaluation.scores import Graded, grade
from linker.training.job import Job
from linker.training.train import train_model


def grade_in_folds(job: Job, folds: int) -> Iterator[Graded]:
    for fold in fold_datasets(job.dataset, folds):
        model = train_model(Job(fold, job.settings))
        yield from grade(model.ranker, fold.split("test"), fold.entities)


def doubts_in(graded: list[Graded], confidence: float) -> list[Doubt]:
    """List the reviewed labels that the model contradicts, the surest first."""
    doubts = [
        Doubt(
            thread=link.thread,
            post=link.post,
            start=link.start,
            end=link.end,
            text=link.text,
            label=mention.gold,
            predicted=link.entity,
            probability=link.confidence,
        )
        for _, _, mention, link in graded
        if link.entity
        and link.entity != mention.gold
        and mention.source == "review"
        and link.confidence >= confidence
    ]
    return sorted(doubts, key=lambda doubt: -doubt.probability)
