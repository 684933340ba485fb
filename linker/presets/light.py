"""A frozen small encoder and string features under a small ranker."""

from collections.abc import Sequence
from typing import Any

from linker.encoders import Encoder
from linker.evidence.gathering import Evidence, gather_evidence
from linker.evidence.ranker import WEIGHT_DECAY, EvidenceRanker
from linker.examples import Example
from linker.network import Network, NoneHead, Output, Prepared, candidate_counts
from linker.settings import LinkerSettings
from linker.vectors import FrozenEncoder


class LightNetwork(Network[Evidence]):
    def __init__(self, settings: LinkerSettings) -> None:
        super().__init__(settings)
        self.frozen = FrozenEncoder(settings.encoder, mixed_precision=settings.mixed_precision)
        self.ranker = EvidenceRanker(settings, self.frozen.encoder.width)
        self.none_head = NoneHead(self.ranker.width, settings.dropout)
        self.features = self.ranker.groups

    def encoders(self) -> dict[str, Encoder]:
        return {"encoder": self.frozen.encoder}

    def parameter_groups(self) -> list[dict[str, Any]]:
        rate = self.settings.learning_rate
        return [{"params": list(self.parameters()), "lr": rate, "weight_decay": WEIGHT_DECAY}]

    def prepare(self, examples: Sequence[Example]) -> list[Prepared[Evidence]]:
        gathered = gather_evidence(examples, self.frozen, self.settings)
        return [
            Prepared(example, evidence.aux, evidence)
            for example, evidence in zip(examples, gathered, strict=True)
        ]

    def adapt(self, training: Sequence[Prepared[Evidence]]) -> None:
        self.ranker.adapt([prepared.inputs for prepared in training])

    def forward(self, batch: Sequence[Prepared[Evidence]]) -> Output:
        shares, features = self.ranker([prepared.inputs for prepared in batch])
        scores = shares.sum(1)
        none = self.none_head(features, scores, candidate_counts(batch))
        return Output(shares, scores[:, None], none)
