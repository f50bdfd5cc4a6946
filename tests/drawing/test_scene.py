import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pointfill import Cloud
from pointfill.drawing.colors import get_object_colors
from pointfill.drawing.image_grid import draw_image_grid
from pointfill.drawing.preview import build_preview_rows
from pointfill.drawing.scene import draw_scene
from pointfill.geometry.vertical import estimate_upright_axes


def make_tall_box(pitch):
    """A tall box as a camera that looks down on it places it, its points, and its floor."""
    rotation = Rotation.from_euler("zx", [25, 90 + pitch], degrees=True).as_matrix()
    box = trimesh.creation.box((0.08, 0.06, 0.3))
    box.vertices = box.vertices @ rotation.T + [0, 0, 1]
    points = trimesh.sample.sample_surface(box, 3000, seed=0)[0]
    return box, Cloud(points), np.append(rotation[:, 2], 0.15 - rotation[2, 2])


def measure_mask_extent(mask):
    return [np.ptp(along) for along in np.nonzero(mask)]


@pytest.mark.parametrize("pitch", [0, 35, 65])
def test_estimate_upright_axes_handles_camera_pitch(pitch):
    _, scan, floor = make_tall_box(pitch)
    axes = estimate_upright_axes(scan)
    assert axes[1] @ floor[:3] > np.cos(np.radians(2)) and np.linalg.det(axes) > 0


def test_estimate_upright_axes_keeps_z_up_for_scan_above_origin():
    points = trimesh.sample.sample_surface(trimesh.creation.box((0.1, 0.15, 2)), 3000, seed=0)[0]
    assert estimate_upright_axes(Cloud(points + np.array([0, 0, 1])))[1, 2] > 0.99


@pytest.mark.parametrize("has_floor", [True, False])
def test_draw_scene_draws_solid_upright(has_floor):
    box, scan, floor = make_tall_box(50)
    subsample = np.arange(20)  # Too few to be taken for the solid.
    shown = scan.select(subsample) if has_floor else scan
    indices = [np.arange(len(shown))]
    image = draw_scene(None, shown, [scan], indices, floor if has_floor else None, [box], size=120)
    completed = image[22 : 22 + (len(image) - 22) // 2, 120:240].astype(float)
    chromaticity = completed / np.linalg.norm(completed, axis=2, keepdims=True)
    solid = chromaticity @ (get_object_colors(0) / np.linalg.norm(get_object_colors(0))) > 0.995
    height, width = measure_mask_extent(solid)
    assert height > 2.5 * width and solid.sum() > 0.8 * height * width


def test_draw_scene_shows_distant_obstacle_and_overlays():
    box, scan, floor = make_tall_box(50)
    both = Cloud(np.vstack([scan.points, scan.points + np.array([0.6, 0, 0])]))
    arguments = None, both, [scan], [np.arange(len(scan))], floor, [box], 120
    plain = draw_scene(*arguments).astype(int)
    overview = plain[22:, 240:]
    is_gray = (np.ptp(overview, axis=2) < 12) & (overview.max(axis=2) < 235)
    assert is_gray.sum() > 0.5 * (np.ptp(overview, axis=2) > 40).sum() > 0
    envelope = trimesh.Trimesh(1.2 * box.vertices - 0.2 * box.centroid, box.faces)
    overlays = {"labels": [7]}, {"envelopes": [envelope]}, {"gripper_outlines": [box.bounds]}
    for overlay in overlays:
        assert (np.abs(draw_scene(*arguments, **overlay) - plain)[:, 120:240] > 30).any()


def test_build_preview_rows_uses_mesh_instead_of_points():
    box, scan, _ = make_tall_box(50)
    front, _ = build_preview_rows(scan, [scan], [box])
    image = draw_image_grid(None, [front[1:]], view=np.eye(3), size=96).astype(int)
    orange = image[..., 0] > image[..., 2] + 60
    height, width = measure_mask_extent(orange)
    assert height > 2.5 * width and orange.sum() > 0.8 * height * width
    assert np.ptp(np.quantile(image[orange][:, 0], [0.2, 0.8])) > 15  # Its sides differ in shade.
