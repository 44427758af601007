"""The bytes of small DaVis vector files."""

import struct
import zlib

import imagecodecs
import numpy as np

PLANES = np.arange(1, 10 * 6 + 1, dtype="<f4").reshape(10, 2, 3)
PLANES[0] = [[0, 1, 2], [3, 4, 5]]
CHOSEN = np.array([[[np.nan, 8, 21], [34, 47, 48]], [[np.nan, 14, 27], [40, 53, 54]]])


def packed(content, packing):
    if packing == 0:
        return content
    body = zlib.compress(content) if packing == 2 else imagecodecs.lz4_encode(content)
    return struct.pack("<i" if packing == 2 else "<q", len(body)) + body


def vc7(planes=PLANES, layout=3, packing=0, scales=(), extras=0, tail=b"", frames=1, nx=3):
    header = struct.pack("<4h4i3h", 0, packing, layout, 0, nx, 2, 1, frames, 0, 8, extras)
    items = b"".join(struct.pack("<2i", kind, len(text)) + text for kind, text in scales)
    body, items = header.ljust(256, b"\0") + packed(planes.tobytes(), packing), items + bytes(8)
    table = struct.pack("<3q", len(body), 0, len(body + items)).ljust(256, b"\0")
    return body + items + tail + table * (extras & 1)
