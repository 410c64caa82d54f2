"""Compiled statistics of each row's neighbours: moments, quantiles, and the local plane."""

import numpy as np
from numba import njit

from howsure.inputs import Floats

RIDGE = 1e-3
"""On the plane's slopes, as a share of the mean variance of the neighbours' columns."""


@njit(nogil=True, cache=True)
def running_moments(y: Floats, neighbors: np.ndarray, ks: np.ndarray) -> tuple[Floats, Floats]:
    """The mean and sd of y over each row's first k neighbours, for each k. ``ks`` increases."""
    means, sds = np.empty((len(neighbors), len(ks))), np.empty((len(neighbors), len(ks)))
    for row in range(len(neighbors)):
        # Measured from the nearest target, a huge offset cancels and equal targets give exactly 0.
        origin, total, squares, start = y[neighbors[row, 0]], 0.0, 0.0, 0
        for index, k in enumerate(ks):
            for j in range(start, k):
                gap = y[neighbors[row, j]] - origin
                total += gap
                squares += gap * gap
            means[row, index] = origin + total / k
            sds[row, index] = max(squares / k - (total / k) ** 2, 0.0) ** 0.5
            start = k
    return means, sds


@njit(nogil=True, cache=True)
def weighted_quantiles(
    values: Floats, order: np.ndarray, weights: Floats, levels: Floats
) -> Floats:
    """(n, levels) quantiles of (n, k) values, given their sort ``order``. Ends are held flat."""
    n_rows, k = values.shape
    result = np.empty((n_rows, len(levels)))
    centres, ordered = np.empty(k), np.empty(k)
    for row in range(n_rows):
        total = 0.0
        for j in range(k):
            weight = weights[row, order[row, j]]
            centres[j], ordered[j] = total + weight / 2, values[row, order[row, j]]
            total += weight
        j = 0
        for index, level in enumerate(levels):
            while j < k and centres[j] < level * total:
                j += 1
            if j == 0 or j == k:
                result[row, index] = ordered[min(j, k - 1)]
            else:
                share = (level * total - centres[j - 1]) / (centres[j] - centres[j - 1])
                result[row, index] = ordered[j - 1] + share * (ordered[j] - ordered[j - 1])
    return result


@njit(nogil=True, cache=True)
def add_at(total: Floats, places: np.ndarray, values: np.ndarray, weights: Floats) -> None:
    """``total[:, places] += values * weights``, in one pass."""
    for row in range(len(total)):
        for j, place in enumerate(places):
            total[row, place] += values[row, j] * weights[j]


@njit(nogil=True, cache=True)
def plane_weights(train: Floats, queries: Floats, neighbors: np.ndarray, weights: Floats) -> Floats:
    """(n, k) multipliers that give the height, at each query, of a plane through its neighbours.

    The plane is a weighted ridge regression on the columns of ``train``. Its height is linear in
    the neighbours' values, so one set of multipliers serves for targets and for residuals.
    """
    (n_rows, k), width = weights.shape, train.shape[1]
    result = np.empty((n_rows, k))
    offsets, slopes = np.empty((k, width)), np.empty(width)
    for row in range(n_rows):
        share = weights[row] / weights[row].sum()
        slopes[:] = 0
        for j in range(k):
            for column in range(width):
                offsets[j, column] = train[neighbors[row, j], column] - queries[row, column]
                slopes[column] += share[j] * offsets[j, column]
        roots = np.sqrt(share)
        for j in range(k):
            for column in range(width):
                offsets[j, column] = roots[j] * (offsets[j, column] - slopes[column])
        _solve_ridge(offsets.T @ offsets, slopes)
        tilt = offsets @ slopes
        for j in range(k):
            result[row, j] = share[j] - roots[j] * tilt[j]
    return result


@njit(nogil=True, cache=True)
def _solve_ridge(matrix: Floats, vector: Floats) -> None:
    """Eliminate in place. For so small a system, LAPACK's set-up costs more than the work."""
    size = len(vector)
    ridge = 1e-9
    for i in range(size):
        ridge += RIDGE * matrix[i, i] / size
    for i in range(size):
        matrix[i, i] += ridge
        for below in range(i + 1, size):
            factor = matrix[i, below] / matrix[i, i]
            vector[below] -= factor * vector[i]
            for column in range(below, size):
                matrix[below, column] -= factor * matrix[i, column]
    for i in range(size - 1, -1, -1):
        for column in range(i + 1, size):
            vector[i] -= matrix[i, column] * vector[column]
        vector[i] /= matrix[i, i]
