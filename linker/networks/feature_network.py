"""What `light` and `fast` share: the scorer of features, the head for "none", and the memory."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from linker.inputs.evidence import Evidence
from linker.memory import PSEUDO_COUNT
from linker.networks.base import Inputs, Network, NoneHead, by_mention
from linker.networks.feature_scorer import FeatureScorer
from linker.networks.vectors import FrozenEncoder

# Lets two numbers move as far in a short training as a whole layer does.
_WEIGHT_SCALE = 10


class FeatureNetwork(Network[Inputs]):
    """The feature ranker with its NIL head and its use of the memory, for `light` and `fast`.

    A name's remembered labels update the distribution that the name alone gives, as counts update a
    Dirichlet prior. The context's scores are added afterwards, so they can overrule the labels.
    Training learns the pseudo-count.
    """

    frozen: FrozenEncoder

    def build_scorer(self, encoder: str, further_scores: int = 0) -> None:
        settings = self.settings
        self.frozen = FrozenEncoder(
            encoder, mixed_precision=settings.mixed_precision, entity_tokens=settings.entity_tokens
        )
        self.ranker = FeatureScorer(self.features, self.frozen.encoder.width, settings.dropout)
        self.none_head = NoneHead(self.ranker.width + further_scores, settings.dropout)
        self.weighs_labels = "memory" in self.ranker.groups
        if self.weighs_labels:
            self.distrust = nn.Parameter(torch.zeros(2))

    def small_parameters(self) -> list[nn.Parameter]:
        weights = self.parameters(recurse=False)
        return [*self.ranker.parameters(), *self.none_head.parameters(), *weights]

    @torch.no_grad()
    def inherit(self, other: "FeatureNetwork[Any]") -> None:
        self.none_head.inherit(other.none_head, *self.ranker.inherit(other.ranker))
        if self.weighs_labels and other.weighs_labels:
            self.distrust.copy_(other.distrust)

    def _log_belief_weights(self) -> Tensor:
        return math.log(PSEUDO_COUNT) + _WEIGHT_SCALE * self.distrust

    def with_labels(self, shares: Tensor, batch: Sequence[Evidence]) -> Tensor:
        """Add what the name's labels say to the share of the memory."""
        if not self.weighs_labels:
            return shares
        of_name = [self.groups.index(group) for group in ("prior", "name") if group in self.groups]
        counts = [len(evidence.entities) for evidence in batch]
        by_name = shares[:, of_name].sum(1)
        totals = by_mention(by_name, counts).logsumexp(1)
        beliefs = by_name - totals.repeat_interleave(torch.tensor(counts, device=self.device))
        labels = torch.cat([evidence.labels[:-1] for evidence in batch]).to(self.device)
        odds = labels.clamp(min=1).log() - self._log_belief_weights()[0] - beliefs
        column = functional.one_hot(torch.tensor(self.groups.index("memory")), len(self.groups))
        return shares + (functional.softplus(odds) * (labels > 0))[:, None] * column.to(shares)

    def none_logits(self, features: Tensor, scores: Tensor, batch: Sequence[Evidence]) -> Tensor:
        logits: Tensor = self.none_head(
            features, scores, [len(evidence.entities) for evidence in batch]
        )
        if "name.unlikeness" in self.ranker.names:
            logits = logits + torch.tensor(
                [evidence.nil_logit for evidence in batch], device=self.device
            )
        if not self.weighs_labels:
            return logits
        counts = torch.stack([torch.stack([e.labels[-1], e.labels[:-1].sum()]) for e in batch])
        beliefs = functional.logsigmoid(torch.stack([logits, -logits], 1))
        weighed = beliefs + self._log_belief_weights()[1]
        nil, linked = torch.logaddexp(counts.to(self.device).clamp(min=1e-30).log(), weighed).T
        return torch.sub(nil, linked)
