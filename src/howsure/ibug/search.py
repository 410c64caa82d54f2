"""Neighbours in tree space: a model, its training rows' leaves, and batched, threaded look-up."""

from collections.abc import Callable

import numpy as np

from howsure.batches import Result, count_threads, map_batches
from howsure.ibug.bitset import BITS
from howsure.ibug.ensemble import Ensemble
from howsure.ibug.neighbors import LeafIndex, pack
from howsure.tables import Table, count_rows, take_rows

BATCH_LEAVES = 2**21  # rows x trees looked up at a time


class TreeSearch:
    """Indexes the training rows in a random order, so that their own order never breaks a tie.

    The tables here are as the trees see them: they come from ``Ensemble.prepare``.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        prepared: Table,
        rng: np.random.Generator,
        n_jobs: int | None,
        progress: bool | None = False,
    ) -> None:
        self.ensemble = ensemble
        self.order = rng.permutation(count_rows(prepared)).astype(np.int32)

        def look_up(rows: slice) -> np.ndarray:
            return pack(ensemble.leaves(take_rows(prepared, self.order[rows])))

        size = -(-self._batch_size(len(self.order), n_jobs) // BITS) * BITS
        pieces = map_batches(look_up, len(self.order), size, n_jobs, "Indexing", progress)
        self.index = LeafIndex(pieces, len(self.order))

    def map(
        self,
        work: Callable[[Table], Result],
        prepared: Table,
        n_jobs: int | None,
        progress: bool | None = False,
    ) -> list[Result]:
        """Call ``work`` on each batch of rows."""

        def run(rows: slice) -> Result:
            return work(take_rows(prepared, rows))

        size = self._batch_size(count_rows(prepared), n_jobs)
        return map_batches(run, count_rows(prepared), size, n_jobs, "Searching", progress)

    def nearest(
        self, leaves: np.ndarray, k: int, trees: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row numbers and affinities of the top k training rows, nearest first."""
        positions, affinities = self.index.nearest(leaves, k, trees)
        return self.order[positions], affinities

    def affinity(self, leaves: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """The affinity to every training row, in the order that the rows were given."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return self.index.affinity(leaves, trees).take(places, axis=1)

    def _batch_size(self, n_rows: int, n_jobs: int | None) -> int:
        """Equal batches, as many for each thread, and not so small that threads cost more."""
        if n_rows <= 64:
            return 64
        n_threads = count_threads(n_jobs)
        largest = int(np.clip(BATCH_LEAVES // self.ensemble.n_trees, 1, 4096))
        n_batches = n_threads * -(-n_rows // (largest * n_threads))
        return max(-(-n_rows // n_batches), min(64, largest))
