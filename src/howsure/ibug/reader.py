"""What IBUG needs from a tree library."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from howsure.inputs import Floats
from howsure.tables import Table


class Reader(NamedTuple):
    """What a library says of a table."""

    predict: Callable[[Table], np.ndarray]
    leaves: Callable[[Table], np.ndarray]
    """A small non-negative id for each row and each tree that ``predict`` uses."""
    add_up: Callable[[np.ndarray], Floats] | None = None
    """The same predictions from the leaves, where that saves a slow second walk."""
