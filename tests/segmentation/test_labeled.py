from dataclasses import replace

import numpy as np
import pytest
from scene_fixtures import (
    SENSOR,
    WALLS,
    compute_best_ious,
    get_masks,
    make_cylinder,
    render_room_corner,
    render_stacked_cans,
    segment_frame,
)
from scipy.ndimage import binary_dilation

from benchmarks.simulated_scenes import FLOOR, make_box, make_shelf, render_frame
from pointfill import PointfillError, ops

CAMERA = {"sensor": (0, 0.45, 0.7), "target": (0, 0.03, 0), "floor": 2, "width": 320}
CAN, CARTON = make_cylinder(-0.12, 0, 0, 0.04, 0.12), make_box((0.1, 0.05, 0), (0.08, 0.1, 0.06))


def get_labels(layout):
    return [segment.label for segment in layout.segments]


def test_input_points_exclude_mask_bleed_and_keep_thin_handle():
    handle = make_box((0.09, 0.08, 0), (0.1, 0.005, 0.005))
    pan = np.concatenate([make_cylinder(0, 0, 0, 0.05, 0.1), handle])
    frame = render_frame([pan], (0, 0.25, 0.7), (0, 0.05, 0), noise=0.0004)
    expected = frame.select(frame.attributes["label"] == 0).points
    (segment,) = segment_frame(frame, binary_dilation(get_masks(frame), iterations=2)).segments
    assert len(segment.indices) > 1.1 * len(expected)
    assert ops.nearest(segment.input_points, expected)[0].max() < 0.005**2
    assert ops.nearest(expected[expected[:, 1] > 0.005], segment.input_points)[0].max() < 0.003**2


def test_input_points_exclude_background_seen_through_hole():
    posts = [make_box((x, 0.1, 0), (0.04, 0.2, 0.04)) for x in (-0.05, 0.05)]
    frame = render_frame([np.concatenate(posts)], (0, 0.15, 0.8), (0, 0.1, 0), WALLS[:1])
    rows, columns = np.nonzero(get_masks(frame))
    mask = np.zeros(frame.grid, bool)
    mask[rows.min() : rows.min() + 30, columns.min() : columns.max()] = True
    (segment,) = segment_frame(frame, mask).segments
    assert np.abs(segment.input_points[:, 2]).max() < 0.03


def test_segment_scene_numbers_mask_stack_and_names_mask_without_depth(caplog):
    frame = render_stacked_cans()
    no_depth = np.isnan(frame.points[:, 0]).reshape(frame.grid)
    layout = segment_frame(frame, [get_masks(frame) == 3, no_depth, get_masks(frame) == 1])
    assert get_labels(layout) == [1, 3] and "label 2" in caplog.text
    assert [label for label, _ in layout.skipped] == [2]
    assert np.array_equal(layout.segments[0].indices, np.flatnonzero(get_masks(frame) == 3))


@pytest.mark.parametrize(
    "perturb",
    [
        lambda mask: mask,
        lambda mask: binary_dilation(mask, iterations=2),
        lambda mask: np.roll(mask, (2, 2), axis=(0, 1)),
    ],
    ids=["equal", "dilated", "shifted"],
)
def test_segment_scene_merges_nearly_equal_masks_and_names_lost_label(perturb):
    frame = render_frame([CAN, CARTON], **CAMERA)
    can, carton = get_masks(frame) == 1, get_masks(frame) == 2
    layout = segment_frame(frame, [can, carton, perturb(can)])
    assert len(layout.segments) == 2 and min(compute_best_ious(layout)) > 0.8
    assert sorted(get_labels(layout) + [label for label, _ in layout.skipped]) == [1, 2, 3]


def test_segment_scene_keeps_lid_with_its_own_mask():
    frame = render_frame([CAN, make_cylinder(-0.12, 0.12, 0, 0.015, 0.02)], **CAMERA)
    assert get_labels(segment_frame(frame, get_masks(frame))) == [1, 2]


@pytest.mark.parametrize("walls", [[], [make_box((0, 0.5, -0.09), (2, 1, 0.02))]])
@pytest.mark.parametrize("noise_scale", [0, 0.8])
def test_segment_scene_names_glass_as_unmeasured(walls, noise_scale):
    masks = get_masks(render_frame([CARTON, CAN], **CAMERA))
    frame = render_frame([CARTON], fixtures=walls, noise_scale=noise_scale, **CAMERA)
    layout = segment_frame(frame, masks)
    ((label, reason),) = layout.skipped
    assert get_labels(layout) == [1] and label == 2 and "unmeasured" in reason
    with pytest.raises(PointfillError, match="label 1: it is unmeasured"):
        segment_frame(frame, masks == 2)


