"""Axes, grids, runs and times: what a stack knows of itself, from the input to the exports."""

import csv

import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr

pytestmark = pytest.mark.filterwarnings("ignore:.*filled:gpu_dr.GpuDrWarning")
X, Y, Z = np.arange(7.0), np.geomspace(1, 40, 6), np.arange(5.0)
POINTS = dict(zip("xy", np.random.default_rng(0).random((2, 60)), strict=True))


def flow(*shape, n=40):
    """Smooth in space, with v far above u."""
    t, c, *places = np.ogrid[:n, :2, *map(slice, shape)]
    return 100 * c + (1 + t / n) * np.cos(0.3 * t + c + 0.2 * sum(places))


def volume():
    return dr.load(flow(5, 6, 7), x=X, y=Y, z=Z, dt=0.1, units="m/s", length_units="mm")


def points():
    t, c = np.ogrid[:40, :2]
    values = 100 * c[..., None] + np.cos((0.3 * t + c)[..., None] + POINTS["x"] + POINTS["y"])
    return dr.load(values, axes="tcp", **POINTS, dt=0.1, units="m/s", length_units="mm")


def plane():
    return dr.load(flow(6, 7), x=X, y=Y, dt=0.1, units="m/s", length_units="mm")


def assert_same_meaning(found, expected):
    assert (found.kind, found.units, found.length_units) == ("fields", "m/s", "mm")
    for axis in "xyz":
        assert_array_equal(getattr(found, axis), getattr(expected, axis))


@pytest.mark.parametrize("seed", range(8))
def test_axes_in_any_order(seed, tmp_path):
    order = np.random.default_rng(seed).permutation(5)
    stored, axes = flow(5, 6, 7).transpose(order), "".join("tczyx"[n] for n in order)
    np.save(tmp_path / "a.npy", stored)
    for given in (stored, tmp_path / "a.npy"):
        assert_array_equal(dr.load(given, axes=axes, x=X, y=Y, z=Z), flow(5, 6, 7))


def test_one_field_with_coordinates_keeps_its_components():
    assert dr.load(flow(6, 7, n=1), x=X, y=Y).shape == (1, 2, 6, 7)


@pytest.mark.parametrize(
    ("arranged", "hole"),
    [
        (lambda: np.moveaxis(flow(6, 7), 1, -1), (3, 2, 2, 0)),
        (lambda: flow(30), (3, 0, 9)),
        (volume, (3, 0, 2, 2, 3)),
        (points, (3, 0, 17)),
    ],
    ids=["y x c", "c nodes", "volume", "points"],
)
def test_a_gap_takes_nothing_from_another_component(arranged, hole, device):
    whole = arranged()
    values = np.array(whole)
    values[hole] = np.nan
    holed = dr.Stack(dr.load(values).source, whole.metadata) if hasattr(whole, "x") else values
    found = np.asarray(dr.POD(3, device=device).fit(holed).reconstruct())[hole]
    assert found == pytest.approx(np.asarray(whole)[hole], abs=2)  # v lies 100 above u


def test_a_mirrored_scalar_volume_keeps_its_signs():
    values = 3 + flow(4, 6, 7)[:, 0, :2]
    assert_array_equal(dr.load(values, axes="tzyx", flip_y=True), values[:, :, ::-1])


def test_unsigned_values_are_pairs_unless_something_says_otherwise():
    values = flow(6, 7).astype("u2")
    assert dr.load(values).kind == "pairs"
    assert dr.load(values, axes="tcyx").kind == dr.load(values, x=X, y=Y).kind == "fields"


def test_a_stretched_grid_weighs_its_cells(device):
    values = np.random.default_rng(0).standard_normal((40, 2, 6, 7))
    roots = np.sqrt(np.gradient(Y) / np.gradient(Y).mean())[:, None]
    _, sizes, modes = np.linalg.svd(((values - values.mean(0)) * roots).reshape(40, -1), False)
    pod = dr.POD(3, device=device).fit(dr.load(values, x=X, y=Y))
    assert_allclose(pod.eigenvalues_, sizes[:3] ** 2, rtol=1e-5)
    assert_allclose(abs((pod.modes_ * roots).reshape(3, -1) @ modes[:3].T), np.eye(3), atol=1e-4)
    [row] = dr.compare(dr.load(values, x=X, y=Y), [3], ["pod"], device=device).rows
    [same] = dr.compare(values * roots, [3], ["pod"], device=device).rows
    assert row["error"] == pytest.approx(same["error"], rel=1e-4)


