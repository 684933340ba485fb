"""Score a model on a dataset's split: on given spans, and from raw text."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from db.common.errors import BadInputError, MissingStepError
from db.common.records import SPLITS, Dataset, Thread, mentions_of
from db.datasets.formats.predictions import predicted_threads
from db.kb.store import KnowledgeBase
from linker.detectors import LineOptions
from linker.evaluation.end_to_end import EndToEnd, score_end_to_end
from linker.evaluation.mistakes import write_evaluation
from linker.evaluation.scores import Evaluation, Graded, grade, share_of, summarise
from linker.model.assembly import assemble
from linker.model.filling import add_neighbours, fill_for_model
from linker.model.parts import Model
from linker.pipeline import Detector, lacks_candidates, without_spans
from linker.provenance import learned_ids
from linker.rankers.predictions import Predictions

logger = logging.getLogger(__name__)


@dataclass
class TestSet:
    """`drafted` are set apart, since reviewers tend to accept what a model has shown them."""

    dataset: Dataset
    split: str
    drafted: list[Thread]
    warnings: list[str]


def choose_test_set(
    dataset: Dataset, split: str, models: Sequence[Model], *, all_threads: bool = False
) -> TestSet:
    """Leave out the threads that any of the models learned from or drafted, unless asked."""
    if (split := split.lower()) not in (*SPLITS, "all"):
        raise BadInputError(f"There is no split {split!r}. Choose train, dev, test or all.")
    cards, threads = [model.card for model in models if model.card], dataset.split(split)
    marks, ids = {mark for card in cards for mark in card.learned_threads}, {c.id for c in cards}
    learned = learned_ids(replace(dataset, threads=threads), marks)
    drafted = [t for t in threads if t.id not in learned and ids.intersection(t.drafted_by or ())]
    is_asked = all_threads or split == "train"
    fate = "count, so the scores are too high" if is_asked else "are left out"
    counts = {"was trained on": len(learned), "drafted": len(drafted)}
    warnings = [f"{n} threads that the model {how} {fate}." for how, n in counts.items() if n]
    if not is_asked:
        unfair = learned | {thread.id for thread in drafted}
        threads = [thread for thread in threads if thread.id not in unfair]
    if not mentions_of(threads):
        advice = (
            "Label other threads, with `review push --blind 1`, or count these with --all-threads."
            if warnings
            else "Choose another --split (train, dev, test, all), or label more and export again."
        )
        opening = f"The dataset {dataset.name} has no mentions to score in the split {split!r}."
        raise MissingStepError(" ".join([opening, *warnings, advice]))
    return TestSet(replace(dataset, threads=threads), split, drafted, warnings)


@dataclass
class Examiner:
    """`name` is what the results call the model."""

    model: Model
    name: str
    kb: KnowledgeBase | None
    options: LineOptions

    def grade(self, dataset: Dataset) -> list[Graded]:
        """The dataset is filled in place with the candidates that the model finds."""
        if not isinstance(self.model.ranker, Predictions):
            is_bare = lacks_candidates(dataset.threads)
            fill_for_model(dataset, self.model, self.kb, self.options)
            if self.kb and is_bare:
                add_neighbours(dataset, assemble(self.model, self.kb, self.options))
        return grade(self.model.ranker, dataset.threads, dataset.entities)

    def warnings(self, graded: Sequence[Graded]) -> Iterator[str]:
        ranker = self.model.ranker
        if isinstance(ranker, Predictions) and (
            missing := sum(case.link.id not in ranker.scores for case in graded)
        ):
            yield f"{self.name} has no prediction for {missing} mentions, which count as wrong."

    def from_raw_text(self, dataset: Dataset, detector: str | Detector | None) -> EndToEnd | None:
        ranker, threads = self.model.ranker, dataset.threads
        if isinstance(ranker, Predictions):
            predicted = predicted_threads(threads, ranker.scores)
            return score_end_to_end(threads, ranker.rank(predicted, dataset.entities), "the file")
        if detector is None:
            return None
        line = assemble(self.model, self.kb, self.options, detector=detector)
        links = line.stream(map(without_spans, threads))
        name = detector if isinstance(detector, str) else type(detector).__name__
        found = score_end_to_end(threads, links, name.lower())
        dataset.entities = {**line.describe(found.titles), **dataset.entities}
        return found

    def evaluate(
        self, test: TestSet, detector: str | Detector | None, out: Path | None
    ) -> Evaluation:
        dataset = test.dataset
        graded = self.grade(dataset)
        raw = self.from_raw_text(dataset, detector)
        if not (raw or any(case.mention.gold for case in graded)):
            raise MissingStepError(
                f"The dataset {dataset.name} has no linked mentions in the split {test.split!r}. "
                "Choose another --split, or score the spans alone with --detector."
            )
        evaluation = summarise(graded, dataset, test.split, self.name, self.model.card)
        if test.drafted:
            evaluation.drafted = share_of(self.grade(replace(dataset, threads=test.drafted)))
        if raw:
            evaluation.add_end_to_end(raw)
        evaluation.warnings += [*test.warnings, *self.warnings(graded)]
        for warning in evaluation.warnings:
            logger.warning("%s", warning)
        if out:
            write_evaluation(evaluation, graded, raw, dataset, out)
        return evaluation
