import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample

from pointfill.models.pocketfield import grids
from pointfill.models.pocketfield.field import sample_planes, sample_volume

SIDE = 8


@pytest.fixture
def points():
    return torch.rand(2, 150, 3, generator=torch.Generator().manual_seed(0)) * 1.96 - 0.98


def test_rasterize_planes_matches_loop_over_pixels(points):
    edge_scores = points[..., 0].abs()
    planes = grids.rasterize_planes(points, edge_scores, SIDE)[1].numpy()
    cloud = points[1].numpy()
    positions = (cloud + 1) * SIDE / 2
    for axis, row, column in np.ndindex(3, SIDE, SIDE):
        across = positions[:, [(axis + 1) % 3, (axis + 2) % 3]]
        in_pixel = (across.astype(int) == (row, column)).all(axis=1)
        expected = np.zeros(grids.PLANE_CHANNELS)
        if in_pixel.any():
            depths = cloud[in_pixel, axis]
            nodes = np.linspace(-1, 1, grids.DEPTH_BINS)
            bin_weights = 1 - np.abs(depths[:, None] - nodes) / (nodes[1] - nodes[0])
            expected = [
                *(
                    1,
                    depths.min(),
                    depths.max(),
                    np.ptp(depths) ** 0.5,
                    0.3 * np.log(in_pixel.sum()),
                ),
                *3 * (across[in_pixel] % 1 - 0.5).mean(axis=0),
                edge_scores[1, in_pixel].max(),
                *bin_weights.clip(0).max(axis=0),
            ]
        np.testing.assert_allclose(planes[axis, row, column], expected, atol=1e-3)


def test_voxelize_points_matches_histogram(points):
    points = 1.3 * points
    counts = np.histogramdd(points[0].numpy(), SIDE, [(-1, 1)] * 3)[0]
    voxels = grids.voxelize_points(points, SIDE)
    assert np.array_equal(voxels[0, ..., 0], counts > 0)
    projections = grids.project_volume(voxels[..., :1], 1)[..., 0] > 0
    assert torch.equal(projections, grids.rasterize_outlines(points, SIDE)[..., 0] > 0)


def test_project_volume_inverts_broadcast_planes():
    planes = torch.randn(1, 3, SIDE, SIDE, 2, generator=torch.Generator().manual_seed(0))
    planes = planes - planes.mean(2, keepdim=True)
    planes = planes - planes.mean(3, keepdim=True)
    torch.testing.assert_close(grids.project_volume(grids.broadcast_planes(planes), 1), planes)


def test_shuffle_inverts_unshuffle():
    planes, volume = torch.randn(2, 3, SIDE, SIDE, 2), torch.randn(2, SIDE, SIDE, SIDE, 2)
    assert torch.equal(grids.shuffle_pixels(grids.unshuffle_pixels(planes)), planes)
    assert torch.equal(grids.shuffle_voxels(grids.unshuffle_voxels(volume)), volume)
    assert torch.equal(grids.unshuffle_voxels(volume)[0, 1, 0, 0], volume[0, 2:4, :2, :2].flatten())


def test_sample_planes_and_volume_match_grid_sample(points):
    planes, volume = torch.rand(2, 3, SIDE, SIDE, 4), torch.rand(2, SIDE, SIDE, SIDE, 4)
    options = {"padding_mode": "border", "align_corners": False}
    in_volume = grid_sample(volume.movedim(-1, 1), points.flip(-1)[:, None, None], **options)
    close = {"atol": 3e-3, "rtol": 0}
    torch.testing.assert_close(sample_volume(volume, points), in_volume[:, :, 0, 0].mT, **close)
    in_planes = [
        grid_sample(planes[:, k].movedim(-1, 1), points[:, None, :, [k - 1, k - 2]], **options)
        for k in range(3)
    ]
    expected = torch.cat(in_planes, dim=1)[:, :, 0].mT
    torch.testing.assert_close(sample_planes(planes, points), expected, **close)
