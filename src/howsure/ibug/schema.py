"""Bring new tables into the form of the training table, so that trees read them the same way."""

from collections.abc import Hashable
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure import tables
from howsure.encoding import plain_numbers, with_levels
from howsure.inputs import as_vector, check_size
from howsure.tables import Table, is_plain
from howsure.wrappers import unwrap


class Schema:
    """The columns of a model's training table, and what each holds.

    The tree libraries go by the form of a table. Some read a category's code in place of its value,
    and XGBoost takes the zeros of a sparse matrix as missing. Another form would mislead them.
    A pipeline has its own ideas of types and spellings, so for one only categories are restored.
    """

    def __init__(self, model: Any, X: Table, fitted: bool = True) -> None:
        steps, trees = unwrap(model, fitted)
        self.model_columns = _fitted_columns(steps[0] if steps else trees)
        self.columns = _in_model_order(tables.column_names(X), self.model_columns, "X")
        X = tables.as_table(tables.align_columns(X, self.columns))
        self.n_columns, self.is_bare = X.shape[1], not steps
        self.storage = "sparse" if sparse.issparse(X) else "dense"

        # All by position. Masks, because a sparse matrix may have millions of columns.
        frame = tables.to_pandas(X) if self.columns else X
        dtypes = dict(enumerate(frame.dtypes if self.columns else []))
        self.numeric = np.zeros(self.n_columns, bool)
        self.numeric[tables.numeric_positions(frame)] = True
        self.levels = {j: kind.categories for j, kind in dtypes.items() if kind == "category"}
        self.ordered = [j for j in self.levels if dtypes[j].ordered]
        self.plain = np.array(list(map(is_plain, dtypes.values()))) if dtypes else self.numeric
        # Polars labels crash some of the libraries, but a pipeline may need Polars.
        self.needs_pandas = bool(self.levels) and (self.is_bare or isinstance(X, pd.DataFrame))

    def conform(self, X: Table, name: str = "X") -> Table:
        """``X`` in that form, or an error that names the column."""
        X = self._pick_columns(X, name)
        if not is_plain(getattr(X, "dtype", None)):
            frame = self._restore_types(tables.to_pandas(X), name)  # which checks them, too
            X = frame if self.needs_pandas or isinstance(X, pd.DataFrame) else X
        if self.storage == "sparse" and not sparse.issparse(X):
            return sparse.csr_matrix(tables.as_numbers(X, np.arange(self.n_columns)))
        if self.storage == "dense" and sparse.issparse(X):
            way_out = "The model was fitted on a dense table, so pass fewer rows."
            check_size(X.shape[0], X.shape[1], "columns", way_out)
            return X.toarray()
        return X

    def _pick_columns(self, X: Table, name: str) -> Table:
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
        return X

    def _restore_types(self, X: pd.DataFrame, name: str) -> pd.DataFrame:
        dtypes = X.dtypes.tolist()
        restored: dict[int, Any] = {}
        for j in (j for j in np.flatnonzero(self.numeric).tolist() if not is_plain(dtypes[j])):
            if (self.is_bare and self.plain[j]) or dtypes[j] == "category":
                restored[j] = plain_numbers(X.iloc[:, j], f"Column {X.columns[j]!r} of {name}")
            elif not tables.is_numeric(X.iloc[:, j]):
                as_vector(X.iloc[:, j], f"Column {X.columns[j]!r} of {name}")
        for j, levels in self.levels.items():
            if dtypes[j] != "category" or not dtypes[j].categories.equals(levels):
                labels = with_levels(X.iloc[:, j], levels)
                if self.is_bare:
                    _refuse_respelt(labels.categories[len(levels) :], levels, X.columns[j], name)
                restored[j] = labels.as_ordered() if j in self.ordered else labels
        X = X.copy(deep=False) if restored else X
        for j, values in restored.items():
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
