"""DaVis vector files."""

from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.interrupts import may_hang
from gpu_dr.data.metadata import are_usable
from gpu_dr.errors import InputError
from gpu_dr.io.damage import GREATEST_COMPRESSION, read_whole
from gpu_dr.io.readers import davis
from gpu_dr.io.readers.fields.assemble import Field
from gpu_dr.io.readers.fields.grid import rising

# Planes and components of each format. Those with spare planes start with a choice among four.
_FORMATS = {1: (9, 2), 2: (2, 2), 3: (10, 2), 4: (3, 3), 5: (14, 3), 6: (13, 3)}
_HAS_TABLE, _EXTRAS_ARE_PACKED = 1, 4
_TABLE_BYTES, _MASK_ENTRY = 256, 2  # the file ends in offsets: items, 0, the mask or 0, more planes
_UNSCALED = davis.Scale(1.0, 0.0, "pixel")


def count(start: bytes, path: Path) -> int:
    return _header(start, path).frames


def read(path: Path) -> list[Field]:
    data = read_whole(path)
    header = _header(data, path)
    n_planes, n_components = _FORMATS[header.format]
    n_nodes = header.frames * header.nz * header.ny * header.nx
    content, end = davis.unpack_planes(data, header, 4 * n_planes * n_nodes, path)
    frames = np.frombuffer(content, "<f4").reshape(-1, n_planes, header.ny, header.nx)
    items = davis.read_items(data, end)
    enabled = np.ones(n_nodes, np.uint8)
    if start := _mask_offset(data, header, end, items.end):
        packing = davis.PLAIN
        if header.extras & _EXTRAS_ARE_PACKED:
            start, packing = start + 4, int.from_bytes(data[start : start + 4], "little")
        enabled = np.frombuffer(davis.unpack(data, start, packing, n_nodes, path)[0], np.uint8)
    if header.nz > 1:  # only now, as the library trusts a file's sizes and may hang on them
        if not 0 <= header.scalars * n_nodes <= (len(data) - items.end) * GREATEST_COMPRESSION:
            raise ValueError("it claims more planes of scalars than it can hold")
        with davis.lavision(f"The volume {path}") as lvpyio, may_hang():
            return list(map(field_of, lvpyio.read_buffer(str(path)).frames))
    masks = enabled.reshape(-1, header.ny, header.nx)
    with np.errstate(all="ignore"):
        return [
            _scaled(_chosen(planes, mask, n_components), header, items.scales(number), path)
            for number, (planes, mask) in enumerate(zip(frames, masks, strict=True))
        ]


@np.errstate(all="ignore")
def field_of(frame: Any) -> Field:
    """From a plane or a volume of vectors, as LaVision's library gives them."""
    planes = [frame.as_masked_array(plane) for plane in range(len(frame))]
    names = planes[0].dtype.names
    values = np.array([[each[name].filled(np.nan) for each in planes] for name in names], "f4")
    values[np.isinf(values)] = np.nan
    values = values if len(planes) > 1 else values[:, 0]
    along = []
    for axis, length in zip("xyz", values.shape[:0:-1], strict=False):
        scale, step = getattr(frame.scales, axis), getattr(frame.grid, axis)
        along.append(scale.offset + scale.slope * step * (np.arange(length) + 0.5))
    if not all(are_usable(each) and (len(each) < 2 or each[0] != each[1]) for each in along):
        raise ValueError("the scale of an axis is zero or not finite")
    return Field.of(
        *rising(along, values), frame.scales.i.unit or None, frame.scales.x.unit or None
    )


def _mask_offset(data: bytes, header: davis.Header, items_start: int, items_end: int) -> int:
    """0 if there is no mask."""
    if not header.extras & _HAS_TABLE:
        return 0
    has_room = len(data) >= items_end + _TABLE_BYTES
    table = np.frombuffer(data[-_TABLE_BYTES:], "<i8")
    if not (has_room and table[0] == items_start and table[_MASK_ENTRY] >= 0):
        raise ValueError("it is truncated before the table that tells whether it has a mask")
    return int(table[_MASK_ENTRY])


def _header(data: bytes, path: Path) -> davis.Header:
    header = davis.read_header(data, path)
    if header.format not in _FORMATS:
        raise InputError(f"{path} is damaged or holds no vectors. If it is an image, name it .im7.")
    return header


def _chosen(planes: np.ndarray, enabled: np.ndarray, n_components: int) -> np.ndarray:
    if len(planes) == n_components:
        vectors, valid = planes, planes.any(axis=0)
    else:
        valid = planes[0] >= 1
        # Choices above 4 are filled or smoothed vectors, which are kept in the fourth place.
        choice = np.where(valid, np.minimum(planes[0], 4) - 1, 0).astype(np.intp)
        candidates = planes[1 : 1 + 4 * n_components].reshape(4, n_components, *choice.shape)
        vectors = np.take_along_axis(candidates, choice[None, None], axis=0)[0]
    return np.where(valid & (enabled != 0), vectors, np.nan)


def _scaled(
    vectors: np.ndarray, header: davis.Header, scales: list[davis.Scale | None], path: Path
) -> Field:
    across, up, speed = (scale or _UNSCALED for scale in scales)
    x, y = (
        scale.offset + (np.arange(length) + 0.5) * max(1, header.grid) * scale.slope
        for scale, length in ((across, header.nx), (up, header.ny))
    )
    if not (across.slope and up.slope):
        raise InputError(f"{path} is damaged: the scale of an axis is zero.")
    # Displacements are stored along the image's axes, which a negative slope reverses.
    signs = np.sign([across.slope, up.slope, 1])[: len(vectors), None, None]
    values = (signs * (vectors.astype(float) * speed.slope + speed.offset)).astype(np.float32)
    placed = rising([x, y], np.where(np.isinf(values), np.nan, values))
    return Field.of(*placed, speed.unit, across.unit)
