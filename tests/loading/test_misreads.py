"""Files whose programs mark things in ways that are easy to miss."""

import os
import signal
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import netcdf_file, savemat

import gpu_dr as dr
from gpu_dr.errors import GpuDrWarning, InputError

X, Y = np.meshgrid(16.0 * np.arange(1, 6), 16.0 * np.arange(1, 5))
BAD = (X == 48) & (Y == 32)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def rows_of(*columns, between=" "):
    table = np.column_stack([np.broadcast_to(column, X.shape).ravel() for column in columns])
    return "".join(between.join(f"{value:g}" for value in row) + "\n" for row in table)


def item(kind, text):
    return struct.pack("<2i", kind, len(text) + 1) + text.encode() + bytes(1)


def test_every_davis_sample_agrees_with_lavisions_reader(data_dir):
    lvpyio = pytest.importorskip("lvpyio")
    paths = [path for path in data_dir.glob("formats/davis*/*") if path.suffix.lower() == ".vc7"]
    assert len(paths) >= 4
    for path in paths:
        frame = lvpyio.read_buffer(str(path))[0]
        vectors = frame.as_masked_array()
        expected = np.array([vectors[name].filled(np.nan) for name in vectors.dtype.names])
        up, across = (int(np.sign(scale.slope)) for scale in (frame.scales.y, frame.scales.x))
        assert_allclose(dr.load(path)[0], expected[:, ::up, ::across], rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize(("form", "n_planes", "vector"), [(3, 10, [2, 3]), (6, 13, [2, 3, 4])])
def test_a_vc7_has_a_mask_only_where_its_table_says_so(form, n_planes, vector, has_mask):
    planes = np.zeros((n_planes, *X.shape), "<f4")
    planes[: 1 + len(vector)] = np.reshape([1, *vector], (-1, 1, 1))
    body = (
        struct.pack("<4h4i3h", 0, 0, form, 0, 5, 4, 1, 1, 0, 8, 1).ljust(256, b"\0")
        + planes.tobytes()
    )
    items = item(4, "1 0\nm/s\n") + item(6, "FrameScaleI0=10\n0\nm/s\n") + bytes(8)
    table = struct.pack("<3q", len(body), 0, has_mask * len(body + items)).ljust(256, b"\0")
    data = body + items + (~BAD).tobytes() + table
    field = dr.load(written("B1.vc7", data))[0]
    assert_array_equal(np.isnan(field[0]), BAD & has_mask)
    assert_array_equal(field[:, 0, 0], 10 * np.array(vector))
    with pytest.raises(InputError, match="truncated"):
        dr.load(written("B2.vc7", data[:-9]))


def test_each_camera_has_its_own_scale():
    data = struct.pack("<4h4i3h", 0, 0, -4, 0, 4, 3, 1, 2, 0, 1, 0).ljust(256, b"\0") + bytes(48)
    data += item(1, "0.5 0\nmm\n") + item(6, "FrameScaleX1=0.25\n80\nmm\n") + bytes(8)
    assert [dr.load(written("B1.im7", data), camera=n).x[2] for n in (0, 1)] == [1, 80.5]


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    ("dtype", "attributes", "odd"),
    [
        ("i2", {"scale_factor": 0.01}, -32767),
        ("f4", {"valid_range": np.float32([-50, 50])}, -999),
        ("i2", {"valid_min": np.int16(0), "scale_factor": 2.0}, -5),
        ("f8", {"valid_max": 50.0}, 99),
        ("i1", {"_Unsigned": "true"}, -100),
    ],
)
def test_netcdf_reads_as_its_own_library_does(form, dtype, attributes, odd):
    netcdf4 = pytest.importorskip("netCDF4")
    with netcdf4.Dataset("a.nc", "w", format=form) as file:
        for name, length in zip(("time", "y", "x"), (2, *X.shape), strict=True):
            file.createDimension(name, length)
        variable = file.createVariable("u", dtype, ("time", "y", "x"))
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[:] = np.where(BAD, odd, X / 16)
    with netcdf4.Dataset("a.nc") as file:
        expected = np.ma.filled(file["u"][:].astype(float), np.nan)
    assert expected[0][BAD] != odd
    assert_allclose(dr.load("a.nc"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "attributes", "stored", "expected"),
    [
        ("f", {"missing_value": np.float64(1e20)}, [1e20, 2], [np.nan, 2]),
        ("h", {"scale_factor": 0.5, "valid_range": np.array([-9e1, 9e1])}, [150, 2], [75, 1]),
    ],
)
def test_netcdf_that_its_own_library_misreads(dtype, attributes, stored, expected):
    with netcdf_file("a.nc", "w") as file:
        file.createDimension("time", 2)
        file.createDimension("tap", 1)
        variable = file.createVariable("u", dtype, ("time", "tap"))
        variable[:, 0] = stored
        variable._attributes.update(attributes)
    assert_array_equal(np.ravel(dr.load("a.nc")), expected)


