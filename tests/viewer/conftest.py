"""Generated scans in the coordinates of a camera that looks down on them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scan_fixtures import render_view

import pointfill
from benchmarks.simulated_scenes import make_box, place_on_floor, render_frame

SENSOR, TARGET, WIDTH = np.array([0.0, 0.75, 0.7]), np.array([0, 0.12, 0]), 160
CARTON, CRATE = (0.1, 0.3, 0.12), (0.16, 0.07, 0.1)


@dataclass(frozen=True)
class SampleFiles:
    """Their directory, with the true floor and the intrinsics of the camera that saw them."""

    directory: Path
    floor: np.ndarray
    intrinsics: tuple[float, ...]
    carton = CARTON
    markup_name = '"><img src=x onerror=window.hit=1> **{window.hit=1}**.ply'

    def __truediv__(self, name):
        return self.directory / name

    def compute_heights(self, points):
        return points @ self.floor[:3] + self.floor[3]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A carton alone, a table with it and a crate, that table as images, and a chair with Z up."""
    directory = tmp_path_factory.mktemp("viewer")
    forward = (TARGET - SENSOR) / np.linalg.norm(TARGET - SENSOR)
    axes = np.stack([[1, 0, 0], np.cross(forward, [1, 0, 0]), forward])
    objects = [
        place_on_floor(make_box((0, 0, 0), CARTON), 0.6),
        place_on_floor(make_box((0, 0, 0), CRATE), 0.2, 0.25, 0.1),
    ]
    world = render_frame(objects, SENSOR, TARGET, floor=1.2, width=WIDTH, noise=0.0005)
    labels = world.attributes["label"] + 1
    frame = replace(world, points=(world.points - SENSOR) @ axes.T, attributes={}, sensor=[0, 0, 0])
    pointfill.write(directory / "table.pcd", frame)
    pointfill.write(directory / "carton.ply", frame.points[labels == 1])
    depths = np.nan_to_num(1000 * frame.points[:, 2]).round().astype(np.uint16)
    Image.fromarray(depths.reshape(frame.grid)).save(directory / "depth.png")
    Image.fromarray((7 * labels).astype(np.uint8).reshape(frame.grid)).save(directory / "masks.png")
    pointfill.write(
        directory / SampleFiles.markup_name, render_view("chair", pixel=0.02).points[:, [2, 0, 1]]
    )
    rows, columns = frame.grid
    intrinsics = (1.1 * WIDTH, 1.1 * WIDTH, columns / 2, rows / 2)
    return SampleFiles(directory, np.append(axes[:, 1], SENSOR[1]), intrinsics)
