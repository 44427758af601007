import numpy as np
import pytest
from scipy.signal import lfilter

from gpu_dr.regimes.classifier import RegimeClassifier


class Flows:
    """Regimes in closed form on a ring of sensors, so the truth is known at any time."""

    dt, n_sensors = 0.1, 16
    x = np.linspace(0, 2 * np.pi, n_sensors, endpoint=False)

    def wave(self, t, frequency, number, phase=0.0):
        return np.cos(2 * np.pi * frequency * np.asarray(t)[..., None] - number * self.x + phase)

    def state(self, label, t, phase=0.0):
        mean = 1 + np.cos(self.x)
        if label == "slow":
            return mean + self.wave(t, 0.31, 1) + 0.4 * self.wave(t, 0.62, 2, 1.0)
        if label == "fast":
            return mean + self.wave(t, 0.43, 1) + 0.4 * self.wave(t, 0.86, 2, 1.0)
        if label == "torus":
            return mean + self.wave(t, 0.31, 1) + 0.7 * self.wave(t, 0.31 * 2**0.5, 3, phase)
        return mean + self.wave(t, 0.55, 2)  # in no library

    def records(self, n=400):
        return {k: self.state(k, self.dt * np.arange(n)) for k in ("slow", "fast", "torus")}

    def query(self, label, shape=24, noise=0.02, seed=0, start=500.0, span=10.0, phase=0.0):
        rng = np.random.default_rng(seed)
        times = start + span * rng.random(shape)
        sensors = rng.integers(self.n_sensors, size=shape)
        values = np.take_along_axis(self.state(label, times, phase), sensors[..., None], -1)
        return times, sensors, rng.normal(values[..., 0], noise)

    def turbulence(self, frequency, number, n, seed):
        """A travelling wave of unit mean square whose amplitude forgets itself in 20 steps."""
        kicks = np.random.default_rng(seed).normal(size=(n, 2)) @ [1, 1j]
        z = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95 * np.exp(0.2j * np.pi * frequency)], kicks)
        return (z[:, None] * np.exp(-1j * number * self.x)).real


@pytest.fixture(scope="session")
def flows():
    return Flows()


@pytest.fixture(scope="session")
def model(flows):
    names = [f"p{n}" for n in range(flows.n_sensors)]
    return RegimeClassifier("phase", device="cpu").fit(flows.records(), flows.dt, names)
