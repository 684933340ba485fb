"""Run a network over many mentions, in batches of like length."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from linker.inputs.comparison import Vector
from linker.networks.base import Network, Prepared, candidate_counts
from linker.networks.devices import explaining_memory

# Without gradients to keep, several times as many mentions fit.
_INFERENCE_FACTOR = 4
# A CPU is quickest while a batch's activations stay in its cache.
_CPU_BATCH_TOKENS = 1024


class Scores(NamedTuple):
    """One mention's output: shares, [candidates, groups], and the logit of "none"."""

    shares: Vector
    none: float

    @property
    def totals(self) -> Vector:
        totals: Vector = self.shares.sum(1)
        return totals


def _batch_size(network: Network[Any], prepared: Sequence[Prepared[Any]]) -> int:
    if network.device.type != "cpu":
        return network.settings.batch_size * _INFERENCE_FACTOR
    longest = max((item.tokens for item in prepared), default=0)
    return max(1, min(network.settings.batch_size, _CPU_BATCH_TOKENS // max(1, longest)))


@torch.inference_mode()
def score(network: Network[Any], prepared: Sequence[Prepared[Any]]) -> list[Scores]:
    network.eval()
    size = _batch_size(network, prepared)
    order = sorted(range(len(prepared)), key=lambda at: prepared[at].tokens)
    scored: dict[int, Scores] = {}
    for start in range(0, len(order), size):
        places = order[start : start + size]
        batch = [prepared[at] for at in places]
        with explaining_memory(network.settings.batch_size):
            output = network(batch)
        shares = np.split(output.shares.cpu().numpy(), np.cumsum(candidate_counts(batch))[:-1])
        scored |= zip(places, map(Scores, shares, output.none.tolist()), strict=True)
    return [scored[at] for at in range(len(prepared))]
