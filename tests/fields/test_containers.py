import pickle
import tracemalloc
from itertools import permutations

import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file

from gpu_dr import load
from gpu_dr.errors import InputError
from gpu_dr.io.arrays import as_stack
from tests.fields.container_files import FIELDS, WRITERS, U, V, X, Y, cells


@pytest.fixture
def saved(tmp_path):
    def save(name, **arrays):
        WRITERS[name](tmp_path / name, arrays)
        return tmp_path / name

    return save


def assert_reads_as(stack, expected):
    """Whole, and in the pieces that an out-of-core pass asks a worker for."""
    np.testing.assert_array_equal(stack, expected)
    stack, flat = pickle.loads(pickle.dumps(stack)), expected.reshape(len(expected), -1)
    for frames in (np.array([5, 0, 3]), np.array([1, 3, 5]), np.array([], int)):
        for points in (slice(3, 17), slice(13, 33), slice(None)):
            np.testing.assert_array_equal(stack.read(frames, points), flat[frames, points])


@pytest.mark.parametrize("name", WRITERS)
def test_u_and_v_with_time_last_and_y_falling(saved, name):
    u, v = (np.moveaxis(component[:, ::-1], 0, -1) for component in (U, V))
    x, y = np.meshgrid(X, Y[::-1])
    path = saved(name, u=u, v=v, x=x, y=y, dt=0.25)
    stack = load(path, variable="u,v")
    assert_reads_as(stack, FIELDS)
    assert (stack.x.tolist(), stack.y.tolist(), stack.dt) == (X.tolist(), Y.tolist(), 0.25)
    assert (stack.metadata.components, stack.source.files()) == (("u", "v"), [path])
    with pytest.raises(InputError, match=r"u \(4, 5, 7\), v \(4, 5, 7\)\. Name one"):
        load(path)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("time_axis", [0, 1, -1])
def test_time_axis(saved, name, time_axis):
    path = saved(name, frames=np.moveaxis(U, 0, time_axis), gain=2.0)
    assert_reads_as(load(path, time_axis=time_axis), U)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_grid_tells_the_axes_apart(saved, order):
    path = saved("a.h5", u=U.transpose(order), v=V.transpose(order), x=X, y=Y)
    assert_reads_as(load(path, variable=["u", "v"]), FIELDS)


def test_a_square_mesh_tells_x_from_y(saved):
    x, y = np.meshgrid(X[:4], Y, indexing="ij")
    path = saved("v7.mat", u=U[..., :4].T, v=V[..., :4].T, X=x, Y=y)
    np.testing.assert_array_equal(load(path, variable="u,v"), FIELDS[..., :4])


def test_matlab_axes_without_a_grid_are_not_guessed_in_silence(saved):
    with pytest.raises(InputError, match="time_axis"):
        load(path := saved("v7.mat", u=U))
    assert load(path, time_axis=0).shape == U.shape


