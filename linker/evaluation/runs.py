"""Train and score one variant on every fold. Each finished training is kept, to resume from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from db.common.files import read_json, write_json, write_jsonl
from db.common.locks import content_digest
from db.common.records import Dataset
from db.datasets.splits import draw
from linker.evaluation.controls import (
    PAPER_CHARACTERS,
    Reach,
    donors,
    in_another_thread,
    in_its_thread,
    on_its_own,
)
from linker.evaluation.mistakes import mistakes
from linker.evaluation.scores import Graded, grade
from linker.evaluation.studies import Outcome, Variant
from linker.inputs.examples import make_examples
from linker.model.card import read_card
from linker.model.filling import fill_for_model
from linker.model.parts import Model
from linker.pipeline import Ranker
from linker.processes import from_leader, is_leader
from linker.provenance import json_digest
from linker.rankers.predictions import Predictions
from linker.settings import AUX_KINDS, LinkerSettings
from linker.training.job import Job, PreparedThreads
from linker.training.train import new_card, train_model


def _outcomes(graded: Sequence[Graded], fold: Dataset) -> Iterator[Outcome]:
    """`fold` has the threads as they were written, and `graded` as the linker was shown them."""
    seen = {mention.gold for thread in fold.split("train") for _, mention in thread.mentions()}
    examples = make_examples(fold.split("test"), {})
    labelled = (example for example in examples if example.mention.is_labelled)
    for case, example in zip(graded, labelled, strict=True):
        if gold := case.mention.gold:
            from_aux = {c.entity for c in case.mention.candidates if c.via in AUX_KINDS}
            yield Outcome(
                thread=case.thread.id,
                right=float(case.is_right),
                kinds=[kind for kind in AUX_KINDS if example.view.aux_texts(kind)],
                is_unseen=gold not in seen,
                is_found_in_aux=gold in from_aux,
                is_question=example.post.kind == "question",
                is_short=len(example.post.text) <= PAPER_CHARACTERS,
            )


@dataclass
class Runs:
    """Trains and scores an experiment's variants. `job` has the knowledge base and `--init`."""

    job: Job
    folds: list[Dataset]
    seeds: int
    out: Path
    base: Predictions | None
    reach: Reach

    @cached_property
    def identity(self) -> str:
        init, kb = self.job.init, self.job.kb
        sources = (
            init and read_card(init),
            kb and content_digest(kb.path),
            self.job.options.identity,
        )
        return json_digest(*map(json_digest, self.folds), *sources, self.reach)

    def untrained(self, ranker: Ranker) -> list[Outcome]:
        graded = (grade(ranker, fold.split("test"), fold.entities) for fold in self.folds)
        return [outcome for group in map(_outcomes, graded, self.folds) for outcome in group]

    def _shown(self, variant: Variant, settings: LinkerSettings) -> Dataset:
        """Give the threads as the variant may read them. Each may become several of one id."""
        whole, reach = self.folds[0], "name" if variant.is_blind else self.reach
        if variant.is_shuffled:
            paired = donors(whole.threads)
            shown = (in_another_thread(t, paired[t.id], reach) for t in whole.threads)
        else:
            show = in_its_thread if settings.aux else on_its_own
            shown = (show(thread, reach) for thread in whole.threads)
        dataset = replace(whole, threads=list(chain.from_iterable(shown)))
        # A catalogue's namesakes are found by the text, and only by what this variant reads.
        card = new_card(Job(replace(whole, threads=[]), settings), [])
        fill_for_model(dataset, Model(card=card), self.job.kb, self.job.options)
        return dataset

    def outcomes(self, variant: Variant) -> list[Outcome]:
        if variant.settings is None:
            assert self.base
            return self.untrained(self.base)
        settings = replace(variant.settings, detect=False, memory=False)
        shown = cache(partial(self._shown, variant, settings))
        prepared: PreparedThreads = {}
        by_seed = [
            [
                outcome
                for fold in range(len(self.folds))
                for outcome in self._run(
                    variant, replace(settings, seed=seed), fold, shown, prepared
                )
            ]
            for seed in range(settings.seed, settings.seed + self.seeds)
        ]
        return [
            replace(same[0], right=sum(outcome.right for outcome in same) / self.seeds)
            for same in zip(*by_seed, strict=True)
        ]

    def _split(self, shown: Dataset, fold: Dataset, share: float) -> Dataset:
        training = sorted((t.id for t in fold.split("train")), key=partial(draw, "curve"))
        unused = set(training[max(2, round(share * len(training))) :])
        pieces = {key: list(group) for key, group in groupby(shown.threads, attrgetter("id"))}
        threads = [
            replace(piece, split=thread.split)
            for thread in fold.threads
            if thread.id not in unused
            for piece in pieces.get(thread.id, ())
        ]
        return replace(shown, threads=threads)

    def _run(
        self,
        variant: Variant,
        settings: LinkerSettings,
        fold: int,
        shown: Callable[[], Dataset],
        prepared: PreparedThreads,
    ) -> list[Outcome]:
        base = self.base if settings.external_base else None
        name = json_digest(settings, variant.recipe, self.identity, fold, base and base.scores)
        result = self.out / "runs" / f"{name}.json"
        if from_leader(result.exists):
            return from_leader(lambda: read_json(result, list[Outcome]))
        dataset = self._split(shown(), self.folds[fold], variant.share)
        checkpoint = result.with_suffix(".safetensors")
        init = self.job.init if settings.preset == self.job.settings.preset else None
        job = Job(dataset, settings, init=init, base=base, prepared=prepared)
        graded = grade(train_model(job, checkpoint).ranker, dataset.split("test"), dataset.entities)
        outcomes = list(_outcomes(graded, self.folds[fold]))
        if is_leader():
            folder = self.out / "folds" / variant.recipe / f"seed{settings.seed}-fold{fold + 1}"
            write_jsonl(folder / "predictions.jsonl", (case.link for case in graded))
            write_jsonl(folder / "errors.jsonl", mistakes(graded, dataset))
            write_json(result, outcomes)
            checkpoint.unlink()
        return outcomes
