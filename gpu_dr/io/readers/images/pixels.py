"""Colour to grey, and pixels packed in fewer than 16 bits."""

import numpy as np

_LUMA_PER_MILLE = (299, 587, 114)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """BT.601 luma of channels along the last axis, in their own dtype. Alpha is dropped."""
    if pixels.shape[-1] < 3:
        return pixels[..., 0]
    red, green, blue = (pixels[..., channel] for channel in range(3))
    if pixels.dtype.kind == "f":  # as differences, so that equal channels are kept exactly
        return green + 0.299 * (red - green) + 0.114 * (blue - green)
    wide = np.int32 if pixels.itemsize <= 2 else np.int64
    luma = np.full(red.shape, 500, wide)
    for channel, weight in zip((red, green, blue), _LUMA_PER_MILLE, strict=True):
        luma += np.multiply(channel, weight, dtype=wide, casting="unsafe")
    return (luma // 1000).astype(pixels.dtype)


def unpack_rows(rows: np.ndarray, bits: int, width: int) -> np.ndarray:
    """Rows of bytes as rows of pixels, packed with the most significant bit first."""
    import imagecodecs

    dtype = np.uint8 if bits <= 8 else np.uint16
    return imagecodecs.packints_decode(rows.tobytes(), dtype, bits, runlen=width).reshape(-1, width)


def pack_rows(image: np.ndarray, bits: int) -> np.ndarray:
    """The inverse of `unpack_rows`."""
    if (peak := int(image.max())) >> bits:
        raise OverflowError(f"a count of {peak} does not fit its {bits} bits")
    as_bytes = image.astype(">u2").view(np.uint8)
    planes = np.unpackbits(as_bytes, axis=1).reshape(*image.shape, 16)[..., 16 - bits :]
    return np.packbits(planes.reshape(len(image), -1), axis=1)
