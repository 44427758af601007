"""What a compression achieved."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpu_dr.backend.memory import format_bytes


@dataclass(frozen=True)
class Compression:
    """Figures measured by decoding the archive and setting it beside the input.

    Errors are Frobenius norms over the valid samples, relative to the data less its `reference`.

    Attributes:
        path: The archive.
        stored_bytes: Its size.
        original_bytes: The size of the input on disk; of an array, in memory.
        error: Of the whole record.
        max_error: The most by which any value has moved, in the data's units. 0 if lossless.
        worst_snapshot: The snapshot with the largest error relative to its own norm.
        worst_error: That snapshot's error.
        worst_region: The rows and columns of the region with the largest error relative to its
            own norm. None for data without rows and columns.
        region_error: That region's error.
        component_errors: For vector fields, each component's error relative to its own norm.
        losses: For vector fields, on a run of up to 256 snapshots: the error of the mean, against
            the fluctuation; those of the Reynolds stresses and the fluctuating vorticity; and the
            share of the energy lost above half of the highest frequency.
        n_modes: How many POD modes the archive holds.
        reference: "mean", or for images "background".

    Examples:
        >>> found = dr.compress(dr.transient_wake(100), "small.h5", error=0.2)
        >>> found.error <= 0.2 and found.ratio > 10
        True
    """

    path: Path
    stored_bytes: int
    original_bytes: int
    error: float = 0.0
    max_error: float = 0.0
    worst_snapshot: int = 0
    worst_error: float = 0.0
    worst_region: tuple[slice, slice] | None = None
    region_error: float = 0.0
    component_errors: dict[str, float] = field(default_factory=dict)
    losses: dict[str, float] = field(default_factory=dict)
    n_modes: int = 0
    reference: Literal["mean", "background"] = "mean"

    @property
    def ratio(self) -> float:
        """`original_bytes` over `stored_bytes`."""
        return self.original_bytes / self.stored_bytes

    def __str__(self) -> str:
        sizes = (
            f"{self.path}: {format_bytes(self.stored_bytes)}, from "
            f"{format_bytes(self.original_bytes)} ({self.ratio:,.{1 + (self.ratio < 10)}f} to 1)"
        )
        if not self.max_error:
            return f"{sizes}, lossless"
        lines = [
            f"{sizes}, {self.n_modes} modes",
            f"error {self.error:.4g} of the data less its {self.reference}; "
            f"worst snapshot {self.worst_snapshot}, at {self.worst_error:.4g}"
            + "".join(f"; {name} {error:.4g}" for name, error in self.component_errors.items()),
            f"no value moves by more than {self.max_error:.3g}",
        ]
        if self.worst_region:
            rows, columns = (f"{span.start}:{span.stop}" for span in self.worst_region)
            lines[-1] += (
                f"; worst region rows {rows}, columns {columns}, at {self.region_error:.3g}"
            )
        if self.losses:
            lines.append(
                "lost: " + ", ".join(f"{k} {share:.1%}" for k, share in self.losses.items())
            )
        return "\n".join(lines)
