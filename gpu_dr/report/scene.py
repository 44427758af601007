"""Drawing one quantity of a snapshot on its plane, in a slice of its volume, or at its points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from gpu_dr.data.grid import Grid, is_even
from gpu_dr.data.metadata import Metadata, component_names
from gpu_dr.errors import InputError, is_whole
from gpu_dr.flow.vorticity import curl, has_vorticity, vorticity_units

SIGNED, UNSIGNED = "RdBu_r", "viridis"
_ARROWS_ALONG, _MOST_ARROWS = 30, 600
_OUTLYING_PERCENT = 0.5  # spurious vectors and hot pixels must not set the colours


class Scene:
    """The grid and the quantities of some snapshots. `plane` is a volume's slice, from 0."""

    def __init__(
        self, metadata: Metadata, shape: tuple[int, ...], plane: int | None = None
    ) -> None:
        self.metadata, self.shape, self.grid = metadata, shape, Grid.or_line(metadata, shape)
        self.names = component_names(metadata, shape)
        depth = self.grid.shape[0] if self.grid.kind == "volume" else 1
        self.plane = depth // 2 if plane is None else plane
        if not is_whole(self.plane, 0) or self.plane >= depth:
            raise InputError(f"plane must be from 0 to {depth - 1}, not {plane!r}.")
        self.is_picture = metadata.kind in ("images", "pairs")
        self.is_velocity = {"u", "v"} <= set(map(str.lower, self.names)) and not self.grid.is_line
        self.has_vorticity = has_vorticity(metadata, shape)

    @property
    def quantities(self) -> list[str]:
        return [*["speed"] * self.is_velocity, *["vorticity"] * self.has_vorticity, *self.names]

    @property
    def aspect(self) -> float:
        """A panel's height over its width."""
        if self.grid.is_line:
            return 0.45
        x, y = (np.ptp(self.grid.coordinates[axis]) for axis in "xy")
        return float(y / x) if x and y else 1.0

    def components(self, snapshot: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.names, snapshot.reshape(-1, *self.grid.shape) * 1.0, strict=True))

    def strongest(self, snapshots: Any) -> str:
        """The component that holds most of their energy."""
        squares = np.abs(np.reshape(snapshots, (-1, len(self.names), self.grid.size))) ** 2
        return self.names[np.nansum(squares, axis=(0, 2)).argmax()]

    def quantity(self, snapshot: np.ndarray, name: str) -> np.ndarray:
        """At every node. In a volume, the vorticity is that about z."""
        if name not in self.quantities:
            raise InputError(f"There is no {name!r}. Choose from {', '.join(self.quantities)}.")
        planes = self.components(snapshot.astype(float))
        if name in planes:
            return planes[name]
        if name == "speed":
            return np.sqrt(
                sum(planes[key] ** 2 for key in planes if key.lower() in ("u", "v", "w"))
            )
        found = curl(snapshot.reshape(1, *self.shape).astype(float), self.metadata)[0]
        return found[2] if self.grid.kind == "volume" else found

    def label(self, name: str) -> str:
        is_curl = name == "vorticity" and name not in self.names
        units = vorticity_units(self.metadata)[0] if is_curl else self.metadata.units
        return with_units(f"{name} about z" if is_curl and len(self.shape) > 3 else name, units)

    def colours(self, name: str, values: np.ndarray) -> tuple[str, Normalize]:
        """The colour map and the scale that suit a quantity."""
        signed = not self.is_picture and name != "speed" and bool((values < 0).any())
        return "gray" if self.is_picture else SIGNED if signed else UNSIGNED, limits(values, signed)

    def in_view(self, values: np.ndarray) -> np.ndarray:
        return values[self.plane] if self.grid.kind == "volume" else values

    def line(self) -> tuple[str, np.ndarray, np.ndarray]:
        """Of nodes on a line: the name of its axis, their positions, and their order along it."""
        name = max(self.grid.coordinates, key=lambda axis: len(self.grid.coordinates[axis]))
        return name, (along := self.grid.coordinates[name]), np.argsort(along, kind="stable")

    def draw(self, values: np.ndarray, ax: Axes, colours: str, norm: Normalize) -> Any:
        """Gives the artist, for a colour bar; None for a line."""
        grid, values = self.grid, self.in_view(values)
        x, y = (grid.coordinates.get(axis, np.zeros(1)) for axis in "xy")
        units = self.metadata.length_units if grid.is_known else "pixel" * self.is_picture
        if grid.is_line:
            name, along, order = self.line()
            ax.plot(along[order], values.ravel()[order], linewidth=1)
            ax.set_xlabel(with_units(name, units) if grid.is_known else "point", parse_math=False)
            return None
        style: dict[str, Any] = {"cmap": colours, "norm": norm}
        if grid.kind == "points":
            size = float(np.clip(2e4 / len(x), 0.5, 40))
            drawn: Any = ax.scatter(x, y, size, values, linewidths=0, rasterized=True, **style)
        elif is_even(x) and is_even(y):
            drawn = ax.imshow(values, origin="lower", extent=(*_edges(x), *_edges(y)), **style)
        else:
            drawn = ax.pcolormesh(x, y, values, rasterized=True, **style)
        if self.is_picture and not grid.is_known:
            ax.invert_yaxis()
        ax.set_xlabel(with_units("x", units), parse_math=False)
        ax.set_ylabel(with_units("y", units), parse_math=False)
        ax.set(aspect="equal", facecolor="0.6")  # gaps show as grey
        if grid.kind == "volume":
            place = f"z = {grid.coordinates['z'][self.plane]:.4g} {units or ''}".strip()
            box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.5}
            ax.text(
                0.02,
                0.97,
                place,
                transform=ax.transAxes,
                va="top",
                size="x-small",
                bbox=box,
                parse_math=False,
            )
        return drawn

    def draw_arrows(self, snapshot: np.ndarray, ax: Axes, colour: str, scale_by: Any = None) -> Any:
        """The longest vectors of `scale_by`, by default the snapshot's own, span one spacing."""
        if not self.is_velocity:
            raise InputError("Vectors need the components u and v on a grid or at points.")
        longest = limits(
            self.quantity(snapshot if scale_by is None else scale_by, "speed"), False
        ).vmax
        _, places, spacing = self._at_arrows()
        return ax.quiver(
            *places, *self.arrows(snapshot),
            angles="xy", scale_units="xy", scale=(longest or 1) / (1.2 * spacing),
            color=colour, units="inches", width=0.007, pivot="middle", minlength=0.1,
        )  # fmt: skip

    def arrows(self, snapshot: np.ndarray) -> list[np.ndarray]:
        """u and v where `draw_arrows` shows them."""
        planes = {
            name.lower(): self.in_view(each) for name, each in self.components(snapshot).items()
        }
        return [planes[name][self._at_arrows()[0]] for name in "uv"]

    def _at_arrows(self) -> tuple[Any, tuple[np.ndarray, np.ndarray], float]:
        """An index, the positions and their spacing."""
        x, y = (self.grid.coordinates[axis] for axis in "xy")
        spacing = max(np.ptp(x), np.ptp(y)) / _ARROWS_ALONG
        if self.grid.kind == "points":
            some = np.random.default_rng(0).permutation(len(x))[:_MOST_ARROWS]
            return some, (x[some], y[some]), spacing
        rows, columns = (_spread_over(axis, spacing) for axis in (y, x))
        return np.ix_(rows, columns), (x[columns], y[rows]), max(spacing, np.ptp(x) / len(x))

    def mark(self, nodes: list[int], ax: Axes) -> None:
        disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "black"}
        for number, node in enumerate(nodes, start=1):
            x, y = self.grid.position(node)[:2]
            ax.text(x, y, str(number), ha="center", va="center", fontsize=8, bbox=disc)

    def place_of(self, node: int) -> str:
        position = self.grid.position(node)
        if len(position) == 1 and not self.grid.is_known:
            return f"column {position[0]:g}"
        return ", ".join(f"{axis} = {at:.4g}" for axis, at in zip("xyz", position, strict=False))


