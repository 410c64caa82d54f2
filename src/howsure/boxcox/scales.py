"""Each transform, measured from the middle of the data.

The raw transform z(y; λ) can be 1e-30 or 1e30, depending on λ and the units of y. All arithmetic
therefore goes y -> u -> t. The *axis* u is a logarithm of y that does not depend on λ. The
*working value* t = z / unit(λ) - offset(λ) is 0 in the middle of the data and has slope 1 in u
there. For Box-Cox, u = log(y / geometric mean) and t is the transform of y / geometric mean.
"""

from abc import ABC, abstractmethod
from types import ModuleType

import numpy as np

from howsure.boxcox.transforms import Array, boxcox_of_log, log_of_inverse
from howsure.inputs import Floats

AXIS_LIMIT = 230.0
"""Predictions stay within e^230 = 1e100 of the data, so that their squares are finite."""


class Scale(ABC):
    """A family of transforms, centred on the targets given to it. Arguments broadcast."""

    lower: float
    """y must be above this."""

    @abstractmethod
    def to_axis(self, y: Floats) -> Floats:
        """u for each y."""

    @abstractmethod
    def from_axis(self, u: Floats) -> Floats:
        """y for each u."""

    @abstractmethod
    def log_axis_slope(self, y: Floats) -> Floats:
        """log du/dy."""

    @abstractmethod
    def forward(self, u: Array, lam: Array, xp: ModuleType = np) -> Array:
        """t for each u."""

    @abstractmethod
    def inverse(self, t: Floats, lam: Floats) -> Floats:
        """u for each t; at or past ``AXIS_LIMIT`` if t is outside the range."""

    @abstractmethod
    def log_slope(self, u: Floats, lam: Floats) -> Floats:
        """log dt/du."""

    @abstractmethod
    def units(self, lam: Array, xp: ModuleType = np) -> tuple[Array, Array]:
        """unit(λ) and offset(λ), such that z = unit * (t + offset)."""

    def range(self, lam: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest t that some y maps to."""
        with np.errstate(over="ignore"):
            return self.forward(-np.inf, lam), self.forward(np.inf, lam)


class LogAxis(Scale):
    """u = log((y + shift) / geometric mean), for targets above -shift."""

    def __init__(self, y: Floats, shift: float) -> None:
        self.shift, self.lower = shift, -shift
        self.middle = float(np.exp(np.log(y + shift).mean()))

    def to_axis(self, y: Floats) -> Floats:
        return np.log((y + self.shift) / self.middle)

    def from_axis(self, u: Floats) -> Floats:
        y = self.middle * np.exp(np.clip(u, -AXIS_LIMIT, AXIS_LIMIT)) - self.shift
        return np.maximum(y, np.nextafter(self.lower, np.inf))  # the shift may round y away

    def log_axis_slope(self, y: Floats) -> Floats:
        return -np.log(y + self.shift)


class SignedLogAxis(Scale):
    """u = sign(y + shift) log(1 + |y + shift|), for targets of any sign."""

    lower = -np.inf

    def __init__(self, y: Floats, shift: float) -> None:
        self.shift = shift
        self.centre = float(self.to_axis(y).mean())

    def to_axis(self, y: Floats) -> Floats:
        return np.sign(y + self.shift) * np.log1p(np.abs(y + self.shift))

    def from_axis(self, u: Floats) -> Floats:
        return np.sign(u) * np.expm1(np.minimum(np.abs(u), AXIS_LIMIT)) - self.shift

    def log_axis_slope(self, y: Floats) -> Floats:
        return -np.log1p(np.abs(y + self.shift))


class BoxCoxScale(LogAxis):
    """z = (y^λ - 1) / λ."""

    def forward(self, u: Array, lam: Array, xp: ModuleType = np) -> Array:
        return boxcox_of_log(u, lam, xp)

    def inverse(self, t: Floats, lam: Floats) -> Floats:
        return log_of_inverse(t, lam)

    def log_slope(self, u: Floats, lam: Floats) -> Floats:
        return lam * u

    def units(self, lam: Array, xp: ModuleType = np) -> tuple[Array, Array]:
        log_middle = xp.log(self.middle)
        return xp.exp(lam * log_middle), boxcox_of_log(log_middle, -lam, xp)


class YeoJohnsonScale(SignedLogAxis):
    """z is Box-Cox of 1 + y with λ for y >= 0, and minus Box-Cox of 1 - y with 2 - λ below.

    In u, that is a power of λ above zero and of λ - 2 below. The *near* side of zero is the one
    that holds the middle of the data; the *far* side continues from where it ends.
    """

    def _powers(self, lam: Array) -> tuple[Array, Array]:
        return lam - 2 * (self.centre < 0), lam - 2 * (self.centre >= 0)

    def _is_near(self, u: Array) -> Array:
        return u * (1 - 2 * (self.centre < 0)) >= 0

    def forward(self, u: Array, lam: Array, xp: ModuleType = np) -> Array:
        near, far = self._powers(lam)
        near_u, far_u = xp.where(self._is_near(u), u, 0), xp.where(self._is_near(u), 0, u)
        beyond_zero = xp.exp(-near * self.centre) * boxcox_of_log(far_u, far, xp)
        return boxcox_of_log(near_u - self.centre, near, xp) + beyond_zero

    def inverse(self, t: Floats, lam: Floats) -> Floats:
        near, far = self._powers(lam)
        past_zero = t - boxcox_of_log(-self.centre, near)
        far_u = log_of_inverse(past_zero * np.exp(near * self.centre), far)
        return np.where(self._is_near(past_zero), self.centre + log_of_inverse(t, near), far_u)

    def log_slope(self, u: Floats, lam: Floats) -> Floats:
        near, far = self._powers(lam)
        return np.where(self._is_near(u), near, far) * u - near * self.centre

    def units(self, lam: Array, xp: ModuleType = np) -> tuple[Array, Array]:
        near, _ = self._powers(lam)
        return xp.exp(near * self.centre), boxcox_of_log(self.centre, -near, xp)
