"""What a compression achieved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpu_dr.backend.memory import format_bytes


@dataclass(frozen=True)
class Compression:
    """Figures measured by decoding the archive and setting it beside the input.

    Errors are Frobenius norms over the valid samples, relative to the data less its `reference`.
    """

    path: Path
    error: float
    worst_snapshot: int
    worst_error: float
    stored_bytes: int
    original_bytes: int
    n_modes: int
    reference: Literal["mean", "background"]

    @property
    def ratio(self) -> float:
        return self.original_bytes / self.stored_bytes

    def __str__(self) -> str:
        return (
            f"{self.path}: {format_bytes(self.stored_bytes)}, from "
            f"{format_bytes(self.original_bytes)} ({self.ratio:,.1f} to 1), {self.n_modes} modes\n"
            f"error {self.error:.4g} of the data less its {self.reference}; "
            f"worst snapshot {self.worst_snapshot}, at {self.worst_error:.4g}"
        )
