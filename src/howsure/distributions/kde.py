"""A kernel density estimate for each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from howsure.batches import map_batches
from howsure.distributions.base import Distribution, Rows
from howsure.distributions.roots import solve_increasing
from howsure.inputs import Floats

BATCH = 2**16  # points x kernels


@dataclass(frozen=True, repr=False, eq=False)
class KernelDensity(Distribution):
    """An equal mixture of normals around (n, k) ``centres``, with an (n,) ``bandwidth``."""

    centres: Floats
    bandwidth: Floats
    n_jobs: int | None = -1
    _BLOCK = 2**20  # it cuts each block up for its threads

    def __len__(self) -> int:
        return len(self.centres)

    def _take(self, rows: Rows) -> Self:
        return replace(self, centres=self.centres[rows], bandwidth=self.bandwidth[rows])

    def mean(self) -> Floats:
        return self.centres.mean(axis=1)

    def std(self) -> Floats:
        return np.hypot(self.centres.std(axis=1), self.bandwidth)

    def _quantile(self, levels: Floats) -> Floats:
        return self._by_points(_solve, np.broadcast_to(levels, (len(self), levels.shape[1])))

    def _cdf(self, y: Floats) -> Floats:
        return self._by_points(lambda y, c, h: ndtr((y[:, None] - c) / h[:, None]).mean(axis=1), y)

    def _logpdf(self, y: Floats) -> Floats:
        def work(y: Floats, centres: Floats, bandwidth: Floats) -> Floats:
            total = logsumexp(-(((y[:, None] - centres) / bandwidth[:, None]) ** 2) / 2, axis=1)
            return total - np.log(np.sqrt(2 * np.pi) * bandwidth * centres.shape[1])

        return self._by_points(work, y)

    def _sample(self, size: int, rng: np.random.Generator) -> Floats:
        chosen = rng.integers(self.centres.shape[1], size=(len(self), size))
        return rng.normal(np.take_along_axis(self.centres, chosen, axis=1), self.bandwidth[:, None])

    def _by_points(
        self, work: Callable[[Floats, Floats, Floats], Floats], points: Floats
    ) -> Floats:
        """Call ``work(points, centres, bandwidths)`` on flat batches of the (n, m) points."""
        flat = points.ravel()

        def run(part: slice) -> Floats:
            rows = np.arange(part.start, part.stop) // max(points.shape[1], 1)
            with np.errstate(over="ignore"):  # a point too far to square has no density
                return work(flat[part], self.centres[rows], self.bandwidth[rows])

        parts = map_batches(run, len(flat), BATCH // self.centres.shape[1], self.n_jobs)
        return np.concatenate(parts).reshape(points.shape)


def _solve(levels: Floats, centres: Floats, bandwidth: Floats) -> Floats:
    """Newton's method on the normal score of the CDF. Upper tails are mirrored, for precision."""
    unit = np.where(levels > 0.5, -bandwidth, bandwidth)
    middle = centres.mean(axis=1)
    centres = (centres - middle[:, None]) / unit[:, None]
    target = -np.abs(ndtri(levels))

    def equation(x: Floats, which: np.ndarray | slice) -> tuple[Floats, Floats]:
        z = x[:, None] - centres[which]
        score = ndtri(ndtr(z).mean(axis=1))
        return score - target[which], np.exp((score[:, None] ** 2 - z**2) / 2).mean(axis=1)

    low, high = centres.min(axis=1) + target, centres.max(axis=1) + target
    start = target * np.hypot(1, centres.std(axis=1))
    return middle + unit * solve_increasing(equation, start, low, high)
