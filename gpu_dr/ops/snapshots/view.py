"""The one interface through which methods see the data."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Axis
from gpu_dr.data.planner import block_bytes, read_whole
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.ops.products import tile_products
from gpu_dr.ops.products.byte_gram import byte_gram
from gpu_dr.ops.products.large_gram import large_gram
from gpu_dr.ops.products.raw_products import in_bytes
from gpu_dr.ops.products.short_sums import Rounding, longest_sum
from gpu_dr.ops.products.tiles import Centring, Output, TileFunction, tiled_pass
from gpu_dr.ops.snapshots.preparation import Known, Prepared

SMALL_GRAM = 768  # up to here each block has its own Gram matrix, and they add up in float64


class Snapshots(Prepared):
    """The matrix whose rows are the prepared snapshots less `space.reference`.

    Inner products carry the weights. Operands and results are rows, on the device. `shared` keeps
    the Gram matrix for the next method.
    """

    _cut_from: "tuple[Snapshots, np.ndarray] | None" = None

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    @property
    def rounding(self) -> Rounding:
        """Of distances from `norms` and the Gram matrix, or from `products` if there is none."""
        terms = self._known.gram_terms
        if not self.has_gram:
            terms = max(terms, longest_sum(self.p, self.dtype))
        return Rounding.of_sums(terms, self.dtype)

    def move_reference_to_zero(self) -> None:
        self.space, self._known = replace(self.space, reference=0 * self.space.reference), Known()

    def subset(self, frames: np.ndarray) -> "Snapshots":
        """Some of these snapshots, in the same space. A shared Gram matrix serves them too."""
        self.check()
        space = replace(self.space, left_out=None, screen=None)  # they are repaired already
        chosen = self.stack[frames]
        from_gram = self.shared and self.has_gram
        if not (from_gram or chosen.cluster) and chosen.nbytes <= self.device.spare / 4:
            chosen = Stack(ArraySource(read_whole(chosen, self.device)))
        subset = Snapshots.in_space(chosen, self.device, space, self.dtype, lambda: self.mean)
        subset._checked = True
        if from_gram:
            whole, places = self._cut_from or (self, np.arange(self.n))
            subset.shared, subset._cut_from = True, (whole, places[frames])
            gram = subset.known_products(np.arange(subset.n), subset)
            subset._known = Known(gram, self._known.gram_terms, self.norms[frames])
        return subset

    def known_products(self, rows: np.ndarray, points: "Snapshots") -> Array | None:
        """Inner products of chosen rows with `points`, if a Gram matrix at hand holds them."""
        put = self.device.put
        if points is self and self.has_gram:
            return self.gram()[put(rows)]
        whole, mine = self._cut_from or (self, np.arange(self.n))
        other_whole, theirs = points._cut_from or (points, np.arange(points.n))
        if whole is not other_whole or not whole.has_gram or whole.dtype != points.dtype:
            return None
        return whole.gram().take(put(mine[rows]), axis=0).take(put(theirs), axis=1)

    def check(self) -> None:
        """Make sure that all repairs have been made, and so that `space` is final."""
        if not self._checked and (self._unscreened or self.stack.dtype.kind == "f"):
            self._moments()

    @property
    def norms(self) -> np.ndarray:
        """Squared norms of the rows, on the host."""
        while self._known.norms is None:
            self._moments()
        return self._known.norms

    @property
    def mean(self) -> np.ndarray:
        """The mean row, on the host."""
        while self._known.mean is None:
            self._moments()
        return self._known.mean

    @property
    def has_gram(self) -> bool:
        return self._known.gram is not None

    @property
    def gram_dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.n <= SMALL_GRAM else self.dtype

    @property
    def cost_of_a_product(self) -> float:
        """Of a term of the Gram matrix, beside one in floats."""
        exact = in_bytes(
            self.stack, Centring(self.space.reference, self.space.weights, self.dtype), self.device
        )
        return self.stack.dtype.itemsize**2 / tuning.BYTES_FOR_A_FLOAT if exact else 1.0

    def gram(self) -> Array:
        """All inner products. Do not write to it; see `take_gram`."""
        if not self.has_gram:
            gram = self._sound_gram(half=False)
            self._known.gram = gram
        return self._known.gram

    def take_gram(self, half: bool = False) -> Array:
        """A Gram matrix that the caller may overwrite; with `half`, perhaps as `LowerBands`."""
        if self.shared:
            return self.gram().copy()
        gram, self._known.gram = self._known.gram, None
        return self._sound_gram(half) if gram is None else gram

    def release_gram(self) -> None:
        if not self.shared:
            self._known.gram = None

    def rows(self, frames: slice | np.ndarray, weighted: bool = False) -> Array:
        """Chosen rows; `weighted` multiplies them by the roots of the weights."""
        self.check()
        return self.centring(weighted)(self.device.put(self.stack.read(frames)), slice(None))

    def products(self, rows: Array, dtype: Any = np.float64) -> Array:
        """Inner products of `rows` (k, p) with every snapshot: (k, n)."""
        rows = self.device.put(rows)
        if self.space.weights is not None:
            rows = rows * self.device.put(self.space.weights)
        while True:
            operand = rows.astype(self.dtype, copy=False)
            if self._unscreened:  # the same pass gives the norms that the screening needs
                result, norms = self._with_norms(operand, self.dtype, dtype)
                if self._accept(norms):
                    return result
                continue
            function = partial(tile_products.products, operand, whole=self.n * self.p)
            result = self._pass("products", function, len(rows), "frames", None, 2, False, dtype)
            if self._checked or bool(self.device.xp.isfinite(result).all()):
                return result
            self._repair()

    def projections(self, directions: Array) -> tuple[np.ndarray, np.ndarray]:
        """Inner products (n, k) with `directions`, and squared norms, all computed in float64."""
        self.check()
        if self.space.weights is not None:
            directions = directions * self.device.put(self.space.weights)
        products, norms = self._with_norms(directions, np.float64, np.float64)
        return to_host(products).T, norms

    def _with_norms(self, weighted: Array, real: Any, dtype: Any) -> tuple[Array, np.ndarray]:
        weights = None if self.space.weights is None else self.device.put(self.space.weights, real)
        products, norms = tiled_pass(
            "products",
            partial(tile_products.projections, weighted, weights),
            [Output(len(weighted), "frames", dtype), Output(1, "frames")],
            self.stack,
            replace(self.centring(False), dtype=np.dtype(real)),
            self.device,
            flops=2 * len(weighted) * self.n * self.p,
        )
        return products, to_host(norms)[0]

    def combine(self, shares: Array, dtype: Any = None) -> Array:
        """Linear combinations of the snapshots: `shares` (k, n) gives (k, p)."""
        self.check()
        centring = replace(self.centring(False), dtype=np.dtype(dtype or self.dtype))
        function = partial(tile_products.combinations, self.device.put(shares, centring.dtype))
        outputs = [Output(len(shares), "points", centring.dtype if self.p > self.n else np.float64)]
        flops = 2 * len(shares) * self.n * self.p
        [result] = tiled_pass(
            "combine", function, outputs, self.stack, centring, self.device, flops=flops
        )
        return result.astype(centring.dtype, copy=False)

    def mix(self, indices: np.ndarray, shares: np.ndarray, dtype: Any = None) -> Array:
        """Combinations of a few snapshots each: `indices` and `shares` (m, k) give (m, p)."""
        self.check()
        centring = replace(self.centring(False), dtype=np.dtype(dtype or self.dtype))
        used, places = np.unique(indices, return_inverse=True)
        put, outputs = self.device.put, [Output(len(indices), "points", centring.dtype)]
        function = partial(tile_products.mixtures, put(places.reshape(indices.shape)), put(shares))
        chosen = self.stack[used]
        return tiled_pass("mix", function, outputs, chosen, centring, self.device, "points")[0]

    def gram_times(self, vectors: Array) -> Array:
        """`vectors` (k, n) times the Gram matrix, which is not formed."""
        self.check()
        function = partial(
            tile_products.gram_times, self.n * self.p, self.device.put(vectors, self.dtype)
        )
        return self._pass("Gram products", function, len(vectors), "frames", "points", 4)

    def covariance(self) -> Array:
        """The (p, p) sum of outer products of the weighted rows."""
        self.check()
        return self._pass("covariance", tile_products.covariance, self.p, "points", "frames", 1)

    def covariance_times(self, vectors: Array) -> Array:
        """`vectors` (k, p) times `covariance()`, which is not formed."""
        self.check()
        function = partial(
            tile_products.covariance_times, self.n * self.p, self.device.put(vectors, self.dtype)
        )
        return self._pass("covariance products", function, len(vectors), "points", "frames", 4)

    def over_histories(
        self,
        name: str,
        function: TileFunction,
        outputs: list[Output],
        width: int,
        weighted: bool = True,
    ) -> list[Array]:
        """Sum or join `function` over tiles that hold all snapshots at `width` points.

        The first such pass also gives the norms and the mean, and so needs none before it.
        """
        while True:
            learns = self._known.mean is None or not self._checked
            weights, centring = self.space.weights, self.centring(weighted and not learns)
            on_tiles, wanted = function, outputs
            if learns:
                on_device = None if weights is None else self.device.put(weights, self.dtype)
                on_tiles = partial(tile_products.with_moments, function, on_device, weighted)
                wanted = [Output(1, "frames"), Output(1, "points"), *outputs]
            results = tiled_pass(
                name, on_tiles, wanted, self.stack, centring, self.device, "points", step=width
            )
            if not learns:
                return results
            if self._accept(to_host(results[0])[0]):
                self._known.mean = to_host(results[1])[0] / self.n
                return results[2:]

    def sketch(self, size: int = 256) -> np.ndarray:
        """Short rows (n, size) on the host that keep the snapshots' distances on average."""
        if size not in self._known.sketches:
            self.check()
            signs = np.random.default_rng(0).integers(0, 2, self.p, np.int8) * 2 - 1
            width = min(size, self.p)
            function = partial(tile_products.folded, self.device.put(signs, self.dtype), width)
            sketch = to_host(self._pass("sketch", function, width, "frames", None))
            self._known.sketches[size] = np.ascontiguousarray(sketch.T)
        return self._known.sketches[size]

    def centring(self, weighted: bool = True) -> Centring:
        weights = self.space.weights if weighted else None
        scale = None if weights is None else self.device.put(np.sqrt(weights), self.dtype)
        return Centring(self.device.put(self.space.reference), scale, self.dtype)

    def _sound_gram(self, half: bool) -> Array:
        while True:
            gram, terms = self._new_gram(half)
            if self._accept(norms := to_host(gram.diagonal()).astype(np.float64)):
                self._known.norms, self._known.gram_terms = norms, terms
                return gram
            del gram

    def _new_gram(self, half: bool) -> tuple[Array, int]:
        """As from `large_gram`."""
        self.make_room(self.n**2 * self.gram_dtype.itemsize)
        stack, centring, device = self.stack, self.centring(), self.device
        if self.n <= SMALL_GRAM and not in_bytes(stack, centring, device):
            if (exact := byte_gram(stack, centring, device)) is not None:
                return exact, 0
            if 8 * self.n**2 <= block_bytes(device):
                gram = self._pass("Gram matrix", tile_products.gram, self.n, "frames", "points", 1)
                return gram, longest_sum(self.p, self.dtype)
        return large_gram(stack, centring, device, self.gram_dtype, half)

    def _pass(
        self,
        name: str,
        function: TileFunction,
        rows: int,
        along: Axis,
        axis: Axis | None,
        flops_a_term: int = 0,
        weighted: bool = True,
        dtype: Any = np.float64,
    ) -> Array:
        outputs, centring = [Output(rows, along, dtype)], self.centring(weighted)
        flops = flops_a_term * rows * self.n * self.p
        [result] = tiled_pass(
            name, function, outputs, self.stack, centring, self.device, axis, flops
        )
        return result

    def _moments(self) -> None:
        while True:
            weights = self.space.weights
            on_device = None if weights is None else self.device.put(weights, self.dtype)
            norms, sums = tiled_pass(
                "norms and mean",
                partial(tile_products.moments, on_device),
                [Output(1, "frames"), Output(1, "points")],
                *(self.stack, self.centring(False), self.device),
            )
            if self._accept(to_host(norms)[0]):
                self._known.mean = to_host(sums)[0] / self.n
                return


def screened(stack: Stack, device: Device) -> Snapshots | None:
    """For jobs that are no fit: the snapshots, screened for spurious values.

    None for data too poor to screen, whose fault the job itself names.
    """
    try:
        data = Snapshots(stack, device, min_valid=0, outliers="auto")
        with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # they concern fits
            data.check()
    except InputError:
        return None
    return data


def if_spurious(stack: Stack, device: Device) -> Snapshots | None:
    """The `screened` snapshots, or None if no value is found spurious."""
    return data if (data := screened(stack, device)) and data.n_outliers else None


def check_not_empty(stack: Stack) -> None:
    if len(stack) == 0 or stack.n_points == 0:
        lacking = "sample(s)" if len(stack) == 0 else "feature(s)"
        raise InputError(
            f"The data has 0 {lacking} (shape={stack.shape}) while a minimum of 1 is required."
        )
