"""What ``IBUGWrapper`` can tune for: mean losses of normal forecasts, given errors and scales.

The names and the grids of levels are those of the ``ibug`` package.
"""

from collections.abc import Callable

import numpy as np
import scoringrules
from scipy.special import ndtri

from howsure.inputs import Floats

Score = Callable[[Floats, Floats], float]
LEVELS = np.linspace(0.01, 0.99, 99)[:, None]


def nll(error: Floats, scale: Floats) -> float:
    """The negative log density."""
    return float(np.mean(np.log(2 * np.pi) / 2 + np.log(scale) + (error / scale) ** 2 / 2))


def crps(error: Floats, scale: Floats) -> float:
    """The continuous ranked probability score."""
    return float(np.mean(scoringrules.crps_normal(error, 0.0, scale)))


def check(error: Floats, scale: Floats) -> float:
    """The pinball loss, averaged over 99 quantiles."""
    quantiles = scale * ndtri(LEVELS)
    return float(np.mean(scoringrules.quantile_score(error, quantiles, LEVELS)))


def interval(error: Floats, scale: Floats) -> float:
    """The interval score, averaged over 99 central intervals."""
    half = (scale * ndtri((1 + LEVELS) / 2)).T
    scores = scoringrules.interval_score(error, -half, half, 1 - LEVELS[:, 0])
    return float(np.mean(scores))


def _coverage_gaps(error: Floats, scale: Floats) -> Floats:
    """The coverage of 100 central intervals, less their level."""
    levels = np.linspace(0, 1, 100)
    covered = np.sort(np.abs(error) / scale).searchsorted(ndtri((1 + levels) / 2), side="right")
    return covered / len(error) - levels


def miscalibration_area(error: Floats, scale: Floats) -> float:
    """The area between the line through those coverages and the diagonal."""
    gaps = _coverage_gaps(error, scale)
    left, right = gaps[:-1], gaps[1:]
    heights = np.abs(left) + np.abs(right)
    crosses = left * right < 0  # two triangles instead of a trapezium
    heights[crosses] = (left**2 + right**2)[crosses] / heights[crosses]
    return float(heights.mean() / 2)


SCORES: dict[str, Score] = {
    "nll": nll,
    "crps": crps,
    "check": check,
    "interval": interval,
    "rms_cal": lambda error, scale: np.sqrt(np.mean(_coverage_gaps(error, scale) ** 2)),
    "ma_cal": lambda error, scale: np.mean(np.abs(_coverage_gaps(error, scale))),
    "miscal_area": miscalibration_area,
}
