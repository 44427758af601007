"""Principal components that take in further snapshots, without the earlier ones."""

from dataclasses import replace

import numpy as np

from gpu_dr.ops.eigen.principal import PrincipalComponents, row_products


class GrowingComponents:
    """Each addition turns the temporal vectors of all earlier snapshots. The turns are only noted,
    and carried out by `whole`, so that an addition costs the same however many came before.

    Attributes:
        leading: The components so far, whose `temporal` is out of date.
        n: The number of snapshots.
    """

    def __init__(self, first: PrincipalComponents) -> None:
        self.leading, self.n, k = first, first.temporal.shape[1], len(first.modes)
        # For each run of snapshots: its rows, and how it turned and shifted the rows before it.
        self._runs = [(first.temporal.T, np.empty((0, k)), np.zeros(k))]

    def add(
        self, added: PrincipalComponents, k: int, centred: bool, weights: np.ndarray | None
    ) -> None:
        """Keep at most k components of both, as their own components give them back."""
        known, m, n = self.leading, self.n, added.temporal.shape[1]
        step = added.mean - known.mean
        rows = np.vstack([known.modes, added.modes, step * centred], dtype=added.modes.dtype)
        products = row_products(rows, weights)
        length = np.sqrt(products[-1, -1]) or 1.0  # a unit row, so that its size costs no digits
        rows[-1] /= length
        products[-1] /= length
        products[:, -1] /= length
        # The rows' temporal vectors are orthonormal: those of both runs, and one for the step.
        between = np.sqrt(m * n / (m + n))
        sizes = np.concatenate([known.singular_values, added.singular_values, [length * between]])
        values, axes = np.linalg.eigh(products)
        turn, singular, _ = np.linalg.svd(sizes[:, None] * axes * np.sqrt(values.clip(0)))
        floor = singular[0] * max(30 * np.finfo(rows.dtype).eps, 1e-7)
        k = min(k, int((singular > floor).sum()))
        of_known, of_added, [of_step] = np.split(turn[:, :k].copy(), [len(known.modes), -1])
        self.leading = PrincipalComponents(
            singular[:k],
            known.temporal,
            (turn[:, :k].T * sizes / singular[:k, None]).astype(rows.dtype) @ rows,
            known.mean + step * n / (m + n),
            known.energy + added.energy + sizes[-1] ** 2 * products[-1, -1],
            singular[k] ** 2 if k < len(singular) else -np.inf,
        )
        own = added.temporal.T @ of_added + of_step * between / n
        self._runs.append((own, of_known.copy(), -of_step * between / m))
        self.n += n
        if len(self._runs) * k > 4 * self.n:  # the turns would outgrow the vectors
            self._join_runs(len(self._runs) // 2)

    def forget_points(self, points: np.ndarray, weights: np.ndarray | None) -> None:
        """From now on, the earlier snapshots equal the reference where `points` is True."""
        known, weights = self.leading, None if weights is None else weights[points]
        shares = np.diag(row_products(known.modes[:, points], weights))
        energy = known.energy - float(known.singular_values**2 @ shares)
        modes, mean = known.modes * ~points, known.mean * ~points
        self.leading = replace(known, modes=modes, mean=mean, energy=energy)

    def whole(self) -> PrincipalComponents:
        self._join_runs(0)
        return replace(self.leading, temporal=self._runs[0][0].T)

    def _join_runs(self, first: int) -> None:
        k = len(self.leading.modes)
        turn, shift, pieces = np.eye(k), np.zeros(k), []
        for rows, earlier_turn, earlier_shift in reversed(self._runs[first:]):
            pieces.append(rows @ turn + shift)
            turn, shift = earlier_turn @ turn, earlier_shift @ turn + shift
        self._runs[first:] = [(np.concatenate(pieces[::-1]), turn, shift)]