def test_davis_marks_invalid_vectors_in_netcdf_by_zeros():
    with netcdf_file("a.nc", "w") as file:
        file.ev_team_name = "LAVIS"
        axes = "data_array_depth", "data_array_height", "data_array_width", "vec_dims"
        for name, length in zip(axes, (1, *X.shape, 3), strict=True):
            file.createDimension(name, length)
        file.createVariable("piv_data", "f", axes)[:] = ~BAD[..., None] * [1.5, 0, 2]
    assert_array_equal(np.isnan(dr.load("a.nc", components="v")[0][0]), BAD)


ZONE = "ZONE I=5, J=4, F=POINT\n"
OUTLINE = "GEOMETRY X=0, Y=0, T=LINE, F=BLOCK\n1\n4\n25 25\n45 25\n45 35\n25 25\n"
NAMES, VECTORS = (
    'VARIABLES = "x", "y", "u", "v"\n',
    rows_of(X, Y, np.where(BAD, np.nan, 1.5), np.where(BAD, np.nan, 2)),
)


@pytest.mark.parametrize(
    "text",
    [
        NAMES.replace('"v"', '"v", "isNaN"') + ZONE + rows_of(X, Y, 1.5 * ~BAD, 2 * ~BAD, BAD),
        NAMES + ZONE + VECTORS + OUTLINE,
        NAMES + OUTLINE + ZONE + VECTORS,
        NAMES + '"2D divergence"\n' + ZONE + VECTORS.replace("\n", " 0\n"),
        rows_of(X, Y, 1.5 + 90 * BAD, 2, BAD, X / 50),
        rows_of(X, Y, 1.5 + 90 * BAD, 2, X / 50, BAD),
        rows_of(X, Y, 1.5 + 90 * BAD, 2, BAD, 0),
        '"U:0","U:1","p","Points:0","Points:1","Points:2"\n'
        + rows_of(np.where(BAD, np.nan, 1.5), np.where(BAD, np.nan, 2), 1, X, Y, 0, between=","),
    ],
    ids=[
        "isNaN",
        "outline below",
        "outline above",
        "digit",
        "flag first",
        "flag last",
        "two flags",
        "ParaView",
    ],
)
def test_one_field_as_several_programs_write_it(text):
    stack = dr.load(written("a.dat", text))
    assert_array_equal(stack, [np.where(BAD, np.nan, np.reshape([1.5, 2], (2, 1, 1)))])
    assert_array_equal(stack.x, X[0])


def test_units_in_a_tecplot_comment():
    text = "# PIVlab\n# x [m] y [m] u [m/s] v [m/s]\n" + NAMES + ZONE + VECTORS
    metadata = dr.load(written("a.dat", text)).metadata
    assert (metadata.units, metadata.length_units) == ("m/s", "m")


def cells(columns):
    matrix = np.empty((len(columns[0]), len(columns)), object)
    for place in np.ndindex(matrix.shape):
        matrix[place] = columns[place[1]][place[0]]
    return matrix


def test_pivlabs_mean_frame_and_frames_without_validation():
    ones, none = np.ones(X.shape), np.empty((0, 0))
    measured = [X, Y, 1 + 500.0 * BAD, ones, ones, none, ones, ones, 1.0 + BAD]
    mean = [X, Y, 7 * ones, ones, ones, *[none] * 4]
    savemat(
        "a.mat", {"resultslist": cells([measured, mean, measured, mean]), "ismean": [0, 1, 0, 1]}
    )
    assert_array_equal(dr.load("a.mat"), np.ones((2, 2, *X.shape)))
    savemat("b.mat", {"resultslist": cells([measured, mean, measured])})
    assert np.asarray(dr.load("b.mat")).max(axis=(1, 2, 3)).tolist() == [501, 7, 501]


def cine(frames, stamps=None, compression=0):
    count, height, width = frames.shape
    setup = bytearray(1000)
    struct.pack_into("<2sH", setup, 140, b"ST", len(setup))
    struct.pack_into("<I", setup, 768, 2000)
    if stamps is not None:
        ticks = (np.array(stamps) * 2**32).astype("<u8") + np.uint64(1_700_000_000 << 32)
        setup += struct.pack("<IHH", 8 + 8 * count, 1002, 0) + ticks.tobytes()
    table, size = 84 + len(setup), frames[0].nbytes
    data = struct.pack(
        "<2s3HiIi4IQ", b"CI", 44, compression, 1, 0, count, 0, count, 44, 84, table, 0
    )
    data += struct.pack("<IiiHHII16x", 40, width, height, 1, 16, 0, size) + setup
    data += (table + 8 * count + (8 + size) * np.arange(count, dtype="<i8")).tobytes()
    return written(
        "a.cine", data + b"".join(struct.pack("<II", 8, size) + f.tobytes() for f in frames)
    )


