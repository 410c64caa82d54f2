"""The model that all three backends share: data and prior, with w integrated out.

Given λ and the noise, w is normal. So a backend explores only those two, and then draws w.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from howsure.boxcox.condense import N_POINTS, condense
from howsure.boxcox.design import Design
from howsure.boxcox.priors import Prior, WorkingPrior
from howsure.boxcox.profile import ProfileLikelihood, find_profile, profile_log_likelihood
from howsure.boxcox.regression import Regression, Statistics
from howsure.boxcox.scales import BoxCoxScale, Scale, YeoJohnsonScale
from howsure.inputs import Floats

ROUNDING = 1e-8
"""Residuals below this share of the spread of the targets count as this large, so that an exact
fit has a proper posterior."""


class Settings(NamedTuple):
    """What the user asks of a backend."""

    n_warmup: int
    n_samples: int
    n_chains: int
    progress: bool


class Draws(NamedTuple):
    """What a backend returns, in the units of t, with the chains end to end."""

    lam: Floats
    noise: Floats
    fitted: Floats
    """(draws, rank): the fitted values in the basis."""
    n_steps: np.ndarray
    diverging: np.ndarray


@dataclass
class Model:
    """A posterior, ready for a backend."""

    y: Floats
    scale: Scale
    design: Design
    prior: Prior
    fixed_lambda: float | None
    u: Floats = field(init=False)
    regression: Regression = field(init=False)
    profile: ProfileLikelihood = field(init=False)

    def __post_init__(self) -> None:
        self.u = self.scale.to_axis(self.y)
        self._log_axis_slope = float(self.scale.log_axis_slope(self.y).sum())
        rss_floor = len(self.u) * (ROUNDING * self.u.std()) ** 2
        every_row = Regression(self.scale, self.u, self.design.basis, rss_floor)
        is_smooth = isinstance(self.scale, BoxCoxScale | YeoJohnsonScale)  # a user's may not be
        if is_smooth and self.residual_dof > 2 * N_POINTS:
            self._use(condense(every_row))
            # Condensing fails if the noise is minute or one target is far off, so check it once.
            at = np.array([self.profile.estimate])
            error = np.log(self.regression(at).rss / every_row(at).rss) * len(self.y) / 2
            if abs(error[0]) < 0.01:
                return
        self._use(every_row)

    def _use(self, regression: Regression) -> None:
        self.regression = regression
        self.profile = find_profile(regression, len(self.y), self._log_axis_slope)

    @property
    def residual_dof(self) -> int:
        """Rows less the rank of the design."""
        return len(self.y) - len(self.design.ones)

    @property
    def target_acceptance(self) -> float:
        """For NUTS. With few rows to spare the posterior has steep walls, and needs short steps."""
        return 0.8 if self.residual_dof >= 20 else 0.95 if self.residual_dof >= 8 else 0.99

    def prior_given(self, lam: Floats) -> WorkingPrior:
        """The prior for t at each λ."""
        return self.prior.given(lam, self.scale)

    def profile_at(self, lam: Floats) -> Floats:
        """The profile log-likelihood at each λ."""
        return profile_log_likelihood(self.regression(lam), len(self.y), self._log_axis_slope)

    def log_evidence(self, statistics: Statistics, log_noise: Floats) -> Floats:
        """log p(y, log noise | λ) up to a constant, for m values of λ and (m, points) noises."""
        prior = self.prior_given(statistics.lam)
        gap_squared = (statistics.projection - prior.fitted_mean) ** 2
        fitted_sd, count = prior.fitted_sd, 1
        if not self.prior.direct:  # every direction has the same sd, so they share one term
            gap_squared, count = gap_squared.sum(axis=1, keepdims=True), gap_squared.shape[1]
            fitted_sd = fitted_sd[:, :1]

        noise = np.exp(log_noise)
        variance = noise**2
        misfit = statistics.rss[:, None] / variance + 2 * self.residual_dof * log_noise
        for gap, sd in zip(gap_squared.T, fitted_sd.T, strict=True):
            total = variance + sd[:, None] ** 2
            misfit += gap[:, None] / total + count * np.log(total)
        relative = noise / prior.noise_mean[:, None]
        return statistics.log_jacobian[:, None] - misfit / 2 + np.log(relative) - relative

    def raw_parameters(self, draws: Draws, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """w and σ for the raw transform z and the columns as given."""
        design, prior = self.design, self.prior_given(draws.lam)
        unit, offset = self.scale.units(draws.lam)
        unseen = None
        if design.is_deficient:
            unseen = (
                rng.normal(size=(len(unit), len(design.centre))) * prior.coefficient_sd[:, None]
            )
            unseen += prior.level[:, None] * design.unit_shift
        return unit[:, None] * design.coefficients(draws.fitted, offset, unseen), unit * draws.noise
