"""Describe each new row by its neighbours in one fitted model's tree space."""

from typing import Any, NamedTuple

import numpy as np

from howsure.batches import join, map_batches
from howsure.distributions.quantiles import LEVELS
from howsure.ibug.columns import NumericColumns, Trend
from howsure.ibug.ensemble import Ensemble
from howsure.ibug.local import plane_weights, weighted_quantiles
from howsure.ibug.search import TreeSearch
from howsure.inputs import Floats
from howsure.tables import Table, count_rows, take_rows

SIZES = np.array([1, 5, 25, 128])
"""Neighbourhoods of all these sizes are described, so that there is no k to tune."""
PLANE_SIZES = (32, 128)
BATCH = 512


class Neighborhood(NamedTuple):
    """What is known of n rows before their targets are."""

    prediction: Floats
    gaps: Floats
    """For each size, the neighbours' mean target less the prediction, and their mean residual."""
    planes: Floats
    """The same two, read from a plane through the neighbours at the row's own place."""
    trends: Floats
    """A linear model less the prediction, and its rise from the neighbours to the row."""
    spreads: Floats
    """For each size, the mean absolute values of the two quantities in ``gaps``."""
    distances: Floats
    """For each size, the share of trees in which the last neighbour is in another leaf."""
    quantiles: Floats
    """(n, 2, levels): of the neighbours' targets, weighted gently and steeply by nearness."""

    def take(self, rows: slice | np.ndarray) -> "Neighborhood":
        """Some of the rows."""
        return Neighborhood(*(part[rows] for part in self))


class Member:
    """One fitted model, with the rows that it was fitted on.

    Only those rows are neighbours. If held-out rows were too, each would be missing from its own
    neighbourhood, and that gap would give its target away to the correction.
    """

    def __init__(self, model: Any, X: Table, y: Floats, seed: int, n_jobs: int | None) -> None:
        ensemble = Ensemble(model, X)
        prepared = ensemble.prepare(X)
        self.search = TreeSearch(ensemble, prepared, np.random.default_rng(seed), n_jobs)
        fitted = self.search.map(ensemble.predict, prepared, n_jobs)
        self.y, self.residuals = y, y - np.concatenate(fitted)

        # Planes and the trend use only the columns that the trees see.
        self.columns = NumericColumns(prepared, y)
        self.points = self.columns.of(prepared)
        self.trend = Trend(prepared, y)
        self.heights = self.trend.at(prepared)

    def describe(self, X: Table, n_jobs: int | None) -> Neighborhood:
        """The neighbourhood of each row of ``X``."""
        X = self.search.ensemble.prepare(X)
        parts = map_batches(lambda i: self.look(take_rows(X, i)), count_rows(X), BATCH, n_jobs)
        return Neighborhood(*join(parts))

    def look(self, prepared: Table) -> Neighborhood:
        """The same for one batch of rows, as the trees see them."""
        prediction, leaves = self.search.ensemble.read(prepared)
        sizes = np.minimum(SIZES, len(self.y))
        rows, affinity = self.search.nearest(leaves, sizes[-1])
        distance = 1 - affinity / leaves.shape[1]
        targets = self.y[rows]
        values = np.stack([targets - prediction[:, None], self.residuals[rows]], axis=1)

        def nearness(blur: float) -> Floats:
            return ((distance[:, :1] + blur) / (distance + blur)) ** 2

        points = self.columns.of(prepared)
        weights, planes = nearness(0.05), []
        for k in PLANE_SIZES:
            multipliers = plane_weights(self.points, points, rows, weights[:, :k].copy())
            planes.append(np.vecdot(values[:, :, :k], multipliers[:, None]))

        height = self.trend.at(prepared)
        rises = [height - self.heights[rows[:, :k]].mean(axis=1) for k in sizes[1:]]

        order, gentle = np.argsort(targets, axis=1, kind="stable"), nearness(0.01)
        steep = np.square(np.square(gentle))
        quantiles = [weighted_quantiles(targets, order, w, LEVELS) for w in (gentle, steep)]
        return Neighborhood(
            prediction,
            gaps=np.hstack([values[:, :, :k].mean(axis=2) for k in sizes]),
            planes=np.hstack(planes),
            trends=np.column_stack([height - prediction, *rises]),
            spreads=np.hstack([np.abs(values[:, :, :k]).mean(axis=2) for k in sizes]),
            distances=distance[:, sizes - 1],
            quantiles=np.stack(quantiles, axis=1),
        )
