"""The ranker that `train` and `pretrain` learn."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from db.common.errors import BadInputError
from db.common.records import Entity, Thread
from linker.inputs.chunks import BaseScorer, example_chunks
from linker.networks.base import Network, Prepared
from linker.networks.scoring import Scores, score
from linker.rankers.calibration import Calibration
from linker.rankers.prior import with_labels
from linker.results import Link, make_link


@dataclass
class TrainedRanker:
    """Ranks with a preset's network, and turns its scores into calibrated probabilities."""

    network: Network[Any]
    calibration: Calibration = field(default_factory=Calibration)
    base: BaseScorer | None = None

    def set_base(self, base: BaseScorer | None) -> None:
        if self.network.settings.external_base and base is None:
            raise BadInputError(
                "This model was trained on another linker's scores. Give them with --base."
            )
        if base and not self.network.settings.external_base:
            raise BadInputError("This model has a base module of its own. Leave --base out.")
        self.base = base

    def rank(self, threads: Iterable[Thread], entities: Mapping[str, Entity]) -> Iterator[Link]:
        for examples in example_chunks(threads, entities, self.network.settings, self.base):
            prepared = self.network.prepare([example for example in examples if example.entities])
            links = map(self._link, prepared, score(self.network, prepared))
            for example in examples:
                if not example.is_context_mention:
                    yield next(links) if example.entities else make_link(example, [])

    def _link(self, prepared: Prepared[Any], scores: Scores) -> Link:
        calibration = self.calibration
        none = calibration.none_probability(scores.none) if self.network.settings.nil else 0.0
        probabilities = (1 - none) * calibration.candidate_probabilities(scores.totals)
        shares = (scores.shares - scores.shares.mean(0)) / calibration.temperature
        named = [dict(zip(self.network.groups, row, strict=True)) for row in shares.tolist()]
        beliefs = [*probabilities.tolist(), none]
        if not self.network.weighs_labels:
            beliefs = with_labels(prepared.example, beliefs)
        link = make_link(prepared.example, beliefs[:-1], named, none_probability=beliefs[-1])
        link.auxiliary = {str(kind): texts for kind, texts in prepared.aux.items()}
        return link
