"""Prepare the target for the trees: tame slips of the keyboard, and choose a Box-Cox scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from howsure.boxcox.transforms import boxcox, inv_boxcox, log_jacobian
from howsure.distributions.quantiles import Identity, Warp
from howsure.ibug.columns import NumericColumns, label_codes
from howsure.inputs import Floats
from howsure.tables import Table, as_table, take_rows

PILOT_ROWS = 4000
LAMBDAS = np.linspace(0, 1, 11)
"""From the logarithm to no transform. Below 0, the upper quantiles would be infinite."""
MIN_ABOVE = 6
"""With fewer values on one side of the median, there is no telling a slip from a tail."""


def tame(y: Floats) -> Floats:
    """Pull in the few values that lie far beyond all the others. Trees would chase them.

    The edge at each end is the third value in, or the 0.1% quantile if that is further in. A value
    is far if it is beyond the edge by three times the distance from the edge to the median. Values
    equal to the median do not count, so that a zero-heavy target is judged by its other values.

    >>> tame(np.r_[1.0:20, 900])[-4:]
    array([17., 18., 19., 18.])
    """
    return -_tame_top(-_tame_top(y))


def _tame_top(y: Floats) -> Floats:
    median = np.median(y)
    above = np.sort(y[y > median])
    if len(above) < MIN_ABOVE:
        return y
    edge = above[-1 - max(min(len(above) // 5, 2), len(above) // 500)]
    return np.where(y > edge + 3 * (edge - median), edge, y)


@dataclass(frozen=True)
class BoxCoxWarp:
    """Box-Cox, moved and stretched to keep the smallest value and the spread of y.

    So the model's settings keep their meaning, and objectives that need a positive target work.
    """

    lam: float
    middle: float
    stretch: float
    offset: float

    @classmethod
    def matching(cls, y: Floats, lam: float) -> Self:
        middle = float(np.exp(np.log(y).mean()))
        t = boxcox(y / middle, lam)
        stretch = float(y.std() / t.std())
        smallest = max(y.min(), 1e-12 * y.std())  # or rounding could take it below zero
        return cls(lam, middle, stretch, float(smallest - stretch * t.min()))

    @property
    def least(self) -> float:
        return self.offset - self.stretch / self.lam if self.lam else -np.inf

    def forward(self, y: Floats) -> Floats:
        with np.errstate(all="ignore"):
            z = self.offset + self.stretch * boxcox(y / self.middle, self.lam)
        return np.where(y > 0, z, -np.inf)

    def inverse(self, z: Floats) -> Floats:
        relative = inv_boxcox((z - self.offset) / self.stretch, self.lam)
        return self.middle * np.clip(relative, 1e-100, 1e100)

    def log_slope(self, y: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(self.stretch / self.middle) + log_jacobian(y / self.middle, self.lam)


class ZeroFloor:
    """For a target whose least value is 0: what the trees put below it is squeezed against it.

    That leaves a narrow spike of density where an exact heap would have none. Bounds can be
    negative, but only by a thousandth of what they would have been.
    """

    least, SQUEEZE = -np.inf, 1000.0

    def forward(self, y: Floats) -> Floats:
        return np.where(y < 0, y * self.SQUEEZE, y)

    def inverse(self, z: Floats) -> Floats:
        return np.where(z < 0, z / self.SQUEEZE, z)

    def log_slope(self, y: Floats) -> Floats:
        return np.where(y < 0, np.log(self.SQUEEZE), 0)


def choose_warp(
    steps: list[Any], X: Table, y: Floats, y_val: Floats | None, insist: bool, seed: int
) -> Warp:
    """Box-Cox if y is positive, and if we ``insist`` or a quick pilot model clearly favours it.

    The pilot sees ``X`` after the pipeline's ``steps``, so that a dropped column has no say.
    """
    if y.min() <= 0 or (y_val is not None and y_val.min() <= 0) or np.ptp(y := tame(y)) == 0:
        return Identity()
    X = make_pipeline(*clone(steps)).fit_transform(X, y) if steps else X
    rows = np.random.default_rng(seed).permutation(len(y))[:PILOT_ROWS]
    X, log_y = take_rows(as_table(X), rows), tame(np.log(y[rows]))
    points = np.hstack([NumericColumns(X, log_y).of(X), label_codes(X)])
    n_train = 2 * len(rows) // 3
    pilot = HistGradientBoostingRegressor(
        max_iter=30,
        learning_rate=0.3,
        max_leaf_nodes=16,
        min_samples_leaf=5,
        max_bins=64,
        random_state=seed,
    )
    standard = (log_y - log_y.mean()) / (log_y.std() or 1)
    guess = pilot.fit(points[:n_train], standard[:n_train]).predict(points[n_train:])
    lam, gain = choose_lambda(np.exp(log_y[n_train:]), np.exp(log_y.mean() + log_y.std() * guess))
    return BoxCoxWarp.matching(y, lam) if insist or (lam < 0.75 and gain > 3) else Identity()


def choose_lambda(y: Floats, prediction: Floats) -> tuple[float, float]:
    """The λ under which held-out errors are most alike, and its gain in log-likelihood over λ = 1.

    Both sides are transformed (Carroll and Ruppert, 1984). Errors are taken as Laplace, so that a
    few bad rows do not decide, and dividing by the geometric mean makes the Jacobian vanish.
    """
    middle = np.exp(np.log(y).mean())
    errors = boxcox(y / middle, LAMBDAS[:, None]) - boxcox(prediction / middle, LAMBDAS[:, None])
    log_likelihood = -len(y) * np.log(np.abs(errors).mean(axis=1) + 1e-300)
    best = log_likelihood.argmax()
    return round(float(LAMBDAS[best]), 1), float(log_likelihood[best] - log_likelihood[-1])