def test_a_cine_goes_by_its_time_stamps():
    frames, numbers = np.zeros((6, 4, 4), "<u2"), np.arange(6)
    assert dr.load(cine(frames, numbers / 800)).dt == pytest.approx(1 / 800, rel=1e-5)
    assert dr.load(cine(frames, numbers / 2000.1)).dt == 1 / 2000
    in_pairs = cine(frames, numbers // 2 / 100 + numbers % 2 * 1e-5)
    assert dr.load(in_pairs, pairs="alternate").dt == pytest.approx(0.01, rel=1e-5)
    with pytest.warns(GpuDrWarning, match="not evenly spaced"):
        assert dr.load(cine(frames, numbers / 800 + (numbers > 3))).dt is None


def test_a_raw_colour_cine_becomes_grey():
    mosaic = np.tile(np.array([[200, 3000], [40, 200]], "<u2"), (1, 3, 4))
    assert_array_equal(dr.load(cine(mosaic, compression=2)), np.full(mosaic.shape, 860))


@pytest.mark.parametrize("time_axis", ["files", None])
@pytest.mark.filterwarnings("ignore:Each file is read as one")
def test_one_snapshot_a_file_with_u_and_v_apart(time_axis):
    fields = np.random.default_rng(0).random((3, 2, 6, 8))
    for number, (u, v) in enumerate(fields):
        savemat(f"f{number}.mat", {"u": u, "v": v})
    stack = dr.load("f*.mat", variable="u,v", time_axis=time_axis)
    assert stack.metadata.components == ("u", "v")
    assert_array_equal(stack, fields)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("axes", ["x", "xy"])
def test_positions_without_a_grid_tell_space_from_time(turn, axes):
    values = np.random.default_rng(0).random((11, 33))
    savemat("a.mat", {"uu": turn(values)} | dict(zip(axes, values, strict=False)))
    assert_array_equal(dr.load("a.mat"), values)


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_channels_are_not_taken_for_frames(run_cli, dialect):
    pages = np.arange(24, dtype="u2").reshape(4, 3, 1, 2).repeat(5, 2).repeat(3, 3)
    tifffile.imwrite(
        "a.tif", pages, photometric="minisblack", metadata={"axes": "TCYX"}, **{dialect: True}
    )
    assert "give --pairs none and --frames 0::3." in run_cli("info", "a.tif")[2]
    assert_array_equal(dr.load("a.tif", pairs="none", frames="0::3"), pages[:, 0])


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.tif"])
def test_a_file_rewritten_at_its_size_is_not_read_under_its_old_header(name):
    frames = np.ones((4, 3, 5), "f4")
    dr.load(np.save("in.npy", frames) or "in.npy", axes="tyx").save(name)
    os.utime(name, (1e9, 1e9))
    stack = dr.load(name)
    dr.load(np.save("in.npy", 7 * frames.astype("i4")) or "in.npy", axes="tyx").save(
        name, overwrite=True
    )
    with pytest.raises(InputError, match="changed.*Load it again"):
        stack[0]


def test_our_hdf5_files_have_no_heap_to_damage(tmp_path):
    dr.transient_wake(5).save("a.h5")
    dr.POD(2).fit(dr.load("a.h5")).export("b.h5")
    assert all(b"GCOL" not in (tmp_path / name).read_bytes() for name in ("a.h5", "b.h5"))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_command_inside_the_library():
    with h5py.File("a.h5", "w") as file:
        file["u"] = np.ones((3, 4))
    script = (
        "import ctypes, gpu_dr.io.readers.containers.hdf5 as reader\n"
        "from gpu_dr.cli.main import main\n"
        "reader.datasets = lambda _: print(flush=True) or ctypes.PyDLL(None).pause()\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # in any shell
        "main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, "info", "a.h5"], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        try:
            assert child.wait(10) == -signal.SIGINT
        finally:
            child.kill()


@pytest.mark.parametrize("logger", ["LabVIEW", "OpenFOAM"])
def test_a_loggers_own_file(run_cli, logger):
    times = 0.1 * np.arange(200)
    for label, rate in (("a", 2), ("b", 3)):
        if logger == "LabVIEW":
            head = (
                "LabVIEW Measurement\t\nX_Columns\tNo\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
            )
            head += "Delta_X\t0.1\t0.1\t\n***End_of_Header***\t\t\t\nX_Value\tp1\tp2\tComment\n"
            rows = (f"\t{np.sin(rate * t):.6f}\t{np.cos(rate * t):.6f}\n" for t in times)
        else:
            head = "# Probe 0 (0 1 0)\n# Probe 1 (2 1 0)\n# Time        0             1\n"
            rows = (
                f"{t:<14.6g}{np.sin(rate * t):<14.6g}{np.cos(rate * t):<14.6g}\n" for t in times
            )
        path = written(label + ".lvm" * (logger == "LabVIEW"), head + "".join(rows))
    status, out, error = run_cli("regimes", "fit", path.replace("b", "a"), path, "-o", "l.h5")
    assert status == 0, error
    assert f"frequency {3 / (2 * np.pi):.5g}" in out
    assert run_cli("regimes", "classify", "l.h5", path)[1].startswith("b ")
