"""Bring the parts of a model from an older saved format up to date, as each is loaded."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

RETIRED = {"BinnedRegression"}
"""Kinds that load as None, for their owner's migration to replace."""


def _condense_again(model: Any) -> None:
    if model.regression is None:
        model.__post_init__()


def _move_tree_count(search: Any) -> None:
    search.ensemble.n_trees = vars(search).pop("n_trees")


def _take_schema(search: Any) -> Any:
    """Each search used to check columns by itself, and kept no levels."""
    from howsure.ibug.schema import Schema  # slow to import

    old, schema = vars(search), object.__new__(Schema)
    schema.model_columns = vars(search.ensemble).pop("columns")
    schema.columns, schema.n_columns = old.pop("columns"), old.pop("n_columns")
    schema.numeric, schema.plain = np.zeros((2, schema.n_columns), bool)
    schema.numeric[[schema.columns.index(column) for column in old.pop("numeric_columns")]] = True
    schema.is_bare, schema.storage, schema.needs_pandas = not search.ensemble.steps, "either", False
    schema.levels, schema.ordered = {}, []
    return schema


def _give_wrapper_a_schema(wrapper: Any) -> None:
    if hasattr(wrapper, "_search"):
        wrapper._schema = _take_schema(wrapper._search)


def _give_regressor_a_schema(regressor: Any) -> None:
    if not hasattr(regressor, "_committee"):  # the template of a search
        return
    del regressor._columns
    searches = [member.search for member in regressor._committee.members]
    regressor._schema, *_ = map(_take_schema, searches)
    models = [search.ensemble.trees for search in searches]
    if regressor.estimator is None and models[0].is_categorical_ is not None:
        regressor._schema.needs_pandas = True
        # The default trees know the levels, but each has seen only those of its own fold.
        seen = [model._preprocessor.named_transformers_["encoder"].categories_ for model in models]
        for j, *levels in zip(np.flatnonzero(models[0].is_categorical_), *seen, strict=True):
            regressor._schema.levels[int(j)] = pd.Index(np.concatenate(levels)).dropna().unique()


MIGRATIONS: dict[int, dict[str, Callable[[Any], None]]] = {
    1: {
        "Model": _condense_again,
        "TreeSearch": _move_tree_count,
        "IBUGWrapper": _give_wrapper_a_schema,
        "IBUGRegressor": _give_regressor_a_schema,
    },
}
"""For each format, what takes a loaded value of each kind to the next format."""
