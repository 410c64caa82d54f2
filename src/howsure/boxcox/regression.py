"""Least squares of the transformed target on X, for many λ at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from howsure.batches import batches, join
from howsure.boxcox.scales import Scale
from howsure.inputs import Floats


class Statistics(NamedTuple):
    """All that the likelihood needs from the data, for each of m values of λ."""

    lam: Floats
    projection: Floats
    """(m, rank): t in the basis."""
    rss: Floats
    """The residual sum of squares of t."""
    log_jacobian: Floats
    """The sum of log dt/du."""


@dataclass(frozen=True, eq=False)
class Regression:
    """``root_weight * t`` on an orthonormal ``basis``. A row counts ``root_weight**2`` times."""

    scale: Scale
    u: Floats
    basis: Floats
    rss_floor: float
    root_weight: Floats | float = 1.0

    def __call__(self, lam: Floats) -> Statistics:
        """The statistics at each λ. They are not finite where the transform overflows."""
        with np.errstate(all="ignore"):
            parts = [self._compute(lam[i, None]) for i in batches(len(lam), 2**21 // len(self.u))]
        projection, rss, log_jacobian = join(parts)
        return Statistics(lam, projection, rss + self.rss_floor, log_jacobian)

    def _compute(self, lam: Floats) -> tuple[Floats, Floats, Floats]:
        t = self.root_weight * self.scale.forward(self.u, lam)
        projection = t @ self.basis
        residual = t - projection @ self.basis.T
        log_slopes = self.root_weight**2 * self.scale.log_slope(self.u, lam)
        return projection, np.vecdot(residual, residual), log_slopes.sum(axis=1)
