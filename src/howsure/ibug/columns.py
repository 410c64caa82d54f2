"""A few numeric columns of any table, for the small models that work beside the user's trees."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.inputs import Floats
from howsure.tables import Table, as_numbers, numeric_positions, to_pandas

PLANE_COLUMNS, TREND_COLUMNS = 24, 256


class NumericColumns:
    """The numeric columns, standardised; of many, those that are most correlated with y.

    Missing values go to the mean. A table without numbers gives one column of zeros.
    """

    def __init__(self, X: Table, y: Floats, limit: int = PLANE_COLUMNS) -> None:
        numeric = numeric_positions(X)  # fixed now, because later tables may have other dtypes
        self.chosen = numeric[_most_correlated(as_numbers(X, numeric), y, limit)]
        known = np.ma.masked_invalid(_dense(as_numbers(X, self.chosen)))
        self.centre = known.mean(axis=0).filled(0)
        self.spread = np.where(known.ptp(axis=0).filled(0) > 0, known.std(axis=0).filled(1), np.inf)

    def of(self, X: Table) -> Floats:
        """Those columns of ``X``."""
        points = _dense(as_numbers(X, self.chosen))
        standard = np.zeros((len(points), max(points.shape[1], 1)))
        known = np.where(np.isfinite(points), points, self.centre)
        standard[:, : points.shape[1]] = np.clip((known - self.centre) / self.spread, -1e3, 1e3)
        return standard


class Trend:
    """One ridge regression through all the rows. It adds up small effects that trees miss."""

    def __init__(self, X: Table, y: Floats) -> None:
        self.columns = NumericColumns(X, y, TREND_COLUMNS)
        points = self.columns.of(X)
        ridge = 0.3 * points.shape[1] * np.eye(points.shape[1])
        self.level = float(y.mean())
        self.slopes = np.linalg.solve(points.T @ points + ridge, (y - self.level) @ points)
        self.low, self.high = points.min(axis=0), points.max(axis=0)

    def at(self, X: Table) -> Floats:
        """Its height at each row, held level outside the range of each column."""
        return self.level + np.vecdot(np.clip(self.columns.of(X), self.low, self.high), self.slopes)


def label_codes(X: Table) -> np.ndarray:
    """The other columns, with their values numbered: crude, but enough for a pilot's trees."""
    others = np.setdiff1d(np.arange(X.shape[1]), numeric_positions(X)).tolist()
    columns = (column for _, column in to_pandas(X).iloc[:, others].items()) if others else ()
    codes = [pd.factorize(np.asarray(column, dtype=object).astype(str))[0] for column in columns]
    return np.reshape(codes, (len(others), X.shape[0])).T


def _dense(numbers: Any) -> Floats:
    return numbers.toarray() if sparse.issparse(numbers) else numbers


def _most_correlated(numbers: Any, y: Floats, limit: int) -> np.ndarray:
    if numbers.shape[1] <= limit:
        return np.arange(numbers.shape[1])
    if sparse.issparse(numbers):
        variance = numbers.power(2).mean(axis=0) - numbers.mean(axis=0) ** 2
    else:
        known = np.ma.masked_invalid(numbers)
        numbers = (known - known.mean(axis=0)).filled(0)
        variance = (numbers**2).mean(axis=0)
    strength = np.abs((y - y.mean()) @ numbers) / np.sqrt(np.where(variance > 0, variance, np.inf))
    return np.sort(np.argsort(-strength, kind="stable")[:limit])
