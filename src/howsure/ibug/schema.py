"""Bring new tables into the form of the training table, so that trees read them the same way."""

from collections.abc import Hashable
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure import tables
from howsure.encoding import plain_numbers, with_levels
from howsure.inputs import check_size
from howsure.tables import Table
from howsure.wrappers import unwrap


class Schema:
    """The columns of a model's training table, and what each holds.

    The tree libraries go by the form of a table. Some read a category's code in place of its value,
    and XGBoost takes the zeros of a sparse matrix as missing. Another form would mislead them.
    """

    def __init__(self, model: Any, X: Table, fitted: bool = True) -> None:
        steps, trees = unwrap(model, fitted)
        self.model_columns = _fitted_columns(steps[0] if steps else trees)
        self.columns = _in_model_order(tables.column_names(X), self.model_columns, "X")
        X = tables.as_table(tables.align_columns(X, self.columns))
        self.n_columns = X.shape[1]
        self.is_sparse: bool | None = sparse.issparse(X)  # None: a saved model does not say
        # A pipeline may need Polars. The libraries do not, and its labels crash some of them.
        self.keeps_polars = bool(steps) and not isinstance(X, pd.DataFrame)
        self.numeric = tables.numeric_positions(X)
        dtypes = tables.to_pandas(X).dtypes if self.columns else []
        self.levels = {j: d.categories for j, d in enumerate(dtypes) if d == "category"}

    def conform(self, X: Table, name: str = "X") -> Table:
        """``X`` in that form, or an error that names the column."""
        names = tables.column_names(X, name)
        columns = self.columns or _in_model_order(names, self.model_columns, name)
        X = tables.as_table(tables.align_columns(X, columns, name), name)
        if X.shape[1] != self.n_columns:
            raise ValueError(
                f"{name} has {X.shape[1]} features, but the model expects {self.n_columns}."
            )
        if names is None and self.levels:
            raise ValueError(
                f"{name} must be a DataFrame with the columns {self.columns}, because some of "
                "them held categories in fitting."
            )
        if not hasattr(X, "dtype") or X.dtype.kind not in "biuf":
            frame = self._conform_columns(tables.to_pandas(X), name)
            if isinstance(X, pd.DataFrame) or (names and not self.keeps_polars):
                X = frame
        if self.is_sparse in (None, sparse.issparse(X)):
            return X
        if self.is_sparse:
            return sparse.csr_matrix(tables.as_numbers(X, self.numeric))
        way_out = "The model was fitted on a dense table, so pass fewer rows."
        check_size(X.shape[0], X.shape[1], "columns", way_out)
        return X.toarray()

    def _conform_columns(self, X: pd.DataFrame, name: str) -> pd.DataFrame:
        dtypes = X.dtypes.tolist()
        changed: dict[int, Any] = {
            j: plain_numbers(X.iloc[:, j], f"Column {X.columns[j]!r} of {name}")
            for j in self.numeric
            if not isinstance(dtypes[j], np.dtype) or dtypes[j].kind not in "biuf"
        }
        for j, levels in self.levels.items():
            if dtypes[j] != "category" or not dtypes[j].categories.equals(levels):
                changed[j] = labels = with_levels(X.iloc[:, j], levels)
                _refuse_respelt(labels.categories[len(levels) :], levels, X.columns[j], name)
        if changed:
            X = X.copy(deep=False)
        for j, values in changed.items():
            X.isetitem(j, values)
        return X


def _refuse_respelt(new: pd.Index, levels: pd.Index, column: Hashable, name: str) -> None:
    """A new level is the model's to deal with, but an old one in disguise is a mistake."""

    def spelling(label: object) -> str:
        return str(label).strip().casefold()

    def kind(label: object) -> type:
        return Number if isinstance(label, Number) else type(label)

    known, kinds = {spelling(level): level for level in levels}, set(map(kind, levels))
    for label in new:
        if spelling(label) in known or (kinds and kind(label) not in kinds):
            raise ValueError(
                f"Column {column!r} of {name} holds {label!r}, but in fitting it held labels such "
                f"as {known.get(spelling(label), levels.tolist()[0])!r}. Write them the same way."
            )


def _fitted_columns(model: Any) -> list[str]:
    """The column names that the model remembers, if any. Some libraries never check them."""
    if hasattr(model, "feature_name") and callable(model.feature_name):
        return model.feature_name()
    for attribute in ("feature_names_in_", "feature_names_", "feature_names"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(map(str, names))
    return []


def _in_model_order(columns: list | None, known: list[str], name: str) -> list | None:
    """The columns that the model knows, in its order. All of them, if it knows no names."""
    if columns is None or not known:
        return columns
    # LightGBM writes spaces in names as underscores.
    by_name = {str(c).replace(" ", "_"): c for c in columns}
    # XGBoost joins the levels of a MultiIndex with spaces.
    by_name |= {" ".join(map(str, c)) if isinstance(c, tuple) else str(c): c for c in columns}
    missing = [column for column in known if column not in by_name]
    if not missing:
        return [by_name[column] for column in known]
    if known in ([f"{prefix}{j}" for j in range(len(known))] for prefix in ("", "Column_")):
        return columns  # CatBoost and LightGBM make up names for an array's columns
    raise ValueError(f"{name} lacks columns that the model was fitted on: {missing}.")
