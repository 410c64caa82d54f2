"""``python tests/saved/make.py``: save small models, and their answers, in the current format.

Each format has a folder. Once a release has written a format, never remake its folder: it stands
for the files that users hold. Nothing here is pickled, so no library's version matters.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import howsure
from howsure import BayesianBoxCoxLinearRegression, IBUGRegressor, IBUGWrapper, SplitConformal
from howsure.saving import FORMAT
from howsure.wrappers import predict_distribution

NEW = pd.DataFrame({"x": [-1.0, 0.1, 1.2], "kind": pd.Categorical(["a", "é", "b"])})


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": rng.normal(size=n_rows), "kind": pd.Categorical(rng.choice(["a", "b", "é"], n_rows))}
    )
    return X, np.exp(2 + X["x"] + (X["kind"] == "b") + rng.normal(0, 0.3, n_rows))


def boxcox(**settings):
    settings = {"n_samples": 50, "n_chains": 2, "random_state": 0} | settings
    return BayesianBoxCoxLinearRegression(**settings)


def trees():
    small = {"n_estimators": 5, "max_depth": 2, "learning_rate": 0.5}
    return {
        "xgboost": XGBRegressor(**small, enable_categorical=True, n_jobs=1),
        "lightgbm": LGBMRegressor(**small, min_child_samples=5, verbose=-1, n_jobs=1),
        "catboost": CatBoostRegressor(
            **small, cat_features=("kind",), verbose=0, allow_writing_files=False, thread_count=1
        ),
    }


def models():
    (X, y), (X_val, y_val) = table(80), table(40, seed=1)
    X_many, y_many = table(600)
    fitted = {name: model.fit(X, y) for name, model in trees().items()}
    frozen = IBUGRegressor(FrozenEstimator(fitted["lightgbm"]), random_state=0)
    crossed = IBUGRegressor(trees()["xgboost"], cv=2, transform="boxcox", random_state=0)
    uncalibrated = {
        "boxcox": make_pipeline(boxcox()).fit(X, y),
        "wrapper": IBUGWrapper().fit(fitted["catboost"], X, y, X_val, y_val),
        "crossed": crossed.fit(X, y),
    }
    return {
        **{name: SplitConformal(m).fit(*table(20, seed=2)) for name, m in uncalibrated.items()},
        "frozen": frozen.fit(X, y - y.min(), X_val=X_val, y_val=np.maximum(y_val - y.min(), 0)),
        "plain": clone(frozen).fit(X, y, X_val=X_val, y_val=y_val),
        "condensed": boxcox(transform="yeojohnson", fixed_lambda=0).fit(X_many, y_many - 1),
    }


def answers(model):
    """What a model says about ``NEW``, by every route that reads its saved state."""
    if isinstance(model, SplitConformal):
        return [*np.ravel(model.predict_interval(NEW, 0.8)), *answers(model.model)]
    dist = predict_distribution(model, NEW)
    parts = [dist.quantile([0.05, 0.5, 0.95]), dist.logpdf(10.0)]
    final = model[-1] if hasattr(model, "steps") else model
    if isinstance(final, BayesianBoxCoxLinearRegression):
        parts += [final.posterior_["w"].mean(axis=(0, 1)), final.profile_likelihood().interval()]
        parts += [final.compare_lambdas()["log_likelihood"]]
    elif final is model:
        parts += [model.kneighbors(NEW, 3)[1]]
    return np.concatenate([np.ravel(part) for part in parts]).tolist()


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format_{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, model in models().items():
        howsure.save(model, folder / f"{name}.zip")
        (folder / f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
