"""Readers for scikit-learn's ensembles, which are asked tree by tree so that threads can share."""

import copy
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data
from threadpoolctl import ThreadpoolController

from howsure.ibug.reader import Reader
from howsure.inputs import Floats
from howsure.tables import Table

_LOCK = Lock()
"""scikit-learn swaps the process's warning filters as it checks input, so threads take turns."""


def in_turn(predict: Callable[[Table], np.ndarray]) -> Callable[[Table], np.ndarray]:
    """``predict``, for one thread at a time."""

    def locked(X: Table) -> np.ndarray:
        with _LOCK:
            return predict(X)

    return locked


def _adder(values: Sequence[Floats], start: float = 0.0) -> Callable[[np.ndarray], Floats]:
    """Adds each tree's value at its leaf, in the order of the trees, as scikit-learn does."""
    flat = np.concatenate([start + values[0], *values[1:]])
    firsts = np.cumsum([0, *map(len, values[:-1])])
    return lambda leaves: flat.take(leaves + firsts).cumsum(axis=1)[:, -1]


def _plain_trees(model: Any) -> Reader:
    trees = [tree.tree_ for tree in np.ravel(model.estimators_)]
    checks = {"dtype": np.float32, "accept_sparse": "csr", "accept_large_sparse": False}
    allows_nan = get_tags(model).input_tags.allow_nan

    def leaves(X: Table) -> np.ndarray:
        finite = "allow-nan" if allows_nan and not sparse.issparse(X) else True
        with _LOCK:
            matrix = validate_data(model, X, reset=False, ensure_all_finite=finite, **checks)
        return np.array([tree.apply(matrix) for tree in trees]).T

    return Reader(in_turn(model.predict), leaves)


def gradient_boosting(model: Any) -> Reader:
    if model.init is not None:  # it starts from another model's predictions, not from a constant
        return _plain_trees(model)
    values = [model.learning_rate * tree.tree_.value[:, 0, 0] for (tree,) in model.estimators_]
    return _plain_trees(model)._replace(add_up=_adder(values, model.init_.constant_.item()))


def forest(model: Any) -> Reader:
    model.n_jobs, model.verbose = 1, 0
    total = _adder([tree.tree_.value[:, 0, 0] for tree in model.estimators_])
    return _plain_trees(model)._replace(add_up=lambda leaves: total(leaves) / leaves.shape[1])


def hist_gradient_boosting(model: Any) -> Reader:
    """There is no public way, so let copies of the trees predict their own node numbers."""
    trees = [tree for (tree,) in model._predictors]
    total = _adder([tree.nodes["value"] for tree in trees], model._baseline_prediction.item())
    numbered = copy.deepcopy(trees)
    for tree in numbered:
        tree.nodes["value"] = np.arange(len(tree.nodes))
    categories = model._bin_mapper.make_known_categories_bitsets()
    openmp = ThreadpoolController().select(user_api="openmp")
    verified = False

    def predict(X: Table) -> np.ndarray:
        with _LOCK, openmp.limit(limits=1):  # OpenMP keeps this setting per thread
            return HistGradientBoostingRegressor.predict(model, X)

    def add_up(leaves: np.ndarray) -> Floats:
        return model._loss.link.inverse(total(leaves))

    def leaves(X: Table) -> np.ndarray:
        nonlocal verified
        with _LOCK:
            matrix = model._preprocess_X(X, reset=False)
        ids = np.array([tree.predict(matrix, *categories, 1) for tree in numbered], np.int32).T
        if not verified:
            if not np.allclose(add_up(ids), predict(X), rtol=1e-9, atol=0):
                raise RuntimeError("The leaves read from this scikit-learn do not match `predict`.")
            verified = True
        return ids

    return Reader(predict, leaves, add_up)
