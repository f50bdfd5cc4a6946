"""Simulated scans with their ground truth, and random similarity transforms."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pointfill.data.generated import generate_shape
from pointfill.data.outer_surface import Shape, extract_outer_shape
from pointfill.data.scanner import simulate_depth_scan

SENSOR = np.array([1.2, 0.9, 1.7])


@dataclass(frozen=True)
class RenderedView:
    points: np.ndarray
    shape: Shape


@cache
def render_view(kind, seed=0, pixel=0.011):
    """One depth view, from `SENSOR`, of a procedural shape of unit size with Y up."""
    rng = np.random.default_rng(seed)
    shape = extract_outer_shape(generate_shape(kind, rng), rng)
    return RenderedView(
        simulate_depth_scan(shape.triangles, SENSOR, np.eye(3)[1], pixel, 0.001, rng), shape
    )


@dataclass(frozen=True)
class SimilarityTransform:
    rotation: np.ndarray
    scale: float
    translation: np.ndarray

    def __call__(self, points):
        return points @ self.rotation * self.scale + self.translation

    def apply_inverse(self, points):
        return (points - self.translation) @ self.rotation.T / self.scale


@st.composite
def similarity_transforms(draw):
    """Any rotation, in meters, millimeters or kilometers, near the origin or in map coordinates."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    scale, origin = draw(
        st.sampled_from(
            [(1000.0, (200, -900, 1500)), (2.5, (512_345, 5_412_345, 310)), (1e-3, (0, 0, 0))]
        )
    )
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return SimilarityTransform(rotation, scale, origin + scale * rng.normal(size=3))
