"""The posterior predictive distribution, in the units of y.

On the working scale it is a mixture of normals, one for each (λ, noise) node, with w integrated
out. The part that no y maps to is cut off, and the rest is renormalised.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from howsure.batches import map_batches
from howsure.boxcox.mixture import ABOVE, BELOW, Mixture
from howsure.boxcox.nodes import Nodes
from howsure.distributions.base import Distribution, Rows
from howsure.inputs import Floats

CAP = 8.0
"""For ``mean`` and ``std``, y is capped this many spreads from its median on the log scale."""
BATCH = 2**16  # rows x points x nodes


@dataclass(frozen=True, repr=False, eq=False)
class BoxCoxPredictive(Distribution):
    """What :meth:`~howsure.BayesianBoxCoxLinearRegression.predict_distribution` returns.

    For λ < 0 the upper tail is often too heavy to have a mean. So :meth:`mean` and :meth:`std`
    always describe y capped at 8 spreads either side of its median, on the log scale, where a
    spread is half the width of the central 68% interval. For a log-normal those caps are 8
    standard deviations out, and change nothing.
    """

    nodes: Nodes
    features: Floats
    """(n, rank + 2): each row in the coordinates of ``nodes``."""
    _BLOCK = 2**20  # it cuts each block up for its threads

    def __len__(self) -> int:
        return len(self.features)

    def _take(self, rows: Rows) -> Self:
        return replace(self, features=self.features[rows])

    def mass_cut_off(self) -> Floats:
        """The share of each row's normal mixture that lies outside the transform's range.

        Where that is most of it, the model cannot describe the row: the prediction is then only
        the far tail that was left, and should not be trusted.
        """
        return self._by_rows(lambda mixture, rows: mixture.cut_off)

    def mean(self) -> Floats:
        """The mean of the capped y, shape (n,)."""
        return self._moments[:, 0].copy()

    def std(self) -> Floats:
        """The standard deviation of the capped y, shape (n,)."""
        return self._moments[:, 1].copy()

    def _quantile(self, levels: Floats) -> Floats:
        scores = np.broadcast_to(ndtri(levels), (len(self), levels.shape[1]))
        return self._by_points(lambda m, scores: m.scale.from_axis(m.quantile(scores)), scores)

    def _cdf(self, y: Floats) -> Floats:
        u, inside = self._to_axis(y)
        return np.where(inside, self._by_points(Mixture.cdf, u), y > self.nodes.scale.lower)

    def _logpdf(self, y: Floats) -> Floats:
        u, inside = self._to_axis(y)
        with np.errstate(all="ignore"):
            density = self._by_points(Mixture.logpdf, u) + self.nodes.scale.log_axis_slope(y)
        return np.where(inside, density, -np.inf)

    def _sample(self, size: int, rng: np.random.Generator) -> Floats:
        seed = rng.integers(2**63)

        def draw(mixture: Mixture, rows: slice) -> Floats:
            u = mixture.sample(size, np.random.default_rng([seed, rows.start]))
            return mixture.scale.from_axis(u)

        return self._by_rows(draw, 1 + size // self.nodes.weight.size)

    @cached_property
    def _moments(self) -> Floats:
        return self._by_rows(lambda mixture, rows: _capped_moments(mixture), points_per_row=8)

    def _to_axis(self, y: Floats) -> tuple[Floats, np.ndarray]:
        inside = (y > self.nodes.scale.lower) & np.isfinite(y)
        with np.errstate(all="ignore"):
            return np.where(inside, self.nodes.scale.to_axis(y), 0), inside

    def _by_rows(self, work: Callable[[Mixture, slice], Floats], points_per_row: int = 1) -> Floats:
        def run(rows: slice) -> Floats:
            with np.errstate(all="ignore"):
                return work(Mixture(self.nodes, self.features[rows]), rows)

        # A mixture's own arrays are as large as those of two points.
        size = BATCH // (max(points_per_row, 2) * self.nodes.weight.size)
        return np.concatenate(map_batches(run, len(self), size))

    def _by_points(self, work: Callable[[Mixture, Floats], Floats], points: Floats) -> Floats:
        """Apply ``work`` to (n, m) points, a bounded number at a time."""
        n_parts = 1 + points.shape[1] * self.nodes.weight.size // (4 * BATCH)

        def run(mixture: Mixture, rows: slice) -> Floats:
            parts = np.array_split(points[rows], n_parts, axis=1)
            return np.hstack([work(mixture, part) for part in parts])

        return self._by_rows(run, points.shape[1])


def _capped_moments(mixture: Mixture) -> Floats:
    """The mean and sd of the capped y, from integrals of its tails on either side of the median."""
    scale = mixture.scale
    scores = np.broadcast_to([-7.5, -1, 0, 1, 7.5], (len(mixture), 5))
    least, below, middle, above, most = mixture.quantile(scores).T[:, :, None]
    reach = CAP * (above - below) / 2
    median = scale.from_axis(middle)
    nodes, weights = np.polynomial.legendre.leggauss(20)

    first = second = np.zeros(len(mixture))
    ends = np.maximum(least, middle - reach), np.minimum(most, middle + reach)
    for side, near, end in zip((BELOW, ABOVE), (below, above), ends, strict=True):
        # Points are even within a spread of the median, and ever sparser out to the cap.
        spread = np.abs(scale.from_axis(near) - median) + np.abs(np.spacing(median))
        length = np.arcsinh(np.abs(scale.from_axis(end) - median) / spread)
        steps = length * (nodes + 1) / 2
        distance = spread * np.sinh(steps)
        tail = mixture.cdf(scale.to_axis(median + side * distance), side)
        mass = tail * spread * np.cosh(steps) * length * weights / 2
        first = first + side * mass.sum(axis=1)
        second = second + (2 * distance * mass).sum(axis=1)
    return np.column_stack([median[:, 0] + first, np.sqrt(np.maximum(second - first**2, 0))])
