"""Fuzz targets for the readers of images, vector fields, tables and containers."""

import contextlib
import functools
import logging
import pickle
import struct

import numpy as np

from tests.fields import container_files, table_files, text_files, vc7_files
from tests.fuzz.driver import Target, main
from tests.loading import image_files

FRAMES = np.random.default_rng(0).integers(0, 4096, (3, 10, 14), dtype=np.uint16)
EXTREMES = (b"nan", b"inf", b"1e308", b"-1e308", b"1e-320", b"9" * 30)
TABLE_WORDS = (*EXTREMES, *b'\r\n \t ; , " # 1D2 #N/A [mm] (m/s) \xef\xbb\xbf'.split(b" "))
TECPLOT_WORDS = (
    b"\nZONE VARIABLES= I= J= K= N= E= F=BLOCK D=(1,2) DT=(DOUBLE) SOLUTIONTIME= 999* "
    b"VARSHARELIST=([1-2]=1) PASSIVEVARLIST=[3] VARLOCATION= \nTEXT"
).split(b" ")
CIHX = (
    b"\x01\x02<cih><frameInfo><totalFrame>3</totalFrame><skipFrame>1</skipFrame></frameInfo>"
    b"<recordInfo><recordRate>500</recordRate></recordInfo><imageDataInfo><resolution>"
    b"<width>14</width><height>10</height></resolution><colorInfo><bit>12</bit></colorInfo>"
    b"</imageDataInfo></cih>\0"
)


