"""Every variant at every size."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.stages import stage
from gpu_dr.comparison.recommendation import still_falls
from gpu_dr.comparison.residuals import valid_bits
from gpu_dr.comparison.settings import Settings
from gpu_dr.comparison.trial import Embedding, Scores, Trial
from gpu_dr.data.stack import Stack
from gpu_dr.errors import GpuDrWarning, InputError, noting, warn
from gpu_dr.methods import checks
from gpu_dr.methods.compact import USUAL_MODES
from gpu_dr.methods.memory import modes_bytes
from gpu_dr.methods.metrics import residual_variances
from gpu_dr.ops.neighbours.graph import neighbour_graph
from gpu_dr.ops.neighbours.search import nearest_neighbours
from gpu_dr.ops.paths.lengths import Geodesics
from gpu_dr.ops.snapshots.view import Snapshots
from gpu_dr.report.portrait import Variant

_FURTHER_SIZES = (15, 20, 30), (50, 75, 100), (150, 200, 300)
_MATRICES_AT_ONCE = 4  # the Gram matrix, its training part, a kernel, and room for blocks


@dataclass(frozen=True)
class Outcome:
    """One variant in one trial."""

    embedding: Embedding
    scores: Scores


class Sweep:
    """`whole` is fitted on all snapshots, and `held_out` never sees the blocks it is tested on.

    `prepare` makes other snapshots ready as `data` was, but without a search for outliers.
    """

    def __init__(
        self, data: Snapshots, settings: Settings, prepare: Callable[[Stack], Snapshots]
    ) -> None:
        self.data, self.settings, self._prepare_alike = data, settings, prepare
        self.notes: list[str] = []
        self.whole, self.held_out = Trial(data), Trial(data, settings.split(data.n))
        self.outcomes: dict[Variant, dict[Trial, Outcome]] = {}

    def run(self, goes_on: bool = False) -> list[dict[str, Any]]:
        """A row for each variant and size. With `goes_on`, POD tries more while the error falls."""
        with stage("read and prepare"), noting(self.notes):
            self._prepare()
        for variant in self.settings.variants():
            with stage(variant.title), noting(self.notes, f"{variant.title}: "):
                self.outcomes[variant] = {self.whole: self._outcome(variant, self.whole)}
                self._report_sizes(self.outcomes[variant][self.whole].embedding)
            name = f"{variant.title}, held out"
            with stage(name), noting(self.notes, f"{name}: "):
                self.outcomes[variant][self.held_out] = self._outcome(variant, self.held_out)
        if not self._cases():
            raise InputError(
                f"The data has fewer than {min(self.settings.n_components)} components. "
                "Let n_components start at 1."
            )
        for sizes in _FURTHER_SIZES if goes_on and "pod" in self.settings.methods else ():
            if not still_falls([self._row(*case, np.nan) for case in self._cases()]):
                break
            self._go_on(Variant("pod"), sizes)
        cases = self._cases()
        with stage("residual variance"), noting(self.notes):
            variances = self._residual_variances(cases)
        return [self._row(*case, value) for case, value in zip(cases, variances, strict=True)]

    def _cases(self) -> list[tuple[Variant, int]]:
        return [
            (variant, size)
            for variant, outcomes in self.outcomes.items()
            for size in outcomes[self.whole].scores
            if size in outcomes[self.held_out].scores
        ]

    def _go_on(self, variant: Variant, sizes: tuple[int, ...]) -> None:
        """Sizes that the data or the budget does not allow were not asked for, and go unsaid."""
        data, outcomes = self.data, self.outcomes[variant]
        most = min(len(self.held_out.fold.train) - 1, data.p)
        room = data.device.spare / 2
        sizes = tuple(
            k for k in sizes if k <= most and modes_bytes(data.n, data.p, data.dtype, k) < room
        )
        with stage(variant.title), warnings.catch_warnings(action="ignore", category=GpuDrWarning):
            for trial in self.trials if sizes else ():
                more = self._outcome(variant, trial, sizes)
                outcomes[trial] = Outcome(more.embedding, outcomes[trial].scores | more.scores)

    def _prepare(self) -> None:
        data, settings = self.data, self.settings
        n_bytes = _MATRICES_AT_ONCE * data.gram_dtype.itemsize * data.n**2
        needed = "kpca" in settings.methods and settings.n_landmarks is None
        cheap = data.n <= max(data.p, tuning.ALWAYS_GRAM)
        data.shared = n_bytes <= data.device.memory_limit and (needed or cheap)
        if data.shared:
            data.gram()
        data.check()
        data.report_repairs()
        if data.n_filled:
            valid = valid_bits(data.measured, data.device)
            self.whole = Trial(data, valid=valid)
            self.held_out = Trial(self._filled_from_training(), self.held_out.fold, valid)

    def _filled_from_training(self) -> Snapshots:
        """All snapshots, with gaps filled by what the training set alone can teach."""
        data = self.data
        training = self._prepare_alike(data.measured[self.held_out.fold.train])
        training.check()
        space, dtype, means = (
            training.space,
            training.dtype,
            training.mean + training.space.reference,
        )
        del training
        filled = Snapshots.in_space(data.measured, data.device, space, dtype, lambda: means)
        filled.cache_for_passes()
        filled.shared = data.shared
        if filled.shared:
            filled.gram()
        filled.check()
        return filled

    def _outcome(self, variant: Variant, trial: Trial, wanted: tuple[int, ...] = ()) -> Outcome:
        settings, wanted = self.settings, wanted or self.settings.n_components
        embedding = trial.embed(settings.model(variant, self.data.device), max(wanted))
        sizes = [size for size in wanted if size <= embedding.size]
        if len(sizes) < len(wanted):
            warn(f"Only {embedding.size} components are available. Larger sizes are left out.")
        with stage("decoders and errors"):
            scores = trial.scores(embedding, {r: settings.decoders(variant, r) for r in sizes})
        return Outcome(embedding, scores)

    def _report_sizes(self, embedding: Embedding) -> None:
        for size in self.settings.n_components:
            if size < embedding.size:
                checks.report_tie(embedding.eigenvalues[:size], embedding.eigenvalues[size])

    def _residual_variances(self, cases: list[tuple[Variant, int]]) -> list[float]:
        """All against one graph, so that they can be compared."""
        data = self.data
        graph = neighbour_graph(data, *nearest_neighbours(data, self.settings.n_neighbors[0]))
        embeddings = [self.outcomes[v][self.whole].embedding.fitted[:, :size] for v, size in cases]
        geodesics = Geodesics(graph, data.device, data.dtype)
        return residual_variances(geodesics, embeddings, data.device).tolist()

    def _row(self, variant: Variant, size: int, residual_variance: float) -> dict[str, Any]:
        score, held_out = (self.outcomes[variant][t].scores[size] for t in self.trials)
        return {
            "method": variant.method,
            "n_components": size,
            "error": score.error,
            "held_out_error": held_out.error,
            "residual_variance": residual_variance,
            "stored_bytes": self._stored_bytes(variant, size),
            "n_neighbors": variant.n_neighbors,
            "kernel_floor": variant.kernel_floor,
            "decoder": " ".join(repr(score.decoder).split()),
        }

    @property
    def trials(self) -> tuple[Trial, Trial]:
        return self.whole, self.held_out

    def _stored_bytes(self, variant: Variant, size: int) -> int:
        """The coordinates, mean and modes: POD's own, or those of a usual compact model."""
        stack = self.data.original
        itemsize = np.dtype(working_dtype(stack.dtype)).itemsize
        modes = size if variant.method == "pod" else max(USUAL_MODES, 2 * size)
        columns = size if variant.method == "pod" else size + 2 * modes
        return (columns * len(stack) + (modes + 1) * stack.n_points) * itemsize
