"""Turn scores into probabilities that match how often they come true on dev."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from linker.rankers.calibration import Calibration, Floats

_TEMPERATURES = np.geomspace(0.25, 8, 61)
# Pulls each fit towards "no change" about as hard as a few mentions would, for tiny dev sets.
_CAUTION = 1.0


def fit_temperature(totals: Sequence[Floats], golds: Sequence[int]) -> tuple[float, float]:
    """Return the best temperature, and the mean cross-entropy at it."""
    losses = _CAUTION * np.log(_TEMPERATURES) ** 2
    for scores, gold in zip(totals, golds, strict=True):
        losses += np.logaddexp.reduce((scores - scores[gold]) / _TEMPERATURES[:, None], axis=1)
    best = losses.argmin()
    return float(_TEMPERATURES[best]), float(losses[best] / max(1, len(golds)))


def fit_none(logits: Floats, is_none: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt scaling: return the scale and shift of the logit of "none"."""

    def loss(scale: float, shift: float) -> float:
        fitted = (scale * logits + shift) * np.where(is_none, -1, 1)
        return float(np.logaddexp(0, fitted).sum() + _CAUTION * ((scale - 1) ** 2 + shift**2 / 4))

    grid = [(scale / 10, shift / 10) for scale in range(1, 21) for shift in range(-40, 41)]
    return min(grid, key=lambda pair: loss(*pair))


def fit_threshold(
    probabilities: Floats, is_none: NDArray[np.bool_], is_right: NDArray[np.bool_]
) -> float:
    """Choose the threshold with the most right answers and right abstentions; then the highest."""
    thresholds = np.arange(100, 4, -5) / 100
    right = [np.where(probabilities > each, is_none, is_right).sum() for each in thresholds]
    return float(thresholds[np.argmax(right)])


def calibrate(
    totals: Sequence[Floats], nones: Sequence[float] | None, golds: Sequence[int | None]
) -> Calibration:
    """Fit on labelled mentions. A gold of None is NIL, or an entity that is no candidate."""
    found = [(scores, gold) for scores, gold in zip(totals, golds, strict=True) if gold is not None]
    temperature, _ = fit_temperature([pair[0] for pair in found], [pair[1] for pair in found])
    calibration = Calibration(temperature)
    if nones:
        is_none = np.array([gold is None for gold in golds])
        is_right = np.array([s.argmax() == gold for s, gold in zip(totals, golds, strict=True)])
        calibration.none_scale, calibration.none_shift = fit_none(np.array(nones), is_none)
        probabilities = np.array([calibration.none_probability(logit) for logit in nones])
        calibration.threshold = fit_threshold(probabilities, is_none, is_right)
    return calibration
