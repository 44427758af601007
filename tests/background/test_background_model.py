import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.datasets.particles import background_error
from gpu_dr.errors import InputError, MemoryLimitError
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.stored.model_file import read_model, write_model


def test_a_fitted_background_cleans_further_frames(record, method, device):
    made = record(50)
    model = dr.Background(method, device=device).fit(made.images[:40])
    own = background_error(model.transform(), made.ideal[:40])
    assert background_error(model.transform(made.images[40:]), made.ideal[40:]) < 1.35 * own
    assert model.transform(made.images[49:]).shape == (1, 48, 56)


def test_a_saved_or_pickled_background_gives_the_same(record, method, device, tmp_path):
    pairs = record(16, (24, 32), pairs=True).images
    model = dr.Background(method, pairs=True, device=device).fit(pairs[:12])
    model.save(tmp_path / "background.h5")
    loaded = dr.load_model(tmp_path / "background.h5", device=device)
    assert (loaded.reason_, loaded.n_components_) == (model.reason_, model.n_components_)
    clean = model.transform(pairs, dtype="f4")
    assert_allclose(loaded.transform(pairs, dtype="f4"), clean, atol=1e-3)
    if device == "cpu":
        assert_allclose(pickle.loads(pickle.dumps(clean)), clean, atol=1e-3)
    with pytest.raises(InputError, match="holds no frames"):
        loaded.transform()


@pytest.mark.parametrize("name", ["modes", "probes", "basis", "weights", "to_strengths"])
def test_a_saved_background_whose_arrays_disagree_is_refused(small, tmp_path, name):
    dr.Background().fit(small.images).save(tmp_path / "good.h5")
    kind, state = read_model(tmp_path / "good.h5")
    state["estimates"][0][name] = state["estimates"][0][name][1:]
    write_model(tmp_path / "bad.h5", kind, state)
    with pytest.raises(InputError, match="damaged"):
        dr.load_model(tmp_path / "bad.h5")


def test_settings_changed_after_fit_wait_for_the_next_fit(small):
    model = dr.Background("median").fit(small.images)
    expected = np.asarray(model.transform())
    model.method, model.window = "min", 5
    assert_array_equal(model.transform(), expected)
    assert model.fit(small.images).reason_ == "The min of 5 frames around each."


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((2, 8, 8), {}, "at least three frames"),
        ((4, 8, 8), {"pairs": True}, "at least three pairs"),
        ((7, 8, 8), {"pairs": True}, "do not make pairs"),
        ((9, 2, 8, 8), {}, "vector field.*pairs=True"),
        ((8, 8), {}, r"shape \(8, 8\)"),
        ((9, 0, 8), {}, "no pixels"),
        ((9, 8, 8), {"method": "pca"}, "one of robust, pod"),
        ((9, 8, 8), {"n_components": 0.9}, "whole number"),
        ((9, 8, 8), {"n_components": 5}, "at most 4"),
        ((9, 8, 8), {"method": "pod", "n_components": 9}, "at most 8"),
        ((9, 8, 8), {"method": "min", "n_components": 2}, "has no modes"),
        ((9, 8, 8), {"window": 2}, "window must be"),
        ((9, 8, 8), {"n_neighbors": 0}, "n_neighbors must be"),
        ((9, 8, 8), {"pairs": "names"}, "True or False"),
        ((9, 8, 8), {"dtype": bool}, "integer or a float"),
    ],
)
def test_bad_input_names_its_cause(shape, settings, message):
    with pytest.raises(InputError, match=message):
        dr.remove_background(np.ones(shape), **settings)


def test_a_declared_vector_field_is_never_taken_for_pairs():
    field = Stack(as_stack(np.ones((9, 2, 8, 8))).source, Metadata("fields", components=("u", "v")))
    with pytest.raises(InputError, match="is a vector field"):
        dr.remove_background(field, pairs=True)


def test_other_frames_and_too_little_memory_are_refused(small):
    with pytest.raises(InputError, match="not fitted"):
        dr.Background().transform(small.images)
    with pytest.raises(InputError, match=r"\(48, 56\).*\(48, 50\)"):
        dr.Background().fit(small.images).transform(small.images[..., :50])
    with pytest.raises(MemoryLimitError, match="3 backgrounds share.*Raise memory_limit"):
        dr.remove_background(small.images, window=10, memory_limit=2e4)
