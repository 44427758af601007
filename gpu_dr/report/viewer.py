"""The modes that a page's reader can choose and play, as small rasters of bytes."""

import base64
from typing import Any

import numpy as np
from matplotlib import colormaps

from gpu_dr.data.grid import is_even
from gpu_dr.report.portrait import Mode
from gpu_dr.report.scene import SIGNED, Scene, limits

_MOST_NODES, _GAP = 8000, -128


class Viewer:
    """Collects modes for `assets/modes.js`. Any grid is shown by its nearest nodes."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.items = scene, list[dict[str, Any]]()
        self.quantities = [*scene.names[:3]]
        self._nodes = self._raster()

    def add(self, mode: Mode, at: tuple[float, float] | None = None) -> None:
        """`at` places a point for it in the viewer's spectrum."""
        scene, parts = (
            self.scene,
            (mode.values.real, mode.values.imag)[: 1 + np.iscomplexobj(mode.values)],
        )
        planes = mode.size * np.array(
            [
                [scene.in_view(scene.quantity(part, name)).ravel() for part in parts]
                for name in self.quantities
            ]
        )
        planes = np.where(self._nodes.ravel() < 0, np.nan, planes[..., self._nodes.ravel()])
        reach = float(limits(np.linalg.norm(planes, axis=1), signed=True).vmax or 1)
        levels = np.nan_to_num((planes * (127 / reach)).clip(-127, 127).round(), nan=_GAP)
        data = base64.b64encode(levels.astype(np.int8).tobytes()).decode()
        self.items.append({"title": mode.title, "reach": reach, "at": at, "data": data})

    def content(self) -> dict[str, Any]:
        scene, (height, width) = self.scene, self._nodes.shape
        palette = colormaps[SIGNED](np.linspace(0, 1, 255), bytes=True)[:, :3]
        return {
            "width": width,
            "height": height,
            "aspect": scene.aspect,
            "quantities": self.quantities,
            "units": scene.metadata.units or "",
            "palette": palette.tolist(),
            "items": self.items,
        }

    def _raster(self) -> np.ndarray:
        """The node in view behind each pixel, with the top row first; -1 where there is none."""
        scene, grid = self.scene, self.scene.grid
        if grid.is_line:
            return scene.line()[2][None, :: -(-grid.size // 2000)]
        x, y = (grid.coordinates[axis] for axis in "xy")
        if grid.kind != "points" and is_even(x) and is_even(y):
            step = int(np.ceil(np.sqrt(len(x) * len(y) / _MOST_NODES)))
            nodes = np.arange(len(x) * len(y)).reshape(len(y), len(x))[::step, ::step]
            return nodes if scene.is_picture else nodes[::-1]
        width = max(2, int(np.sqrt(_MOST_NODES / np.clip(scene.aspect, 0.05, 20))))
        across = np.linspace(x.min(), x.max(), width)
        down = np.linspace(y.max(), y.min(), max(2, _MOST_NODES // width))
        if grid.kind != "points":
            rows, columns = (
                np.abs(a - b[:, None]).argmin(axis=1) for a, b in ((y, down), (x, across))
            )
            return rows[:, None] * len(x) + columns
        from scipy.spatial import KDTree

        tree = KDTree(np.column_stack([x, y]))
        distances, nodes = tree.query(np.stack(np.meshgrid(across, down), axis=-1))
        spacing = tree.query(tree.data[nodes], [min(5, len(x))])[0][..., 0]
        return np.where(distances > np.maximum(spacing, np.ptp(x) / width), -1, nodes)
