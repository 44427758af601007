"""What the fuzzer found, and a short seeded run of it."""

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.errors import InputError
from gpu_dr.io.stored.model_file import write_model
from tests.fuzz.driver import outcome
from tests.fuzz.stored_files import TARGETS, state_of
from tests.stored import samples
from tests.stored.forgery import replaced

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


def use_forged(name, place, value, folder):
    kind, state, _ = state_of(name)
    write_model(folder / "model.h5", kind, replaced(state, place, value))
    return samples.use(dr.load_model(folder / "model.h5"))


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("pod", ("metadata", "dt"), 10**30),
        ("mds", ("space", "gap_means"), None),
        ("kpca", ("decoder", "settings", "gamma"), None),
        ("background_kpca", ("estimates", 0, "model", "decoder", "settings"), {}),
        ("regimes_phase", ("drift", "offset"), 10**30),
    ],
)
def test_a_finding_is_refused(name, place, value, tmp_path):
    with pytest.raises(InputError):
        use_forged(name, place, value, tmp_path)


def test_half_precision_is_widened(tmp_path):
    coordinates = state_of("mds")[1]["coordinates"].astype("f2")
    assert use_forged("mds", ("coordinates",), coordinates, tmp_path)[1].shape == (3, 2, 2, 3)


@pytest.mark.parametrize("family", ["model", "background", "regimes"])
def test_a_changed_state_gives_data_or_our_error(family, tmp_path):
    rng = np.random.default_rng(0)
    outcomes = {outcome(TARGETS[family], rng.bytes(5), tmp_path) for _ in range(40)}
    assert outcomes == {"data", "refused"}
