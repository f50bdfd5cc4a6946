"""Fit the model that merges convex parts: `python -m benchmarks.merge_model [MESH_DIRECTORY]`.

It renders labeled scenes of generated shapes, and of the directory's household meshes if one is
given, and replaces `segmentation/instances/merge_model.npz`. It needs scikit-learn.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.simulated_scenes import (
    FLOOR,
    UP,
    get_view_direction,
    make_box,
    place_beside,
    place_on_floor,
    render_frame,
    sample_tabletop_kinds,
    scale_to_size,
)
from pointfill import Cloud
from pointfill.data.generated import generate_shape
from pointfill.data.simulation.tabletop import sample_stable_pose
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.instances.geometric import extract_foreground, select_candidates
from pointfill.segmentation.instances.merging import MODEL_PATH, agglomerate_parts, predict_logits
from pointfill.segmentation.instances.part_graph import PartGraph
from pointfill.segmentation.planes.detection import fit_patch_to_plane
from pointfill.segmentation.planes.structure import SceneStructure
from pointfill.segmentation.sampling import sample_scene

FURNITURE_SIZES = {
    "chair": 0.9, "office-chair": 1.0, "windsor-chair": 0.9, "shell-chair": 0.85, "bar-stool": 0.8,
    "armchair": 0.9, "sofa": 1.8, "bed": 2.0, "table": 1.3, "coffee-table": 0.9, "desk": 1.3,
    "round-table": 1.0, "shelves": 1.4, "dresser": 1.0, "floor-lamp": 1.5, "plant": 0.8,
    "bin": 0.5, "carton": 0.5, "can": 0.5,
}  # fmt: skip
FURNITURE_FRACTION = 0.3
SHAPE_FRACTIONS = {"box": 0.24, "cylinder": 0.14, "mesh": 0.14, "generated": 0.48}
HIDDEN_SIZES, MEMBER_COUNT = (64, 32), 4


class Example(NamedTuple):
    """A scene's parts, and their (P, L) point counts by true label, where 0 is the floor."""

    graph: PartGraph
    label_counts: np.ndarray


def sample_shape(kind: str, rng: np.random.Generator, meshes: Sequence[Path]) -> np.ndarray:
    """Return a box, a cylinder, one of `meshes` or a generated `kind`, sometimes on its side."""
    source = rng.choice(list(SHAPE_FRACTIONS), p=list(SHAPE_FRACTIONS.values()))
    if source == "box":
        shape = make_box((0, 0, 0), np.exp(rng.uniform(-1.5, 0, 3)))
    elif source == "cylinder":
        shape = trimesh.creation.cylinder(0.5, np.exp(rng.uniform(-1, 1.1))).triangles[
            ..., [1, 2, 0]
        ]
    elif source == "mesh" and meshes:
        shape = trimesh.load_mesh(meshes[rng.integers(len(meshes))], process=False).triangles
    else:
        shape = generate_shape(kind, rng)
    return shape @ sample_stable_pose(shape.reshape(-1, 3), rng) if rng.random() < 0.3 else shape


def arrange_tabletop(rng: np.random.Generator, meshes: Sequence[Path]) -> list[np.ndarray]:
    """Return objects that stand apart, touch, lean on one another or are stacked."""
    objects: list[np.ndarray] = []
    for kind in sample_tabletop_kinds(rng, rng.integers(4, 13)):
        shape = scale_to_size(sample_shape(kind, rng, meshes), rng.uniform(0.07, 0.25))
        mode = rng.choice(["beside", "stacked", "leaning"], p=[0.68, 0.24, 0.08]) if objects else ""
        if mode == "leaning":
            shape = shape @ Rotation.from_rotvec([rng.uniform(0.2, 0.8), 0, 0]).as_matrix()
        shape = place_on_floor(shape, rng.uniform(0, 7))
        if mode == "stacked":
            objects.append(_place_on_top(shape, objects, rng))
        else:
            gap = -0.015 if mode == "leaning" else rng.choice([0, 0, 0.005, 0.02, 0.05])
            objects.append(place_beside(shape, objects, gap, rng))
    return objects


def arrange_furniture(rng: np.random.Generator) -> list[np.ndarray]:
    """Return pieces of furniture, of which some carry a small object."""
    objects: list[np.ndarray] = []
    for kind in rng.choice(list(FURNITURE_SIZES), rng.integers(1, 6)):
        shape = scale_to_size(
            generate_shape(kind, rng), FURNITURE_SIZES[kind] * rng.uniform(0.8, 1.2)
        )
        shape = place_on_floor(shape, rng.uniform(0, 7))
        objects.append(place_beside(shape, objects, rng.choice([0, 0.1, 0.4, 0.6]), rng))
        if ("table" in kind or kind in ("desk", "dresser")) and rng.random() < 0.7:
            load = sample_shape(sample_tabletop_kinds(rng, 1)[0], rng, [])
            load = place_on_floor(scale_to_size(load, rng.uniform(0.12, 0.35)))
            objects.append(_place_on_top(load, objects[-1:], rng))
    return objects


