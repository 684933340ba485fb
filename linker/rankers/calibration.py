"""Turn a network's scores into probabilities."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Calibration(Struct):
    temperature: float = 1.0
    none_scale: float = 1.0
    none_shift: float = 0.0

    def candidate_probabilities(self, totals: Floats) -> Floats:
        weights = np.exp((totals - totals.max()).astype(float) / self.temperature)
        probabilities: Floats = weights / weights.sum()
        return probabilities

    def none_probability(self, logit: float) -> float:
        return float(np.exp(-np.logaddexp(0, -(self.none_scale * logit + self.none_shift))))
