"""Saved models come back whole: in this process, in another, and from earlier releases."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import howsure
from howsure import IBUGRegressor, IBUGWrapper, SplitConformal
from howsure.saved_kinds import CLASSES
from howsure.saving import FORMAT, MANIFEST
from tests.saved.make import NEW, answers, boxcox, models, table, trees

ROOT = Path(__file__).parents[1]
FIXTURES = sorted(ROOT.glob("tests/saved/format_*/*.zip"))
X, y = table(80)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my modèl.zip"


@pytest.fixture
def reload(path):
    def through_a_file(model, allow_pickle=False):
        howsure.save(model, path)
        return howsure.load(path, allow_pickle)

    return through_a_file


@pytest.fixture(scope="module")
def fresh():
    return models()


def manifest(path):
    with ZipFile(path) as archive:
        return archive.read(MANIFEST).decode()


def layout(entry):
    """Each (class, attribute) in an entry of a manifest."""
    if isinstance(entry, list):
        return set().union(*map(layout, entry))
    if not isinstance(entry, dict):
        return set()
    ((kind, content),) = entry.items()
    if kind not in CLASSES:
        return layout(content)
    ours = CLASSES[kind].startswith("howsure")
    return {(kind, name) for name in content if ours} | layout(list(content.values()))


@pytest.mark.parametrize("file", FIXTURES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_files_of_every_format_still_give_their_answers(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    assert_allclose(answers(howsure.load(file, allow_pickle=False)), expected, rtol=1e-5)


def test_default_trees_of_format_1_get_their_levels_back(path, monkeypatch):
    """scikit-learn's trees are pickled, so no file of them can be kept: write one as it was."""
    model = IBUGRegressor(cv=2, random_state=0).fit(X, y)
    new = NEW.assign(kind=pd.array(["é", None, "new"], "string"))
    expected, schema = model.predict(new), vars(model).pop("_schema")
    model._columns = schema.columns
    for search in (member.search for member in model._committee.members):
        search.columns, search.n_columns, search.numeric_columns = schema.columns, 2, ["x"]
        search.n_trees, search.ensemble.columns = vars(search.ensemble).pop("n_trees"), list(X)
    with monkeypatch.context() as patch:
        patch.setattr("howsure.saving.FORMAT", 1)
        howsure.save(model, path)
    assert_array_equal(howsure.load(path).predict(new), expected)


def test_a_change_of_attributes_needs_a_new_format(fresh, path):
    for name, model in fresh.items():
        howsure.save(model, path)
        kept = ROOT / f"tests/saved/format_{FORMAT}/{name}.zip"
        now, then = (layout(json.loads(manifest(file))["model"]) for file in (path, kept))
        assert now == then


def test_the_fixtures_hold_every_class_that_can_be_saved_without_pickle():
    held = set(re.findall(r'{"(\w+)": {', "".join(map(manifest, FIXTURES))))
    assert set(CLASSES) - held == {"PositiveScale", "RealScale"}


def test_every_model_loads_whole_in_another_process(fresh, tmp_path):
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pickled = {
        "default": IBUGRegressor(cv=2, random_state=0).fit(X, y),
        "pipeline": make_pipeline(encode, boxcox()).fit(X, y),
    }
    expected = {}
    for name, model in (fresh | pickled).items():
        howsure.save(model, tmp_path / name)
        expected[name] = answers(model)
    code = (
        "import json, pathlib, sys, howsure; from make import answers;"
        "files = pathlib.Path(sys.argv[1]).iterdir();"
        "print(json.dumps({file.name: answers(howsure.load(file)) for file in files}))"
    )
    command = [sys.executable, "-c", code, tmp_path]
    found = json.loads(subprocess.check_output(command, cwd=ROOT / "tests/saved"))
    assert found.keys() == expected.keys()
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("seed", [np.int64(3), np.random.default_rng(3), np.random.RandomState(3)])
def test_box_cox_needs_no_pickle_whatever_its_labels_and_seed(reload, seed):
    odd = X.assign(
        band=pd.cut(X["x"] ** 2, [0, 1, 99]),
        day=pd.Categorical(pd.to_datetime(["2024-01-01", "2024-02-01"] * 40)),
        month=pd.Categorical(pd.PeriodIndex(["2024-01"] * 40 + ["2024-02"] * 40, freq="M")),
    ).set_axis([0, ("a", 1), 2, 2.5, 3], axis=1)
    model = boxcox(random_state=seed).fit(odd, y)
    loaded = reload(model)
    assert_allclose(loaded.predict(odd), model.predict(odd), rtol=1e-12)
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    assert_array_equal(loaded.fit(X, y).posterior_["w"], model.fit(X, y).posterior_["w"])


