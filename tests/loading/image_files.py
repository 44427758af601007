"""Writers of each image format, from its description."""

import struct
import zlib

import numpy as np
import tifffile
from PIL import Image


def packed(frames, bits):
    digits = "".join(f"{value:0{bits}b}" for value in frames.ravel())
    return int(digits, 2).to_bytes(len(digits) // 8, "big")


def write_b16(path, frames):
    _, height, width = frames.shape
    header = struct.pack("<4s4i", b"PCO-", 128 + frames[0].nbytes, 128, width, height)
    path.write_bytes(header.ljust(128, b"\0") + frames[0].tobytes())


def write_cine(path, frames, bits=16, packing=0, stored=None):
    count, height, width = frames.shape[:3]
    stored = stored or [frame[::-1].tobytes() for frame in frames]
    setup = bytearray(800)
    struct.pack_into("<H", setup, 142, len(setup))
    struct.pack_into("<I", setup, 768, 2000)
    head = struct.pack("<2sHHH12x4I8x", b"CI", 44, 0, 1, count, 44, 84, 884)
    head += struct.pack("<IiiHHII16x", 40, width, height, 1, bits, packing, len(stored[0])) + setup
    notes = [struct.pack("<I", 8 + 4 * n).ljust(8 + 4 * n, b"\0") for n in range(count)]
    bodies = [note + pixels for note, pixels in zip(notes, stored, strict=True)]
    starts = 884 + 8 * count + np.cumsum([0, *map(len, bodies[:-1])])
    path.write_bytes(head + starts.astype("<i8").tobytes() + b"".join(bodies))


def write_mraw(path, frames, bits=16):
    count, height, width = frames.shape[:3]
    path.write_bytes(packed(frames, 12) if bits == 12 else frames.tobytes())
    path.with_suffix(".CIH").write_bytes(
        f"#Camera Information Header\r\nComment Text : 5 µm\r\nRecord Rate(fps) : 1000\r\n"
        f"Total Frame : {count}\r\nSave Step : 2\r\nImage Width : {width}\r\n"
        f"Image Height : {height}\r\nColor Bit : {bits}\r\n".encode("cp1252")
    )


def write_im7(path, frames, packing=2):
    frames = frames[:1]
    header = struct.pack("<4h4i3h", 0, packing, -4, 0, *frames.shape[:0:-1], 1, 1, 0, 1, 0)
    body = frames.tobytes()
    if packing == 1:
        body = b"\0\0" + b"".join(b"\x7f" + bytes([len(row)]) + row.tobytes() for row in frames[0])
    elif packing == 2:
        body = struct.pack("<i", len(zlib.compress(body))) + zlib.compress(body)
    elif packing == 3:
        fours = frames[0, :, :12].reshape(-1, 3, 4).astype(object) @ [1, 2**12, 2**24, 2**36]
        rows = (b"".join(four.to_bytes(6, "little") for four in row) for row in fours)
        body = b"".join(
            row + rest.tobytes() for row, rest in zip(rows, frames[0, :, 12:], strict=True)
        )
    path.write_bytes(header.ljust(256, b"\0") + body + bytes(8))


def tiff(**settings):
    return lambda path, frames: tifffile.imwrite(path, frames, photometric="minisblack", **settings)


def picture(**settings):
    return lambda path, frames: Image.fromarray(frames[0]).save(path, **settings)


WRITERS = {
    "plain.tif": tiff(rowsperstrip=3),
    "big_endian.TIFF": tiff(byteorder=">"),
    "bigtiff.tif": tiff(bigtiff=True),
    "lzw.tif": tiff(compression="lzw", predictor=True),
    "tiled.tif": tiff(tile=(16, 16), compression="zlib"),
    "imagej.tif": tiff(imagej=True, truncate=True),
    "libtiff.tif": picture(compression="tiff_lzw"),
    "deep.png": picture(),
    "pco.b16": write_b16,
    "plain.cine": write_cine,
    "packed.cine": lambda path, f: write_cine(path, f, 16, 1024, [packed(each, 12) for each in f]),
    "plain.mraw": write_mraw,
    "packed.mraw": lambda path, frames: write_mraw(path, frames, 12),
    **{f"packing{n}.im7": lambda path, frames, n=n: write_im7(path, frames, n) for n in range(4)},
}
