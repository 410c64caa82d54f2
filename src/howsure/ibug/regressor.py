"""``IBUGRegressor``: IBUG's neighbours, with what they mean learnt from held-out errors."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from howsure import inputs, tables
from howsure.batches import count_threads
from howsure.distributions.quantiles import Identity, QuantileFunction, Warp
from howsure.encoding import text_as_categories
from howsure.ibug.committee import Committee
from howsure.ibug.folds import MIN_ROWS, make_folds
from howsure.ibug.models import fit_copy, fresh_model, is_frozen
from howsure.ibug.schema import Schema
from howsure.ibug.similarity import most_similar
from howsure.ibug.target import BoxCoxWarp, ZeroFloor, choose_warp, tame
from howsure.inputs import Floats, Seed
from howsure.regressor import Regressor
from howsure.tables import Table
from howsure.wrappers import unwrap


class IBUGRegressor(Regressor):
    """A full predictive distribution from any tree model, with nothing to tune.

    The model is fitted once per fold. Each row is then described by its neighbours in a model that
    did not see it, and those rows' errors teach how to get from neighbours to quantiles. For a new
    row, the folds' quantiles are averaged. Of a large table, about 40,000 rows' errors are used.

    Parameters
    ----------
    estimator : a model that :class:`IBUGWrapper` supports, optional
        By default ``HistGradientBoostingRegressor``, with text columns taken as categories, and
        levels not seen in fitting as missing.
        Wrap a fitted model in ``FrozenEstimator``, and pass validation rows, to refit nothing.
    cv : int or a scikit-learn splitter, optional
        A number gives shuffled folds, which keep ``groups`` whole. The default is 8 below 3,000
        rows, where every row counts, and 4 from there on. If a splitter leaves some rows never
        held out, as ``TimeSeriesSplit`` does, one model fitted on all rows predicts.
    transform : {"auto", "boxcox", None}
        ``"boxcox"`` fits the trees on a Box-Cox scale, with λ between 0 and 1 chosen from a small
        pilot fit. ``"auto"`` does that if y is positive and the pilot clearly favours it. If the
        least y is 0, ``"auto"`` treats that as a floor.
    n_jobs : int, optional
        Folds to fit at a time, through joblib, and threads to predict with. By default the folds
        take turns, and each uses every core. Results do not depend on it.
    random_state : int, Generator or None
        Seeds the folds, ties, and each part of the model that has no seed of its own.

    Attributes
    ----------
    lambda_ : float or None
        The λ of the trees' scale, or None if they were fitted on y itself.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = IBUGRegressor(random_state=0).fit(X[:400], y[:400])
    >>> lower, upper = model.predict_distribution(X[400:]).interval(0.9)
    >>> bool(np.mean((lower <= y[400:]) & (y[400:] <= upper)) > 0.8)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = None,
        transform: str | None = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self._transform = transform
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        X_val: Table = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Cross-fit on ``X, y``; or, given validation rows, calibrate one model on those."""
        X = tables.as_table(X)
        target = inputs.as_target(self._read_target(y, X.shape[0]), X.shape[0])
        val_target = tables.as_validation_target(X_val, y_val)
        self._check_request(target, val_target, groups)
        seed = int(inputs.make_rng(self.random_state).integers(2**31))
        model = fresh_model(self.estimator, seed)
        X = text_as_categories(X) if self.estimator is None else X
        schema = Schema(model, X, fitted=False)
        table = schema.conform(X)
        if val_target is not None:
            X_val = schema.conform(X_val, "X_val")

        both = target if val_target is None else np.r_[target, val_target]
        warp: Warp = Identity()
        if self._transform is not None and both.min() == 0:
            warp = ZeroFloor()
        elif self._transform is not None and not is_frozen(model):
            steps, insist = unwrap(model, fitted=False)[0], self._transform == "boxcox"
            warp = choose_warp(steps, table, target, val_target, insist, seed)
        z, z_val = np.split(tame(warp.forward(tame(both))), [len(target)])
        if val_target is None:
            folds = make_folds(self.cv, table, target, groups, seed)
            committee = Committee.cross_fit(model, table, z, folds, seed, self.n_jobs)
        else:
            model = model if is_frozen(model) else fit_copy(model, table, z)
            committee = Committee.validate(model, table, z, X_val, z_val, seed, self._threads)

        validate_data(self, table, skip_check_array=True)
        self._committee, self._schema, self._warp = committee, schema, warp
        self.lambda_ = warp.lam if isinstance(warp, BoxCoxWarp) else None
        return self

    def predict_distribution(self, X: Table) -> QuantileFunction:
        """The distribution of a new y for each row, in the units of y."""
        table = self._new_table(X)
        return QuantileFunction(self._committee.knots(table, self._threads), self._warp)

    def kneighbors(self, X: Table, k: int = 5) -> tuple[np.ndarray, ...]:
        """The training rows behind each prediction: row numbers and similarities, both (n, k).

        Nearest come first. Similarity is the share of trees in which two rows share a leaf,
        averaged over the models that learnt from the training row.
        """
        table = self._new_table(X)
        inputs.check_count(k, "k")
        inputs.check_size(tables.count_rows(table), k, "neighbours")
        return most_similar(self._committee, table, k, self._threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        model = self.estimator
        model = model.estimator if isinstance(model, FrozenEstimator) else model
        if model is None:
            tags.input_tags.allow_nan = True
        elif isinstance(model, BaseEstimator):  # native boosters have no tags
            tags.input_tags = get_tags(model).input_tags
        tags.target_tags.positive_only = self._transform == "boxcox"
        return tags

    @property
    def _threads(self) -> int:
        return -1 if self.n_jobs is None else self.n_jobs

    def _new_table(self, X: Table) -> Table:
        check_is_fitted(self)
        X = tables.as_table(X)
        self._check_unnamed(X, self._schema.columns)
        return self._schema.conform(X)

    def _check_request(self, y: Floats, y_val: Floats | None, groups: ArrayLike | None) -> None:
        count_threads(self.n_jobs)
        if groups is not None and y_val is not None:
            raise ValueError(
                "groups is for cross-fitting. Leave it out, and put whole groups in X_val."
            )
        if self._transform is not None:
            inputs.check_choice(self._transform, "transform", ("auto", "boxcox"))
        for name, values in ("y", y), ("y_val", y if y_val is None else y_val):
            if len(values) < MIN_ROWS:
                raise ValueError(
                    f"{name} needs {MIN_ROWS} rows or more, got {len(values)} sample(s)."
                )
            if self._transform == "boxcox":
                way_out = "Box-Cox needs positive values: use transform='auto'."
                inputs.refuse_rows(values <= 0, name, "zero or negative", way_out)
        if is_frozen(self.estimator):
            if y_val is None:
                raise ValueError("A frozen model needs X_val and y_val: rows that it did not see.")
            if self._transform == "boxcox":
                raise ValueError(
                    "transform='boxcox' has to refit the model, so it cannot be frozen."
                )
