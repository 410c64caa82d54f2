"""The training rows that are most like a new row, by all the members of a committee together."""

import numpy as np

from howsure.batches import join
from howsure.ibug.committee import Committee
from howsure.ibug.local import add_at
from howsure.ibug.neighborhood import BATCH
from howsure.inputs import Floats
from howsure.tables import Table, count_rows

BATCH_PAIRS = 2**21  # new rows x training rows


def most_similar(committee: Committee, X: Table, k: int, threads: int) -> tuple[np.ndarray, ...]:
    """The row numbers and mean similarities of the top k, both (n, k), nearest first."""
    times_learnt = np.bincount(np.concatenate(committee.rows))
    n_train = len(times_learnt)
    if k > n_train:
        raise ValueError(f"k={k} is more than the {n_train:,} training rows.")
    shuffled = np.random.default_rng(0).permutation(n_train)  # to break ties
    place_of = np.argsort(shuffled)
    voters = []
    for member, learnt in zip(committee.members, committee.rows, strict=True):
        search, rows = member.search, learnt[member.search.order]
        voters.append((search, place_of[rows], 1 / times_learnt[rows] / search.ensemble.n_trees))

    def work(prepared: list[Table]) -> tuple[np.ndarray, Floats]:
        mean = np.zeros((count_rows(prepared[0]), n_train))
        for table, (search, places, weights) in zip(prepared, voters, strict=True):
            add_at(mean, places, search.index.affinity(search.ensemble.leaves(table)), weights)
        top = np.argpartition(mean, n_train - k, axis=1)[:, n_train - k :]
        similarity = np.take_along_axis(mean, top, axis=1)
        top = np.take_along_axis(top, np.lexsort([top, -similarity]), axis=1)
        return shuffled[top], np.take_along_axis(mean, top, axis=1)

    nothing = np.empty((0, k), int), np.empty((0, k))
    return join([nothing, *committee.map(work, X, min(BATCH, BATCH_PAIRS // n_train), threads)])
