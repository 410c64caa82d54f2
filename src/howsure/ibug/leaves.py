"""Ask each tree library for its predictions and its leaves.

To add a library, write one function that returns a ``Reader``, and list it in ``READERS``. The
function gets a private copy of the model. Readers run on one thread, and are called from several.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, is_classifier

from howsure.ibug import sklearn_leaves
from howsure.ibug.reader import Reader
from howsure.tables import Table


def _refuse_unless_regression(objective: str, *others: str) -> None:
    if objective.startswith(others):
        raise TypeError(f"IBUG needs a regression model, but the objective is {objective!r}.")


def _xgboost_booster(booster: Any) -> Reader:
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    _refuse_unless_regression(objective, "binary", "multi", "rank", "survival:cox")
    if learner["gradient_booster"]["name"] == "gblinear":
        raise TypeError("IBUG needs trees, but booster='gblinear' has none.")
    booster.set_param("nthread", 1)
    booster.feature_names = None  # columns arrive in order; names would make it refuse arrays

    def matrix(X: Table) -> Any:
        return sys.modules["xgboost"].DMatrix(X, enable_categorical=True, nthread=1)

    return Reader(
        lambda X: booster.predict(matrix(X)), lambda X: booster.predict(matrix(X), pred_leaf=True)
    )


def _xgboost(model: Any) -> Reader:
    _xgboost_booster(model.get_booster())  # for its checks and its thread count
    model.n_jobs = 1
    return Reader(model.predict, model.apply)


def _lightgbm(model: Any) -> Reader:
    booster = getattr(model, "booster_", model)
    objective = booster.dump_model(num_iteration=1).get("objective", "custom")
    _refuse_unless_regression(objective, "binary", "multiclass", "lambdarank", "rank")
    if 0 < booster.best_iteration < booster.current_iteration():
        booster.model_from_string(booster.model_to_string())  # copies forget where to stop
    return Reader(
        lambda X: booster.predict(X, num_threads=1),
        lambda X: booster.predict(X, pred_leaf=True, num_threads=1),
    )


def _catboost(model: Any) -> Reader:
    if not model.is_fitted():
        raise ValueError("This CatBoost model is not fitted yet. Call its fit method first.")
    if model.get_text_feature_indices():
        raise TypeError(
            "IBUG cannot take a CatBoost model with text_features, because CatBoost crashes on a "
            "saved copy of one. Turn the text into numbers in a pipeline step."
        )
    objective = model.get_all_params().get("loss_function", "custom")
    classes = "Logloss", "CrossEntropy", "Focal", "MultiClass"
    _refuse_unless_regression(objective, *classes, "Yeti", "Pair", "Cox", "Survival")
    has_log_link = objective.startswith(("Poisson", "Tweedie", "LogLinQuantile"))
    units = "Exponent" if has_log_link else "RawFormulaVal"
    return Reader(
        lambda X: model.predict(X, prediction_type=units, thread_count=1),
        lambda X: model.calc_leaf_indexes(X, thread_count=1),
    )


READERS: dict[str, Callable[[Any], Reader]] = {
    "xgboost.XGBModel": _xgboost,
    "xgboost.Booster": _xgboost_booster,
    "lightgbm.LGBMModel": _lightgbm,
    "lightgbm.Booster": _lightgbm,
    "catboost.CatBoost": _catboost,
    "sklearn.GradientBoostingRegressor": sklearn_leaves.gradient_boosting,
    "sklearn.HistGradientBoostingRegressor": sklearn_leaves.hist_gradient_boosting,
    "sklearn.RandomForestRegressor": sklearn_leaves.forest,
    "sklearn.ExtraTreesRegressor": sklearn_leaves.forest,
}
"""By package and class name, so that no library is imported unless the user brought it."""


def library_class(model: Any) -> str | None:
    """The key in ``READERS`` of this model's class or of a parent of it, if there is one."""
    names = (f"{_package(kind)}.{kind.__name__}" for kind in type(model).__mro__)
    return next((name for name in names if name in READERS), None)


def check_supported(model: Any) -> None:
    """Raise unless ``model``, fitted or not, is a regressor whose leaves can be read."""
    name = type(model).__name__
    # CatBoost is no BaseEstimator, and has only its class names to go by.
    is_sklearn = isinstance(model, BaseEstimator)
    if is_classifier(model) if is_sklearn else name.endswith(("Classifier", "Ranker")):
        raise TypeError(f"IBUG needs a regression model, but got {name}.")
    if library_class(model) is None:
        raise TypeError(
            f"IBUG cannot read the leaves of a {name}. It supports regressors from "
            "XGBoost, LightGBM and CatBoost, and scikit-learn's boosted trees and forests."
        )


def make_reader(model: Any) -> Reader:
    """The reader of a supported model. A subclass with a ``predict`` of its own keeps it."""
    key = library_class(model) or ""
    reader = READERS[key](model)
    if key.startswith(f"{_package(model.predict)}."):
        return reader
    return Reader(sklearn_leaves.in_turn(model.predict), reader.leaves)


def _package(definition: Any) -> str:
    return definition.__module__.partition(".")[0]
