"""Reach into a table of any kind: an array, a sparse matrix, or a pandas or Polars DataFrame."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from howsure.inputs import Floats, as_target

Table = Any
"""Rows of features: an array, a sparse matrix, or a pandas or Polars DataFrame."""


def as_table(X: Table, name: str = "X") -> Table:
    """``X`` in a form that the other functions here can index."""
    if sparse.issparse(X):
        return sparse.csr_matrix(X)  # LightGBM and CatBoost refuse sparse arrays
    if isinstance(X, list | tuple):
        is_mixed = np.asarray(X).dtype.kind in "SU"
        X = np.array(X, dtype=object if is_mixed else None)
    elif hasattr(X, "__array__") and not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) != 2 or not hasattr(X, "__getitem__"):
        raise ValueError(
            f"{name} must be a two-dimensional array, sparse matrix or DataFrame, got "
            f"{type(X).__name__} of shape {getattr(X, 'shape', None)}. Reshape your data."
        )
    return X


def as_validation_target(X_val: Table, y_val: ArrayLike | None) -> Floats | None:
    """The checked validation target, or None if there are no validation rows."""
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    if y_val is None:
        return None
    if count_rows(X_val) == 0:
        raise ValueError("X_val has no rows. Give some, or leave out X_val and y_val.")
    return as_target(y_val, count_rows(X_val), "y_val")


def count_rows(X: Table) -> int:
    """The number of rows."""
    if shape := getattr(X, "shape", ()):
        return shape[0]
    if not hasattr(X, "__len__"):
        raise ValueError(f"X must be an array, sparse matrix or DataFrame, got {type(X).__name__}.")
    return len(X)


def take_rows(X: Table, rows: slice | np.ndarray) -> Table:
    """Rows by position, keeping the table's type."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def column_names(X: Table, name: str = "X") -> list[Hashable] | None:
    """The column names of a DataFrame, or None for a table without names."""
    if not hasattr(X, "columns"):
        return None
    names = list(X.columns)
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{name} has two columns named {twice!r}. Rename or drop one.")
    return names


def align_columns(X: Table, columns: Sequence[Hashable] | None, name: str = "X") -> Table:
    """Pick the columns seen in fitting, by name and in that order, if both sides have names."""
    present = column_names(X, name)
    if columns is None or present is None or present == list(columns):
        return X
    if missing := set(columns).difference(present):
        in_order = [column for column in columns if column in missing]
        raise ValueError(f"{name} lacks columns that the model was fitted on: {in_order}.")
    return X[list(columns)]


def to_pandas(X: Table) -> pd.DataFrame:
    """An array or a DataFrame, as pandas. It may share memory with ``X``."""
    if isinstance(X, pd.DataFrame):
        return X
    if not hasattr(X, "columns"):
        return pd.DataFrame(X, copy=False)
    return pd.DataFrame({column.name: _from_polars(column) for column in X}, copy=False)


def _from_polars(column: Any) -> pd.Series:
    """Polars converts to pandas only with PyArrow, but to NumPy without it."""
    kind = str(column.dtype)
    values = (column.cast(float) if kind.endswith("Int128") else column).to_numpy()
    if values.ndim > 1:  # an array or a struct in each row
        return pd.Series(list(values), dtype=object)
    return pd.Series(values, dtype="category" if kind.startswith(("Categorical", "Enum")) else None)


def is_plain(dtype: object) -> bool:
    """Whether this is one of NumPy's own types of number, which every library reads alike."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds numbers or booleans, even as Python objects. Categories do not."""
    if column.dtype.kind in "biuf":
        return True
    kinds = "decimal", "integer", "floating", "mixed-integer-float", "boolean", "empty"
    return pd.api.types.infer_dtype(column) in kinds


def numeric_positions(X: Table) -> np.ndarray:
    """Where the numeric columns are."""
    if is_plain(getattr(X, "dtype", None)):
        return np.arange(X.shape[1])
    return np.flatnonzero([is_numeric(column) for _, column in to_pandas(X).items()])


def as_numbers(X: Table, positions: np.ndarray) -> Any:
    """The columns at these increasing positions, as an array or a sparse matrix of floats."""
    if sparse.issparse(X):
        return sparse.csc_array(X, dtype=np.float64)[:, positions]
    if len(positions) == 0:
        return np.empty((X.shape[0], 0))
    if len(positions) < X.shape[1]:
        X = X.take(positions, axis=1) if hasattr(X, "take") else X[:, positions.tolist()]
    if isinstance(X, np.ndarray):
        return np.asarray(X, dtype=np.float64)
    return to_pandas(X).to_numpy(np.float64, na_value=np.nan)
