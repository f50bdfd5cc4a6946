"""Small simulated scenes, with Y up and the floor at zero."""

from dataclasses import replace
from functools import cache

import numpy as np
import trimesh

from benchmarks.simulated_scenes import OccludedObject, make_box, place_on_floor, render_frame
from pointfill.data.generated import generate_shape
from pointfill.segmentation import SegmentationOptions, segment_scene

WALLS = [make_box((0, 1, -1.6), (4, 2, 0.1)), make_box((-1.7, 1, 0), (0.1, 2, 4))]
SENSOR = (1.2, 1.8, 2.6)


def make_cylinder(x, bottom, z, radius, height):
    triangles = trimesh.creation.cylinder(radius, height).triangles[..., [1, 2, 0]]
    return triangles + np.array([x, bottom + height / 2, z])


def make_table(width=1.0, height=0.7, leg=0.06, inset=0.05):
    offset = width / 2 - inset
    legs = [
        make_box((x, height / 2, z), (leg, height, leg))
        for x in (-offset, offset)
        for z in (-offset, offset)
    ]
    return np.concatenate([make_box((0, height, 0), (width, 0.04, width)), *legs])


def make_furniture(kind, seed=0):
    shape = generate_shape(kind, np.random.default_rng(seed))
    return shape / np.ptp(shape, axis=(0, 1)).max()


@cache
def render_room_corner():
    """A chair and a crate in front of two walls."""
    objects = [
        place_on_floor(make_furniture("chair"), 0.5),
        make_box((0.9, 0.2, -0.4), (0.4, 0.4, 0.5)),
    ]
    return render_frame(objects, SENSOR, fixtures=WALLS, width=320)


@cache
def render_stacked_cans():
    """One can on another, and a box beside them."""
    objects = [
        make_cylinder(0, 0, 0, 0.25, 0.4),
        make_cylinder(0, 0.4, 0, 0.17, 0.35),
        make_box((0.8, 0.15, 0), (0.4, 0.3, 0.3)),
    ]
    return render_frame(objects, (0.6, 1.7, 2.0), width=320)


@cache
def render_occluded_table():
    return OccludedObject.render(make_table(), np.random.default_rng(1))


def segment_frame(frame, masks=None, labels=None, **options):
    """Call `segment_scene` for one frame."""
    masks = None if masks is None else [masks]
    labels = labels if labels is None or isinstance(labels, str) else [labels]
    return segment_scene([frame], SegmentationOptions(masks=masks, labels=labels, **options))


def transform_cloud(cloud, transform):
    return replace(cloud, points=transform(cloud.points), sensor=transform(cloud.sensor))


def drop_camera(cloud):
    """Return the cloud as a file without a grid or a sensor stores it."""
    return replace(cloud.finite(), sensor=None, grid=None)


def get_masks(frame):
    return frame.attributes["label"].reshape(frame.grid) + 1


def compute_best_ious(layout):
    """Each true object's best intersection over union with the found ones."""
    labels = layout.cloud.finite().attributes["label"]
    return [
        max(
            (labels[rows] == n).sum() / ((labels == n).sum() + (labels[rows] != n).sum())
            for rows in layout.finite_indices
        )
        for n in range(labels.max() + 1)
    ]
