"""Replace any number of rows by a few hundred weighted ones, with the same likelihood for all λ.

Within a narrow bin of u, the transform is a cubic in u whatever λ is. So a bin's rows matter only
through their sums against 1, u, u² and u³, and the four points of their Gauss rule keep those.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from howsure.batches import batches
from howsure.boxcox.regression import Regression
from howsure.inputs import Floats

N_BINS, PER_BIN = 64, 4
N_POINTS = N_BINS * PER_BIN


def condense(every_row: Regression) -> Regression:
    """About ``N_POINTS`` weighted rows, and one more for each column of the basis."""
    u, rank = every_row.u, every_row.basis.shape[1]
    width = np.ptp(u) / (N_BINS - 1)
    first = np.floor(u.min() / width)  # so that an edge is at 0, where Yeo-Johnson has its seam
    moments, sums = _sum_by_bin(u / width - first, every_row.basis)

    # Golub and Welsch: the points are the eigenvalues of "times x" among orthonormal polynomials.
    degree = np.add.outer(np.arange(PER_BIN), np.arange(PER_BIN))
    sizes, polynomials = np.linalg.eigh(moments[:, degree])
    real = sizes > 1e-10 * sizes[:, -1:]  # a bin may hold fewer distinct values than points
    polynomials *= (real / np.sqrt(np.where(real, sizes, 1)))[:, None]
    x, rotation = np.linalg.eigh(polynomials.mT @ moments[:, degree + 1] @ polynomials)
    to_points = (polynomials @ rotation).mT
    points = width * (first + np.arange(N_BINS)[:, None] + (x + 1) / 2)
    root_weight = np.vecdot(to_points, moments[:, None, :PER_BIN])
    basis = to_points @ sums

    # The part of X that varies within bins goes into rows where t is 0. They have no weight.
    kept = basis.any(axis=2)
    squares, directions = np.linalg.eigh(np.eye(rank) - basis[kept].T @ basis[kept])
    return replace(
        every_row,
        u=np.r_[np.clip(points[kept], u.min(), u.max()), np.full(rank, u[0])],
        basis=np.vstack([basis[kept], (directions * np.sqrt(np.maximum(squares, 0))).T]),
        root_weight=np.r_[root_weight[kept], np.zeros(rank)],
    )


def _sum_by_bin(position: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """With x from -1 to 1 across a bin: its sums of x^0..x^7, and of x^0..x^3 times the basis."""
    moments, sums = np.zeros((N_BINS, 2 * PER_BIN)), np.zeros((N_POINTS, basis.shape[1]))
    for rows in batches(len(position), 2**14):
        bins = np.minimum(position[rows].astype(int), N_BINS - 1)
        powers = np.vander(2 * (position[rows] - bins) - 1, 2 * PER_BIN, increasing=True)
        moments += _placed(np.ones((len(bins), 1)), bins) @ powers
        sums += _placed(powers[:, :PER_BIN], bins) @ basis[rows]
    return moments, sums.reshape(N_BINS, PER_BIN, -1)


def _placed(values: Floats, bins: np.ndarray) -> sparse.csc_array:
    """A matrix with each row of ``values`` as a column, in the block of that row's bin."""
    n_rows, size = values.shape
    places = (size * bins[:, None] + np.arange(size)).ravel()
    starts = size * np.arange(n_rows + 1)
    return sparse.csc_array((values.ravel(), places, starts), shape=(size * N_BINS, n_rows))
