"""Turn scores into probabilities that match how often they come true on dev."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar

from linker.rankers.calibration import Calibration, Floats

# Pulls each fit towards "no change" about as hard as a few mentions would, for tiny dev sets.
_CAUTION = 1.0


def fit_temperature(totals: Sequence[Floats], golds: Sequence[int]) -> tuple[float, float]:
    """Return the best temperature, and the mean cross-entropy at it."""
    gaps = np.full((len(golds), max(map(len, totals), default=1)), -np.inf)
    for row, scores, gold in zip(gaps, totals, golds, strict=True):
        row[: len(scores)] = scores - scores[gold]

    def loss(log_temperature: float) -> float:
        entropy = np.logaddexp.reduce(gaps / np.exp(log_temperature), axis=1).sum()
        return float(entropy + _CAUTION * log_temperature**2)

    best = minimize_scalar(loss, bounds=np.log([0.25, 8]))
    return float(np.exp(best.x)), float(best.fun / max(1, len(golds)))


def fit_none(logits: Floats, is_none: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt scaling: return the scale and shift of the logit of "none"."""

    def loss(line: Floats) -> float:
        scale, shift = line
        fitted = (scale * logits + shift) * np.where(is_none, -1, 1)
        return float(np.logaddexp(0, fitted).sum() + _CAUTION * ((scale - 1) ** 2 + shift**2 / 4))

    scale, shift = minimize(loss, [1, 0], bounds=[(0.1, 2), (-4, 4)]).x
    return float(scale), float(shift)


def calibrate(
    totals: Sequence[Floats], nones: Sequence[float] | None, golds: Sequence[int | None]
) -> Calibration:
    """Fit on labelled mentions. A gold of None is NIL, or an entity that is no candidate."""
    found = [(scores, gold) for scores, gold in zip(totals, golds, strict=True) if gold is not None]
    temperature, _ = fit_temperature([pair[0] for pair in found], [pair[1] for pair in found])
    calibration = Calibration(temperature)
    if nones:
        is_none = np.array([gold is None for gold in golds])
        calibration.none_scale, calibration.none_shift = fit_none(np.array(nones), is_none)
    return calibration
