"""What the plots take from a comparison or from a fitted model, in the same terms for both."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.metadata import Metadata
from gpu_dr.errors import InputError, is_whole
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.models import METHODS

TITLES = {short: method.title for short, method in METHODS.items()}


@dataclass(frozen=True)
class Variant:
    """A method with one value of the setting that is swept."""

    method: str
    n_neighbors: int | None = None
    kernel_floor: float | None = None

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Variant":
        return cls(row["method"], row["n_neighbors"], row["kernel_floor"])

    @property
    def title(self) -> str:
        if self.kernel_floor is not None:
            return f"{TITLES[self.method]} (floor {self.kernel_floor:g})"
        return TITLES[self.method] + (f" (k = {self.n_neighbors})" if self.n_neighbors else "")


@dataclass(frozen=True)
class View:
    """One method of a comparison, with its best setting at the size that is shown."""

    row: dict[str, Any]
    embedding: np.ndarray  # at the largest size
    snapshot: np.ndarray  # decoded by the model that never saw it
    spectra: np.ndarray  # (frequencies, probes), decoded by the model of all snapshots

    @property
    def title(self) -> str:
        return Variant.of(self.row).title


@dataclass(frozen=True)
class Portrait:
    """What the pictures of a comparison show, gathered while the data was at hand."""

    metadata: Metadata
    energy_shares: np.ndarray
    modes: np.ndarray
    frame: int  # which held-out snapshot is shown
    snapshot: np.ndarray
    probes: list[int]
    frequencies: np.ndarray
    spectra: np.ndarray
    views: dict[str, View]


@dataclass(frozen=True)
class Mode:
    """A mode in the shape of a snapshot; complex if it travels. `size` is its usual amplitude."""

    values: np.ndarray
    name: str
    about: str
    size: float = 1.0

    @property
    def title(self) -> str:
        return f"{self.name}: {self.about}" if self.about else self.name


def is_model(result: Any) -> bool:
    """Else it is a comparison."""
    if isinstance(result, SnapshotModel):
        result._check_fitted()
    elif not hasattr(result, "portrait"):
        raise InputError(
            f"Give a fitted model or what compare returned, not {type(result).__name__}."
        )
    return isinstance(result, SnapshotModel)


def meaning_of(result: Any) -> tuple[Metadata, tuple[int, ...]]:
    """Also the shape of a snapshot."""
    if is_model(result):
        return result.metadata_, result._space.shape
    return result.portrait.metadata, result.portrait.snapshot.shape


def short_name(model: Any) -> str:
    name = type(getattr(model, "_inner", model)).__name__
    return next((short for short, method in METHODS.items() if method.name == name), "pod")


def title_of(model: Any) -> str:
    return TITLES[short_name(model)]


def view_of(result: Any, method: str | None) -> View:
    views, method = result.portrait.views, (method or result.best["method"]).lower()
    if method not in views:
        raise InputError(f"{method!r} was not compared. Choose from {', '.join(views)}.")
    return views[method]


def coordinates_of(result: Any, method: str | None = None) -> tuple[np.ndarray, str]:
    """A row for each snapshot, and the title of their method."""
    if not is_model(result):
        return (view := view_of(result, method)).embedding, view.title
    if not isinstance(result, Reduction):
        raise InputError(
            f"{title_of(result)} has modes, but no coordinates. Use plot_spectrum or plot_mode."
        )
    return to_host(result.embedding_), title_of(result)


def shares_of(result: Any) -> np.ndarray | None:
    """Of the energy, where modes have such."""
    if not is_model(result):
        return result.portrait.energy_shares
    shares = getattr(result, "explained_variance_ratio_", None)
    return None if shares is None else to_host(shares)


def frequency_units(metadata: Metadata) -> str:
    return "cycles a snapshot" if metadata.times_of(0) is None else "Hz"


def times_of(metadata: Metadata, n: int) -> tuple[str, np.ndarray]:
    """The name and the values of an axis of time, on which runs follow one another."""
    times = metadata.times_of(n)
    name, values = (
        ("snapshot", metadata.frames_of(n)) if times is None else ("time (s)", times.round(12))
    )
    return (name, values) if (np.diff(values) > 0).all() else ("snapshot", np.arange(n))


def mode_of(result: Any, number: int, frequency: float | None = None) -> Mode:
    """Counted from 1. For SPOD it is that of the nearest `frequency`, by default the strongest."""
    count = result.n_components_ if is_model(result) else len(result.portrait.modes)
    if not is_whole(number) or number > count:
        raise InputError(f"The result holds modes 1 to {count}, and no {number}.")
    index, name = number - 1, f"Mode {number}"
    if hasattr(result, "n_blocks_"):
        frequencies, energies = result.frequencies_, result.eigenvalues_
        line = 1 + int(energies[1:, 0].argmax())
        if frequency is not None:
            if not 0 <= frequency <= frequencies[-1] + frequencies[1]:
                raise InputError(
                    f"frequency must be from 0 to {frequencies[-1]:.6g}, not {frequency}."
                )
            line = int(np.abs(frequencies - frequency).argmin())
        share, size = energies[line, index] / (energies[line].sum() or 1), 2 * energies[line, index]
        name, about = f"{name} at {frequencies[line]:.4g} Hz", f"{100 * share:.3g}% of its energy"
        return Mode(result._mode(line, index), name, about, np.sqrt(size * frequencies[1]))
    if frequency is not None:
        raise InputError("Only SPOD has modes at each frequency. Leave frequency out.")
    if hasattr(result, "growth_rates_"):
        about = f"{result.frequencies_[index]:.4g} Hz, growth {result.growth_rates_[index]:.2g}/s"
        size = np.sqrt(result.energies_[index]) * (2 if result.frequencies_[index] else 1)
        return Mode(to_host(result.modes_[index]), name, about, size)
    shares = shares_of(result)
    about = "" if shares is None else f"{100 * shares[index]:.3g}% of the energy"
    if not is_model(result):
        return Mode(result.portrait.modes[index], name, about)
    values = result._space.shaped(result._patterns()[index : index + 1].copy())[0]
    return Mode(values, name, about, float(result._coordinates[:, index].std()))
