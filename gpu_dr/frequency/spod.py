"""Spectral POD: the modes that hold the most energy at each frequency."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.fft
from scipy.special import chdtri

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ArraySource, ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import Stretch
from gpu_dr.errors import InputError, positive_number, warn, whole_number
from gpu_dr.frequency.in_time import NOT_RESOLVED, as_complex, as_pairs, even_stretches, expansion
from gpu_dr.io.stored.state_check import Numbers, require
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.methods.nonlinear import Unchanged
from gpu_dr.ops.products.short_sums import inner_products
from gpu_dr.ops.products.tiles import Output
from gpu_dr.ops.snapshots.view import Snapshots

_FEWEST_BLOCKS, _SHORTEST_BLOCK = 3, 4
# An eigenvalue is trusted above these shares of the energy that float32 has multiplied at its
# frequency, and transformed at any. It is visible above the last, of its frequency's first.
_TRUSTED_IN_FLOAT32, _TRANSFORMED_IN_FLOAT32, _VISIBLE = 2e-5, 1e-10, 1e-12
_TONE = 100  # times the median energy of the frequencies
_LEAST_COVER = 0.005  # of a window's peak, squared: a fainter part of a block is not trusted
_BY_CHANCE = 1e-3


class SPOD(SnapshotModel):
    """Spectral proper orthogonal decomposition: POD of the Fourier modes of Welch's blocks.

    Each mode oscillates at one frequency, and the modes of a frequency are ranked by energy. No
    block reaches across the join of two runs, or across more than two lost snapshots.

    Args:
        n_components: How many modes to keep at each frequency.
        block_size: The snapshots in a block. By default the power of two that gives 15 or more.
        overlap: The share of a block that the next one repeats.
        window: Whatever `scipy.signal.get_window` takes, or an array of `block_size` values.
        confidence: The level of `confidence_`.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        frequencies_: `(n_f,)`, in cycles for each unit of `dt`.
        eigenvalues_: `(n_f, n_blocks)`, falling: one-sided densities. Their sum over the modes is
            `scipy.signal.welch(data less its mean, detrend=False)`, summed with the weights.
        confidence_: `(n_f, n_blocks, 2)`: the lower and the upper bound of each eigenvalue.
        modes_: `(n_f, n_components, *snapshot shape)`, complex, and orthonormal under the weights.
            A mode without energy is 0. If they do not fit the budget, each `modes_[i]` is
            computed from the snapshots when it is asked for.
        n_blocks_: How many blocks the record gave.
        n_bridged_: How many lost snapshots were interpolated.
        time_resolved_: False if the spectrum is as flat as that of independent snapshots.

    Raises:
        InputError: From `fit`, if the record has no `dt`, uneven times, or too few blocks.

    References:
        Towne, Schmidt and Colonius, Journal of Fluid Mechanics 847, 2018.

    Examples:
        >>> spod = dr.SPOD(2, block_size=64).fit(dr.transient_wake(2000)[:500])
        >>> spod.modes_.shape, round(spod.peaks()[0])
        ((33, 2, 2, 30, 71), 469)
        >>> shedding = spod.reconstruct(band=(400, 500))
    """

    _FORM: ClassVar = stored_form.IN_TIME | {
        "slots": Numbers("i", "n", least=0),  # of the snapshots, on a line with room for lost ones
        "starts": Numbers("i", "all", least=0),  # of the blocks, and of those that end a stretch
        "taper": Numbers("f", "size"),
        "frequencies": Numbers("f", "f"),
        "eigenvalues": Numbers("f", "f blocks", least=0),
        "freedom": float,
        "strengths": Numbers("f", "f k all 2"),  # of each mode in each block, complex
        "average": Numbers("f", "p"),
        "spatial": Stack,  # a row for each frequency and mode, complex
    }
    _slots: np.ndarray
    _starts: np.ndarray
    _taper: np.ndarray
    _spatial: Stack

    def __init__(
        self,
        n_components: int = 3,
        block_size: int | None = None,
        overlap: float = 0.5,
        window: Any = "hamming",
        *,
        confidence: float = 0.95,
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.block_size = block_size
        self.overlap = overlap
        self.window = window
        self.confidence = confidence
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def reconstruct(
        self,
        band: tuple[float, float] | None = None,
        modes: Sequence[int] | None = None,
        *,
        with_mean: bool = True,
    ) -> Stack:
        """The fitted snapshots from some frequencies and modes. Overlapping blocks are blended.

        Args:
            band: The lowest and the highest frequency. By default all.
            modes: Their numbers at each frequency, from 1. By default all that were kept.
            with_mean: Whether to add the mean snapshot.

        Returns:
            A lazy stack, with NaN for snapshots that are lost or lie in no block.

        Raises:
            InputError: If the band holds no frequency, or a mode was not kept.
        """
        self._check_fitted()
        k, size = self.n_components_, len(self._taper)
        if band is not None and np.shape(band) != (2,):
            raise InputError(f"band must be two frequencies, such as (400, 600), not {band!r}.")
        low, high = (-np.inf, np.inf) if band is None else band
        lines = np.flatnonzero((self._frequencies >= low) & (self._frequencies <= high))
        if not len(lines):
            raise InputError(
                f"The band {band} holds none of the frequencies, which run from 0 to "
                f"{self._frequencies[-1]:.6g} in steps of {self._frequencies[1]:.6g}. Widen it."
            )
        chosen = checks.mode_numbers(modes, k)
        rows = (lines[:, None] * k + chosen).ravel()
        self._device().require(
            3 * len(rows) * self._spatial.nbytes / len(self._spatial),
            "These modes",
            "narrow the band",
        )
        sides = np.where((lines == 0) | (2 * lines == size), 1, 2) / size
        strengths = as_complex(self._strengths)[lines][:, chosen] * sides[:, None, None]
        slots = self._with_lost(self._slots, -1)
        blend = partial(_blended, strengths, lines, self._starts, self._taper, slots)
        basis = as_complex(np.asarray(self._spatial[rows]).reshape(len(rows), -1, 2))
        return expansion(self, blend, basis, self._average * with_mean, self._metadata, len(slots))

    def peaks(self) -> list[float]:
        """The frequencies at which the leading eigenvalue stands out, the most prominent first.

        A peak must rise above the dips on both sides by more than the width of its confidence.
        """
        from scipy.signal import find_peaks

        self._check_fitted()
        levels, (low, high) = np.log(self._eigenvalues[1:-1, 0].clip(1e-300)), self._bounds(0.05)[1]
        floor = levels.max() + np.log(_TRANSFORMED_IN_FLOAT32)
        lines, about = find_peaks(levels, height=floor, prominence=0.7 * np.log(high / low))
        return self._frequencies[1 + lines[np.argsort(-about["prominences"])]].tolist()

    def table(self) -> dict[str, np.ndarray]:
        """Columns by name: frequency, each kept eigenvalue, their total, and mode 1's bounds."""
        energies = self._eigenvalues
        columns = {f"mode{n + 1}": energies[:, n] for n in range(self.n_components_)}
        bounds = dict(zip(("lower", "upper"), self.confidence_[:, 0].T, strict=True))
        return {"frequency": self.frequencies_} | columns | {"all": energies.sum(axis=1)} | bounds

    def _mode(self, line: int, index: int) -> np.ndarray:
        return LazyModes(self)[line, index]

    @property
    def frequencies_(self) -> np.ndarray:
        return self._frequencies.copy()

    @property
    def eigenvalues_(self) -> np.ndarray:
        return self._eigenvalues.copy()

    @property
    def n_blocks_(self) -> int:
        return self._eigenvalues.shape[1]

    @property
    def n_components_(self) -> int:
        return self._strengths.shape[1]

    @property
    def confidence_(self) -> np.ndarray:
        positive_number("confidence", self.confidence, below=1)
        return self._eigenvalues[..., None] * self._bounds(1 - self.confidence)[:, None]

    @property
    def modes_(self) -> Any:
        modes, source = LazyModes(self), self._spatial.source
        fits = 3 * self._spatial.nbytes <= select_device("cpu", self.memory_limit).spare
        is_at_hand = source.in_memory or (fits and not source.reads_in_passes)
        return self._result(modes[:], complex) if is_at_hand else modes

    def _bounds(self, chance: float) -> np.ndarray:
        """Factors (n_f, 2) on an estimate. The two ends of a spectrum are real, and vary more."""
        lines = np.arange(len(self._frequencies))[:, None]
        freedom = self._freedom / np.where(2 * lines % len(self._taper), 1, 2)
        return freedom / chdtri(freedom, np.array([chance / 2, 1 - chance / 2]))

    def _check_settings(self, stack: Stack) -> None:
        whole_number("n_components", self.n_components)
        if self.block_size is not None:
            whole_number("block_size", self.block_size, _SHORTEST_BLOCK)
        if self.overlap != 0:
            positive_number("overlap, as a share of a block,", self.overlap, below=1)
        positive_number("confidence", self.confidence, below=1)
        self._plan(even_stretches(self, len(stack), quiet=True))

    def _check_memory(self, stack: Stack, device: Device) -> None:
        blocks = self._plan(even_stretches(self, len(stack), quiet=True))
        side = min(len(blocks.starts), stack.n_points)
        n_bytes = 96 * blocks.n_frequencies * len(blocks.starts) * side
        device.require(n_bytes, f"SPOD of {blocks.count:,} blocks", "use longer blocks")

    def _plan(self, stretches: list[Stretch]) -> "_Blocks":
        lengths = np.array(list(map(len, stretches)))
        size = self.block_size or (len(self.window) if isinstance(self.window, np.ndarray) else 0)
        size = size or max(
            2 * _SHORTEST_BLOCK, 2 ** int(np.log2(min(lengths.sum() / 8, lengths.max())))
        )
        blocks = _Blocks.of(stretches, _window(self.window, size), size - int(self.overlap * size))
        if blocks.count < max(_FEWEST_BLOCKS, self.n_components):
            cut = f"; the longest of its {len(lengths):,} stretches has {lengths.max():,}"
            raise InputError(
                f"Too few blocks: the record gives {blocks.count} of {size} snapshots, and "
                f"{max(_FEWEST_BLOCKS, self.n_components)} are needed{cut * (len(lengths) > 1)}. "
                "Lower block_size or n_components, or record for longer."
            )
        return blocks

    def _fit(self, data: Snapshots) -> None:
        data.in_enough_precision(lambda: self._decompose(data))
        bounds = self._eigenvalues[:, :1] * self._bounds(_BY_CHANCE / len(self._frequencies))
        inner = bounds[1:-1]  # the ends have half the density
        self.time_resolved_ = bool(len(inner) < 3 or inner[:, 0].max() > inner[:, 1].min())
        if not self.time_resolved_:
            warn(NOT_RESOLVED)

    def _decompose(self, data: Snapshots) -> None:
        stretches = even_stretches(self, data.n, quiet=True)
        blocks, k = self._plan(stretches), self.n_components
        checks.enough_eigenvalues(k, min(k, data.p))
        by_points = data.p < blocks.count
        chose("route", "cross spectra of the " + ("points" if by_points else "blocks"))
        values, vectors, strengths = (_from_points if by_points else _from_blocks)(data, blocks, k)
        if not values.any():
            checks.enough_eigenvalues(k, 0)
        if values[:, k - 1].min() < _TRANSFORMED_IN_FLOAT32 * values.max() and not by_points:
            data.ask_for_float64()
        even_stretches(self, data.n)
        step, taper, size = stretches[0].step, blocks.taper, len(blocks.taper)
        self._frequencies = np.fft.rfftfreq(size, step)
        sides = np.where(2 * np.arange(len(values)) % size, 2, 1)[:, None]
        self._eigenvalues = values * sides * step / (taper @ taper * blocks.count)
        self._slots, self._starts, self._taper = blocks.slots, blocks.starts, taper
        self._strengths, self._freedom = as_pairs(strengths), blocks.freedom()
        self._average = data.mean + data.space.reference
        # Each mode is a mix of the blocks at its frequency.
        mixes = (
            vectors.conj() / np.sqrt(np.where(values[:, :k] > 0, values[:, :k], np.inf))[..., None]
        )
        self._spatial = _spatial_modes(data, blocks, mixes)

    def _mean(self) -> np.ndarray:
        return self._average

    def _n_kept(self) -> int:
        return len(self._slots)

    def _check_state(self) -> None:
        (f, k), size = self._strengths.shape[:2], len(self._taper)
        require(size >= _SHORTEST_BLOCK and f == size // 2 + 1 and 0 < k <= self.n_blocks_, "size")
        require(self._spatial.shape == (f * k, 2 * self.n_features_in_), "modes")
        require(self._spatial.dtype.name in ("float32", "float64") and self._freedom > 0, "modes")

    def _exported(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fields, k = super()._exported()[0], self.n_components_
        shape = len(self._spatial), *self._space.shape
        for part, name in enumerate(("modes_real", "modes_imag")):
            compute = partial(_part_of_modes, self._spatial, self._space, part)
            fields[name] = Stack(ComputedSource(compute, shape, self._spatial.dtype))
            fields[name].source.reads_in_passes = self._spatial.source.reads_in_passes
        lower, upper = np.moveaxis(self.confidence_, -1, 0)
        return fields, {
            "frequencies": self._frequencies,
            "eigenvalues": self._eigenvalues,
            "lower_bounds": lower,
            "upper_bounds": upper,
            "mode_frequency": np.repeat(self._frequencies, k),
            "mode_number": np.tile(np.arange(1, k + 1), len(self._frequencies)),
        }


class LazyModes:
    """SPOD modes that are read or computed as they are indexed, by frequency first."""

    def __init__(self, model: SPOD) -> None:
        self._rows, self._space = model._spatial, model._space
        self.shape = (len(model._frequencies), model.n_components_, *self._space.shape)
        self.dtype, self.ndim = np.result_type(self._rows.dtype, np.complex64), len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        rows = np.arange(len(self._rows)).reshape(self.shape[:2])[index[:2]]
        pairs = np.asarray(self._rows[rows.ravel()]).reshape(rows.size, -1, 2)
        modes = self._space.shaped(as_complex(pairs)).reshape(*rows.shape, *self.shape[2:])
        return modes[(slice(None),) * rows.ndim + index[2:]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def _window(window: Any, size: int) -> np.ndarray:
    from scipy.signal import get_window

    try:
        is_named = isinstance(window, str | tuple | float)
        taper = get_window(window, size) if is_named else np.asarray(window, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f'window cannot be {window!r} ({error}). Try "hamming" or "hann".'
        ) from None
    if taper.shape != (size,) or not np.isfinite(taper).all() or not taper.any():
        raise InputError(f"A window must have {size} finite values, as a block does, not all 0.")
    return taper


@dataclass(frozen=True)
class _Blocks:
    """Welch's blocks, on a line of slots on which the stretches follow one another.

    The first `count` make the spectra. The others end a stretch, so that all of it can be rebuilt.
    """

    taper: np.ndarray
    hop: int
    starts: np.ndarray
    count: int
    slots: np.ndarray  # of the kept snapshots
    before: np.ndarray  # for each slot, the last kept snapshot up to it
    share: np.ndarray  # that the next snapshot has in the slot

    @classmethod
    def of(cls, stretches: list[Stretch], taper: np.ndarray, hop: int) -> "_Blocks":
        regular: list[int] = []
        last, slots, first = [], [], 0
        for stretch in stretches:
            room = len(stretch) - len(taper)
            regular += range(first, first + room + 1, hop)
            last += [first + room] * (room > 0 and room % hop > 0)
            slots.append(first + stretch.ticks)
            first += len(stretch)
        before, share = np.concatenate([stretch.neighbours() for stretch in stretches], axis=1)
        starts = np.array(regular + last, np.int64)
        return cls(
            taper, hop, starts, len(regular), np.concatenate(slots), before.astype(int), share
        )

    @property
    def n_frequencies(self) -> int:
        return len(self.taper) // 2 + 1

    def freedom(self) -> float:
        """Of a spectrum's chi-square law: blocks that overlap count for less (Welch, 1967)."""
        taper, starts, shared = self.taper, self.starts[: self.count], 0.0
        for shift in range(self.hop, len(taper), self.hop):
            correlation = taper[shift:] @ taper[:-shift] / (taper @ taper)
            shared += 2 * np.isin(starts + shift, starts).mean() * correlation**2
        return float(2 * self.count / (1 + shared))

    def transformed(self, tile: Array, count: int | None = None) -> tuple[Array, Array]:
        """The Fourier modes (n_f, blocks, points) of a tile less its mean, and that mean."""
        xp, mean = array_module(tile), tile.mean(axis=0, dtype=np.float64)
        tile = tile - mean.astype(tile.dtype)
        if self.share.any():
            before, share = (
                to_device_of(tile, self.before),
                to_device_of(tile, self.share, tile.dtype),
            )
            tile = tile[before] + share[:, None] * (tile[before + (share > 0)] - tile[before])
        blocks = tile.take(
            to_device_of(tile, np.arange(len(self.taper))[:, None] + self.starts[:count]), 0
        )
        blocks *= to_device_of(tile, self.taper, tile.dtype)[:, None, None]
        return (scipy.fft if xp is np else xp.fft).rfft(blocks, axis=0), mean

    def tile_width(self, device: Device, itemsize: int) -> int:
        """Wide enough for fast products, within what its several copies may take."""
        line_bytes = itemsize * len(self.taper) * len(self.starts)
        wanted = max(device.sizes.tile_bytes // line_bytes, 2 * len(self.starts), 128)
        return max(1, min(wanted, block_bytes(device) // (4 * line_bytes)))

    def shares(self, line: int, mixes: np.ndarray) -> np.ndarray:
        """The part that each kept snapshot has in mixes (m, count) of the blocks at a frequency."""
        size, n = len(self.taper), len(self.slots)
        wave = self.taper * np.exp(-2j * np.pi * line * np.arange(size) / size)
        in_slots = np.zeros((len(self.before), len(mixes)), complex)
        for start, mix in zip(self.starts, mixes.T, strict=False):
            in_slots[start : start + size] += wave[:, None] * mix
        found = np.zeros((n + 1, len(mixes)), complex)
        np.add.at(found, self.before, in_slots * (1 - self.share[:, None]))
        np.add.at(found, self.before + 1, in_slots * self.share[:, None])
        return (found[:n] - found[:n].mean(axis=0)).T


type _Found = tuple[np.ndarray, np.ndarray, np.ndarray]


def _from_blocks(data: Snapshots, blocks: _Blocks, k: int) -> _Found:
    """Eigenvalues (n_f, count), unit vectors (n_f, k, count), and strengths (n_f, k, all)."""
    n_f, m, count = blocks.n_frequencies, len(blocks.starts), blocks.count
    width = blocks.tile_width(data.device, data.dtype.itemsize)
    outputs = [Output(n_f * m, 2 * m), Output(1, n_f)]
    sums, rough = data.over_histories(
        "cross spectra", partial(_cross_spectra, blocks), outputs, width
    )
    real, imaginary = np.split(to_host(sums).reshape(n_f, m, 2 * m), 2, axis=2)
    cross = real + 1j * imaginary  # of block a with the conjugate of block b
    values, vectors = _falling(cross[:, :count, :count], k)
    if (values[:, k - 1] < _TRUSTED_IN_FLOAT32 * to_host(rough)[0]).any():
        data.ask_for_float64()
    roots = np.sqrt(np.where(values[:, :k] > 0, values[:, :k], np.inf))
    return values, vectors, vectors @ cross[:, :, :count].swapaxes(1, 2) / roots[..., None]


def _cross_spectra(blocks: _Blocks, tile: Array, *_: slice) -> list[Array]:
    """Real parts beside imaginary ones, and each frequency's energy unless it had float64.

    The weak modes at a tone would drown in its rounding, so those few frequencies get that.
    """
    lines, xp = blocks.transformed(tile)[0], array_module(tile)
    found = _products(lines)
    energies = xp.trace(found, axis1=1, axis2=2, dtype=np.float64)
    on_host = to_host(energies)
    tones = to_device_of(tile, np.flatnonzero(on_host > _TONE * np.median(on_host)))
    if len(tones) and tile.dtype == np.float32:
        found = found.astype(np.float64, copy=False)
        found[tones], energies[tones] = _products(lines[tones].astype(np.complex128)), 0
    return [found.reshape(-1, found.shape[2]), energies[None]]


def _products(lines: Array) -> Array:
    """From one symmetric product of real rows."""
    m, xp = lines.shape[1], array_module(lines)
    rows = xp.concatenate([lines.real, lines.imag], axis=1)
    both = inner_products(rows, rows)
    found = xp.empty_like(both[:, :m])
    xp.add(both[:, :m, :m], both[:, m:, m:], out=found[..., :m])
    xp.subtract(both[:, m:, :m], both[:, :m, m:], out=found[..., m:])
    return found


def _from_points(data: Snapshots, blocks: _Blocks, k: int) -> _Found:
    """The same, where the points are fewer than the blocks, as in a long record of sensors."""
    rows = data.rows(slice(None), weighted=True).astype(np.float64)
    lines = to_host(blocks.transformed(rows)[0])
    own = lines[:, : blocks.count]
    values, modes = _falling(own.swapaxes(1, 2) @ own.conj(), k)
    strengths = modes.conj() @ lines.swapaxes(1, 2)
    roots = np.sqrt(np.where(values[:, :k] > 0, values[:, :k], np.inf))
    values = np.pad(values, ((0, 0), (0, blocks.count - data.p)))
    strengths *= (values[:, :k] > 0)[..., None]
    return values, strengths[..., : blocks.count] / roots[..., None], strengths


def _falling(matrices: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues of Hermitian matrices, with 0 for rounding, and k vectors of each as rows."""
    with stage("eigenvectors"):
        pieces = spans(len(matrices), -(-len(matrices) // thread_count()))
        found = map_parallel(lambda some: np.linalg.eigh(matrices[some]), pieces)
    values = np.concatenate([each[0] for each in found])[:, ::-1]
    vectors = np.concatenate([each[1][..., : -k - 1 : -1] for each in found]).swapaxes(1, 2)
    # As with the signs of POD, the first entry near the largest fixes each vector's phase.
    sizes = np.abs(vectors)
    leading = (sizes >= 0.9 * sizes.max(axis=2, keepdims=True)).argmax(axis=2)[..., None]
    vectors *= np.exp(-1j * np.angle(np.take_along_axis(vectors, leading, 2)))
    return np.where(values > _VISIBLE * values[:, :1], values, 0), vectors


def _spatial_modes(data: Snapshots, blocks: _Blocks, mixes: np.ndarray) -> Stack:
    (n_f, k), dtype = mixes.shape[:2], data.dtype
    budget = min(data.device.spare, select_device("cpu").spare)
    if 2 * n_f * k * data.p * dtype.itemsize > budget / 3:
        chose("route", "modes on demand")
        compute = partial(_modes_on_demand, data, Unchanged(data.original), blocks, mixes)
        source = ComputedSource(compute, (n_f * k, 2 * data.p), dtype, data.original.source)
        source.memory_limit, source.reads_in_passes = data.device.memory_limit, True
        return Stack(source)
    complex_type = np.result_type(dtype, np.complex64)
    function = partial(_mixed, blocks, data.device.put(mixes, complex_type))
    outputs, width = (
        [Output(n_f * k, "points", complex_type)],
        blocks.tile_width(data.device, dtype.itemsize),
    )
    [modes] = data.over_histories("modes", function, outputs, width, weighted=False)
    return Stack(ArraySource(to_host(modes).view(dtype)))


def _mixed(blocks: _Blocks, mixes: Array, tile: Array, *_: slice) -> list[Array]:
    lines = blocks.transformed(tile, blocks.count)[0]
    return [(to_device_of(tile, mixes) @ lines).reshape(-1, tile.shape[1])]


def _modes_on_demand(
    data: Snapshots, unchanged: Unchanged, blocks: _Blocks, mixes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    unchanged.verify()
    places = (divmod(row, mixes.shape[1]) for row in rows.tolist())
    shares = np.concatenate([blocks.shares(line, mixes[line, k : k + 1]) for line, k in places])
    parts = to_host(data.combine(np.concatenate([shares.real, shares.imag])))
    return np.stack(np.split(parts, 2), axis=-1).reshape(len(rows), -1)


def _part_of_modes(rows: Stack, space: Any, part: int, frames: np.ndarray) -> np.ndarray:
    return space.shaped(to_host(rows.read(frames))[:, part::2].copy())


def _blended(
    strengths: np.ndarray,
    lines: np.ndarray,
    starts: np.ndarray,
    taper: np.ndarray,
    slots: np.ndarray,
    frames: np.ndarray,
) -> np.ndarray:
    """The strength of each mode in some snapshots: the least-squares blend of their blocks."""
    size, wanted = len(taper), slots[frames]
    found, cover = np.zeros((len(frames), *strengths.shape[:2]), complex), np.zeros(len(frames))
    for block in np.flatnonzero((starts <= wanted.max()) & (starts + size > wanted.min())):
        inside = np.flatnonzero((wanted >= starts[block]) & (wanted < starts[block] + size))
        within = wanted[inside] - starts[block]
        waves = taper[within, None] * np.exp(2j * np.pi * np.outer(within, lines) / size)
        found[inside] += waves[..., None] * strengths[..., block]
        cover[inside] += np.maximum(taper[within] ** 2, 1e-300)
    cover = np.where(cover > 0, np.maximum(cover, _LEAST_COVER * (taper**2).max()), np.nan)
    return found.reshape(len(frames), -1) * (1 / cover[:, None])
