"""The last piece of an archive: deflated JSON that says what the others hold."""

import json
import math
import zlib
from dataclasses import asdict, dataclass
from typing import Any, get_args

import numpy as np

from gpu_dr.io.archive.deflate import deflate, inflate
from gpu_dr.io.archive.layout import Layout
from gpu_dr.io.stack import Kind, Metadata

_MAX_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Header:
    layout: Layout
    metadata: Metadata
    error: float  # as measured when it was written


def encode_header(header: Header) -> bytes:
    text = json.dumps(asdict(header), default=lambda array: array.tolist(), separators=",:")
    return deflate(text.encode(), strategy=zlib.Z_DEFAULT_STRATEGY)


def decode_header(data: bytes) -> Header:
    fields = json.loads(inflate(data, _MAX_BYTES)[0].tobytes())
    layout = Layout(**fields["layout"] | {"shape": tuple(fields["layout"]["shape"])})
    layout.check()
    return Header(layout, _metadata(layout.shape, **fields["metadata"]), float(fields["error"]))


def _metadata(
    shape: tuple[int, ...], kind: Any, x: Any, y: Any, dt: Any, components: Any, **units: Any
) -> Metadata:
    texts = [*(components or ()), *(unit for unit in units.values() if unit is not None)]
    x, y = (None if axis is None else np.array(axis, float) for axis in (x, y))
    on_grid = len(shape) > 2 and all(
        axis is None or axis.shape == (length,) for axis, length in ((x, shape[-1]), (y, shape[-2]))
    )
    valid = (
        kind in get_args(Kind)
        and (kind == "rows" or on_grid)
        and (dt is None or math.isfinite(dt))
        and all(isinstance(text, str) for text in texts)
    )
    if not valid:
        raise ValueError("its description of the data is not valid")
    return Metadata(kind, x, y, dt, None if components is None else tuple(components), **units)
