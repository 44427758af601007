"""The IMX packing of DaVis images: small differences from one pixel to the next."""

import numpy as np

from gpu_dr.backend.jit import compiled

_RUN, _ABSOLUTE, _NIBBLES, _END_OF_NIBBLES = 0x7F, 0x80, 0x81, 8


@compiled()
def unpack_imx(data: np.ndarray, at: int, pixels: np.ndarray) -> int:
    """Fill `pixels` from `data[at:]`. Returns where the packed bytes end, or -1 if too soon."""
    filled, value, size, count = 0, 0, len(data), len(pixels)
    while filled < count:
        if at >= size:
            return -1
        code = int(data[at])
        at += 1
        if code == _NIBBLES:
            half = 2 * at
            while filled < count:
                if half >= 2 * size:
                    return -1
                nibble = (int(data[half >> 1]) >> (4 - 4 * (half & 1))) & 15
                half += 1
                if nibble == _END_OF_NIBBLES:
                    break
                value += (nibble ^ 8) - 8
                pixels[filled] = value
                filled += 1
            at = (half + 1) >> 1
        elif code in (_RUN, _ABSOLUTE):
            length = 1
            if code == _RUN:
                length = int(data[min(at, size - 1)])
                at += 1
            if at + 2 * length > size:
                return -1
            for _ in range(min(length, count - filled)):
                value = int(data[at]) | int(data[at + 1]) << 8
                pixels[filled] = value
                filled += 1
                at += 2
        else:
            value += (code ^ 128) - 128
            pixels[filled] = value
            filled += 1
    return at
