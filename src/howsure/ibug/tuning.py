"""Choose k and calibrate the variance on validation rows, as Brophy and Lowd do."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from howsure.ibug.normal_scores import Score
from howsure.inputs import Floats

K_CANDIDATES = (3, 5, 7, 9, 11, 15, 31, 61, 91, 121, 151, 201, 301, 401, 501, 601, 701)
ROUNDING = 1e-12
"""A spread below this share of the targets' own is mere rounding, as in 0.1 + 0.2 against 0.3."""


def least_scale(scales: Floats, eps: float, y: Floats, k: int) -> float:
    """The smallest of the ``scales`` above ``eps``, or else the smallest that there could be."""
    positive = scales[scales > max(eps, ROUNDING * y.std())]
    return float(positive.min()) if len(positive) else least_possible_scale(y, k)


def least_possible_scale(y: Floats, k: int) -> float:
    """The smallest positive sd that k of these targets can have: all equal, but one a step off."""
    steps = np.diff(np.unique(y))
    step = steps.min() if len(steps) else np.spacing(abs(y[0]) or 1.0)
    return float(max(step * np.sqrt(max(k - 1, 1)) / k, ROUNDING * y.std()))


def calibrate(error: Floats, scale: Floats, score: Score) -> tuple[float, float]:
    """(γ, δ) for σ² <- γσ² + δ: the better of the best γ with δ = 0 and the best δ with γ = 1."""
    if not error.any():
        return 1.0, 0.0
    variance, size = scale**2, np.mean(error**2)
    # A few tiny scales rule the first guess, which suits NLL but not the other scores.
    ratios = np.mean((error / scale) ** 2), size / variance.mean()
    gamma, by_gamma = _minimise(lambda gamma: score(error, scale * np.sqrt(gamma)), *ratios)
    delta, by_delta = _minimise(lambda delta: score(error, np.sqrt(variance + delta)), size)
    return (gamma, 0.0) if by_gamma <= by_delta else (1.0, delta)


def _minimise(loss: Callable[[float], float], *guesses: float) -> tuple[float, float]:
    """The best positive value and its loss: a coarse scan on the log scale, then a polish."""
    logs = np.arange(np.log(min(guesses)) - 30, np.log(max(guesses)) + 10.5)
    least, best = min((loss(np.exp(log)), log) for log in logs)
    result = minimize_scalar(
        lambda step: loss(np.exp(best + step)), bounds=(-1, 1), options={"xatol": 1e-8}
    )
    if result.fun < least:  # not certain, because the calibration errors are step functions
        least, best = result.fun, best + result.x
    return float(np.exp(best)), least