def test_segment_scene_takes_no_flat_object_or_aligned_box_for_glass():
    phone = make_box((0, 0.004, 0.25), (0.14, 0.008, 0.07))
    row = [make_box((x, 0.04, 0), (0.08, 0.08, 0.08)) for x in (0, -0.1, 0.1)]
    frame = render_frame([phone, row[0]], (0, 0.8, 0.15), (0, 0, 0.1), row[1:], 2, noise=0.001)
    assert get_labels(segment_frame(frame, get_masks(frame))) == [1, 2]


@pytest.mark.parametrize("carries", [False, True])
def test_segment_scene_keeps_wide_object_with_masks_and_with_labels(carries):
    board = make_box((0, 0.01, -0.05), (0.5, 0.02, 0.2))
    can = make_cylinder(0, 0.02 * carries, -0.05 if carries else 0.12, 0.025, 0.06)
    frame = render_frame([board, can], **CAMERA)
    for layout in segment_frame(frame, get_masks(frame)), segment_frame(frame, labels="label"):
        assert len(layout.segments) == 2 and np.allclose(layout.floor, FLOOR, atol=0.003)
        assert -layout.segments[1].support[3] == pytest.approx(0.02 * carries, abs=0.005)


def test_segment_scene_names_labeled_floor_and_walls():
    frame = render_room_corner()
    labels = frame.attributes["label"] + 7
    labels[(labels == 6) & (frame.points[:, 1] > 0.02)] = 5
    layout = segment_frame(frame, labels=labels.reshape(frame.grid))
    assert get_labels(layout) == [7, 8] and compute_best_ious(layout) == [1, 1]
    assert [label for label, _ in layout.skipped] == [5, 6]


@pytest.mark.parametrize("signs", [[1, 1, 1], [1, 1, -1]], ids=["original", "mirrored"])
def test_segment_scene_finds_masked_table_among_infinite_depths(signs):
    frame = render_stacked_cans()
    points = np.nan_to_num(frame.points, nan=np.inf)
    frame = replace(frame, points=points * signs, sensor=frame.sensor * signs)
    layout = segment_frame(frame, get_masks(frame) + 1)
    assert np.allclose(layout.floor, FLOOR, atol=0.01) and get_labels(layout) == [2, 3, 4]


def test_segment_scene_gives_suspended_object_no_support():
    frame = render_frame([make_cylinder(0, 0.5, 0, 0.2, 0.4)], SENSOR, width=240)
    layout = segment_frame(frame, get_masks(frame))
    assert layout.floor is None and layout.segments[0].support is None


def test_segment_scene_supports_stacked_object_on_its_carrier():
    frame = render_stacked_cans()
    segments = segment_frame(frame, get_masks(frame)).segments
    assert [segment.supported_by for segment in segments] == [None, 1, None]
    assert [-segment.support[3] for segment in segments] == pytest.approx([0, 0.4, 0], abs=0.01)


def test_segment_scene_supports_objects_on_two_levels():
    board = make_box((0, 0.6, -0.3), (1.2, 0.02, 0.4))
    positions = (-0.2, 0, 0.1), (0.2, 0, 0.1), (0, 0.61, -0.3)
    cans = [make_cylinder(*position, 0.05, 0.12) for position in positions]
    frame = render_frame(cans, (0, 1.1, 1.3), fixtures=[board])
    for masks in None, get_masks(frame):
        heights = sorted(-segment.support[3] for segment in segment_frame(frame, masks).segments)
        assert heights == pytest.approx([0, 0, 0.61], abs=0.01)


def test_segment_scene_supports_object_on_board_that_returns_no_depth():
    cans = [make_cylinder(0.15, 0, 0, 0.04, 0.12), make_cylinder(-0.1, 0.35, 0, 0.04, 0.12)]
    frame = render_frame(cans, (0, 0.5, 1.1), (0, 0.25, 0), [make_shelf(0.7, 0.6, 0.3, [0.35])])
    frame.points[(frame.attributes["label"] < 0) & (abs(frame.points[:, 1] - 0.35) < 0.003)] = (
        np.nan
    )
    heights = [-segment.support[3] for segment in segment_frame(frame, get_masks(frame)).segments]
    assert heights == pytest.approx([0, 0.35], abs=0.005)


def test_view_size_does_not_grow_with_image_size():
    counts, can = [], make_cylinder(0, 0, 0, 0.1, 0.2)
    for width in 600, 1500:
        frame = render_frame([can], (0, 0.5, 0.8), (0, 0.1, 0), width=width)
        counts.append(len(segment_frame(frame, get_masks(frame)).segments[0].views[0].points))
    assert counts[1] < 1.6 * counts[0]
