"""Neighbors and sampling beside the libraries that give the same exact answers."""

from collections.abc import Iterator
from functools import partial

import fpsample
import numpy as np

from benchmarks.clouds import KINDS, make_pairs
from benchmarks.peers import Indexer, import_open3d, import_peer, list_peer_searches, map_batch
from benchmarks.timing import Case
from pointfill import ops

_SIZES = ((16, 2048), (2, 16384))


def run_peer_k_nearest(index: Indexer, queries: np.ndarray, points: np.ndarray, k: int) -> None:
    index(points)(queries, k)


def run_peer_ball_query(
    index: Indexer, queries: np.ndarray, points: np.ndarray, radius: float
) -> None:
    """The same job as ours: an empty ball gets the nearest point outside it."""
    query = index(points)
    empty = np.isinf(query(queries, 16, radius)[:, 0])
    if empty.any():
        query(queries[empty], 1)


def make_neighbor_case(label: str, queries: np.ndarray, points: np.ndarray, k: int) -> Case:
    peers = map_batch(list_peer_searches(partial(run_peer_k_nearest, k=k)), queries, points)
    return Case(f"{k} nearest", label, partial(ops.k_nearest, queries, points, k), peers, 2)


def make_ball_query_case(label: str, queries: np.ndarray, points: np.ndarray) -> Case:
    radius = 2 / points.shape[1] ** 0.5
    peers = map_batch(
        list_peer_searches(partial(run_peer_ball_query, radius=radius), True), queries, points
    )
    job = partial(ops.ball_query, queries, points, radius, 16)
    return Case("ball query, 16", label, job, peers, 2)


def generate_sampling_cases(label: str, clouds: np.ndarray) -> Iterator[Case]:
    count, size = min(clouds.shape[1] // 4, 4096), 1.5 / clouds.shape[1] ** 0.5
    # fpsample's documentation suggests trees of height 3 to 9, by the size of the cloud.
    farthest = {
        f"fpsample, height {height}": partial(
            fpsample.bucket_fps_kdline_sampling, n_samples=count, h=height, start_idx=0
        )
        for height in (3, 5, 7, 9)
        if 4 <= clouds.shape[1] >> height <= 2048
    }
    voxels = {}
    if pcu := import_peer("point_cloud_utils"):
        voxels["point-cloud-utils"] = partial(pcu.downsample_point_cloud_on_voxel_grid, size)
    job = partial(ops.farthest_points, clouds, count)
    farthest_jobs, voxel_jobs = map_batch(farthest, clouds), map_batch(voxels, clouds)
    if o3d := import_open3d():
        open3d_clouds = [
            o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.float64(c))) for c in clouds
        ]
        voxel_jobs["Open3D"] = lambda: [cloud.voxel_down_sample(size) for cloud in open3d_clouds]
        if clouds.shape[1] <= 16384:  # It looks at every point for every pick.
            farthest_jobs["Open3D"] = lambda: [
                c.farthest_point_down_sample(count) for c in open3d_clouds
            ]
    yield Case(f"{count:,} farthest points", label, job, farthest_jobs, 2)
    yield Case(
        "voxel downsampling",
        label,
        lambda: [ops.voxel_downsample(cloud, size) for cloud in clouds],
        voxel_jobs,
        2,
    )


def generate_cases() -> Iterator[Case]:
    for batch, count in (*_SIZES, (1, 500_000)):
        for kind in KINDS if count < 100_000 else ("near shapes",):
            a, b = make_pairs(kind, batch, count)
            label = f"{batch} x {count:,}, {kind}"
            yield make_neighbor_case(label, a, b, 12)
            yield make_ball_query_case(label, a, b)
            if kind not in ("different shapes", "far apart"):  # These differ only as pairs.
                yield from generate_sampling_cases(label, a)

    a, b = make_pairs("near shapes", 1, 16384)
    for queries, points in ((a[:, :2048], b), *((a[:, :n], b[:, :n]) for n in (1024, 256, 64))):
        label = f"{queries.shape[1]:,} in {points.shape[1]:,}, near shapes"
        yield from (make_neighbor_case(label, queries, points, k) for k in (1, 12))
    for sample in ops.voxel_sample, ops.stratified_sample:
        yield Case(sample.__name__, "2,048 of 16,384", partial(sample, a, 2048), {})
