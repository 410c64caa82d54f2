"""An index of the training rows' leaves, which answers: who shares most leaves with this row?"""

from collections.abc import Iterator, Sequence

import numpy as np

from howsure.batches import batches, join
from howsure.ibug import kernel
from howsure.ibug.bitset import BITS, WORDS

MAX_QUERIES = 512
"""Queries that share one pass over the index. The kernel numbers 16 leaves each in 16 bits."""
MAX_COUNTER_BYTES = 2**27
"""Working memory per thread, however many queries there are."""


def pack(leaves: np.ndarray) -> np.ndarray:
    """The bit planes of (rows, trees) leaf ids, with as many planes as the largest id needs."""
    leaves = np.ascontiguousarray(leaves, dtype=np.int32)
    n_bits = int(leaves.max()).bit_length()
    planes = np.zeros((-(-len(leaves) // BITS), leaves.shape[1], n_bits, WORDS), np.uint64)
    kernel.pack(leaves, planes)
    return planes


class LeafIndex:
    """The leaves of ``n_rows`` rows, at one bit per row, tree and binary digit of the leaf ids.

    ``pieces`` come from :func:`pack`, and all but the last hold a multiple of 512 rows. Of rows
    with equal affinity the earliest wins, so shuffle the rows first.

    >>> index = LeafIndex([pack(np.array([[0, 5], [1, 5], [1, 6]]))], n_rows=3)
    >>> index.affinity(np.array([[1, 6]]))
    array([[0, 1, 2]], dtype=int32)
    >>> index.nearest(np.array([[1, 6]]), k=2)[0]
    array([[2, 1]], dtype=int32)
    """

    def __init__(self, pieces: Sequence[np.ndarray], n_rows: int) -> None:
        self.n_rows, self.n_trees = n_rows, pieces[0].shape[1]
        n_bits = max(piece.shape[2] for piece in pieces)
        self.planes = np.zeros((sum(map(len, pieces)), self.n_trees, n_bits, WORDS), np.uint64)
        start = 0
        for piece in pieces:
            self.planes[start : start + len(piece), :, : piece.shape[2]] = piece
            start += len(piece)

    def nearest(
        self, leaves: np.ndarray, k: int, trees: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """The positions and affinities of the top k rows, each (queries, k), nearest first."""
        if not 1 <= k <= self.n_rows:
            raise ValueError(f"k must be between 1 and the {self.n_rows:,} training rows, got {k}.")
        return join(kernel.select(part, self.n_rows, int(k)) for part in self._count(leaves, trees))

    def affinity(self, leaves: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """The number of ``trees`` (default: all) in which each query shares each row's leaf."""
        parts = [_unpack(counts)[:, : self.n_rows] for counts in self._count(leaves, trees)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def leaf_sizes(self, tree: int) -> np.ndarray:
        """The number of rows in each leaf of one tree, by leaf id."""
        return np.bincount(_unpack(self.planes[:, tree : tree + 1])[0, : self.n_rows])

    def _count(self, leaves: np.ndarray, trees: np.ndarray | None) -> Iterator[np.ndarray]:
        """The affinities of each batch of queries as bit planes, in one reused buffer."""
        leaves = np.ascontiguousarray(leaves, dtype=np.int32)
        if leaves.shape[1:] != (self.n_trees,):  # the kernel does not check its bounds
            raise ValueError(f"Expected leaves of {self.n_trees} trees, got shape {leaves.shape}.")
        trees = np.arange(self.n_trees) if trees is None else np.arange(self.n_trees)[trees]
        n_planes = max(len(trees).bit_length(), kernel.LOW_PLANES)
        per_query = len(self.planes) * n_planes * WORDS
        size = int(np.clip(MAX_COUNTER_BYTES // (8 * per_query), 1, MAX_QUERIES))
        buffer = kernel.aligned(min(size, len(leaves)) * per_query)
        for rows in batches(len(leaves), size):
            n_queries = rows.stop - rows.start
            counts = buffer[: n_queries * per_query]
            counts = counts.reshape(len(self.planes), n_queries, n_planes, WORDS)
            kernel.count(self.planes, trees, leaves[rows], counts)
            yield counts


def _unpack(planes: np.ndarray) -> np.ndarray:
    """(blocks, m, planes, WORDS) bit planes as (m, padded rows) numbers."""
    numbers = np.zeros((planes.shape[1], len(planes) * BITS), np.int32)
    kernel.unpack(np.ascontiguousarray(planes), numbers)
    return numbers
