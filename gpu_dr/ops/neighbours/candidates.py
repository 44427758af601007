"""Cheap guesses at each snapshot's neighbours, from which the exact ones are picked."""

from dataclasses import dataclass, field

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.stages import stage
from gpu_dr.ops.distances.snapshots import product_blocks
from gpu_dr.ops.neighbours.nearest import TREE_DIMENSIONS, PointIndex, nearest_by_products
from gpu_dr.ops.products.short_sums import Rounding, inner_products, longest_sum
from gpu_dr.ops.snapshots.view import Snapshots

_DIRECTIONS = (3, 5, 8, 16, 32, 64, 128)
_PROBES = 32
_CANDIDATES_ON_GPU = 31


class FullProducts:
    """Distances from whole inner products: right but for rounding."""

    name, estimates_distances = "inner products", True

    def __init__(self, points: Snapshots, k: int) -> None:
        self.points, self.surplus = points, 2 + k // 3
        if points.device.is_gpu:  # there, candidates are cheaper than another round
            self.surplus = max(self.surplus, _CANDIDATES_ON_GPU - k)

    def rounding(self, queries: Snapshots) -> Rounding:
        points = self.points
        terms = 0 if queries is points else longest_sum(points.p, points.dtype)
        return max(queries.rounding, points.rounding, Rounding.of_sums(terms, points.dtype))

    def nearest(self, queries: Snapshots, rows: np.ndarray, m: int) -> tuple[Array, Array]:
        norms = self.points.device.put(self.points.norms)
        found = [
            nearest_by_products(products, queries.norms[rows[span]], norms, m)
            for span, products in product_blocks(queries, rows, self.points)
        ]
        squared, indices = map(self.points.device.xp.concatenate, zip(*found, strict=True))
        return squared, indices


class Projections:
    """Lower bounds from a few leading directions and the norm of what they leave out."""

    name, estimates_distances = "projections", False

    def __init__(self, points: Snapshots, directions: Array, surplus: int) -> None:
        self.directions, self.surplus = directions, surplus
        # In float64, as the errors of all coordinates add up in the squared remainder.
        self._doubt = 4 * len(directions) ** 0.5 * Rounding.of_sums(points.p, np.float64).worst
        self._features = self._features_of(points)
        self._index = PointIndex(self._features, points.device)

    def rounding(self, queries: Snapshots) -> Rounding:
        in_index = Rounding.of_sums(self._features.shape[1], self._features.dtype)
        return in_index._replace(worst=in_index.worst + 6 * self._doubt)

    def _features_of(self, data: Snapshots) -> np.ndarray:
        coordinates, norms = data.projections(self.directions)
        data.learn(norms=norms)
        captured = np.einsum("ij,ij->i", coordinates, coordinates)
        # Rounded up, as a remainder that is too small would break the bound.
        remainder = np.maximum(norms - captured, 0) + self._doubt * norms
        return np.column_stack([coordinates, np.sqrt(remainder)]).astype(data.dtype)

    def nearest(self, queries: Snapshots, rows: np.ndarray, m: int) -> tuple[Array, Array]:
        if (notes := queries.kept(SearchNotes)).search is self:
            return self._index.nearest_where_found(self._features[rows], m)
        if notes.features is None:
            notes.features = self._features_of(queries)
        return self._index.nearest_where_found(notes.features[rows], m)


