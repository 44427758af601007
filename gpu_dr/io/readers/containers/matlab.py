"""What the two MATLAB formats share once their variables are listed: PIVlab's results."""

from pathlib import Path

import numpy as np

from gpu_dr.io.readers.containers.catalog import Catalog, Entry, plain
from gpu_dr.io.readers.containers.cells import Cells, cell_entry
from gpu_dr.io.readers.containers.conventions import masked

# The rows of a session's `resultslist`, under the names that PIVlab exports them by.
_SESSION_ROWS = {
    "x": 0,
    "y": 1,
    "u_original": 2,
    "v_original": 3,
    "typevector_original": 4,
    "u_filtered": 6,
    "v_filtered": 7,
    "typevector_filtered": 8,
    "u_smoothed": 9,
    "v_smoothed": 10,
}
_STAGES = ("_filtered", "_original", "", "_filt", "_smoothed")  # the first whole one is the default
_RAW = ("_original", "")


def add_session(catalog: Catalog, results: Cells) -> None:
    """A session keeps pixels, with the calibration beside them."""

    def number(name: str, default: float) -> float:
        entry = catalog.entries.get(name)
        return plain(entry.values()) if entry and entry.is_numeric and entry.size == 1 else default

    length, along_x = number("calxy", 1), number("calu", number("caluv", 1))
    scales = {"u": (along_x, 0.0), "v": (number("calv", along_x), 0.0)}
    image = catalog.entries.get("size_of_the_image")
    height, width = image.values().ravel()[:2] if image and image.size >= 2 else (0, 0)
    for axis, extent in (("x", width), ("y", height)):
        backwards = number(f"{axis}_axis_direction", 1) == 2
        start = backwards * float(extent) * length - number(f"offset_{axis}_true", 0)
        scales[axis] = (-length if backwards else length, start)
    marks = catalog.entries.get("ismean")  # of the means and deviations that PIVlab appends
    statistics = np.flatnonzero(marks.values()).tolist() if marks and _has_numbers(marks) else []
    for name, row in _SESSION_ROWS.items():
        if row < results.shape[0]:
            entry = cell_entry(results, f"{catalog}: {name}", row, statistics)
            scale, offset = scales.get(name[0], (1, 0))
            entry.attrs = {"scale_factor": scale, "add_offset": offset}
            catalog.entries[name] = entry
    speed = "m/frame" if number("displacement_only", 0) else "m/s"
    if (length, abs(along_x)) != (1, 1):
        catalog.attrs = {"length_units": "m", "units": speed}


def add_conventions(catalog: Catalog) -> None:
    """Masked vectors, units, and which u and v to read when none are named."""
    entries = catalog.entries
    if not any(f"typevector{stage}" in entries for stage in _STAGES):
        return
    mask = entries.get("typevector_original") or entries.get("typevector")
    choices = []
    for stage in _STAGES:
        names = [c + stage for c in "uvw" if _has_numbers(entries.get(c + stage))]
        flags = entries.get(f"typevector{stage}")
        is_whole = bool(names) and (stage in _RAW or _is_whole(entries[names[0]]))
        for name in names:
            entries[name] = masked(
                entries[name], flags if _has_numbers(flags) else mask, _is_masked
            )
        if is_whole and names[:2] == [f"u{stage}", f"v{stage}"]:
            choices.append(tuple(names))
    catalog.default = max(choices, key=lambda names: entries[names[0]].size, default=())
    if not catalog.attrs:
        stated = str(plain(entries["units"].values())) if "units" in entries else ""
        speed = "m/s" if "m/s" in stated else "m/frame" if "[m" in stated else "px/frame"
        catalog.attrs = {"length_units": "px" if speed == "px/frame" else "m", "units": speed}


def _has_numbers(entry: Entry | None) -> bool:
    return entry is not None and entry.is_numeric and entry.size > 0


def _is_whole(entry: Entry) -> bool:
    """PIVlab lets a user validate some frames and not others."""
    return not entry.dims or getattr(entry.open(), "is_whole", True)


def _is_masked(typevector: np.ndarray) -> np.ndarray:
    return typevector == 0


def catalog_of(path: Path, variables: dict[str, Entry | Cells]) -> Catalog:
    entries = {
        name: item if isinstance(item, Entry) else cell_entry(item, f"{path}: {name}")
        for name, item in variables.items()
    }
    catalog = Catalog(path, entries, from_matlab=True)
    if (results := variables.get("resultslist")) and not isinstance(results, Entry):
        add_session(catalog, results)
    add_conventions(catalog)
    return catalog


def text_entry(text: str) -> Entry:
    return Entry.of(np.array(text))
