"""The choice that the held-out errors support, in words."""

from typing import Any

from gpu_dr.backend.memory import format_bytes
from gpu_dr.report.portrait import Variant

type Row = dict[str, Any]

CAVEAT = (
    "Residual variance is measured against Isomap's own geodesics, so it favours Isomap. "
    "It plays no part in the recommendation."
)
_MARGIN, _NEGLIGIBLE, _EARLIER = 0.02, 1e-4, 0.7
_LITTLE_GAIN, _NO_GAIN, _FAR_AHEAD = 0.5, 0.99, 0.8


def recommended(rows: list[Row]) -> Row:
    """Of the rows nearly as good as the best: the fewest components, then the fewest bytes."""
    good = _as_good_as(min(rows, key=_held_out), rows)
    return min(good, key=lambda row: (row["n_components"], row["stored_bytes"], _held_out(row)))


def still_falls(rows: list[Row]) -> bool:
    """Whether the recommended method gains more than the margin over its last third of sizes."""
    choice = Variant.of(recommended(rows))
    errors = {row["n_components"]: _held_out(row) for row in rows if Variant.of(row) == choice}
    largest = max(errors)
    earlier = [error for size, error in errors.items() if size <= _EARLIER * largest]
    earlier = earlier or [error for size, error in errors.items() if size < largest]
    if not earlier or errors[largest] <= _NEGLIGIBLE:
        return False
    return min(earlier) > (1 + _MARGIN) * errors[largest] + _NEGLIGIBLE


def advice(rows: list[Row], data_bytes: int) -> list[str]:
    """A headline, and the sentences that qualify it."""
    choice, best = recommended(rows), min(rows, key=_held_out)
    error = _held_out(choice)
    if _held_out(best) > _NO_GAIN:
        return [
            "No method predicts held-out snapshots better than their mean does.",
            f"The lowest held-out error is {_held_out(best):.3f}, and the mean scores 1. "
            "At these sizes the data has no structure that carries over in time.",
            CAVEAT,
        ]
    lines = [f"Use {_named(choice)}: its held-out error is {error:.3g}."]
    if still_falls(rows):
        lines = [
            f"The error has not levelled off, so try more components. The best so far is "
            f"{_named(choice)}, with a held-out error of {error:.3g}."
        ]
    if choice is not best:
        lines.append(
            f"The lowest is {_held_out(best):.3g}, for {_named(best)}. Within {_MARGIN:.0%} of "
            "that, fewer components and then fewer bytes win."
        )
    if error > _LITTLE_GAIN:
        lines.append(f"It misses {error**2:.0%} of the fluctuation's energy in unseen snapshots.")
    if choice["method"] == "pod":
        lines += _lead_over_pod(rows, choice["n_components"])
    return [*lines, _storage(choice, rows, data_bytes), CAVEAT]


def _lead_over_pod(rows: list[Row], size: int) -> list[str]:
    """Where another method is far ahead of POD with fewer components than `size`."""
    pods = {row["n_components"]: _held_out(row) for row in rows if row["method"] == "pod"}
    fewer = [row for row in rows if row["n_components"] in pods.keys() & range(size)]
    ahead = [row for row in fewer if _held_out(row) < _FAR_AHEAD * pods[row["n_components"]]]
    if not ahead:
        return []
    row = min(ahead, key=lambda row: _held_out(row) / pods[row["n_components"]])
    return [
        f"For a smaller model, {_named(row)} reaches {_held_out(row):.3g}, where POD with as many "
        f"reaches {pods[row['n_components']]:.3g}."
    ]


def _storage(choice: Row, rows: list[Row], data_bytes: int) -> str:
    stored = format_bytes(choice["stored_bytes"])
    if choice["method"] == "pod":
        return f"It stores {stored}, where the data takes {format_bytes(data_bytes)}."
    text = f"After compact() it stores about {stored}; the data takes {format_bytes(data_bytes)}."
    pods = [row for row in rows if row["method"] == "pod"]
    if matching := _as_good_as(choice, pods):
        size = format_bytes(matching[0]["stored_bytes"])
        return f"{text} {_named(matching[0])} does as well in {size}."
    if pods:
        nearest = min(pods, key=_held_out)
        return f"{text} {_named(nearest)} reaches {_held_out(nearest):.3g}."
    return text


def _as_good_as(best: Row, rows: list[Row]) -> list[Row]:
    return [row for row in rows if _held_out(row) <= (1 + _MARGIN) * _held_out(best) + _NEGLIGIBLE]


def _held_out(row: Row) -> float:
    return row["held_out_error"]


def _named(row: Row) -> str:
    size = row["n_components"]
    return f"{Variant.of(row).title} with {size} component{'s' * (size > 1)}"