def _place_on_top(
    shape: np.ndarray, others: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Center a shape over one of `others`, and lower it onto the highest triangle under it."""
    carrier = others[rng.integers(len(others))]
    low, high = carrier.min(axis=(0, 1)), carrier.max(axis=(0, 1))
    shape = shape + (1 - UP) * (low + (high - low) * rng.uniform(0.35, 0.65, 3))
    triangles = np.concatenate(others)
    low, high = np.quantile(shape[..., ::2], [0.1, 0.9], axis=(0, 1))
    is_under = ((triangles[..., ::2].max(1) > low) & (triangles[..., ::2].min(1) < high)).all(1)
    return shape + UP * triangles[is_under, :, 1].max(initial=0)


def render_views(rng: np.random.Generator, meshes: Sequence[Path]) -> list[Cloud]:
    """Render one scene from one side, or sometimes from two or three."""
    if rng.random() < FURNITURE_FRACTION:
        objects, distance = arrange_furniture(rng), rng.uniform(2.5, 4.5)
        pitch, camera = rng.uniform(12, 55), {"floor": 9, "noise": rng.uniform(0.001, 0.006)}
    else:
        objects, distance = arrange_tabletop(rng, meshes), rng.uniform(0.6, 1.25)
        pitch = rng.triangular(10, 30, 90)
        noise_scale = rng.uniform(0.2, 1.2) * (rng.random() < 0.7)  # At 0 the noise is Gaussian.
        camera = {
            "floor": 1.4,
            "noise_scale": noise_scale,
            "noise": 0.001,
            "seed": rng.integers(10**6),
        }
    target, yaw = np.mean([shape.mean(axis=(0, 1)) for shape in objects], axis=0), rng.uniform(0, 7)
    camera |= {"width": 320, "focal_ratio": rng.uniform(0.85, 1.7)}
    yaws = yaw + rng.uniform(0.4, 2.5) * np.arange(rng.choice([1, 2, 3], p=[0.8, 0.1, 0.1]))
    sensors = [target + distance * get_view_direction(pitch, each) for each in yaws]
    return [render_frame(objects, sensor, target, **camera) for sensor in sensors]


def build_example(frames: list[Cloud], has_viewpoints: bool = True) -> Example | None:
    """Split frames with a `label` attribute and the floor at zero into parts."""
    sample = sample_scene(frames, CONFIG.sample_size)
    floor = fit_patch_to_plane(sample, sample.frame.transform_plane_to_local(FLOOR))
    structure = SceneStructure(floor, None, [])
    sample = sample if has_viewpoints else replace(sample, viewpoints=None)
    foreground = extract_foreground(
        select_candidates(sample, structure), structure, sample.range_images
    )
    if foreground is None:
        return None
    labels = 1 + np.concatenate([f.attributes["label"] for f in frames])[foreground.sample.indices]
    counts = [np.bincount(labels[rows], minlength=labels.max() + 1) for rows in foreground.parts]
    return Example(foreground.graph, np.array(counts))


def generate_example(seed: int, meshes: Sequence[Path]) -> Example | None:
    rng = np.random.default_rng(seed)
    return build_example(render_views(rng, meshes), has_viewpoints=rng.random() < 0.88)


def collect_pairs(
    examples: Sequence[Example], layers: list[np.ndarray] | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the features, targets and weights of the pairs that agglomeration encounters.

    Args:
        layers: The model that decides the merges. Without one, true pairs merge in random order.
    """
    records = []

    def record_pairs(example: Example) -> None:
        def score_pairs(features, large, small, groups):
            counts = np.zeros((groups.max() + 1, example.label_counts.shape[1]))
            np.add.at(counts, groups, example.label_counts)
            labels = counts.argmax(axis=1)
            targets = (labels[large] == labels[small]) & (labels[small] > 0)
            # Errors on large parts cost more. Small ones are subsampled to that weight.
            weights = np.sqrt(counts[small].sum(axis=1) / 300).clip(max=2)
            is_kept = rng.random(len(targets)) < 0.4 * weights
            records.append((features[is_kept], targets[is_kept], np.maximum(weights[is_kept], 1)))
            if layers is None:
                return np.where(targets, rng.normal(0, 2, len(targets)), -np.inf)
            return predict_logits(features, layers)

        agglomerate_parts(example.graph, score_pairs)

    for example in examples:
        record_pairs(example)
    return [np.concatenate(column) for column in zip(*records, strict=True)]


def fit_layers(pairs: Sequence[np.ndarray], member_count: int) -> list[np.ndarray]:
    """Fit perceptrons, and fold the standardization of their inputs into their first layers."""
    from sklearn.neural_network import MLPClassifier

    features, targets, weights = pairs
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-3
    standardized, members = (features - mean) / deviation, []
    for seed in range(member_count):
        model = MLPClassifier(HIDDEN_SIZES, alpha=0.4, batch_size=512, random_state=seed)
        for rate in np.geomspace(4e-3, 2e-4, 8):
            model.partial_fit(standardized, targets, weights, classes=[False, True])
            model._optimizer.learning_rate_init = rate  # Adam has no public schedule.
        layers = [np.vstack(layer) for layer in zip(model.coefs_, model.intercepts_, strict=True)]
        layers[0][:-1] /= deviation[:, None]
        layers[0][-1] -= mean @ layers[0][:-1]
        members.append(layers)
    layers = [np.stack(layer, dtype=np.float32) for layer in zip(*members, strict=True)]
    return [np.where(np.abs(layer) < 1e-6, 0, layer) for layer in layers]  # Denormals are slow.


def train_model(examples: Sequence[Example]) -> list[np.ndarray]:
    """Fit to the true merge order, then also to the states that the first fit reaches (DAgger)."""
    rng = np.random.default_rng(0)
    first = collect_pairs(examples, None, rng)
    second = collect_pairs(examples, fit_layers(first, 1), rng)
    return fit_layers(list(map(np.concatenate, zip(first, second, strict=True))), MEMBER_COUNT)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.merge_model", description=__doc__)
    parser.add_argument("meshes", nargs="?", type=Path, help="a directory of PLY meshes, Y up")
    parser.add_argument("--scenes", type=int, default=2600)
    options = parser.parse_args()
    meshes = sorted(options.meshes.glob("*.ply")) if options.meshes else []
    examples = (generate_example(seed, meshes) for seed in range(options.scenes))
    np.savez(MODEL_PATH, *train_model(list(filter(None, examples))))


if __name__ == "__main__":
    main()