@pytest.mark.parametrize("library", trees())
def test_boosted_trees_need_no_pickle_and_the_loaded_model_refits(reload, library):
    model = IBUGRegressor(trees()[library], cv=2, random_state=0).fit(X, y)
    loaded = reload(model)
    assert_array_equal(answers(loaded), answers(model))
    assert_array_equal(answers(clone(loaded).fit(X, y)), answers(model))


def test_early_stopping_and_bare_boosters_survive(reload):
    x, noise = X[["x"]], np.random.default_rng(0).normal(y.median(), 1, len(y))
    stop = {"n_estimators": 30, "learning_rate": 0.1, "early_stopping_rounds": 5}
    xgb = xgboost.XGBRegressor(**stop).fit(x, y, eval_set=[(x, noise)], verbose=False)
    cat = CatBoostRegressor(**stop, loss_function="Poisson", allow_writing_files=False)
    cat.fit(x, y / 50, eval_set=(x, noise / 50), verbose=0)
    data = lightgbm.Dataset(x, y)
    light = lightgbm.train(
        {"verbose": -1},
        data,
        valid_sets=[data.create_valid(x, noise)],
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds()
    assert light.best_iteration < light.current_iteration()
    for fitted in xgb, xgb.get_booster(), light, cat:
        model = IBUGWrapper().fit(fitted, x, y, x[:20], y[:20])
        loaded = reload(model)
        assert_array_equal(loaded.pred_dist(x), model.pred_dist(x))
        assert_array_equal(loaded.affinities(x), model.affinities(x))
        pd.testing.assert_series_equal(loaded.k_scores_, model.k_scores_)


def test_a_model_inside_a_pickled_search_names_none_of_our_modules(reload, path):
    search = GridSearchCV(boxcox(), {"lambda_s": [1.0, 2.0]}, cv=2).fit(X, y)
    assert_allclose(reload(search, allow_pickle=True).predict(NEW), search.predict(NEW))
    with ZipFile(path) as archive:
        assert not any(b"howsure." in archive.read(name) for name in archive.namelist())
    with pytest.raises(ValueError, match="pickled"):
        howsure.load(path, allow_pickle=False)


def test_a_users_transform_is_saved_by_name(reload):
    model = boxcox(transform=pow, fixed_lambda=0.5).fit(X, y)
    assert_allclose(reload(model, allow_pickle=True).predict(NEW), model.predict(NEW))


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing_else(path):
    model = boxcox().fit(X, y)
    howsure.save(model, path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="not as a lambda"):
        howsure.save(model.set_params(transform=lambda y, lam: y), path)
    for unfitted in boxcox(), make_pipeline(IBUGRegressor()), SplitConformal(model):
        with pytest.raises(NotFittedError):
            howsure.save(unfitted, path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        howsure.save(model, path.parent / "absent" / "model.zip")
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (MANIFEST, {"format": FORMAT + 1}, f"in format {FORMAT + 1}.*Upgrade"),
        (MANIFEST, {"format": FORMAT, "model": {"Novelty": {}}}, "'Novelty'. Upgrade"),
        ("other.json", {}, "not from howsure.save"),
    ],
)
def test_a_newer_or_foreign_zip_is_named(path, name, content, message):
    with ZipFile(path, "w") as archive:
        archive.writestr(name, json.dumps(content))
    with pytest.raises(ValueError, match=message):
        howsure.load(path)


def test_a_foreign_cut_or_altered_file_is_named(path):
    whole = FIXTURES[0].read_bytes()
    altered = whole[:200] + bytes(50) + whole[250:]
    for content in b"", pickle.dumps(boxcox()), whole[:-100], altered:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"damaged, or is not from howsure\.save"):
            howsure.load(path)