@pytest.mark.parametrize("stored", [U, np.asfortranarray(U), U.astype(">f4"), U > 0])
def test_npy_stays_on_disk(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    stack = load(tmp_path / "a.npy")
    assert not stack.source.in_memory and stack.dtype.isnative
    assert_reads_as(stack, stored)


@pytest.mark.parametrize(("name", "in_memory"), [("a.npz", False), ("packed.npz", True)])
def test_large_npz_members(saved, name, in_memory):
    large = np.arange(7 * 200 * 200.0).reshape(7, 200, 200)
    stack = load(saved(name, a=large))
    assert stack.source.in_memory == in_memory
    assert_reads_as(stack, large)


@pytest.mark.parametrize(("times", "dt"), [(np.arange(7) / 8, 0.125), (np.arange(7.0) ** 2, None)])
def test_dt_needs_even_times(saved, times, dt):
    assert load(saved("a.npz", u=U, time=times)).dt == dt


def test_groups_and_structs(saved):
    path = saved("a.h5", **{"run1/u": U, "run2/u": V, "run2/dt": 0.5, "x": X, "y": Y})
    stack = load(path, variable="/run2/u")
    assert (stack.dt, stack.x.tolist()) == (0.5, X.tolist())
    with pytest.raises(InputError, match="run1/u"):
        load(path, variable="u")
    assert_reads_as(load(saved("v7.mat", piv={"u": U, "v": V}), variable="piv.v", time_axis=0), V)
    records = np.empty(7, [("vx", object), ("vy", object)])
    records["vx"], records["vy"] = cells([U, V])
    assert_reads_as(load(saved("v6.mat", piv=records), variable="vx,vy"), FIELDS)


@pytest.mark.parametrize("name", ["v7.mat", "v73.mat"])
def test_pivlab_export_prefers_validated_vectors_and_masks(saved, name):
    kinds = np.ones_like(U)
    kinds[:, 1, 2], kinds[:, 0, 0] = 0, 2
    x, y = np.meshgrid(X, Y)
    columns = {"x": [x] * 7, "y": [y] * 7, "u_original": U + 1, "v_original": V, "u_filtered": U}
    columns |= {"v_filtered": V, "typevector_original": kinds, "typevector_filtered": kinds}
    arrays = {key: cells([[*value, np.empty((0, 0))]]).T for key, value in columns.items()}
    stack = load(saved(name, **arrays, units="[m] respectively [m/s]"))
    assert_reads_as(stack, np.where(kinds[:, None] == 0, np.nan, FIELDS))
    assert (stack.metadata.units, stack.y.tolist()) == ("m/s", Y.tolist())


@pytest.mark.parametrize("name", ["v7.mat", "v73.mat"])
def test_pivlab_session_is_calibrated(saved, name):
    x, y = np.meshgrid(X, Y)
    results = cells([[x] * 7, [y] * 7, U, V, np.ones_like(U), *[[np.empty((0, 0))] * 7] * 4])
    calibration = {"calxy": 0.5, "calu": 4.0, "calv": -4.0, "y_axis_direction": 2.0}
    stack = load(saved(name, resultslist=results, size_of_the_image=[10.0, 20], **calibration))
    np.testing.assert_array_equal(stack, FIELDS[:, :, ::-1] * [[[4]], [[-4]]])
    assert (stack.x.tolist(), stack.y.tolist()) == ((X / 2).tolist(), [4.25, 4.5, 4.75, 5])


def test_a_cell_of_another_shape_is_named(saved):
    with pytest.raises(InputError, match=r"u\{2\} has the shape \(3, 5\)"):
        np.asarray(load(saved("v7.mat", u=cells([[U[0], U[1, 1:], U[2]]]))))


def test_netcdf3_records_packing_and_missing_values(tmp_path):
    counts = (FIELDS * 100).astype("i2")
    counts[2, :, 1, 1] = -999
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, length in {"time": None, "x": 5, "y": 4}.items():
            file.createDimension(name, length)
        for name, values, units in (
            ("time", 2.0 * np.arange(7), "ms"),
            ("x", X, "mm"),
            ("y", Y, "mm"),
        ):
            variable = file.createVariable(name, "d", (name,))
            variable[:], variable.units = values, units
        for name, values in zip("uv", counts.swapaxes(0, 1), strict=True):
            variable = file.createVariable(name, "h", ("time", "x", "y"))
            variable[:] = values.swapaxes(1, 2)
            variable.scale_factor, variable._FillValue, variable.units = 0.5, np.int16(-999), "m/s"
    stack = load(tmp_path / "a.nc", variable="u,v")
    assert_reads_as(stack, np.where(counts == -999, np.nan, counts / 2))
    assert (stack.dt, stack.metadata.units, stack.metadata.length_units) == (0.002, "m/s", "mm")


@pytest.fixture
def dataset():
    xarray = pytest.importorskip("xarray")
    arrays = {
        "u": (("y", "x", "t"), U.transpose(1, 2, 0)),
        "v": (("y", "x", "t"), V.transpose(1, 2, 0)),
    }
    return xarray.Dataset(arrays, {"x": X, "y": Y, "t": np.arange(7) * np.timedelta64(5, "ms")})


def test_netcdf4_goes_by_the_names_of_dimensions(tmp_path, dataset):
    pytest.importorskip("netCDF4")
    dataset.to_netcdf(tmp_path / "a.nc", encoding={"u": {"zlib": True}})
    stack = load(tmp_path / "a.nc", variable="u,v")
    assert_reads_as(stack, FIELDS)
    assert (stack.dt, stack.y.tolist()) == (0.005, Y.tolist())
    assert load(tmp_path / "a.nc", variable="u", time_axis="x").shape == (5, 4, 7)


def test_xarray_goes_in_and_comes_out_with_coordinates(dataset):
    array = as_stack(dataset).to_xarray()
    assert array.dims == ("time", "component", "y", "x")
    assert array.sel(component="v", time=0.01, x=3, y=0.5) == V[2, 1, 3]
    again = as_stack(array.transpose("x", "time", "y", "component")[:, ::2])
    np.testing.assert_array_equal(again, FIELDS[::2])
    assert (again.dt, again.x.tolist(), again.kind) == (0.01, X.tolist(), "fields")
    np.testing.assert_allclose(as_stack(array.mean("time")), [FIELDS.mean(axis=0)])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_nothing_is_unpickled(tmp_path, saved):
    objects = np.array([[Trap()]])
    np.save(tmp_path / "a.npy", objects)
    path = saved("a.npz", u=U, x=objects, y=Y, dt=objects)
    for arguments in ((tmp_path / "a.npy",), (path, "x")):
        with pytest.raises(InputError, match="objects"):
            load(arguments[0], variable=(*arguments, None)[1])
    assert_reads_as(load(path), U)


def test_hdf5_must_hold_its_own_values(tmp_path):
    (tmp_path / "other").write_bytes(bytes(32))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("outside", (2, 2), float, external=[(tmp_path / "other", 0, 32)])
        file.create_dataset("half", (10**6, 10**6), float, chunks=(2, 2))[0, 0] = 1
    for name, cause in (("outside", "other files"), ("half", "not all of it was written")):
        with pytest.raises(InputError, match=cause):
            load(tmp_path / "a.h5", variable=name)


@pytest.mark.parametrize("name", ["a.h5", "v73.mat"])
@pytest.mark.parametrize("variable", [None, "linked", "group/u", "virtual"])
def test_hdf5_never_leads_to_another_file(saved, name, variable):
    other, path = str(saved("packed.h5", u=V)), saved(name, own=U)
    layout = h5py.VirtualLayout(V.shape, float)
    layout[:] = h5py.VirtualSource(other, "u", V.shape)
    with h5py.File(path, "r+") as file:
        file["linked"], file["group"] = h5py.ExternalLink(other, "u"), h5py.ExternalLink(other, "/")
        file["soft"] = h5py.SoftLink("/linked")
        file.create_virtual_dataset("virtual", layout)
    with pytest.raises(InputError, match=r"other files.*own \(7, 4, 5\)"):
        load(path, variable=variable)
    with pytest.raises(InputError, match="no single array"):
        load(path, variable="soft")
    assert_reads_as(load(path, variable="own", time_axis=0), U)


def test_hdf5_oddities_beside_an_array_do_not_hide_it(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        u = file.create_dataset("u [µm]".encode("cp1252"), data=np.moveaxis(U, 0, -1))
        u.attrs["DIMENSION_LABELS"] = np.array([b"y", b"x", b"time"])  # of fixed length
        scalar = h5py.h5s.create(h5py.h5s.SCALAR)
        h5py.h5a.create(u.id, b"taken", h5py.h5t.UNIX_D32LE, scalar)
        h5py.h5d.create(file.id, b"clock", h5py.h5t.UNIX_D32LE, scalar)
    assert_reads_as(load(tmp_path / "a.h5"), U)


@pytest.mark.filterwarnings("error")
def test_complex_numbers_in_a_struct_are_not_cut_to_real_ones(saved):
    path = saved("v7.mat", dmd={"modes": U + 1j * V, "mean": U})
    with pytest.raises(InputError, match="complex"):
        load(path, variable="dmd.modes", time_axis=0)
    assert_reads_as(load(path, variable="dmd.mean", time_axis=0), U)


def test_unpacked_cells_count_as_memory(saved):
    assert load(saved("v7.mat", u=cells([U]))).source.in_memory
    assert not load(saved("v73.mat", u=cells([U]))).source.in_memory


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named(saved, name):
    path = saved(name, u=U)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=name):
        np.asarray(load(path, time_axis=0))


def test_a_matlab_tag_that_would_crash_scipy_is_refused(saved):
    path = saved("v6.mat", u=cells([U]))
    tag = np.array([9, 160], "<u4").tobytes()
    path.write_bytes(path.read_bytes().replace(tag, np.array([9999, 160], "<u4").tobytes()))
    with pytest.raises(InputError, match="type 9999"):
        load(path)


@pytest.mark.filterwarnings("error")
def test_a_matlab_class_that_cannot_hold_its_values_is_damage(saved):
    path = saved("v6.mat", u=cells([np.nan * U]))
    double, int32 = (np.array([6, 8, code], "<u4").tobytes() for code in (6, 12))
    path.write_bytes(path.read_bytes().replace(double, int32))
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_the_length_of_an_npy_header_is_not_allocated(tmp_path):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "a.npy")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error")
def test_a_scale_may_overflow_the_marker_of_gaps_but_not_be_out_of_range(saved):
    path = saved("a.h5", u=np.where(U > 1, 3e38, U).astype("f4"))
    with h5py.File(path, "r+") as file:
        file["u"].attrs.update(_FillValue=np.float32(3e38), scale_factor=4.0)
    assert_reads_as(load(path), np.where(U > 1, np.nan, 4 * U).astype("f4"))
    with h5py.File(path, "r+") as file:
        file["u"].attrs["scale_factor"] = 1e300
    with pytest.raises(InputError, match="scale_factor"):
        load(path)
