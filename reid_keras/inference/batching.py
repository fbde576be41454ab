"""Any amount of work for a network or a head, in parts of bounded memory."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from reid_keras.errors import ReidError
from reid_keras.prefetch import prefetched
from reid_keras.ranking.shortlist import Affinities

_TILE_VALUES = 2**22


def features_in_batches(
    run: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    batch_size: int,
    threads: int,
    progress: str,
    first_alone: bool = False,
) -> np.ndarray:
    """The leading columns of `run(rows)` for every batch. `progress` labels a progress bar, if there is to be one.

    With `first_alone`, no batch starts until the first is done, so that a graph is optimized only once.
    """
    features = np.empty(shape, np.float32)
    starts = range(0, len(features), batch_size)

    def fill(start: int) -> int:
        rows = slice(start, start + batch_size)
        features[rows] = run(rows)[:, : shape[1]]
        return len(features[rows])

    alone = int(first_alone or len(starts) == 1)
    counts = itertools.chain(map(fill, starts[:alone]), prefetched(fill, starts[alone:], threads))
    with tqdm(total=len(features), desc=progress, unit="img", leave=False, disable=None if progress else True) as bar:
        for count in counts:
            bar.update(count)
    if not np.isfinite(features).all():
        raise ReidError("The model gives NaN or infinite features. Train it again with a lower --learning_rate.")
    return features


def in_tiles(affinities: Affinities, pair_size: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The logits [batch, K, n, m] of a head that holds `pair_size` values for each pair."""
    pairs = max(1, _TILE_VALUES // pair_size)
    columns = min(right.shape[1], max(math.isqrt(pairs), pairs // left.shape[1]))
    rows = min(left.shape[1], max(1, pairs // columns))
    sets = max(1, pairs // (rows * columns))

    def of_sets(own_left: np.ndarray, own_right: np.ndarray) -> np.ndarray:
        lefts = [own_left[:, start : start + rows] for start in range(0, left.shape[1], rows)]
        rights = [own_right[:, start : start + columns] for start in range(0, right.shape[1], columns)]
        return np.block([[np.asarray(affinities(first, second)) for second in rights] for first in lefts])

    starts = range(0, len(left), sets)
    return np.concatenate([of_sets(left[start : start + sets], right[start : start + sets]) for start in starts])
