"""The detector that `train` and `pretrain` learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from db.common.batches import batched
from db.kb.store import KnowledgeBase
from linker.detectors.name_facts import NameFacts
from linker.detectors.proposals import SPAN_FEATURES, WORD_SHAPES, read_spans
from linker.networks.base import Network
from linker.networks.span_scorer import SpanScorer
from linker.networks.vectors import FrozenEncoder
from linker.spans import ScoredSpan


class DetectorNetwork(NamedTuple):
    """A span scorer, and the encoder whose states it reads. The ranker may share that encoder."""

    scorer: SpanScorer
    frozen: FrozenEncoder


def build_detector_network(ranking: Network[Any], encoder: str) -> DetectorNetwork:
    """Make an untrained one over `encoder`, or else over the ranker's frozen one."""
    frozen = ranking.frozen
    if encoder or frozen is None:
        frozen = FrozenEncoder(encoder, mixed_precision=ranking.settings.mixed_precision)
        frozen.encoder.to(ranking.device)
    scorer = SpanScorer(2 * frozen.encoder.width, WORD_SHAPES, SPAN_FEATURES)
    return DetectorNetwork(scorer.to(ranking.device), frozen)


class TrainedDetector:
    """It gives every span that scores `floor` or more, even where they overlap.

    `kb` is None for a scorer that was trained without a knowledge base.
    """

    def __init__(self, network: DetectorNetwork, kb: KnowledgeBase | None, floor: float) -> None:
        self.network, self.floor = network, floor
        self.names = NameFacts(kb) if kb else None

    @torch.inference_mode()
    def find(self, texts: Sequence[str]) -> list[list[ScoredSpan]]:
        scorer, frozen = self.network
        scorer.eval()
        found, floor = [], self.floor
        for batch in batched(read_spans(texts, frozen, self.names), 16):
            scores = scorer(batch).sigmoid().mean(1).split([len(each.spans) for each in batch])
            for inputs, own in zip(batch, scores, strict=True):
                pairs = zip(inputs.spans, own.tolist(), strict=True)
                found.append([ScoredSpan(*span, score) for span, score in pairs if score >= floor])
        return found
