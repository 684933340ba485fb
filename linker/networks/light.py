"""A frozen small encoder and string features under a small ranker."""

from collections.abc import Sequence
from typing import Any

from linker.inputs.evidence import Evidence, gather_evidence
from linker.inputs.examples import Example
from linker.inputs.features.definition import Feature
from linker.networks.base import BatchScores, Prepared
from linker.networks.encoders import Encoder
from linker.networks.feature_network import FeatureNetwork
from linker.networks.feature_scorer import WEIGHT_DECAY
from linker.networks.vectors import FrozenEncoder
from linker.settings import LinkerSettings


class LightNetwork(FeatureNetwork[Evidence]):
    """The `light` preset."""

    def __init__(self, settings: LinkerSettings, features: Sequence[Feature]) -> None:
        super().__init__(settings, features)
        self.build_scorer(settings.encoder)
        self.groups = self.ranker.groups

    def encoders(self) -> dict[str, Encoder | FrozenEncoder]:
        return {"encoder": self.frozen}

    def parameter_groups(self) -> list[dict[str, Any]]:
        rate = self.settings.learning_rate
        return [{"params": list(self.parameters()), "lr": rate, "weight_decay": WEIGHT_DECAY}]

    def prepare(self, examples: Sequence[Example]) -> list[Prepared[Evidence]]:
        gathered = gather_evidence(examples, self.frozen.embed, self.settings, self.features)
        examples = [example for example in examples if not example.is_context_mention]
        return [
            Prepared(example, evidence.aux, evidence)
            for example, evidence in zip(examples, gathered, strict=True)
        ]

    def adapt(self, training: Sequence[Prepared[Evidence]]) -> None:
        self.ranker.adapt([prepared.inputs for prepared in training])

    def forward(self, batch: Sequence[Prepared[Evidence]]) -> BatchScores:
        evidence = [prepared.inputs for prepared in batch]
        shares, features = self.ranker(evidence)
        shares = self.with_labels(shares, evidence)
        scores = shares.sum(1)
        return BatchScores(shares, scores[:, None], self.none_logits(features, scores, evidence))
