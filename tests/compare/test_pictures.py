"""What the report draws: frequencies, spectra, snapshots and their quantities."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import welch

import gpu_dr as dr
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stretches import stretches_of
from gpu_dr.datasets import wake
from gpu_dr.flow.spectra import power_spectrum
from tests.methods.cases import assert_close, sheet


def axes(**options):
    return Figure().add_subplot(**options)


def welch_of(series, rate, length):
    return welch(series - series.mean(axis=0), rate, nperseg=length, detrend=False, axis=0)


def test_the_wakes_shedding_frequency_is_found_at_both_ends(wake_result):
    pod = [row for row in wake_result.frequencies if row["method"] == "pod"]
    for row in pod[1:]:
        for end, speed in zip(("start", "end"), wake.SPEEDS, strict=True):
            assert row[f"frequency_at_{end}"] == pytest.approx(0.19 * speed / 0.005, rel=0.02)
            assert row[f"strouhal_at_{end}"] == pytest.approx(0.19, rel=0.02)
    assert pod[1]["strouhal"] is None  # no one speed stands for the whole record
    assert pod[0]["frequency"] is None  # the slowing free stream


@pytest.mark.parametrize(("n", "length"), [(51, 51), (1200, 150), (5000, 512)])
def test_the_power_spectrum_is_welchs(n, length):
    series = np.random.default_rng(0).standard_normal((n, 2))
    for ours, theirs in zip(
        power_spectrum(series, stretches_of(Metadata(dt=0.01), n)),
        welch_of(series, 100, length),
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs[1:])


def test_snapshots_and_spectra_are_those_of_the_models(device):
    x = sheet(70, (2, 4, 5), noise=0.1) + 3
    result = dr.compare(x, 2, ["pod", "isomap"], probes=[(3, 1.2)], weights=2, device=device)
    portrait = result.portrait
    assert portrait.frame in result.test and (portrait.snapshot == x[portrait.frame]).all()
    for method, kind in (("pod", dr.POD), ("isomap", dr.Isomap)):
        view, model = portrait.views[method], kind(device="cpu").fit(x[result.train])
        assert_close(view.snapshot, model.decode(model.encode(x[[portrait.frame]]))[0], 1e-6)
        rebuilt = np.asarray(kind(device="cpu").fit(x).reconstruct())
        for found, record in ((view.spectra, rebuilt), (portrait.spectra, x)):
            expected = welch_of(record[:, :, 1, 3], 1, 70)[1].sum(axis=1)
            assert_close(found[:, 0], expected[1:], 1e-6)


@pytest.mark.parametrize("x", [np.linspace(-5, 5, 8), np.geomspace(1, 20, 8)], ids=["even", "not"])
def test_a_rigid_rotation_has_twice_its_rate_as_vorticity(x):
    y, rates = np.linspace(2, 9, 6), np.linspace(10, 20, 30)  # mm, and 1/s
    turning = np.stack(np.broadcast_arrays(-y[:, None], x)) / 1000
    metadata = Metadata("fields", x, y, 0.1, ("u", "v"), "m/s", "mm")
    stack = dr.Stack(ArraySource(np.multiply.outer(rates, turning)), metadata)
    result = dr.compare(stack, 1, "pod")
    rate = rates[result.portrait.frame]
    for quantity, expected in (("vorticity", 2 * rate), ("speed", rate * np.hypot(*turning))):
        ax = dr.plot_reconstruction(result, ax=axes(), quantity=quantity)
        np.testing.assert_allclose((ax.images or ax.collections)[0].get_array(), expected)
        assert ax.get_xlabel() == "x (mm)" and ax.get_ylim()[0] < 2 < 9 < ax.get_ylim()[1]


def test_each_plot_draws_on_the_axes_it_is_given_and_returns_them(wake_result):
    plots = [getattr(dr, name) for name in dir(dr) if name.startswith("plot_")]
    assert len(plots) == 9
    for plot in plots:
        ax = axes()
        assert plot(wake_result, ax=ax) is ax and ax.has_data()
    pod = dr.plot_errors(wake_result, axes()).lines[0].get_ydata()
    assert list(pod) == [row["held_out_error"] for row in wake_result.rows[:3]]


def test_a_mode_is_shown_by_its_strongest_component(wake_result):
    drift, shedding = (dr.plot_mode(wake_result, n, axes()).get_title() for n in (1, 2))
    assert drift.startswith("Mode 1 (u)") and shedding.startswith("Mode 2 (v)")


def test_a_users_series_colours_the_trajectory(wake_result):
    z = wake_result.portrait.views["lle"].embedding
    dots = dr.plot_trajectory(wake_result, "LLE", axes(), color=z[:, 0]).collections[0]
    assert (dots.get_array() == dots.get_offsets()[:, 0]).all()
    ax = dr.plot_trajectory(wake_result, "lle", axes(projection="3d"), coordinates=(1, 2, 3))
    assert ax.get_zlabel() == "z3"


@pytest.mark.parametrize(
    ("plot", "settings", "message"),
    [
        ("plot_trajectory", {"method": "mds"}, "was not compared"),
        ("plot_trajectory", {"coordinates": (0, 1)}, "from 1 to 3"),
        ("plot_trajectory", {"coordinates": (1, 2, 3)}, "3d"),
        ("plot_mode", {"number": 0}, "modes 1 to 20"),
        ("plot_probe_spectrum", {"probe": 4}, "probes 1 to 3"),
        ("plot_reconstruction", {"quantity": "w"}, "speed, vorticity, u, v"),
    ],
)
def test_what_cannot_be_drawn_is_named(plot, settings, message, wake_result):
    with pytest.raises(dr.GpuDrError, match=message):
        getattr(dr, plot)(wake_result, ax=axes(), **settings)
