import tracemalloc

import numpy as np
import pytest

from gpu_dr.compression.run import compress
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource, ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.datasets.particles import ParticleSequence
from gpu_dr.errors import GpuDrWarning, InputError, MemoryLimitError, OutputError
from gpu_dr.io.recording.load import load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


@pytest.mark.parametrize("target", [0.4, 0.1, 0.01, 1e-5])
def test_the_error_is_met_closely_and_reported_truly(waves, errors, path, device, target):
    flow = waves()
    result = compress(flow, path, error=target, device=device)
    decoded = load(path)
    whole, each = errors(flow, decoded)
    assert (decoded.shape, decoded.dtype) == (flow.shape, flow.dtype)
    assert 0.8 * target < whole <= target
    assert result.error == pytest.approx(whole, rel=1e-4)
    assert result.worst_snapshot == each.argmax()
    assert result.worst_error == pytest.approx(each.max(), rel=1e-3)
    assert result.stored_bytes == path.stat().st_size
    assert list(path.parent.iterdir()) == [path]


def test_input_on_the_gpu(waves, errors, path, gpu):
    compress(gpu.asarray(waves()), path, error=0.1)
    assert errors(waves(), load(path))[0] <= 0.1


def test_a_low_rank_flow_takes_a_tenth_of_its_pod_factors(waves, path):
    flow = waves(n=600, ny=30, nx=71)
    result = compress(flow, path, error=0.1)
    assert 4 <= result.n_modes <= 8
    assert result.stored_bytes < 4 * result.n_modes * (600 + flow[0].size) / 10


def test_noise_costs_under_half_a_bit_more_than_shannons_bound(path):
    noise = np.random.default_rng(0).standard_normal((400, 2, 16, 32))
    result = compress(noise, path, error=0.1)
    assert 0 < 8 * result.stored_bytes / noise.size - np.log2(1 / result.error) < 0.5


def test_a_size_is_filled_and_a_larger_one_is_more_accurate(waves, errors, tmp_path):
    reached = []
    for size in (4000, 20_000, 80_000):
        result = compress(waves(), tmp_path / f"{size}.h5", size=size)
        assert 0.85 * size < result.path.stat().st_size <= size
        reached.append(errors(waves(), load(result.path))[0])
        assert result.error == pytest.approx(reached[-1], rel=1e-4)
    assert reached[0] > reached[1] > reached[2]


@pytest.mark.parametrize("seed", range(16))
def test_any_shape_type_scale_offset_and_budget(errors, path, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(2, 70), *rng.integers(1, 12, size=rng.choice([1, 3, 4])))
    dtype = ["f4", "f8", ">f4", "f2", "i2", "u1", "i8", "?"][seed % 8]
    values = rng.standard_normal(shape).cumsum(axis=0)
    if dtype in ("f4", "f8", ">f4"):
        values = (values + rng.choice([0, 1e4])) * 10.0 ** rng.integers(-20, 21)
        values[1:][rng.random(values[1:].shape) < rng.choice([0, 0.2])] = np.nan
    else:
        values = values > 0 if dtype == "?" else np.clip(128 + 5 * values, 0, 255)
    values = np.asfortranarray(values.astype(dtype))
    target = rng.choice([0.01, 0.2])
    compress(values, path, error=target, memory_limit=rng.choice([4e6, 1e9]))
    decoded = np.asarray(load(path))
    assert decoded.dtype == values.dtype.newbyteorder("=")
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(values))
    assert errors(values, decoded)[0] <= target


@pytest.mark.parametrize(
    "still",
    [np.full((5, 7), 0.1), np.zeros((4, 3, 3), "u1"), np.full((3, 2), np.nan), np.eye(9)[:1] / 3],
)
def test_a_record_that_does_not_vary_is_kept_exactly(path, still):
    assert compress(still, path, error=0.5).error == 0
    np.testing.assert_array_equal(load(path), still)


