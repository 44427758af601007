"""What a compression achieved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpu_dr.backend.memory import format_bytes


@dataclass(frozen=True)
class Compression:
    """Figures measured by decoding the archive and setting it beside the input.

    Errors are Frobenius norms over the valid samples, relative to the data less its `reference`.

    Attributes:
        path: The archive.
        error: Of the whole record.
        worst_snapshot: The snapshot with the largest error relative to its own norm.
        worst_error: That snapshot's error.
        component_errors: For vector fields, each component's error relative to its own norm.
        stored_bytes: The size of the archive.
        original_bytes: The size of the record as a plain array.
        n_modes: How many POD modes the archive holds.
        reference: "mean", or for images "background".
    """

    path: Path
    error: float
    worst_snapshot: int
    worst_error: float
    component_errors: dict[str, float]
    stored_bytes: int
    original_bytes: int
    n_modes: int
    reference: Literal["mean", "background"]

    @property
    def ratio(self) -> float:
        """`original_bytes` over `stored_bytes`."""
        return self.original_bytes / self.stored_bytes

    def __str__(self) -> str:
        return (
            f"{self.path}: {format_bytes(self.stored_bytes)}, from "
            f"{format_bytes(self.original_bytes)} ({self.ratio:,.1f} to 1), {self.n_modes} modes\n"
            f"error {self.error:.4g} of the data less its {self.reference}; "
            f"worst snapshot {self.worst_snapshot}, at {self.worst_error:.4g}"
            + "".join(f"; {name} {error:.4g}" for name, error in self.component_errors.items())
        )