def test_rounded_even_spacing_and_points_are_not_weighted():
    rounded = dr.load(flow(6, 7), x=(X / 3).round(3), y=(np.arange(6) / 7).round(4))
    for stack in (rounded, points()):
        found, plain = (dr.POD(2, weights=each).fit(stack) for each in ("grid", None))
        assert_array_equal(found.eigenvalues_, plain.eigenvalues_)


@pytest.mark.parametrize("make", [plane, volume, points])
@pytest.mark.parametrize("suffix", ["h5", "mat", "archive"])
def test_the_meaning_survives_a_file(make, suffix, tmp_path):
    stack, path = make()[[3, 4, 5, 9, 10]], tmp_path / f"a.{suffix.replace('archive', 'h5')}"
    dr.compress(stack, path) if suffix == "archive" else stack.save(path)
    found = dr.load(path)
    assert_same_meaning(found, stack)
    assert_allclose(found.times, [0.3, 0.4, 0.5, 0.9, 1])
    assert_allclose(found, stack)


@pytest.mark.parametrize("make", [volume, points])
@pytest.mark.parametrize("method", [dr.POD, dr.MDS, dr.KernelPCA, dr.Isomap, dr.LLE])
def test_every_method_takes_volumes_and_points(method, make, tmp_path):
    stack = make()
    method(2).fit(stack).save(tmp_path / "model.h5")
    model = dr.load_model(tmp_path / "model.h5")
    assert_same_meaning(rebuilt := model.reconstruct(), stack)
    assert dr.reconstruction_error(stack, rebuilt) < 0.3
    assert dr.plot_mode(model, 1).get_xlabel() == "x (mm)"


@pytest.mark.parametrize("make", [volume, points])
def test_volumes_and_points_are_compared_and_compressed(make, tmp_path):
    stack = make()
    assert dr.compare(stack, [1, 2], ["pod", "isomap"]).save(tmp_path).is_file()
    dr.compress(stack, tmp_path / "lossy.h5", max_error=0.01)
    assert_allclose(dr.load(tmp_path / "lossy.h5"), stack, atol=0.01)


def test_a_grid_under_another_name(tmp_path):
    np.savez(tmp_path / "a.npz", velocity=flow(6, 7), x_mm=X, y_mm=Y[::-1])
    found = dr.load(tmp_path / "a.npz")
    assert found.length_units == "mm"
    assert_array_equal(found, flow(6, 7)[:, :, ::-1])
    np.savez(tmp_path / "b.npz", velocity=flow(6, 7), along=X, across=Y)
    with pytest.warns(dr.GpuDrWarning, match="would fit as coordinates"):
        dr.load(tmp_path / "b.npz")
    assert_array_equal(dr.load(tmp_path / "b.npz", x="along", y="across").y, Y)


def test_a_bare_matlab_array_needs_its_axes(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"p": np.moveaxis(flow(6, 7)[:, 0], 0, -1)})
    with pytest.raises(dr.InputError, match="time_axis"):
        dr.load(tmp_path / "a.mat")
    assert_array_equal(dr.load(tmp_path / "a.mat", axes="yxt"), flow(6, 7)[:, 0])


def test_runs_keep_their_own_steps(tmp_path):
    for name, dt in (("a", 0.1), ("b", 0.25)):
        dr.load(flow(6, 7, n=4), x=X, y=Y, dt=dt).save(tmp_path / f"{name}.h5")
    both = dr.load([tmp_path / "a.h5", tmp_path / "b.h5"])
    both.save(tmp_path / "both.h5")
    for found in (both, dr.load(tmp_path / "both.h5")):
        assert found.dt is None and len(set(found.runs)) == 2
        assert_allclose(found.times, [0, 0.1, 0.2, 0.3, 0, 0.25, 0.5, 0.75])


def test_the_command_line_says_the_same(run_cli, tmp_path):
    for name, level in (("slow", 0), ("fast", 50)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["field"], file["a"], file["b"] = level + flow(6, 7).transpose(2, 3, 1, 0), X, Y
    runs = (f"{name}={tmp_path / name}.h5" for name in ("slow", "fast"))
    options = "--axes yxct --x a --y b --dt 0.5 --frames 10:30 --own-means --method pod -n 1"
    status, _, error = run_cli("embed", *runs, *options.split(), "--no-plot", "-o", tmp_path / "o")
    assert status == 0, error
    with open(tmp_path / "o" / "embedding.csv", encoding="utf-8") as file:
        rows = [list(row.values()) for row in csv.DictReader(file)]
    assert [(r[0], int(r[1]), float(r[2])) for r in rows[::20]] == [
        ("slow", 10, 5),
        ("fast", 10, 5),
    ]
    expected = dr.POD(1).fit(plane()[10:30]).embedding_[:, 0]
    assert_allclose([abs(float(row[3])) for row in rows[20:]], abs(expected), rtol=1e-4)