def test_grid_units_and_the_exact_mask_come_back(waves, errors, path):
    flow = waves().copy()
    flow[np.random.default_rng(0).random(flow.shape) < 0.05] = np.nan
    flow[:, :, 4:8, :5] = np.nan  # a body
    flow[3:, :, 6, 20] = np.nan  # valid in far fewer than half of the snapshots
    flow[50] = np.nan
    x, y = np.linspace(0, 0.3, 37), np.geomspace(1, 2, 13)
    metadata = Metadata("fields", x, y, 5e-4, ("u", "v"), "m/s", "µm")
    result = compress(Stack(ArraySource(flow), metadata), path, error=0.1)
    decoded = load(path)
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(flow))
    np.testing.assert_equal(vars(decoded.metadata), vars(metadata))
    assert result.error == pytest.approx(errors(flow, decoded)[0], rel=1e-4)
    assert result.error <= 0.1


def test_an_unflagged_outlier_does_not_cost_the_flow(waves, errors, path):
    flow = waves().copy()
    wild = ([0, 40, 41], [0, 1, 0], [2, 6, 6], [9, 3, 3])
    flow[wild] = 9.99e9, -np.inf, 3e38
    with pytest.warns(GpuDrWarning, match="3 values"):
        compress(flow, path, error=0.1)
    decoded = np.asarray(load(path))
    np.testing.assert_array_equal(decoded[wild], flow[wild])
    flow[wild] = np.nan
    assert errors(flow, decoded)[0] <= 0.1


@pytest.mark.parametrize(("dtype", "mark"), [("f4", 9.99e9), ("i4", 2**31 - 1)])
def test_nor_do_marks_on_a_third_of_the_vectors(waves, errors, path, dtype, mark):
    flow = (1000 * waves()).astype(dtype)
    marked = np.random.default_rng(0).random(flow.shape) < 0.3
    with pytest.warns(GpuDrWarning, match="stored exactly"):
        compress(np.where(marked, mark, flow).astype(dtype), path, error=0.1)
    decoded = np.asarray(load(path))
    np.testing.assert_allclose(decoded[marked], mark, rtol=1e-6)
    assert errors(np.where(marked, np.nan, flow), decoded)[0] <= 0.11


def test_a_weak_component_is_named(waves, errors, path):
    flow = waves() * np.array([1, 1e-3], "f4")[:, None, None]
    stack = Stack(ArraySource(flow), Metadata("fields", components=("u", "w")))
    with pytest.warns(GpuDrWarning, match="w varies far less"):
        result = compress(stack, path, error=0.1)
    decoded = np.asarray(load(path))
    own = {name: errors(flow[:, n], decoded[:, n])[0] for n, name in enumerate("uw")}
    assert result.component_errors == pytest.approx(own, rel=1e-3)


def test_values_that_vary_in_their_last_bits(errors, path):
    values = np.float32(2**23) + np.random.default_rng(0).integers(2, size=(60, 200)).astype("f4")
    compress(values, path, error=0.9)
    assert errors(values, load(path))[0] <= 0.9
    with pytest.raises(InputError, match="Subtract their offset"):
        compress(values.astype("i8") + 2**60, path, error=0.1, overwrite=True)


@pytest.mark.parametrize("gaps", [False, True])
def test_particles_survive_beside_a_flickering_reflection(path, gaps):
    rng = np.random.default_rng(0)
    particles = np.asarray(ParticleSequence(40, (48, 64)).ideal, float)
    reflection = np.zeros((48, 64))
    reflection[:8] = 20_000
    frames = 100 + particles + rng.uniform(0.2, 1, (40, 1, 1)) * reflection
    frames = frames.astype("f4" if gaps else "u2")
    assert particles.std() < 0.02 * (frames - frames.mean(axis=0)).std()  # cheap to drop
    if gaps:
        frames[::3, 0, 0] = np.nan
    result = compress(frames, path, error=0.2)
    wrong = np.nan_to_num(np.asarray(load(path), float) - frames)
    assert result.reference == "background"
    assert np.linalg.norm(wrong) <= 0.21 * np.linalg.norm(particles)


