"""Two-dimensional flow past a cylinder of unit diameter in a unit stream along +x.

Vorticity and stream function live on rings at r = exp(xi) / 2, packed towards the wall. Advection
is explicit (third-order upwind). Diffusion and the Poisson equation are tridiagonal for each
Fourier mode around the rings. Time steps are second-order backward differences.
"""

import numpy as np
from scipy import fft

from gpu_dr.backend.jit import compiled

RADIUS = 0.5
SPONGE_RADIUS = 12.0
OUTER_RADIUS = 60.0


class Cylinder:
    """The flow at one Reynolds number. Angles start at the rear point."""

    def __init__(self, reynolds, n_rings=160, n_angles=256, dt=0.005):
        self.viscosity, self.n_angles, self.dt = 1 / reynolds, n_angles, dt
        even = np.linspace(0, 1, n_rings)
        self.xi = np.log(OUTER_RADIUS / RADIUS) * (0.3 * even + 0.7 * even**2)
        self.r = RADIUS * np.exp(self.xi)[:, None]
        self.k = np.arange(n_angles // 2 + 1)
        cell_area = self.r[:, 0] ** 2 * np.gradient(self.xi) * 2 * np.pi / n_angles
        self._inverse_area = (1 / cell_area).astype(np.float32)
        self._factor_operators()

        # Added to each step in the amount that stops slip: the answer to unit wall vorticity.
        unit = np.zeros((n_rings, self.k.size), complex)
        unit[0] = 1
        self._unit_omega = _solve(self._diffusion, unit)
        self._unit_psi = self._stream_function(self._unit_omega, free_stream=0)
        self._unit_slip = self._slip(self._unit_omega, self._unit_psi)

        # One vortex beside the axis starts the shedding at once.
        position = self.r * np.exp(2j * np.pi * np.arange(n_angles) / n_angles)
        self.omega = fft.rfft(3 * np.exp(-(abs(position - 1.2 - 0.2j) ** 2) / 0.1), norm="forward")
        self.psi = self._stream_function(self.omega)
        self._history = self.omega / (2 * dt) + self._advection()

    def _factor_operators(self):
        spacing = np.diff(self.xi)[:, None]
        inner, outer = spacing[:-1], spacing[1:]
        laplacian = np.zeros((3, self.xi.size, self.k.size))
        laplacian[0, 1:-1] = 2 / (inner * (inner + outer))
        laplacian[1, 1:-1] = -2 / (inner * outer) - self.k**2
        laplacian[2, 1:-1] = 2 / (outer * (inner + outer))
        laplacian /= self.r**2

        # Far downstream the cells outgrow the vortices, so viscosity removes those first.
        sponge = 0.002 * np.maximum(self.r - SPONGE_RADIUS, 0) ** 2
        diffusion = -(self.viscosity + sponge) * laplacian
        diffusion[1] += 1.5 / self.dt
        diffusion[1, [0, -1]] = 1
        diffusion[0, -1] = -1  # vorticity leaves with no gradient
        self._diffusion = _factor(diffusion)

        # Outside the last ring each mode of the disturbance decays as in potential flow.
        poisson = -laplacian
        self._decay = np.exp(-self.k * spacing[-1])
        poisson[1, [0, -1]] = 1
        poisson[0, -1] = -self._decay
        self._poisson = _factor(poisson)

    def _stream_function(self, omega, free_stream=1):
        source = omega.copy()
        source[[0, -1]] = 0
        source[-1, 1] = -0.5j * free_stream * (self.r[-1, 0] - self._decay[1] * self.r[-2, 0])
        return _solve(self._poisson, source)

    def _slip(self, omega, psi):
        """Zero where Thom's no-slip condition holds."""
        return omega[0] + 2 * psi[1] / (RADIUS * self.xi[1]) ** 2

    def _on_grid(self, modes):
        return fft.irfft(modes.astype(np.complex64), self.n_angles, norm="forward")

    def _advection(self):
        rate = _advect(self._on_grid(self.omega), self._on_grid(self.psi), self._inverse_area)
        return fft.rfft(rate, norm="forward")

    def advance(self, duration):
        for _ in range(round(duration / self.dt)):
            present = self.omega * (0.5 / self.dt) + self._advection()
            source = self.omega * (1 / self.dt) + 2 * present - self._history
            source[[0, -1]] = 0
            self._history = present
            self.omega = _solve(self._diffusion, source)
            self.psi = self._stream_function(self.omega)
            wall = -self._slip(self.omega, self.psi) / self._unit_slip
            self.omega += wall * self._unit_omega
            self.psi += wall * self._unit_psi

    def pressure_coefficient(self, theta):
        """At the wall, whose vorticity flux is the gradient of pressure along it."""
        flux = self.viscosity * np.gradient(self.omega[:3], self.xi[:3], axis=0, edge_order=2)[0]
        k = self.k[1:]
        varying = 2 * (np.exp(1j * np.outer(theta, k)) @ (flux[1:] / (1j * k))).real

        # The level follows from the radial momentum, averaged over each ring.
        radial = self._on_grid(1j * self.k * self.psi / self.r)
        around = self._on_grid(np.gradient(self.psi, self.xi, axis=0, edge_order=2) / self.r)
        level = np.mean(radial[-1] ** 2) - np.trapezoid(np.mean(around**2 - radial**2, 1), self.xi)
        return 2 * (level + varying)


def _factor(bands):
    """Tridiagonal elimination, repeated so that real and imaginary parts solve side by side."""
    lower, pivot, upper = np.repeat(bands, 2, axis=2)
    for ring in range(1, len(pivot)):
        pivot[ring] -= lower[ring] * upper[ring - 1] / pivot[ring - 1]
    return np.array([lower / pivot, 1 / pivot, upper / pivot])


def _solve(factors, source):
    _substitute(*factors, source.view(float))
    return source


@compiled()
def _substitute(lower, inverse_pivot, upper, values):
    n_rings, n_columns = values.shape
    for ring in range(1, n_rings):  # the wall's row is the identity
        row, before = values[ring], values[ring - 1]
        for k in range(n_columns):
            row[k] = row[k] * inverse_pivot[ring, k] - lower[ring, k] * before[k]
    for ring in range(n_rings - 2, 0, -1):
        row, after = values[ring], values[ring + 1]
        for k in range(n_columns):
            row[k] -= upper[ring, k] * after[k]


@compiled(inline="always")
def _upwind(flow, back2, back, here, ahead, ahead2):
    slope = np.float32(8) * (ahead - back) - ahead2 + back2
    roughness = back2 + ahead2 - np.float32(4) * (back + ahead) + np.float32(6) * here
    return flow * slope + abs(flow) * roughness


@compiled()
def _advect(omega, psi, inverse_area):
    """The rate at which the flow changes the vorticity by carrying it."""
    n_rings, n = omega.shape
    rate = np.zeros_like(omega)
    for i in range(1, n_rings - 1):
        w = np.concatenate((omega[i, -2:], omega[i], omega[i, :2]))
        s = np.concatenate((psi[i, -1:], psi[i], psi[i, :1]))
        back, ahead = omega[i - 1], omega[i + 1]
        back2 = omega[i - 2] if i > 1 else omega[i] + np.float32(3) * (back - omega[i])
        ahead2 = omega[min(i + 2, n_rings - 1)]
        inner, outer, out, scale = psi[i - 1], psi[i + 1], rate[i], -inverse_area[i] / 24
        for j in range(n):
            out[j] = np.float32(scale) * (
                _upwind(s[j + 2] - s[j], back2[j], back[j], w[j + 2], ahead[j], ahead2[j])
                + _upwind(inner[j] - outer[j], w[j], w[j + 1], w[j + 2], w[j + 3], w[j + 4])
            )
    return rate
