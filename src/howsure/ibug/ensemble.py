"""A fitted tree model of any library, taken out of its pipelines and searches."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from howsure.ibug.leaves import check_supported, make_reader
from howsure.inputs import Floats
from howsure.tables import Table, as_table, count_rows, is_numeric, take_rows, to_pandas
from howsure.wrappers import transform, unwrap


class Ensemble:
    """Holds its own copy of the model, so that refitting the original changes nothing here.

    It is tried out on the first rows of the training table ``X``.
    """

    def __init__(self, model: Any, X: Table) -> None:
        steps, trees = unwrap(model)
        check_supported(trees)
        if isinstance(trees, BaseEstimator):
            check_is_fitted(trees)
        self.steps, self.trees = copy.deepcopy((steps, trees))
        if "best_iteration" in vars(trees):  # LightGBM's booster forgets it when copied
            self.trees.best_iteration = trees.best_iteration
        self._reader = make_reader(self.trees)
        with naming_odd_columns(X):
            first = self.prepare(take_rows(X, slice(2)))
            self.predict(first)  # refuses a model with several outputs
            self.n_trees: int = self.leaves(first).shape[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Set the reader up now: it adjusts the model, which threads must not do at once."""
        vars(self).update(state)
        self._reader = make_reader(self.trees)

    def prepare(self, X: Table) -> Table:
        """``X`` as the trees see it. Not for worker threads, which lack scikit-learn's settings."""
        return as_table(transform(self.steps, X)) if count_rows(X) else X

    def predict(self, prepared: Table) -> Floats:
        """The model's own predictions, shape (n,)."""
        if count_rows(prepared) == 0:
            return np.empty(0)
        prediction = np.asarray(self._reader.predict(prepared), dtype=np.float64)
        if prediction.size != count_rows(prepared):
            raise ValueError(
                f"IBUG needs a model with one output, but this has {prediction.shape[1]}. "
                "Fit one model for each."
            )
        return prediction.ravel()

    def leaves(self, prepared: Table) -> np.ndarray:
        """Leaf ids, shape (n, trees)."""
        if count_rows(prepared) == 0:
            return np.empty((0, self.n_trees), np.int32)
        return np.reshape(self._reader.leaves(prepared), (count_rows(prepared), -1))

    def read(self, prepared: Table) -> tuple[Floats, np.ndarray]:
        """The predictions and the leaves, in one walk through the trees where that is enough."""
        leaves, add_up = self.leaves(prepared), self._reader.add_up
        return add_up(leaves) if add_up else self.predict(prepared), leaves


@contextmanager
def naming_odd_columns(X: Table) -> Iterator[None]:
    """Add to a library's error the columns that it may have failed on, as few libraries say."""
    try:
        yield
    except Exception as error:
        columns = to_pandas(X).items() if hasattr(X, "columns") else ()
        if odd := [name for name, c in columns if not is_numeric(c) and c.dtype != "category"]:
            error.add_note(
                f"These columns of X hold text or dates: {odd}. If the model cannot read them, "
                "convert them to numbers or categories, or drop them."
            )
        raise