def test_pairs_stay_pairs(path):
    pairs = ParticleSequence(8, (32, 32), pairs=True).images
    compress(pairs, path, error=0.1)
    decoded = load(path)
    assert (decoded.kind, decoded.shape, decoded.dtype) == ("pairs", pairs.shape, np.uint8)


def test_a_record_far_beyond_the_budget(errors, path):
    shapes = np.random.default_rng(0).standard_normal((3, 2000)).astype("f4")

    def compute(frames):
        return np.sin(frames[:, None] * np.array([0.1, 0.23, 0.4], "f4"), dtype="f4") @ shapes

    stack, budget = Stack(ComputedSource(compute, (2000, 2000), "f4")), 4e6
    compress(stack[:9], path, error=0.05)  # imports and caches are not the job's memory
    tracemalloc.start()
    try:
        compress(stack, path, error=0.05, memory_limit=budget, overwrite=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < budget <= stack.nbytes / 4
    assert errors(stack, load(path))[0] <= 0.05


def test_the_file_does_not_depend_on_the_thread_count(waves, tmp_path, monkeypatch):
    for threads in "13":
        monkeypatch.setenv("GPU_DR_THREADS", threads)
        compress(waves(n=600), tmp_path / f"{threads}.h5", error=0.05)
    assert (tmp_path / "1.h5").read_bytes() == (tmp_path / "3.h5").read_bytes()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"max_error": -1}, "0 or more"),
        ({"max_error": 0, "size": 5000}, "cannot be met"),
        ({"error": 0}, "between 0 and 1"),
        ({"error": 10}, "between 0 and 1"),
        ({"error": float("nan")}, "between 0 and 1"),
        ({"size": "5 MB"}, "number of bytes"),
        ({"size": 200}, "smallest archive takes"),
        ({"error": 0.01, "size": 5000}, "An error of 0.01 takes"),
        ({"error": 1e-18}, "cannot be met"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(waves, path, request_, message):
    path.write_bytes(b"earlier")
    with pytest.raises(InputError, match=message):
        compress(waves(n=20) / np.float64(3), path, overwrite=True, **request_)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


def test_outputs_that_would_do_harm_are_refused(waves, path):
    compress(waves(), path, error=0.1)
    with pytest.raises(OutputError, match="exists"):
        compress(waves(), path, error=0.2)
    with pytest.raises(OutputError, match="is an input"):
        compress(load(path), path, error=0.2, overwrite=True)
    with pytest.raises(InputError, match=r"End it in \.h5"):
        compress(waves(), path.with_suffix(".tif"), error=0.2)
    with pytest.raises(MemoryLimitError):
        compress(waves(), path, error=0.2, overwrite=True, memory_limit=1000)


def test_an_input_that_changes_midway_is_not_archived(waves, path):
    flow = waves().copy()

    def compute(frames):
        if any(path.parent.iterdir()):
            flow[7, 0, 0, 0] += 1e-3
        return flow[frames]

    changing = ComputedSource(compute, flow.shape, flow.dtype, made_from=ArraySource(flow))
    with pytest.raises(InputError, match="changed"):
        compress(Stack(changing), path, error=0.1)
    assert not any(path.parent.iterdir())


def test_the_real_jet_takes_a_twentieth_of_its_pod_factors(data_dir, errors, path):
    jet = np.load(data_dir / "jet" / "jet.npz")["velocity"][:500]
    result = compress(jet, path, error=0.3)
    rows = (jet - jet.mean(axis=0)).reshape(500, -1)
    left = np.cumsum(np.linalg.eigvalsh(rows @ rows.T))
    n_modes = np.count_nonzero(left > 0.3**2 * left[-1])
    assert errors(jet, load(path))[0] <= 0.3
    assert result.stored_bytes < 4 * n_modes * sum(rows.shape) / 20
