"""What a saved model may hold, by names that never change. Nothing is imported until it is met."""

from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

CLASSES = {
    "BayesianBoxCoxLinearRegression": "howsure.boxcox.estimator:BayesianBoxCoxLinearRegression",
    "BoxCoxPredictive": "howsure.boxcox.predictive:BoxCoxPredictive",
    "BoxCoxScale": "howsure.boxcox.scales:BoxCoxScale",
    "BoxCoxWarp": "howsure.ibug.target:BoxCoxWarp",
    "Columns": "howsure.ibug.correction:Columns",
    "Committee": "howsure.ibug.committee:Committee",
    "Correction": "howsure.ibug.correction:Correction",
    "Design": "howsure.boxcox.design:Design",
    "Draws": "howsure.boxcox.model:Draws",
    "Encoder": "howsure.encoding:Encoder",
    "Ensemble": "howsure.ibug.ensemble:Ensemble",
    "IBUGRegressor": "howsure.ibug.regressor:IBUGRegressor",
    "IBUGWrapper": "howsure.ibug.wrapper:IBUGWrapper",
    "Identity": "howsure.distributions.quantiles:Identity",
    "LeafIndex": "howsure.ibug.neighbors:LeafIndex",
    "Member": "howsure.ibug.neighborhood:Member",
    "Model": "howsure.boxcox.model:Model",
    "Nodes": "howsure.boxcox.nodes:Nodes",
    "NumericColumns": "howsure.ibug.columns:NumericColumns",
    "Parametric": "howsure.distributions.parametric:Parametric",
    "PositiveScale": "howsure.boxcox.custom_scale:PositiveScale",
    "Prior": "howsure.boxcox.priors:Prior",
    "ProfileLikelihood": "howsure.boxcox.profile:ProfileLikelihood",
    "QuantileFunction": "howsure.distributions.quantiles:QuantileFunction",
    "RealScale": "howsure.boxcox.custom_scale:RealScale",
    "Regression": "howsure.boxcox.regression:Regression",
    "Schema": "howsure.ibug.schema:Schema",
    "SplitConformal": "howsure.calibration:SplitConformal",
    "TreeSearch": "howsure.ibug.search:TreeSearch",
    "Trend": "howsure.ibug.columns:Trend",
    "YeoJohnsonScale": "howsure.boxcox.scales:YeoJohnsonScale",
    "ZeroFloor": "howsure.ibug.target:ZeroFloor",
    # These hold settings and a booster, which has a form below.
    "LGBMRegressor": "lightgbm:LGBMRegressor",
    "XGBRegressor": "xgboost:XGBRegressor",
}
"""Saved attribute by attribute. The values say where each class lives now."""


class Form(NamedTuple):
    """A type that is saved as a few simpler parts."""

    path: str
    take_apart: Callable[[Any], Iterable]
    put_together: Callable[..., Any]


def _catboost(path: str) -> Form:
    def take_apart(model: Any) -> tuple[dict, bytes | None]:
        if not model.is_fitted():
            return model.get_params(), None
        with TemporaryDirectory() as folder:  # CatBoost writes only to files
            model.save_model(file := str(Path(folder, "model.cbm")))
            return model.get_params(), Path(file).read_bytes()

    def put_together(params: dict, trees: bytes | None) -> Any:
        model = resolve_name(path)().set_params(**params)
        return model if trees is None else model.load_model(blob=trees)

    return Form(path, take_apart, put_together)


def _generator(state: dict) -> np.random.Generator:
    names = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"
    bits = {name: getattr(np.random, name) for name in names}[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _random_state(state: dict) -> np.random.RandomState:
    generator = np.random.RandomState(_generator(state).bit_generator)
    generator.set_state(state)
    return generator


FORMS = {
    "tuple": Form("builtins:tuple", list, lambda *items: items),
    "dict": Form("builtins:dict", lambda d: map(list, d.items()), lambda *pairs: dict(pairs)),
    "scalar": Form(
        "numpy:generic", lambda x: (x.dtype.str, x.item()), lambda kind, x: np.array(x, kind)[()]
    ),
    "objects": Form(
        "numpy:ndarray",
        lambda array: (list(array.flat), array.shape),
        lambda items, shape: np.fromiter(items, object).reshape(shape),
    ),
    "Generator": Form("numpy:Generator", lambda rng: [rng.bit_generator.state], _generator),
    "RandomState": Form("numpy:RandomState", lambda r: [r.get_state(legacy=False)], _random_state),
    "Index": Form(
        "pandas:Index",
        lambda index: (index.tolist(), str(index.dtype), index.name),
        lambda items, dtype, name: pd.Index(items, dtype, name=name, tupleize_cols=False),
    ),
    "Series": Form(
        "pandas:Series",
        lambda series: (series.to_numpy(), series.index, series.name),
        lambda values, index, name: pd.Series(values, index, name=name),
    ),
    "Interval": Form("pandas:Interval", lambda i: (i.left, i.right, i.closed), pd.Interval),
    "Timestamp": Form("pandas:Timestamp", lambda time: [time.isoformat()], pd.Timestamp),
    "Period": Form("pandas:Period", lambda period: (str(period), period.freqstr), pd.Period),
    "CubicSpline": Form("scipy:CubicSpline", lambda s: (s.c, s.x), CubicSpline.construct_fast),
    "Pipeline": Form(
        "sklearn:Pipeline", lambda p: [p.get_params(deep=False)], lambda params: Pipeline(**params)
    ),
    "FrozenEstimator": Form("sklearn:FrozenEstimator", lambda f: [f.estimator], FrozenEstimator),
    "XGBoost": Form(
        "xgboost:Booster",
        lambda booster: [bytes(booster.save_raw("ubj"))],
        lambda trees: resolve_name("xgboost:Booster")(model_file=bytearray(trees)),
    ),
    "LightGBM": Form(
        "lightgbm:Booster",
        lambda booster: [booster.model_to_string().encode()],
        lambda trees: resolve_name("lightgbm:Booster")(model_str=trees.decode()),
    ),
    "CatBoost": _catboost("catboost:CatBoost"),
    "CatBoostRegressor": _catboost("catboost:CatBoostRegressor"),
}

# By package and class name, because libraries move their classes between private modules.
_KINDS = {
    (path.partition(":")[0].partition(".")[0], path.partition(":")[2]): kind
    for kind, path in (CLASSES | {kind: form.path for kind, form in FORMS.items()}).items()
} | {("collections", "OrderedDict"): "dict", ("collections", "defaultdict"): "dict"}


def kind_of(value: Any) -> str | None:
    """The key of ``value`` in ``CLASSES`` or ``FORMS``, if it has one. A subclass has none."""
    cls = np.generic if isinstance(value, np.number | np.bool_ | np.str_) else type(value)
    return _KINDS.get((cls.__module__.partition(".")[0], cls.__name__))
