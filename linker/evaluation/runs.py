"""Train and score one variant on every fold. Each finished training is kept, to resume from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from db.common.files import read_json, write_json, write_jsonl
from db.common.records import Dataset, Thread
from db.datasets.splits import draw
from linker.evaluation.mistakes import mistakes
from linker.evaluation.scores import Graded, grade
from linker.evaluation.shuffling import shuffled_threads
from linker.evaluation.studies import Outcome, Variant
from linker.inputs.examples import make_examples
from linker.model.card import read_card
from linker.processes import from_leader, is_leader
from linker.provenance import digest
from linker.rankers.predictions import Predictions
from linker.settings import AUX_KINDS, LinkerSettings
from linker.training.job import Job, PreparedThreads
from linker.training.train import train_model


def _outcomes(graded: Sequence[Graded], fold: Dataset) -> Iterator[Outcome]:
    seen = {mention.gold for thread in fold.split("train") for _, mention in thread.mentions()}
    views = {id(thread.post): thread.view for thread in make_examples(fold.split("test"), {})}
    for each in graded:
        if gold := each.mention.gold:
            kinds = [kind for kind in AUX_KINDS if views[id(each.post)].aux_texts(kind)]
            is_found = any(c.entity == gold and c.via in AUX_KINDS for c in each.mention.candidates)
            yield Outcome(each.thread.id, float(each.is_right), kinds, gold not in seen, is_found)


@dataclass
class Runs:
    folds: list[Dataset]
    seeds: int
    out: Path
    base: Predictions | None = None
    init: Path | None = None

    @cached_property
    def identity(self) -> str:
        return digest(*map(digest, self.folds), self.init and read_card(self.init))

    @cached_property
    def _shuffled(self) -> dict[str, list[Thread]]:
        return shuffled_threads(self.folds[0].threads)

    def outcomes(self, variant: Variant) -> list[Outcome]:
        if (settings := variant.settings) is None:
            assert self.base
            graded = (grade(self.base, fold.split("test"), fold.entities) for fold in self.folds)
            return [each for own in map(_outcomes, graded, self.folds) for each in own]
        prepared: PreparedThreads = {}
        by_seed = [
            [
                outcome
                for fold in range(len(self.folds))
                for outcome in self._run(variant, replace(settings, seed=seed), fold, prepared)
            ]
            for seed in range(settings.seed, settings.seed + self.seeds)
        ]
        return [
            replace(same[0], right=sum(outcome.right for outcome in same) / self.seeds)
            for same in zip(*by_seed, strict=True)
        ]

    def _dataset(self, variant: Variant, fold: Dataset) -> Dataset:
        training = sorted(
            (thread.id for thread in fold.split("train")), key=lambda t: draw("curve", t)
        )
        unused = set(training[max(2, round(variant.share * len(training))) :])
        threads = [thread for thread in fold.threads if thread.id not in unused]
        if variant.is_shuffled:
            threads = [
                replace(each, split=t.split) for t in threads for each in self._shuffled[t.id]
            ]
        return replace(fold, threads=threads)

    def _run(
        self, variant: Variant, settings: LinkerSettings, fold: int, prepared: PreparedThreads
    ) -> list[Outcome]:
        base = self.base if settings.external_base else None
        name = digest(settings, variant.recipe, self.identity, fold, base and base.scores)
        result = self.out / "runs" / f"{name}.json"
        if from_leader(result.exists):
            return from_leader(lambda: read_json(result, list[Outcome]))
        dataset = self._dataset(variant, self.folds[fold])
        checkpoint = result.with_suffix(".safetensors")
        settings = replace(settings, detect=False, memory=False)
        job = Job(dataset, settings, init=self.init, base=base, prepared=prepared)
        graded = grade(train_model(job, checkpoint).ranker, dataset.split("test"), dataset.entities)
        outcomes = list(_outcomes(graded, dataset))
        if is_leader():
            folder = self.out / "folds" / variant.recipe / f"seed{settings.seed}-fold{fold + 1}"
            write_jsonl(folder / "predictions.jsonl", (case.link for case in graded))
            write_jsonl(folder / "errors.jsonl", mistakes(graded, dataset))
            write_json(result, outcomes)
            checkpoint.unlink()
        return outcomes
