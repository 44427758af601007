"""What a comparison is asked to try."""

import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, positive_number, whole_number
from gpu_dr.flow.statistics import series_for
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.ridge import LinearDecoder
from gpu_dr.methods.decoders.selection import candidates_for
from gpu_dr.methods.decoders.validation import Fold, apart_from
from gpu_dr.methods.landmarks import check_landmarks
from gpu_dr.methods.memory import require_matrix
from gpu_dr.models import method_named
from gpu_dr.ops.neighbours.search import check_neighbour_count
from gpu_dr.report.portrait import TITLES, Variant


def speed_series(length: Any, speed: Any, times: np.ndarray | None, n: int) -> np.ndarray | None:
    """The speed at each snapshot, if Strouhal numbers are asked for."""
    if length is None and speed is None:
        return None
    if length is None or speed is None or times is None:
        raise InputError(
            "Strouhal numbers need a length, a speed, and the time between snapshots: "
            "give both of the first, and dt when loading the data."
        )
    speeds = series_for("speed", np.full(n, speed) if np.ndim(speed) == 0 else speed, n)
    positive_number("length", length)
    positive_number("speed", float(speeds.min()))
    return speeds


_GAP_SHARE = 0.3  # of a held-out block


@dataclass(frozen=True)
class Settings:
    n_components: tuple[int, ...]
    methods: tuple[str, ...]
    n_neighbors: tuple[int, ...]
    kernel_floor: tuple[float, ...]
    n_landmarks: int | None
    decoder: str | Decoder
    held_out: float
    gap: int | None

    def variants(self) -> Iterator[Variant]:
        for method in self.methods:
            if method == "kpca":
                yield from (Variant(method, kernel_floor=floor) for floor in self.kernel_floor)
            elif method in ("isomap", "lle"):
                yield from (Variant(method, n_neighbors=k) for k in self.n_neighbors)
            else:
                yield Variant(method)

    def model(self, variant: Variant, device: Device) -> Reduction:
        model = method_named(variant.method)(device=device.name, memory_limit=device.memory_limit)
        wanted = vars(variant) | {"n_landmarks": self.n_landmarks}
        return model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})

    def decoders(self, variant: Variant, size: int) -> list[Decoder]:
        if variant.method == "pod" or (variant.method == "mds" and self.decoder == "auto"):
            return [LinearDecoder()]  # of POD's coordinates, it gives the modes
        return candidates_for(self.decoder, size)

    def gap_for(self, n: int) -> int:
        return max(1, round(_GAP_SHARE * self._block_length(n))) if self.gap is None else self.gap

    def split(self, n: int) -> Fold:
        """Blocks spread evenly over the record are held out, with a gap on each side."""
        count, length, tested = _block_count(n), self._block_length(n), np.zeros(n, bool)
        for block in range(count):
            start = max(0, round((block + 0.5) * n / count - length / 2))
            tested[start : start + length] = True
        return Fold(apart_from(tested, self.gap_for(n)), np.flatnonzero(tested))

    def _block_length(self, n: int) -> int:
        return max(1, round(self.held_out * n / _block_count(n)))

    def check(self, stack: Stack, device: Device) -> None:
        """Refuse what cannot work, before any data is read."""
        for size in self.n_components:
            whole_number("n_components", size)
        for k in self.n_neighbors:
            whole_number("n_neighbors", k)
        for floor in self.kernel_floor:
            positive_number("kernel_floor", floor, below=1)
        positive_number("held_out", self.held_out, below=1)
        if self.gap is not None:
            whole_number("gap", self.gap, least=0)
        check_landmarks(self.n_landmarks, max(self.n_components))
        for candidate in candidates_for(self.decoder, 1):
            candidate.check()
        for method in self.methods:
            method_named(method, "compare")
            if method in ("kpca", "isomap"):
                require_matrix(TITLES[method], stack, device, self.n_landmarks)
        left = len(self.split(len(stack)).train)
        if left <= max(2, *(variant.n_neighbors or 0 for variant in self.variants())):
            raise InputError(
                f"Holding out blocks of time leaves {left} of the {len(stack)} snapshots to fit "
                f"on, which is too few. Use more snapshots, or lower n_neighbors, "
                "held_out or gap; and check that snapshots lie along the first axis."
            )
        check_neighbour_count(self.n_neighbors[0], len(stack))


def _block_count(n: int) -> int:
    """Six, if they stay long enough to be blocks. A long record has up to twelve, as wide holes
    would cut a transient into pieces."""
    return max(1, min(n // 40, 6), min(n // 500, 12))


def one_or_several(name: str, values: Any) -> tuple[Any, ...]:
    """Distinct values in the order given, as Python's own types."""
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    plain = [value.item() if isinstance(value, np.generic) else value for value in several]
    if not plain or not all(isinstance(value, numbers.Real | str) for value in plain):
        raise InputError(f"{name} takes one value or a flat list of them, not {values!r}.")
    return tuple(dict.fromkeys(v.lower() if isinstance(v, str) else v for v in plain))
