"""Bootstrap intervals that resample whole threads, because a thread's mentions err together."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

RESAMPLES = 2000


class Estimate(Struct):
    """A mean with its 95% interval, if its threads differ enough to give one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


def ratio(parts: Sequence[float], wholes: Sequence[float], thread_ids: Sequence[str]) -> Estimate:
    """Estimate the sum of `parts` over the sum of `wholes`."""
    if not any(wholes):
        return Estimate(0.0)
    _, threads = np.unique(thread_ids, return_inverse=True)
    sums, sizes = np.bincount(threads, weights=parts), np.bincount(threads, weights=wholes)
    value = float(sums.sum() / sizes.sum())
    # Where all threads score alike, so do all resamples, and the interval would claim certainty.
    if np.allclose(sums, value * sizes) or np.count_nonzero(sizes) < 2:
        return Estimate(value)
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    values = [sums[at].sum() / size for at in draws if (size := sizes[at].sum())]
    low, high = np.quantile(values, [0.025, 0.975])
    return Estimate(value, float(low), float(high))


def estimate(values: Sequence[float], thread_ids: Sequence[str]) -> Estimate:
    """Estimate a mean over mentions.

    For a paired interval, pass each mention's difference between two systems.
    """
    return ratio(values, [1] * len(values), thread_ids)


def in_points(measured: Estimate, sign: str = "") -> str:
    """Write an estimate in percentage points, with its interval in brackets."""
    value, *ends = (
        f"{100 * share:{sign}.1f}" for share in (measured.value, *(measured.interval or ()))
    )
    return f"{value} [{', '.join(ends)}]" if ends else value
