"""A stack's metadata in the plain terms that other programs can show, and `load` reads back."""

from gpu_dr.io.stack import Kind, Metadata

_AXES = {
    "images": ("y", "x"),
    "pairs": ("pulse", "y", "x"),
    "fields": ("component", "y", "x"),
    "rows": ("point",),
}


def axis_names(kind: Kind, n_axes: int) -> tuple[str, ...]:
    if len(_AXES[kind]) == n_axes - 1:
        return ("time", *_AXES[kind])
    return ("time", *(f"axis_{number}" for number in range(1, n_axes)))


def notes(metadata: Metadata) -> dict[str, str | float]:
    """All that is known beside the grid."""
    known = {
        "kind": metadata.kind,
        "dt": metadata.dt and float(metadata.dt),
        "components": ",".join(metadata.components or ()),
        "units": metadata.units,
        "length_units": metadata.length_units,
    }
    return {key: value for key, value in known.items() if value}
