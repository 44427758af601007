"""What can be drawn of a snapshot: a component, its speed or its vorticity, with units."""

import numpy as np

from gpu_dr.comparison.portrait import Portrait
from gpu_dr.errors import InputError

_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "um": 1e-6}


def component_names(portrait: Portrait) -> tuple[str, ...]:
    metadata, count = portrait.metadata, portrait.snapshot.size // np.prod(portrait.plane.shape)
    if metadata.kind == "fields" and (metadata.components or count in (2, 3)):
        return metadata.components or tuple("uvw"[:count])
    if metadata.kind == "pairs":
        return ("frame A", "frame B")
    return ("value",) if count == 1 else tuple(f"component {i + 1}" for i in range(count))


def is_velocity(portrait: Portrait) -> bool:
    return {"u", "v"} <= set(component_names(portrait)) and not portrait.plane.is_line


def components(portrait: Portrait, snapshot: np.ndarray) -> dict[str, np.ndarray]:
    planes = snapshot.reshape(-1, *portrait.plane.shape).astype(np.float64)
    return dict(zip(component_names(portrait), planes, strict=True))


def quantity_of(portrait: Portrait, snapshot: np.ndarray, name: str) -> np.ndarray:
    planes = components(portrait, snapshot)
    if name in planes:
        return planes[name]
    derived = ("speed", "vorticity") if is_velocity(portrait) else ()
    if name not in derived:
        raise InputError(f"There is no {name!r}. Choose from {', '.join([*derived, *planes])}.")
    if name == "speed":
        return np.sqrt(sum(planes[key] ** 2 for key in "uvw" if key in planes))
    x, y = portrait.plane.x, portrait.plane.y
    curl = np.gradient(planes["v"], x, axis=1) - np.gradient(planes["u"], y, axis=0)
    return curl * (_to_per_second(portrait) or 1)


def label_of(portrait: Portrait, name: str) -> str:
    units = portrait.metadata.units
    if name == "vorticity":
        length = "grid step" if portrait.metadata.x is None else portrait.metadata.length_units
        per_length = f"{units} per {length}" if units and length else None
        units = "1/s" if _to_per_second(portrait) else per_length
    return with_units(name, units)


def with_units(name: str, units: str | None) -> str:
    return f"{name} ({units})" if units else name


def _to_per_second(portrait: Portrait) -> float | None:
    metadata = portrait.metadata
    distance, _, time = (metadata.units or "").partition("/")
    if metadata.x is None or time != "s" or not {distance, metadata.length_units} <= set(_METRES):
        return None
    return _METRES[distance] / _METRES[str(metadata.length_units)]
