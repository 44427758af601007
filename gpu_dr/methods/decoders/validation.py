"""The held-out blocks of time on which decoders are tried."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.ops.neighbours.nearest import PointIndex

_FOLDS, _BLOCKS = 3, 18
_MOST_TESTED = 200  # rows a fold
_MOST_REGRESSED = 4096


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray


def apart_from(tested: np.ndarray, gap: int) -> np.ndarray:
    """The times more than `gap` steps from all that the mask `tested` marks."""
    times, counts = np.arange(len(tested)), np.concatenate([[0], np.cumsum(tested)])
    ends, starts = np.minimum(times + gap + 1, len(tested)), np.maximum(times - gap, 0)
    return times[counts[ends] == counts[starts]]


def time_folds(n: int) -> list[Fold]:
    """Blocks of time take turns as the test set. Snapshots next to a tested block would leak,
    so they are kept out of its training set."""
    blocks, folds = min(n, _BLOCKS), []
    turn = np.arange(n) * blocks // n % _FOLDS
    for tested in (turn == fold for fold in range(min(n, _FOLDS))):
        times = np.flatnonzero(tested)
        folds.append(Fold(apart_from(tested, n // (10 * blocks)), _some(times, _MOST_TESTED)))
    return folds


class Validation:
    """Coordinates `z`, short rows that stand for their snapshots, and what candidates share.

    It is small work, and stays on the host so that both devices choose alike.
    """

    n_neighbors = 0

    def __init__(self, z: np.ndarray, targets: np.ndarray) -> None:
        self.z, self.targets, self.device = z, targets, select_device("cpu")
        self.folds = time_folds(len(z))
        self.tested = np.concatenate([fold.test for fold in self.folds])
        self.fewest = min(len(fold.train) for fold in self.folds)

    @cached_property
    def energy(self) -> float:
        """The squared error of returning the mean."""
        return float(((self.targets[self.tested] - self.targets.mean(axis=0)) ** 2).sum())

    @cached_property
    def neighbours(self) -> np.ndarray:
        """For each tested row, the `n_neighbors` nearest that its fold trains on."""
        found = []
        for fold in self.folds:
            index = PointIndex(self.z[fold.train], self.device)
            found.append(fold.train[index.nearest(self.z[fold.test], self.n_neighbors)[1]])
        return np.concatenate(found)

    @cached_property
    def regression_cases(self) -> tuple[np.ndarray, list[tuple[np.ndarray, ...]]]:
        """Some of `z`; and for each fold its training rows among them, their targets, its test
        rows and their targets, both less the training mean."""
        used = np.union1d(_some(np.arange(len(self.z)), _MOST_REGRESSED), self.tested)
        targets, cases = self.targets[used], list[tuple[np.ndarray, ...]]()
        for fold in self.folds:
            train = np.flatnonzero(np.isin(used, fold.train))
            test, known = np.searchsorted(used, fold.test), targets[train]
            mean = known.mean(axis=0)
            cases.append((train, known - mean, test, targets[test] - mean))
        return self.z[used], cases


def _some(times: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(times)[:count])
