from importlib.resources import files

import numpy as np
import pytest

from bench.cylinder import records

SHIPPED = files("gpu_dr.datasets") / "cylinder.npz"


@pytest.fixture(scope="module")
def shipped():
    with SHIPPED.open("rb") as file:
        return dict(np.load(file))


def test_shipped_data_is_small_and_complete(shipped):
    assert len(SHIPPED.read_bytes()) < 1e6
    assert shipped["pressure"].shape == (7, 1000, 64)
    assert shipped["reynolds"].tolist() == [60, 80, 100, 120, 150, 200, 250]
    assert shipped["dt"] == 0.2


def test_spectrum_of_the_lift_peaks_at_the_published_strouhal_numbers(shipped):
    lift = shipped["pressure"] @ np.sin(shipped["theta"])
    spectrum = abs(np.fft.rfft(lift * np.hanning(lift.shape[1]), 2**17))
    peaks = np.fft.rfftfreq(2**17, shipped["dt"])[spectrum.argmax(1)]
    np.testing.assert_allclose(peaks, shipped["strouhal"], rtol=1e-3)
    np.testing.assert_allclose(peaks, records.published_strouhal(shipped["reynolds"]), rtol=0.015)


def test_shipped_records_have_settled(shipped):
    first, second = np.split(shipped["pressure"] @ np.sin(shipped["theta"]), 2, axis=1)
    np.testing.assert_allclose(np.ptp(first, axis=1), np.ptp(second, axis=1), rtol=0.03)


def test_a_coarse_run_sheds_like_the_shipped_one(shipped):
    pressure = records.record_pressure(100, 30, 20, n_rings=56, n_angles=64, dt=0.02)
    assert records.strouhal_number(pressure) == pytest.approx(records.published_strouhal(100), 0.06)
    np.testing.assert_allclose(pressure.mean(0), shipped["pressure"][2].mean(0), atol=0.1)
    assert pressure[:, 32].mean() == pytest.approx(1 + 8 / 100, abs=0.04)  # viscous stagnation
