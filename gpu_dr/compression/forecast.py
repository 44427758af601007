"""The codec in miniature, to choose its settings without passing over the record.

Every transform is linear, so a few runs of snapshots at a random few of their spatial
frequencies behave as the whole does.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, single_threaded_blas, spans
from gpu_dr.compression.modes import Modes
from gpu_dr.compression.record import Record
from gpu_dr.compression.search import Goal, find_step
from gpu_dr.compression.survey import Survey
from gpu_dr.data.passes import blocks_in_flight
from gpu_dr.io.stored.archive.basis import WIDEST_BASE
from gpu_dr.io.stored.archive.levels import encode_levels, quantise
from gpu_dr.io.stored.archive.transform import Tiling, cosines

_TILES = (16, 8, 4, 2, 1)
_RUN = 32
_PROBE = 256
_PROBE_VALUES = 2**23
_MINIATURE_SHARE, _MINIATURE_VALUES = 0.01, (2**14, 2**18)  # a hundred or so are coded
_BYTES_PER_VALUE = 64  # to code one
_BIT_WORTH = 0.11  # squared error that one more bit removes, in squared steps: ln(2) / 6
_ROUNDS = 3
_CAUTION = 0.99  # a first trial just under the limit is kept, and one just over it is not


@dataclass(frozen=True)
class Settings:
    step: float
    rank: int = 0
    tile: int = _TILES[0]
    offset: int = 0  # a row of Modes.offsets
    residual_in_time: bool = False


@dataclass(frozen=True, eq=False)
class _Columns:
    """The modes and the probe at the chosen spatial frequencies of one tiling."""

    modes: np.ndarray  # (rank, columns)
    probe: np.ndarray  # (snapshots, columns)
    offsets: np.ndarray
    mean: np.ndarray
    frequency: np.ndarray  # of each column, rising
    share: float  # of all the columns


class Forecast:
    def __init__(self, record: Record, survey: Survey, modes: Modes) -> None:
        n, n_points = len(record.stack), record.stack.n_points
        self._group = min(record.group, n)
        self._run = min(record.chunk, max(self._group, _RUN), n // self._group * self._group)
        wanted = record.affordable(min(_PROBE, _PROBE_VALUES // n_points), bytes_per_value=32)
        n_runs = max(1, wanted // self._run)
        starts = ((np.arange(n_runs) + 0.5) * (n - self._run) / n_runs).astype(int)

        def read(start: int) -> np.ndarray:
            rows = record.read(slice(start, start + self._run))
            rows, excluded = survey.fluctuation(rows, modes.shapes.dtype)
            if excluded is not None:
                modes.fill(rows, excluded)
            return rows

        self._record, self._modes = record, modes
        self._probe = np.concatenate(map_parallel(read, starts))
        self._coefficients = self._probe @ modes.shapes.T
        self._mean = (
            (survey.mean / survey.scale)[None] if survey.energy else np.zeros((1, n_points))
        )
        self._share = len(self._probe) / n
        self._columns = dict(zip(_TILES, map_parallel(self._choose_columns, _TILES), strict=True))
        self._predicted: dict[Settings, tuple[float, float]] = {}

    def _choose_columns(self, tile: int) -> _Columns:
        tiling = Tiling.of(self._record.stack.shape[1:], tile)
        chosen = self._spread_by_energy(tiling)
        count = len(chosen)
        frequency = np.add(*np.divmod(chosen // tiling.n_tiles, tiling.width)).astype(np.int16)
        order = np.argsort(frequency, kind="stable")

        def at_columns(rows: np.ndarray) -> np.ndarray:
            picked = np.empty((len(rows), count), rows.dtype)
            for span in spans(len(rows), self._group):
                picked[span] = tiling.forward(rows[span]).reshape(-1, tiling.size)[:, chosen[order]]
            return picked

        rows = self._modes.shapes, self._probe, self._modes.offsets, self._mean
        modes, probe, offsets, mean = map(at_columns, rows)
        return _Columns(modes, probe, offsets, mean, frequency[order], count / tiling.size)

    def _spread_by_energy(self, tiling: Tiling) -> np.ndarray:
        """A few columns hold most of the error, and a plain random choice would miscount them."""
        affordable = self._record.host.memory_limit // (_BYTES_PER_VALUE * blocks_in_flight())
        stack = self._record.stack
        wanted = int(np.clip(_MINIATURE_SHARE * len(stack) * stack.n_points, *_MINIATURE_VALUES))
        count = min(tiling.size, max(1, min(wanted, affordable) // len(self._probe)))
        pool = np.random.default_rng(0).choice(tiling.size, min(tiling.size, 16 * count), False)
        spectra = tiling.forward(self._probe[::8]).reshape(-1, tiling.size)[:, pool]
        by_energy = pool[np.argsort(np.einsum("ij,ij->j", spectra, spectra))]
        return np.sort(by_energy[((np.arange(count) + 0.5) * len(pool) / count).astype(int)])

    def _predict(self, settings: Settings) -> tuple[float, float]:
        """The bytes and the squared error of the whole archive."""
        if settings not in self._predicted:
            self._predicted[settings] = self._rehearse(settings)
        return self._predicted[settings]

    def _rehearse(self, settings: Settings) -> tuple[float, float]:
        columns, rank, step = self._columns[settings.tile], settings.rank, settings.step
        residual = columns.probe - columns.offsets[settings.offset]
        base = (columns.mean[0] + columns.offsets[settings.offset]) * len(self._record.stack) ** 0.5
        n_bytes = _code(np.clip(base / step, -WIDEST_BASE, WIDEST_BASE), 1.0)[0] / columns.share
        if rank:
            weights = self._modes.weights[:rank, None]
            coded, modes = _code((columns.modes[:rank] * weights).T, step)
            n_bytes += coded / columns.share
            runs = self._coefficients[:, :rank].reshape(-1, self._run, rank)
            time = cosines(self._run, runs.dtype)
            (plain, _), (coded, spectra) = _code(runs, step), _code(time @ runs, step)
            n_bytes += min(plain, coded) / self._share
            residual = residual - (time.T @ spectra).reshape(-1, rank) @ (modes.T / weights)
        groups = residual.reshape(-1, self._group, residual.shape[1])
        if settings.residual_in_time:
            groups = cosines(self._group, groups.dtype) @ groups
        lag = np.arange(self._group, dtype=np.int16)[:, None] * settings.residual_in_time
        order = np.argsort((lag + columns.frequency).reshape(-1), kind="stable")
        scanned = np.take(groups.reshape(len(groups), -1), order, axis=1)
        coded, decoded = _code(scanned, step)
        decoded -= scanned
        share = self._share * columns.share
        return n_bytes + coded / share, float(np.vdot(decoded, decoded)) / share

    def _figure(self, goal: Goal, settings: Settings) -> float:
        """What the goal limits: the size, or the norm of the error."""
        n_bytes, squared_error = self._predict(settings)
        return math.sqrt(squared_error) if goal.figure == "error" else n_bytes

    def _slope(self, goal: Goal, settings: Settings) -> float:
        """How fast the figure changes with the step, both on log scales."""
        ends = [self._figure(goal, replace(settings, step=settings.step * f)) for f in (1, 1.2)]
        return max(abs(math.log(ends[1] / ends[0], 1.2)), 0.1) if min(ends) > 0 else 1.0

    def choose(self, goal: Goal) -> tuple[Settings, float]:
        """Alternate between the step that meets the goal and the best settings for that step.

        Beside the settings comes the slope for `find_step`.
        """
        goal = replace(goal, limit=goal.limit * _CAUTION)
        with stage("choose settings"), single_threaded_blas():
            settings = self._meet(goal, Settings(step=0.5))
            for _ in range(_ROUNDS):
                # Images may do best with no modes, but only once the transform suits that.
                starts = self._best_rank(settings), replace(settings, rank=0)
                better = self._cheapest([self._best_transform(start) for start in starts])
                if better == settings:
                    break
                settings = self._meet(goal, better)
            return settings, self._slope(goal, settings)

    def _meet(self, goal: Goal, settings: Settings) -> Settings:
        def measure(step: float) -> float:
            return self._figure(goal, replace(settings, step=step))

        return replace(
            settings, step=find_step(measure, goal, settings.step, slack=0.02, trials=8)[0]
        )

    def _best_rank(self, settings: Settings) -> Settings:
        highest = len(self._modes.weights)
        ranks = {0, settings.rank, *(min(2**k, highest) for k in range(highest.bit_length() + 1))}
        for _ in range(3):
            best = self._cheapest([replace(settings, rank=rank) for rank in sorted(ranks)])
            below = max((rank for rank in ranks if rank < best.rank), default=0)
            above = min((rank for rank in ranks if rank > best.rank), default=highest)
            ranks |= {(below + best.rank) // 2, (best.rank + above) // 2}
        return self._cheapest([replace(settings, rank=rank) for rank in sorted(ranks)])

    def _best_transform(self, settings: Settings) -> Settings:
        ways = itertools.product(_TILES, range(len(self._modes.offsets)))
        best = self._cheapest([replace(settings, tile=tile, offset=row) for tile, row in ways])
        return self._cheapest([replace(best, residual_in_time=way) for way in (False, True)])

    def _cheapest(self, candidates: list[Settings]) -> Settings:
        costs = [
            8 * n_bytes + squared_error / (_BIT_WORTH * candidates[0].step ** 2)
            for n_bytes, squared_error in map_parallel(self._predict, candidates)
        ]
        return candidates[int(np.argmin(costs))]


def _code(values: np.ndarray, step: float) -> tuple[int, np.ndarray]:
    """The bytes that `values` take, and what comes back."""
    levels = quantise(values.reshape(-1), step)
    n_bytes = len(encode_levels(levels)) if len(levels.positions) else 0
    return n_bytes, levels.dense(values.size, step, values.dtype).reshape(values.shape)