def with_units(name: str, units: str | None) -> str:
    return f"{name} ({units})" if units else name


def limits(values: np.ndarray, signed: bool) -> Normalize:
    valid = values[np.isfinite(values)]
    shares = (_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT)
    low, high = np.percentile(valid, shares) if len(valid) else (0, 0)
    if low == high and len(valid):
        low, high = valid.min(), valid.max()
    reach = max(-low, high) or 1
    return Normalize(-reach, reach) if signed else Normalize(low, high)


def colour_bar(drawn: Any, ax: Axes, label: str) -> None:
    """Beside one panel, and as tall as it. A line gets the label on its own axis."""
    if drawn is None:
        ax.set_ylabel(label, parse_math=False)
        return
    beside = ax.inset_axes((1.025, 0, 0.035, 1))
    ax.figure.colorbar(drawn, cax=beside).set_label(label, parse_math=False)


def _spread_over(axis: np.ndarray, spacing: float) -> np.ndarray:
    if is_even(axis):
        step = max(1, round(spacing * (len(axis) - 1) / (np.ptp(axis) or 1)))
        return np.arange(min(step, len(axis)) // 2, len(axis), step)
    wanted = np.arange(axis.min() + min(spacing, np.ptp(axis)) / 2, axis.max(), spacing)
    return np.unique(np.abs(axis - wanted[:, None]).argmin(axis=1))


def _edges(axis: np.ndarray) -> tuple[float, float]:
    half = (axis[-1] - axis[0]) / (2 * len(axis) - 2)
    return axis[0] - half, axis[-1] + half
