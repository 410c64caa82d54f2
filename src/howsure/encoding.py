"""Turn a table with text or category columns into a matrix of numbers with names."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from howsure.inputs import Floats, as_vector, check_size, refuse_rows
from howsure.tables import Table, align_columns, column_names, is_numeric, is_plain, to_pandas

CURRENCY = r"[$¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|kr"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Digits amid signs, separators and currency marks ("1,5", "12 000", "$3", "2024-01-31", "15%"),
# or a date that spells out its month ("3 Jan 2024", "January 3, 2024").
NUMBER_OR_DATE = re.compile(
    rf"(?:[\s(+−-]|{CURRENCY})*[.,]?\d[\d\s.,'/:T+E-]*(?:[\s%)Z]|{CURRENCY})*"
    rf"|\d\d?\W+{MONTH}\W+\d{{2,4}}|{MONTH}\W+\d\d?\W+\d{{4}}",
    re.IGNORECASE,
)
MANY_LEVELS = 20
# A few values such as "5 mg" are labels. Many are amounts or times: "R$ 3,50", "12 kg", "Jan 2010".
NUMBER_WITH_MORE = re.compile(
    rf"(?:[a-z]{{0,2}}(?={CURRENCY})|{MONTH}\W+)?(?:{NUMBER_OR_DATE.pattern})(?:\s\D{{1,5}})?",
    re.IGNORECASE,
)


class Encoder:
    """Remembers a table's columns and levels, and encodes later tables the same way.

    A column with m levels becomes m - 1 indicators; the first level is the baseline.

    >>> table = pd.DataFrame({"dose": [1.0, 2.0, 3.0], "drug": ["a", "b", "a"]})
    >>> encoder = Encoder(table)
    >>> encoder.names
    ['dose', 'drug[b]']
    >>> encoder.encode(table)[:, 1]
    array([0., 1., 0.])
    """

    def __init__(self, X: Table) -> None:
        self.columns = column_names(X)
        self.levels: dict[Hashable, pd.Index] = {}
        self.names: list[str] = []
        if self.columns is None:
            self.names = [f"x{j}" for j in range(_as_matrix(X).shape[1])]
        for name, column in to_pandas(X).items() if self.columns else ():
            levels = _find_levels(column)
            if levels is None:
                self.names.append(str(name))
            else:
                self.levels[name] = levels
                self.names += [f"{name}[{level}]" for level in levels[1:]]

    def encode(self, X: Table) -> Floats:
        """The (rows, len(names)) matrix of ``X``. It may share memory with ``X``."""
        if column_names(X) is None:
            if self.levels:
                raise ValueError(f"X must be a DataFrame with the columns {self.columns}.")
            matrix = _as_matrix(X)
        else:
            X = to_pandas(align_columns(X, self.columns))
            if self.levels:
                widest = max(self.levels, key=lambda name: len(self.levels[name]))
                check_size(len(X), len(self.names), "columns", f"Merge the levels of {widest!r}.")
            blocks = [self._encode_column(column) for _, column in X.items()]
            matrix = np.vstack([np.empty((0, len(X))), *blocks]).T
        if not np.isfinite(matrix).all():
            for name, column in zip(self.names, matrix.T, strict=False):
                _refuse_missing(~np.isfinite(column), name)
        return matrix

    def _encode_column(self, column: pd.Series) -> np.ndarray:
        name = column.name
        if name not in self.levels:
            return plain_numbers(column, f"Column {name!r}")
        levels = self.levels[name]
        labels = with_levels(column, levels)
        _refuse_missing(labels.isna(), name)
        if unseen := labels.categories[len(levels) :].tolist():
            raise ValueError(
                f"Column {name!r} has the level {unseen[0]!r}, which was not "
                f"seen in fitting. Known levels: {levels.tolist()}. Merge rare levels first."
            )
        return np.arange(1, len(levels))[:, None] == labels.codes


def plain_numbers(column: pd.Series, name: str) -> np.ndarray:
    """The column in a NumPy type. Integers stay so, as CatBoost may take them for labels."""
    values = np.asarray(column.infer_objects())
    return values if is_plain(values.dtype) else as_vector(column, name)


def with_levels(column: pd.Series, levels: pd.Index) -> pd.Categorical:
    """The column as categories: these ``levels`` in their order, and then any others in it."""
    codes, present = pd.factorize(column)
    present = pd.Index(present.tolist(), dtype=object, tupleize_cols=False)
    places = levels.astype(object).get_indexer(present)
    if (unseen := places < 0).any():
        places[unseen] = len(levels) + np.arange(unseen.sum())
        levels = pd.Index([*levels, *present[unseen]], tupleize_cols=False)
    return pd.Categorical.from_codes(np.append(places, -1)[codes], levels)


def text_as_categories(X: Table) -> Table:
    """A DataFrame with its labels as categories, checked as by ``Encoder``. Arrays pass."""
    if column_names(X) is None:
        return X
    X = to_pandas(X)
    return X.astype({name: "category" for name, c in X.items() if _find_levels(c) is not None})


def _as_matrix(X: Table) -> Floats:
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OSU":
        for j, column in enumerate(X.T):
            text = np.array([isinstance(value, str | bytes) for value in column], dtype=bool)
            way_out = "Convert it to numbers, or pass a DataFrame if it holds labels."
            refuse_rows(text, f"Column {j} of X", "text", way_out)
    return check_array(
        X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
    )


def _refuse_missing(missing: np.ndarray, name: Hashable) -> None:
    refuse_rows(missing, f"Column {name!r}", "NaN or infinite", "Drop or impute those rows.")


def _find_levels(column: pd.Series) -> pd.Index | None:
    """The levels of a categorical column, or None for a numeric one."""
    if is_numeric(column):
        return None
    name, kind = column.name, pd.api.types.infer_dtype(column)
    if kind.startswith(("date", "time", "period")):
        raise ValueError(
            f"Column {name!r} holds dates or times. Convert it to a number, or drop it."
        )
    levels = column.astype("category").cat.remove_unused_categories().cat.categories
    pattern = NUMBER_WITH_MORE if len(levels) > MANY_LEVELS else NUMBER_OR_DATE
    numeric = np.array([bool(pattern.fullmatch(str(level))) for level in levels], dtype=bool)
    if kind != "categorical" and 2 * numeric.sum() > len(levels):
        raise ValueError(
            f"Column {name!r} holds numbers or dates as text, such as {levels[numeric][0]!r}. "
            "Read them as numbers (see `decimal` and `thousands` in pd.read_csv), or, if they are "
            "labels, say so with .astype('category')."
        )
    if 2 * len(levels) > len(column) and len(levels) > min(MANY_LEVELS, len(column) - 1) > 2:
        raise ValueError(
            f"Column {name!r} looks like an identifier: {len(levels):,} different values in "
            f"{len(column):,} rows. Drop it, or merge its levels."
        )
    return levels.astype(object)
