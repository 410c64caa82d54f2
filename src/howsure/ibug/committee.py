"""Cross-fitted models and their shared correction, which together predict quantiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from howsure.batches import Result, batches, join, map_batches
from howsure.distributions.quantiles import LOGITS, interpolate
from howsure.ibug.averaging import average, narrowing
from howsure.ibug.correction import Correction
from howsure.ibug.folds import Fold, at_most_judged, holds_out_every_row, thin
from howsure.ibug.models import fit_copy
from howsure.ibug.neighborhood import BATCH, Member, Neighborhood
from howsure.inputs import Floats
from howsure.tables import Table, count_rows, take_rows

PREPARED_ROWS = 8192
"""Rows that go through the members' pipelines at a time."""


@dataclass(frozen=True)
class Committee:
    """All of it works on z, the scale that the trees are fitted on."""

    members: list[Member]
    rows: list[np.ndarray]
    """The training rows of each member."""
    correction: Correction
    narrowing: float = 1.0

    @classmethod
    def validate(
        cls, model: Any, X: Table, z: Floats, X_val: Table, z_val: Floats, seed: int, threads: int
    ) -> Self:
        """One fitted model, corrected on validation rows."""
        member = Member(model, X, z, seed, threads)
        rows = at_most_judged(np.arange(len(z_val)), seed)
        correction = Correction(member.describe(take_rows(X_val, rows), threads), z_val[rows])
        return cls([member], [np.arange(len(z))], correction)

    @classmethod
    def cross_fit(
        cls, model: Any, X: Table, z: Floats, folds: list[Fold], seed: int, n_jobs: int | None
    ) -> Self:
        """A copy of the unfitted model for each fold, corrected on all the held-out rows."""
        threads = -1 if n_jobs is None else 1
        keeps_members, folds = holds_out_every_row(folds, len(z)), thin(folds, seed)
        jobs = (delayed(_fit_fold)(model, X, z, fold, seed, threads) for fold in folds)
        members, held_out, probed = zip(*Parallel(n_jobs)(jobs), strict=True)
        near, rows = Neighborhood(*join(held_out)), np.concatenate([f.held_out for f in folds])
        correction = Correction(near, z[rows])
        if not keeps_members:
            member = Member(fit_copy(model, X, z), X, z, seed, threads)
            return cls([member], [np.arange(len(z))], correction)

        factor, probes = 1.0, np.concatenate([fold.probes for fold in folds])
        if len(probes):
            order = np.argsort(rows)
            as_held_out = near.take(order[rows.searchsorted(probes, sorter=order)])
            views = as_held_out, Neighborhood(*join(probed))
            factor = narrowing([correction.predict(view) for view in views], z[probes], len(folds))
        return cls(list(members), [fold.train for fold in folds], correction, factor)

    def knots(self, X: Table, threads: int) -> Floats:
        """The quantiles of each row at ``LEVELS``."""

        def work(prepared: list[Table]) -> Floats:
            views = map(Member.look, self.members, prepared)
            merged = average(map(self.correction.predict, views))
            knots = interpolate(merged, self.narrowing * LOGITS[None, :])
            # Where the trees fit exactly, rounding would leave no width at all.
            return knots + 8 * np.spacing(np.abs(knots).max(axis=1, keepdims=True)) * LOGITS

        return np.vstack([np.empty((0, len(LOGITS))), *self.map(work, X, BATCH, threads)])

    def map(
        self, work: Callable[[list[Table]], Result], X: Table, size: int, threads: int
    ) -> Iterator[Result]:
        """Call ``work`` on each batch of rows, given as each member's trees see it."""

        def run(prepared: list[Table], rows: slice) -> Result:
            return work([take_rows(table, rows) for table in prepared])

        for part in batches(count_rows(X), PREPARED_ROWS) if count_rows(X) else []:
            chunk = take_rows(X, part)
            prepared = [member.search.ensemble.prepare(chunk) for member in self.members]
            yield from map_batches(partial(run, prepared), count_rows(chunk), size, threads)


def _fit_fold(
    model: Any, X: Table, z: Floats, fold: Fold, seed: int, threads: int
) -> tuple[Member, Neighborhood, Neighborhood]:
    """A member, and what it makes of its held-out rows and of its probes."""
    X_train, z_train = take_rows(X, fold.train), z[fold.train]
    member = Member(fit_copy(model, X_train, z_train), X_train, z_train, seed, threads)
    near = member.describe(take_rows(X, np.r_[fold.held_out, fold.probes]), threads)
    n_held = len(fold.held_out)
    return member, near.take(slice(n_held)), near.take(slice(n_held, None))
