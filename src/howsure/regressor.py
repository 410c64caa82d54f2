"""What our scikit-learn estimators share."""

from collections.abc import Callable, Hashable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.validation import validate_data

from howsure.distributions import Distribution
from howsure.inputs import Floats, as_vector
from howsure.tables import Table, column_names


class Regressor(RegressorMixin, BaseEstimator):
    """A regressor that predicts distributions, and has a parameter named ``transform``.

    scikit-learn takes anything with an attribute of that name for a transformer. So the parameter
    is stored as ``_transform``, and is reached through ``get_params`` and ``set_params``.
    """

    _transform: str | Callable | None

    def predict_distribution(self, X: Table) -> Distribution:
        """The distribution of a new y for each row."""
        raise NotImplementedError

    def predict(self, X: Table) -> Floats:
        """The predictive median, shape (n,)."""
        return self.predict_distribution(X).median()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name."""
        view = object.__new__(type(self))
        view.__dict__.update(vars(self), transform=self._transform)
        return BaseEstimator.get_params(view, deep)

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name."""
        transform = params.pop("transform", self._transform)
        super().set_params(**params)
        self._transform = transform
        return self

    @staticmethod
    def _read_target(y: ArrayLike, n_rows: int) -> Floats:
        target = as_vector(y, "y", n_rows)
        column_or_1d(y, warn=True)  # scikit-learn's convention for a column vector
        return target

    def _check_unnamed(self, X: Table, fitted_columns: list[Hashable] | None) -> None:
        """Where columns cannot be matched by name, count them and warn as scikit-learn does."""
        if fitted_columns is None or column_names(X) is None:
            validate_data(self, X, reset=False, skip_check_array=True)
