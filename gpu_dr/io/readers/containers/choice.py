"""Which arrays of a container are the snapshots."""

import re
from collections.abc import Sequence

from gpu_dr.errors import InputError
from gpu_dr.io.readers.containers.catalog import Catalog

_OF_A_GRID = "(?:grid|mesh|coords?|coordinates?|pos|position|axis)"
_COORDINATE = re.compile(
    rf"(?:{_OF_A_GRID}_?)?([xyz])\1?(?:_?(?:{_OF_A_GRID}|vec|g))?(?:_([mcuµ]?m|px|pix|pixels?))?"
)
_MOST_LISTED = 30


def choose(
    catalog: Catalog, variable: str | Sequence[str] | None, coordinates: list[str]
) -> list[str]:
    """The names of the arrays to read, all numeric and of one shape."""
    if variable is None:
        names = list(catalog.default) or [_only_candidate(catalog, coordinates)]
    else:
        if isinstance(variable, str):
            variable = [variable] if variable in catalog.entries else variable.split(",")
        names = [find(catalog, name) for name in variable] or [
            _only_candidate(catalog, coordinates)
        ]
    for name in names:
        entry = catalog.entries[name]
        if not entry.is_numeric:
            content = {"O": "Python or MATLAB objects", "c": "complex numbers"}
            raise InputError(
                f"{catalog}: {name} holds {content.get(entry.dtype.kind, entry.dtype)}, which are "
                "never read as snapshots. Save it as an array of real numbers."
            )
        if len(entry.shape) < 2 or entry.size == 0:
            raise InputError(
                f"{catalog}: {name} has the shape {entry.shape}, but snapshots need an axis for "
                "time and at least one more, none of them empty."
            )
    if len({catalog.entries[name].shape for name in names}) > 1:
        raise InputError(f"{catalog}: components need one shape, not {_listing(catalog, names)}.")
    return names


def coordinate_in(name: str) -> tuple[str | None, str | None]:
    """The axis and the unit that a name such as x, X_grid or y_mm states."""
    match = _COORDINATE.fullmatch(name.rpartition("/")[2].lower())
    return (match[1], match[2]) if match else (None, None)


def _only_candidate(catalog: Catalog, coordinates: list[str]) -> str:
    if catalog.elsewhere:  # which may well be the snapshots
        raise _kept_elsewhere(catalog, catalog.elsewhere[0])
    arrays = [
        name
        for name, entry in catalog.entries.items()
        if entry.is_numeric and len(entry.shape) >= 2 and entry.size and name not in coordinates
    ]
    # MATLAB gives scalars and vectors two axes, and a mesh of coordinates has two anywhere.
    candidates = [
        name
        for name in arrays
        if not (catalog.from_matlab and catalog.entries[name].size in catalog.entries[name].shape)
    ] or arrays
    most_axes = max((len(catalog.entries[name].shape) for name in candidates), default=0)
    candidates = [
        name
        for name in candidates
        if coordinate_in(name)[0] is None
        or (len(catalog.entries[name].shape) == most_axes > 2 and not catalog.entries[name].dims)
    ] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(
            f"{catalog} holds no array of real numbers with two or more axes. It has: "
            f"{_listing(catalog, list(catalog.entries)) or 'nothing'}."
        )
    raise InputError(
        f"{catalog} holds several arrays: {_listing(catalog, candidates)}. Name one with variable "
        '(--variable), or several as components, as in "u,v".'
    )


def find(catalog: Catalog, wanted: str) -> str:
    wanted = wanted.strip().strip("/")
    as_path = wanted.replace(".", "/")  # a struct's field, as MATLAB writes it
    for matches in (
        [name for name in catalog.entries if name in (wanted, as_path)],
        [name for name in catalog.entries if name.endswith(f"/{as_path}")],
        [name for name in catalog.entries if name.lower() == as_path.lower()],
    ):
        if len(matches) == 1:
            return matches[0]
    for name in catalog.elsewhere:
        if f"/{name}/" in f"/{as_path}/" or name.endswith(f"/{as_path}"):
            raise _kept_elsewhere(catalog, name)
    by_size = sorted(catalog.entries, key=lambda name: -catalog.entries[name].size)
    raise InputError(
        f"{catalog} has no single array named {wanted!r}. It has: {_listing(catalog, by_size)}."
    )


def _kept_elsewhere(catalog: Catalog, name: str) -> InputError:
    own = _listing(catalog, list(catalog.entries)) or "it has none"
    return InputError(
        f"{name} in {catalog} keeps its values in other files, which are never opened. Load "
        f"those, or give one of this file's own arrays as variable: {own}."
    )


def _listing(catalog: Catalog, names: list[str]) -> str:
    shown = ", ".join(f"{name} {catalog.entries[name].shape}" for name in names[:_MOST_LISTED])
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")
