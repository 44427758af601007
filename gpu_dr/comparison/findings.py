"""All that a comparison found. It holds no data, and needs none to be drawn."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.comparison.recommendation import advice, recommended
from gpu_dr.report.portrait import Portrait, Variant


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    rows: list[dict[str, Any]]
    frequencies: list[dict[str, Any]]
    train: np.ndarray
    test: np.ndarray
    notes: list[str]
    settings: dict[str, Any]
    seconds: dict[str, float]
    portrait: Portrait
    description: str
    data_bytes: int
    device: str
    color: np.ndarray | None = None
    color_label: str | None = None
    files: list[Path] = field(default_factory=list)

    @property
    def best(self) -> dict[str, Any]:
        """The recommended row."""
        return recommended(self.rows)

    @property
    def recommendation(self) -> str:
        """The choice that the held-out errors support, and what qualifies it."""
        return "\n".join(advice(self.rows, self.data_bytes))

    def __str__(self) -> str:
        families: dict[str, dict[int, float]] = {}
        for row in self.rows:
            errors = families.setdefault(Variant.of(row).title, {})
            errors[row["n_components"]] = row["held_out_error"]
        lines = [
            "Held-out error (the mean scores 1)",
            "  ".join(["components", *(f"{title:>5}" for title in families)]),
        ]
        for size in sorted({row["n_components"] for row in self.rows}):
            cells = (
                (f"{errors[size]:.3f}" if size in errors else "").rjust(max(5, len(title)))
                for title, errors in families.items()
            )
            lines.append("  ".join([f"{size:10}", *cells]))
        return "\n".join([*lines, "", self.recommendation])

    __repr__ = __str__