def read_stack(path):
    """As a worker would: after pickling, in whole snapshots and in ranges of points."""
    from gpu_dr.io.recording.load import load

    stack = pickle.loads(pickle.dumps(load(path)))
    assert stack[0].shape == stack.shape[1:]
    assert stack.dt is None or 0 < stack.dt < np.inf
    for axis in stack.metadata.coordinates.values():
        assert len(axis) in stack.shape[1:] and np.isfinite(axis).all()
    assert stack.times is None or len(stack.times) == len(stack)
    stack.read(np.array([len(stack) - 1]), slice(stack.n_points // 2, None))


def read_im7(path):
    """With bounds checks in the compiled loop, whose overrun would otherwise go unseen."""
    from gpu_dr.errors import InputError

    _check_bounds_of_imx()
    try:
        read_stack(path)
    except InputError as error:
        assert not isinstance(error.__cause__, IndexError)
        raise


@functools.cache
def _check_bounds_of_imx():
    import numba

    from gpu_dr.io.readers.images import imx

    imx.unpack_imx = numba.njit(boundscheck=True)(imx.unpack_imx.py_func)


def read_photron(path):
    header = path.with_suffix(".cihx" if b"<" in path.read_bytes() else ".cih")
    path.with_suffix(".mraw").write_bytes(FRAMES.tobytes())
    path.replace(header)
    try:
        read_stack(header)
    finally:
        header.unlink()


def read_text_field(path):
    from gpu_dr.io.readers.fields import tecplot_header
    from gpu_dr.io.readers.fields.opening import holds_field

    tecplot_header._index.cache_clear()  # the file changes faster than its time stamp does
    holds_field(path)
    read_stack(path)


def read_log(path):
    from gpu_dr.errors import InputError
    from gpu_dr.io.tables.table import read_table

    table = read_table(path, text_columns=["label"])
    assert {len(column) for column in table.columns} == {len(table)}
    assert table.names is None or len(table.names) == len(table.columns)
    with contextlib.suppress(InputError):
        read_stack(path)


def log_seeds(_):
    yield from (text.encode() for text in table_files.SAVED_AS.values())
    yield b"Date,Time,a,b\n25/03/2024,02:05:01 PM,1,2\n25/03/2024,02:05:02 PM,3,4\n"
    yield b"time;a;b\n2024-03-25T14:05:00+01:00;1;2\n2024-03-25T14:05:01+01:00;3;4\n"
    yield b"# Probe 0 (0 1 0)\n# Time 0\n0 (1 2 3)\n0.1 (4 5 6)\n"


def volume_seeds():
    nodes = np.indices((2, 2, 3)).reshape(3, -1)[::-1].T
    for places in (nodes, np.random.default_rng(0).random((12, 3)).round(2)):
        yield "".join(f"{x} {y} {z} 1 2 3\n" for x, y, z in places)


def written(writers, *arguments):
    def seeds(folder):
        for name, write in writers.items():
            write(folder / name, *arguments)
            yield (folder / name).read_bytes()

    return seeds


def images(suffix):
    chosen = {n: w for n, w in image_files.WRITERS.items() if n.lower().endswith(suffix)}
    return written(chosen, FRAMES)


def im7_seeds(folder):
    *others, plain = reversed(list(images(".im7")(folder)))
    items = [(1, b"0.5 1\0[mm]\0\0"), (2, b"-0.5 9\0[mm]\0\0"), (6, b"CameraName0=1A: Imager")]
    tail = b"".join(struct.pack("<2i", kind, len(text)) + text for kind, text in items) + bytes(8)
    differences = b"\0\0\x80\x10\0\x81" + b"\x1f" * 30 + b"\x80" + b"\x01" * 79
    return [*others, plain[:-8] + tail, plain[:2] + b"\x01" + plain[3:256] + differences + tail]


def vc7_seeds(_):
    scales = [(1, b"0.5 1\0[mm]\0\0"), (2, b"-0.5 9\0[mm]\0\0"), (4, b"2 0\0m/s\0velocity\0")]
    yield from (vc7_files.vc7(packing=packing, scales=scales) for packing in (0, 2, 20))
    yield vc7_files.vc7(vc7_files.PLANES[:4], layout=2, frames=2, extras=1, tail=b"\1" * 12)


def picture_seeds(folder):
    writers = dict.fromkeys(["a.png", "a.bmp", "a.jpg"], image_files.picture())
    grey = FRAMES.astype(np.uint8)
    for frames in (grey, np.moveaxis(grey, 0, -1)[None], grey > 99):
        yield from written(writers, frames)(folder)
    yield from images(".png")(folder)


def photron_seeds(folder):
    image_files.write_mraw(folder / "seed.mraw", FRAMES)
    return [(folder / "seed.CIH").read_bytes(), CIHX]


def text_seeds(tecplot):
    def seeds(folder):
        texts = [text for text, _ in text_files.LAYOUTS.values()]
        yield from (text.encode() for text in texts if ("ZONE" in text.upper()) == tecplot)
        header = (
            'VARIABLES="x" "y" "z" "u" "v" "w"\nZONE I=3, J=2, K=2' if tecplot else "x y z u v w"
        )
        header += ", F=POINT" * tecplot
        yield from [f"{header}\n{rows}".encode() for rows in volume_seeds()][: 2 - tecplot]
        if tecplot:
            yield text_files.SHARED_GRID.encode()
            yield from exported("saved.dat", folder)

    return seeds


def exported(name, folder):
    from gpu_dr.io.arrays import as_stack

    as_stack(container_files.FIELDS[:2].round(1)).save(folder / name, overwrite=True)
    return [(folder / name).read_bytes()]


def matlab_seeds(folder):
    from tests.fields.container_files import U, V, X, Y, cells

    writers = {name: container_files.WRITERS[name] for name in ("v6.mat", "v7.mat")}
    x, y = np.meshgrid(X, Y)
    session = cells([[x] * 2, [y] * 2, U[:2], V[:2], np.ones_like(U[:2])])
    for arrays in (
        {"u": U[:2], "x": X, "y": Y, "dt": 0.5, "units": "m/s"},
        {"piv": {"u": cells([U[:2]]), "note": "run 7", "valid": np.array([True]), "z": 1j}},
        {"resultslist": session, "calxy": 0.5, "size_of_the_image": [10.0, 20]},
    ):
        yield from written(writers, arrays)(folder)


def hdf5_seeds(folder):
    from tests.fields.container_files import U, X, Y, cells

    writers = {name: container_files.WRITERS[name] for name in ("a.h5", "packed.h5", "v73.mat")}
    yield from written(writers, {"u": U[:2], "x": X, "y": Y, "dt": 0.5})(folder)
    yield from written({"cells.mat": container_files.write_mat73}, {"u": cells([U[:2]])})(folder)
    yield from exported("saved.h5", folder)


def array_seeds(folder):
    from scipy.io import netcdf_file

    from tests.fields.container_files import U, X, Y

    writers = {name: container_files.WRITERS[name] for name in ("a.npz", "packed.npz")}
    yield from written(writers, {"u": U[:2], "x": X, "y": Y, "dt": 0.5})(folder)
    yield from exported("saved.npy", folder)
    with netcdf_file(folder / "seed.nc", "w") as file:
        for name, values in (("time", np.arange(2.0)), ("y", Y), ("x", X)):
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "d", (name,))[:] = values
        u = file.createVariable("u", "h", ("time", "y", "x"))
        u[:], u.scale_factor, u._FillValue, u.units = 100 * U[:2], 0.5, np.int16(-999), "m/s"
    yield (folder / "seed.nc").read_bytes()


TARGETS = {
    "im7": Target("frame.im7", im7_seeds, read_im7, words=EXTREMES),
    "vc7": Target("field.vc7", vc7_seeds, read_stack, words=EXTREMES),
    "pco": Target("frame.b16", images(".b16"), read_stack),
    "phantom": Target("video.cine", images(".cine"), read_stack),
    "photron": Target("video.header", photron_seeds, read_photron, words=EXTREMES),
    "tiff": Target("frames.tif", images((".tif", ".tiff")), read_stack),
    "picture": Target("frame.png", picture_seeds, read_stack),
    "matlab5": Target("arrays.mat", matlab_seeds, read_stack),
    "numpy-netcdf3": Target("arrays.nc", array_seeds, read_stack),
    "hdf5": Target("arrays.h5", hdf5_seeds, read_stack),
    "text": Target("field.txt", text_seeds(False), read_text_field, words=TABLE_WORDS),
    "tecplot": Target(
        "field.dat", text_seeds(True), read_text_field, words=(*TABLE_WORDS, *TECPLOT_WORDS)
    ),
    "table": Target(
        "log.csv",
        log_seeds,
        read_log,
        words=TABLE_WORDS,
    ),
}

if __name__ == "__main__":
    logging.getLogger("tifffile").disabled = True
    main(TARGETS)
