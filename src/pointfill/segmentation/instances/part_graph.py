"""Statistics of convex parts and of their pairs, and the merge model's features.

Every statistic is a sum, a minimum or a maximum, so merged parts need no pass over their points.
Coordinates are level: z is the height above the floor. No feature depends on the unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointfill import ops
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_norms, normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.planes.detection import PlanarPatch
from pointfill.segmentation.sampling import SceneSample

_ANGLES = np.linspace(0, np.pi, 8, endpoint=False)
_AXES = np.vstack([np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis=1), [0, 0, 1]])
"""Eight horizontal directions, then the vertical. A part's extents along them form its k-DOP."""
_PROBE_COUNT, _CHORD_COUNT = 48, 12
"""Points per part from which distances to other parts are measured, and chords are drawn."""


@dataclass(frozen=True)
class PartGraph:
    """The statistics of P parts.

    Attributes:
        counts: (P,) numbers of points.
        moments: (P, 8, 8) area-weighted sums of v v^T, where v is (1, position, normal, the
            normal's moment about the z axis).
        lows, highs: (P, 9) extents along `_AXES`.
        bases: (P,) the height of the support under each part.
        distances: (P, P) minimum distances; infinite for distant pairs.
        contacts: (P, P, 3) over the shared edges, the sums of 1, concavity and normal cosine.
        chords: (P, P, 4) over chords between two parts, the weighted sums of 1, convexity, and
            whether the midpoint is in free space or behind a surface.
    """

    counts: np.ndarray
    moments: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    bases: np.ndarray
    distances: np.ndarray
    contacts: np.ndarray
    chords: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.asarray((self.highs - self.lows).max(axis=1))

    def merge_parts(self, labels: np.ndarray) -> "PartGraph":
        """Return the graph in which part i is merged into part `labels[i]`, counted from 0."""
        order = np.argsort(labels, kind="stable")
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1))

        def reduce_rows(operator: np.ufunc, values: np.ndarray) -> np.ndarray:
            return np.asarray(operator.reduceat(values[order], starts))

        def reduce_pairs(operator: np.ufunc, values: np.ndarray) -> np.ndarray:
            return reduce_rows(operator, reduce_rows(operator, values).swapaxes(0, 1))

        return PartGraph(
            reduce_rows(np.add, self.counts),
            reduce_rows(np.add, self.moments),
            reduce_rows(np.minimum, self.lows),
            reduce_rows(np.maximum, self.highs),
            reduce_rows(np.minimum, self.bases),
            reduce_pairs(np.minimum, self.distances),
            reduce_pairs(np.add, self.contacts),
            reduce_pairs(np.add, self.chords),
        )

    def list_candidate_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the larger and of the smaller part of each nearby pair."""
        ranks = np.argsort(np.argsort(self.counts, kind="stable"))
        is_near = self.distances < CONFIG.max_merge_distance * np.maximum.outer(
            self.sizes, self.sizes
        )
        large, small = np.nonzero(is_near & (ranks[:, None] > ranks))
        return large, small

    def compute_pair_features(self, large: np.ndarray, small: np.ndarray) -> np.ndarray:
        """Return (M, F) features: the shapes of the parts and their union, and their relation."""
        shapes = _describe_shapes(self.counts, self.moments, self.lows, self.highs, self.bases)
        union_shapes = _describe_shapes(
            self.counts[large] + self.counts[small],
            self.moments[large] + self.moments[small],
            np.minimum(self.lows[large], self.lows[small]),
            np.maximum(self.highs[large], self.highs[small]),
            np.minimum(self.bases[large], self.bases[small]),
        )
        relations = self._describe_relations(large, small)
        features = np.hstack([shapes[large], shapes[small], union_shapes, relations])
        return np.asarray(np.arcsinh(features), np.float32)  # This bounds the effect of outliers.

    def _describe_relations(self, large: np.ndarray, small: np.ndarray) -> np.ndarray:
        areas = self.moments[:, 0, 0]
        centroids, normals = (self.moments[:, 0, k : k + 3] / areas[:, None] for k in (1, 4))
        size, small_size, distance = (
            self.sizes[large],
            self.sizes[small],
            self.distances[large, small],
        )
        offsets = (centroids[small] - centroids[large]) / size[:, None]
        low_offsets = (self.lows[small] - self.lows[large]) / size[:, None]
        high_offsets = (self.highs[small] - self.highs[large]) / size[:, None]
        overlaps = np.minimum(self.highs[small], self.highs[large])
        overlaps = (overlaps - np.maximum(self.lows[small], self.lows[large])) / small_size[:, None]
        protrusions = np.maximum(high_offsets, -low_offsets)[:, :-1]
        contacts, chords = self.contacts[large, small], self.chords[large, small]
        return np.column_stack(
            [
                np.log(areas[small] / areas[large]),
                np.log(small_size / size),
                distance / np.sqrt(areas[large] / self.counts[large]),
                10 * distance / size,
                3 * distance / small_size,
                contacts[:, 0] / np.sqrt(self.counts[small]),
                contacts[:, 1:] / (contacts[:, :1] + 1),
                chords[:, 1:] / chords[:, :1],
                (normals[large] * normals[small]).sum(axis=1),
                (offsets * normals[large]).sum(axis=1),
                (offsets * normals[small]).sum(axis=1),
                np.hypot(offsets[:, 0], offsets[:, 1]),
                5 * low_offsets[:, -1],
                5 * high_offsets[:, -1],
                10 * np.abs(high_offsets[:, -1]),
                3 * overlaps[:, -1],
                3 * overlaps[:, :-1].min(axis=1),
                5 * protrusions.max(axis=1),
                5 * protrusions.min(axis=1),
            ]
        )


def _describe_shapes(
    counts: np.ndarray, moments: np.ndarray, lows: np.ndarray, highs: np.ndarray, bases: np.ndarray
) -> np.ndarray:
    areas, extents = moments[:, 0, 0], highs - lows
    moments, sizes = moments / areas[:, None, None], extents.max(axis=1)
    means = moments[:, 0]
    covariances = moments - means[:, :, None] * means[:, None]
    deviations = np.sqrt(np.abs(np.linalg.eigvalsh(covariances[:, 1:4, 1:4])))
    # The normals of a surface of revolution about a vertical axis have no moment about that axis.
    coupling, horizontal = moments[:, 4:6, 7:], moments[:, 4:6, 4:6] + 1e-6 * np.eye(2)
    explained = coupling.mT @ np.linalg.solve(horizontal, coupling)
    revolution_errors = np.sqrt(np.abs(moments[:, 7, 7] - explained[:, 0, 0]))
    convexities = np.trace(covariances[:, 1:4, 4:7], axis1=1, axis2=2)
    tops = np.maximum(highs[:, -1] - bases, 0.01 * sizes)
    lengths = [
        extents[:, :-1].min(axis=1),
        extents[:, :-1].max(axis=1),
        extents[:, -1],
        *deviations.T,
        np.sqrt(areas),
        tops,
        revolution_errors,
    ]
    return np.column_stack(
        [
            np.log(counts / 300),
            np.log(np.stack(lengths, axis=1) / sizes[:, None] + 0.01),
            5 * convexities / sizes,
            np.clip((lows[:, -1] - bases) / tops, 0, 1),
            compute_norms(means[:, 4:7]),
            means[:, 6],
            moments[:, 6, 6],
            np.sqrt(np.abs(np.linalg.eigvalsh(moments[:, 4:7, 4:7])[:, :2])),
        ]
    )


def build_part_graph(
    sample: SceneSample,
    normals: np.ndarray,
    concavities: np.ndarray,
    parts: Sequence[np.ndarray],
    supports: Sequence[PlanarPatch],
    images: Sequence[RangeImage],
) -> PartGraph:
    """Measure `parts`, which are index arrays into `sample`. The first support is the floor."""
    floor = supports[0]
    axes = floor.axes[[1, 2, 0]]
    points, level_normals = (sample.points - floor.center) @ axes.T, normals @ axes.T
    torques = points[:, 0] * level_normals[:, 1] - points[:, 1] * level_normals[:, 0]
    vectors = np.column_stack([np.ones(len(points)), points, level_normals, torques])
    areas = np.array([np.median(sample.spacings[rows]) ** 2 for rows in parts]) + 1e-12
    extents = [_AXES @ points[rows].T for rows in parts]
    probe_rows = np.stack([np.resize(rows, _PROBE_COUNT) for rows in parts])
    centers = sample.points[probe_rows].mean(axis=1)
    bases = np.zeros(len(parts))
    for support in supports[1:]:
        is_above = (support.compute_heights(centers) > 0) & (
            support.compute_outline_distances(centers) < 0
        )
        bases[is_above] = np.maximum(bases[is_above], floor.compute_heights(support.center))
    counts = np.array(list(map(len, parts)))
    contacts = _sum_contacts(sample, normals, concavities, parts)
    distances = _measure_distances(sample.points, parts, sample.points[probe_rows])
    chord_rows = probe_rows[:, :_CHORD_COUNT]
    chords = _sum_chords(sample.points[chord_rows], normals[chord_rows], np.sqrt(areas), images)
    return PartGraph(
        counts,
        areas[:, None, None] * np.stack([vectors[rows].T @ vectors[rows] for rows in parts]),
        np.stack([each.min(axis=1) for each in extents]),
        np.stack([each.max(axis=1) for each in extents]),
        bases,
        np.where(contacts[..., 0] > 0, 0, distances),
        contacts,
        chords * np.outer(counts, counts)[..., None],
    )


def _sum_contacts(
    sample: SceneSample, normals: np.ndarray, concavities: np.ndarray, parts: Sequence[np.ndarray]
) -> np.ndarray:
    neighbors, is_linked = sample.graph
    count, labels = len(parts), np.full(len(sample), -1)
    labels[np.concatenate(parts)] = np.repeat(np.arange(count), list(map(len, parts)))
    ends = labels[neighbors]
    rows, columns = np.nonzero(
        is_linked & (ends != labels[:, None]) & (np.minimum(ends, labels[:, None]) >= 0)
    )
    cosines = np.einsum("ij,ij->i", normals[rows], normals[neighbors[rows, columns]])
    pairs = labels[rows] * count + ends[rows, columns]
    sums = [np.bincount(pairs, w, count**2) for w in (None, concavities[rows, columns], cosines)]
    contacts = np.stack(sums, axis=1).reshape(count, count, 3)
    return np.asarray(contacts + contacts.swapaxes(0, 1))


def _measure_distances(
    points: np.ndarray, parts: Sequence[np.ndarray], probes: np.ndarray
) -> np.ndarray:
    centers = probes.mean(axis=1)
    radii = compute_norms(probes - centers[:, None]).max(axis=1)
    distances = np.full((len(parts), len(parts)), np.inf)
    for index, rows in enumerate(parts):
        # The parts come largest first, so each is searched only by the smaller ones.
        gaps = (
            compute_norms(centers[index + 1 :] - centers[index]) - radii[index + 1 :] - radii[index]
        )
        others = index + 1 + np.flatnonzero(gaps < 2 * np.maximum(radii[index + 1 :], radii[index]))
        if len(others):
            squared = ops.nearest(probes[others].reshape(-1, 3), points[rows[:2000]])[0]
            distances[index, others] = np.sqrt(squared.reshape(len(others), -1).min(axis=1))
    return np.asarray(np.minimum(distances, distances.T))


def _sum_chords(
    points: np.ndarray, normals: np.ndarray, spacings: np.ndarray, images: Sequence[RangeImage]
) -> np.ndarray:
    """Chords within a convex object run behind its surface; others often cross free space."""
    first, second = np.triu_indices(len(points), 1)
    directions = normalize_vectors(points[second] - points[first])
    convexities = np.einsum("ijk,ijk->ij", normals[second] - normals[first], directions)
    midpoints = ((points[first] + points[second]) / 2).reshape(-1, 3)
    tolerances = 1.5 * spacings[first].repeat(_CHORD_COUNT)
    is_free, is_behind = np.zeros((2, len(midpoints)), bool)
    for image in images:
        depths = image.compute_depth_behind(midpoints)
        is_free |= np.isfinite(depths) & (depths < -tolerances)
        is_behind |= depths > -tolerances
    values = np.stack(
        [np.ones_like(is_free), convexities.ravel(), is_free, is_behind & ~is_free], 1
    )
    chords = np.zeros((len(points), len(points), 4))
    chords[first, second] = chords[second, first] = values.reshape(-1, _CHORD_COUNT, 4).mean(axis=1)
    return chords