class Coordinates:
    """Snapshots of so few values that a tree holds them whole. Its distances are exact."""

    name, estimates_distances = "a tree", False
    surplus = 1

    def __init__(self, points: Snapshots) -> None:
        self._index = PointIndex(_weighted_rows(points, slice(None)), points.device)

    @staticmethod
    def suit(points: Snapshots) -> bool:
        return points.p <= TREE_DIMENSIONS and not points.device.is_gpu

    def nearest(
        self, queries: Snapshots, rows: np.ndarray, m: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._index.nearest(_weighted_rows(queries, rows), m)


type Search = FullProducts | Projections | Coordinates


@dataclass
class SearchNotes:
    """What searches have found out about some snapshots."""

    search: Search | None = None
    features: np.ndarray | None = None  # as queries, in the projection of other snapshots
    tried_projections: bool = False
    neighbours: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


def _weighted_rows(data: Snapshots, rows: slice | np.ndarray) -> np.ndarray:
    data.check()
    values = to_host(data.stack.read(rows)).astype(np.float64)
    weights = data.space.weights
    return values if weights is None else (values - data.space.reference) * np.sqrt(weights)


def plan_search(points: Snapshots, k: int) -> Search:
    """Try the bounds on a few snapshots, and take the way that promises the least work."""
    n, p, device = points.n, points.p, points.device
    if Coordinates.suit(points):
        return Coordinates(points)
    gram_fits = points.gram_dtype.itemsize * n * n <= device.spare / 2
    few = n <= tuning.ALWAYS_GRAM or (not points.stack.source.in_memory and n <= p)
    few = few or _is_quick(points, n / 2)
    if not points.has_gram and not (gram_fits and few and p > TREE_DIMENSIONS):
        with stage("project"):
            cost = n * p * (points.cost_of_a_product / 2 if gram_fits else 1)
            best = _best_projections(points, k, cost)
        if best is not None:
            return best
    if gram_fits:
        points.gram()
    return FullProducts(points, k)


def plan_queries(points: Snapshots, k: int, queries: Snapshots) -> Search:
    """Many queries repay a projection that the snapshots themselves did without."""
    if Coordinates.suit(points):
        return Coordinates(points)
    worthwhile = queries.n >= tuning.QUERIES_TO_PROJECT and points.n > max(
        k, tuning.QUERIES_TO_PROJECT
    )
    worthwhile = worthwhile and not _is_quick(points, queries.n)
    if worthwhile and not points.shared and not points.kept(SearchNotes).tried_projections:
        points.kept(SearchNotes).tried_projections = True
        with stage("project"):
            return _best_projections(points, k, points.n * points.p) or FullProducts(points, k)
    return FullProducts(points, k)


def _is_quick(points: Snapshots, n_rows: float) -> bool:
    """Whether a GPU has these rows of products before its host could have planned a better way."""
    cost = n_rows * points.n * (points.p * points.cost_of_a_product + tuning.TO_SELECT)
    return points.device.is_gpu and cost < tuning.PLANNING_ON_GPU


def _best_projections(points: Snapshots, k: int, full_cost: float) -> Projections | None:
    n, p, device = points.n, points.p, points.device
    random = np.random.default_rng(0)
    affordable = device.spare // (8 * 8 * max(n, p))
    directions = _leading_directions(points, min(_DIRECTIONS[-1], p, n, affordable), random)
    probes = np.sort(random.choice(n, max(1, min(n, _PROBES, affordable)), replace=False))
    operand = device.xp.concatenate([directions.astype(points.dtype), points.rows(probes)])
    products = to_host(points.products(operand, points.dtype))
    coordinates, norms = products[: len(directions)], points.norms
    sums = norms[probes, None] + norms
    reach = np.partition(sums - 2 * products[len(directions) :], k, axis=1)[:, k, None]
    best_cost, best = full_cost + n * tuning.TO_SELECT, None
    captured, done = np.zeros(n), 0
    for d in sorted({min(d, len(directions)) for d in _DIRECTIONS} - {0}):
        added, done = coordinates[done:d].astype(np.float64), d
        sums -= 2 * added[:, probes].T @ added
        captured += np.einsum("ij,ij->j", added, added)
        remainder = np.sqrt(np.maximum(norms - captured, 0))
        counts = (sums - 2 * np.outer(remainder[probes], remainder) <= reach).sum(axis=1)
        mean_count = max(counts.mean(), k)
        in_tree = d < TREE_DIMENSIONS and not device.is_gpu
        search = (
            tuning.TREE_VISIT * mean_count * 1.5 ** (d - 3)
            if in_tree
            else n * (d + tuning.TO_SELECT)
        )
        term = tuning.EXACT_TERM * (3 if device.is_gpu else 1)
        cost = search + mean_count * (p * term + tuning.CANDIDATE)
        if cost < best_cost or (d == p <= TREE_DIMENSIONS and best is None):
            best_cost, best = cost, (d, max(2, int(1.3 * np.quantile(counts, 0.9)) - k))
    if best is None:
        return None
    return Projections(points, directions[: best[0]], best[1])


def _leading_directions(points: Snapshots, count: int, random: np.random.Generator) -> Array:
    """Orthonormal rows near the leading modes of a sample. Any would give a valid bound."""
    device, weights = points.device, points.space.weights
    size = min(points.n, 8 * count, max(count, device.spare // (8 * 8 * points.p)))
    sample = points.rows(np.sort(random.choice(points.n, max(size, 1), replace=False)))
    weighted = sample if weights is None else sample * device.put(weights, sample.dtype)
    gram = to_host(inner_products(weighted, sample)).astype(np.float64)
    lengths = np.sqrt(np.diag(gram)) + 1e-300  # unit rows, so that no outlier takes over
    gram = gram / lengths / lengths[:, None]
    basis = np.linalg.qr(gram @ random.standard_normal((len(gram), count)))[0]
    values, rotation = np.linalg.eigh(basis.T @ gram @ basis)
    kept = values > 100 * points.eps * values.max(initial=0)
    shares = (basis @ rotation[:, kept] / np.sqrt(values[kept])).T[::-1] * (lengths > 1e-300)
    directions = (device.put(shares / lengths, sample.dtype) @ sample).astype(np.float64)
    weighted = directions if weights is None else directions * device.put(weights)
    factor = np.linalg.cholesky(to_host(weighted @ directions.T))
    return device.put(np.linalg.inv(factor)) @ directions
