"""The last piece of an archive: deflated JSON that says what the others hold."""

import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.io.stored.archive.deflate import deflate, inflate
from gpu_dr.io.stored.archive.layout import Layout
from gpu_dr.io.stored.state_check import check_metadata

_MAX_BYTES = 2**28
_OPTIONAL = ("z", "frames", "times", "run_numbers", "run_names")


@dataclass(frozen=True, eq=False)
class Header:
    layout: Layout
    metadata: Metadata
    error: float  # as measured when it was written
    max_error: float | None = None  # likewise; version 1 has none
    has_names: bool = False  # in the piece before this one


def encode_header(header: Header) -> bytes:
    fields = asdict(header)
    known = fields["metadata"].items()
    fields["metadata"] = {key: v for key, v in known if v is not None or key not in _OPTIONAL}
    text = json.dumps(fields, default=lambda array: array.tolist(), separators=(",", ":"))
    return deflate(text.encode(), strategy=zlib.Z_DEFAULT_STRATEGY)


def decode_header(data: bytes) -> Header:
    fields = json.loads(inflate(data, _MAX_BYTES)[0].tobytes())
    layout = Layout(**fields["layout"] | {"shape": tuple(fields["layout"]["shape"])})
    layout.check()
    metadata = _metadata(**fields["metadata"])
    check_metadata(metadata, layout.shape[1:], layout.shape[0])
    largest = None if fields.get("max_error") is None else float(fields["max_error"])
    return Header(layout, metadata, float(fields["error"]), largest, bool(fields.get("has_names")))


def _metadata(**fields: Any) -> Metadata:
    for key, value in fields.items():
        if isinstance(value, list):
            kind = int if key in ("frames", "run_numbers") else float
            fields[key] = (
                tuple(value) if key in ("components", "run_names") else np.array(value, kind)
            )
    return Metadata(**fields)
