"""The detector that `train` and `pretrain` learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from db.common.batches import batched
from linker.detectors.proposals import SPAN_FEATURES, WORD_SHAPES, SpanReader
from linker.networks.base import Network
from linker.networks.span_scorer import SpanInputs, SpanScorer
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


@torch.inference_mode()
def score_spans(
    scorer: SpanScorer, inputs: Sequence[SpanInputs], floor: float
) -> list[list[ScoredSpan]]:
    """Give every span that scores `floor` or more, even where they overlap."""
    scorer.eval()
    detected = []
    for batch in batched(inputs, 16):
        scores = scorer(batch).sigmoid().mean(1).split([len(text.spans) for text in batch])
        for text, text_scores in zip(batch, scores, strict=True):
            pairs = zip(text.spans, text_scores.tolist(), strict=True)
            detected.append([ScoredSpan(*span, score) for span, score in pairs if score >= floor])
    return detected


class TrainedDetector(NamedTuple):
    """Proposes every span that the span scorer puts at `floor` or above."""

    scorer: SpanScorer
    reader: SpanReader
    floor: float

    def find(self, texts: Sequence[str]) -> list[list[ScoredSpan]]:
        return score_spans(self.scorer, self.reader.read(texts), self.floor)
