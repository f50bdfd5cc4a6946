import numpy as np
import pytest
import trimesh

from pointfill.data import prepare
from pointfill.data.generated.components import make_box
from pointfill.data.generated.primitives import revolve_profile
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    merge_meshes,
    mirror_mesh,
    rotate_mesh,
    translate_mesh,
)
from pointfill.data.outer_surface import compute_face_normals, extract_outer_shape
from pointfill.data.recombined.arrangement import add_objects_on_top, arrange_side_by_side
from pointfill.data.recombined.cutting import split_mesh, stretch_piecewise
from pointfill.data.recombined.grafting import graft_at_deck, graft_at_stem
from pointfill.data.store import ShapeStore
from pointfill.errors import PointfillError
from pointfill.geometry.vector_math import compute_bounds

LEGS = mirror_mesh(translate_mesh(make_box(0.02, (0, 0.45), 0.02), 0.2, 0, 0.2), (0, 2))
SEAT = make_box(0.22, (0.45, 0.48), 0.22)
BACK = make_box(0.22, (0.48, 0.9), (-0.22, -0.19))
CHAIR = merge_meshes([LEGS, SEAT, BACK])
STOOL = merge_meshes([make_box(0.04, (0, 0.45), 0.04), SEAT])


def make_sampler(seed=0):
    return ParameterSampler(np.random.default_rng(seed))


def make_shape(mesh):
    return extract_outer_shape(mesh, np.random.default_rng(0))


def compute_area(mesh):
    return np.linalg.norm(compute_face_normals(mesh), axis=1).sum() / 2


def compute_section_bounds(mesh, fraction):
    """Return the bounds of a thin horizontal slice at `fraction` of the mesh's height."""
    low, high = compute_bounds(mesh)
    level = low[1] + fraction * (high[1] - low[1])
    return compute_bounds(split_mesh(split_mesh(mesh, 1, level)[1], 1, level + 1e-3)[0])


def test_split_mesh_gives_exact_spherical_cap_area():
    sphere = trimesh.creation.icosphere(4).triangles
    below, above = split_mesh(sphere, 2, 0.5)
    assert compute_area(below) + compute_area(above) == pytest.approx(compute_area(sphere))
    assert compute_area(above) / compute_area(sphere) == pytest.approx(0.25, abs=0.002)
    assert below[..., 2].max() == pytest.approx(0.5) == above[..., 2].min()


@pytest.mark.parametrize("seed", range(4))
def test_stretch_piecewise_keeps_symmetry_and_leg_thickness(seed):
    table = merge_meshes(
        [make_box(0.5, (0.45, 0.48), 0.22), mirror_mesh(translate_mesh(LEGS[:12], 0.25), (0, 2))]
    )
    stretched = stretch_piecewise(make_sampler(seed), table, 0.4)
    assert not np.allclose(compute_bounds(stretched), compute_bounds(table))
    left, right = split_mesh(stretched, 0, 0)
    assert compute_area(left) == pytest.approx(compute_area(right))
    low, high = compute_section_bounds(right, 0.3)
    assert high[0] - low[0] == pytest.approx(0.04)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_graft_at_deck_joins_upper_back_to_lower_base(quarter_turns):
    mesh = graft_at_deck(
        make_sampler(),
        make_shape(rotate_mesh(CHAIR, 1, quarter_turns * np.pi / 2)),
        make_shape(STOOL),
    )
    sides = np.ptp(mesh, axis=(0, 1))
    post, back = compute_section_bounds(mesh, 0.2), compute_section_bounds(mesh, 0.85)
    assert (post[1] - post[0])[0] < 0.25 * sides[0]
    assert back[1][2] < -0.35 * sides[2]
    assert all(
        np.isfinite(compute_section_bounds(mesh, fraction)).all()
        for fraction in np.linspace(0.01, 0.99, 99)
    )


def test_graft_at_deck_moves_legs_under_round_top():
    top = merge_meshes(
        [make_box(0.04, (0, 0.45), 0.04), revolve_profile([0.22, 0.22], [0.45, 0.48])]
    )
    mesh = graft_at_deck(make_sampler(), make_shape(top), make_shape(merge_meshes([LEGS, SEAT])))
    assert np.hypot(*compute_section_bounds(mesh, 0.3)[1][[0, 2]]) < 1.1 * mesh[..., 0].max()


def test_graft_at_stem_rejects_pendant_lamp():
    lamp = merge_meshes([make_box(0.01, (0, 1), 0.01), revolve_profile([0.2, 0.1], [0.8, 1])])
    assert graft_at_stem(make_sampler(), make_shape(lamp), make_shape(lamp * [1, -1, 1])) is None
    assert graft_at_stem(make_sampler(), make_shape(lamp), make_shape(lamp)) is not None


def test_arrangements_form_row_and_rest_objects_on_top():
    case = make_shape(make_box(0.25, 0.5, 0.2))
    assert round(np.ptp(arrange_side_by_side(make_sampler(), case, case)[..., 0]), 4) in (1, 1.5)
    objects = add_objects_on_top(make_sampler(), case)[len(case.triangles) :]
    assert objects[..., 1].min() == pytest.approx(0.5, abs=0.005)


def test_prepare_recombines_only_training_meshes(tmp_path):
    sphere = trimesh.creation.icosphere(3).triangles
    meshes = {"train/chairs/a": CHAIR, "train/chairs/b": STOOL}
    meshes |= {"val/chairs/c": sphere, "test/chairs/d": sphere}
    for name, mesh in meshes.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.Trimesh(**trimesh.triangles.to_kwargs(mesh)).export(tmp_path / f"in/{name}.ply")
    report = prepare(tmp_path / "in", tmp_path / "out", recombined=20)
    store = ShapeStore(tmp_path / "out", "train")
    assert [entry.category for entry in store.entries].count("recombined") == 20
    for n in range(len(store)):
        assert (np.abs(compute_face_normals(store[n].triangles)) > 1e-5).sum(axis=1).max() == 1
    assert prepare(tmp_path / "in", tmp_path / "out", recombined=20).resumed == len(report.entries)
    (tmp_path / "in/train/chairs/b.ply").unlink()
    assert prepare(tmp_path / "in", tmp_path / "out", recombined=20).resumed == 0
    with pytest.raises(PointfillError, match="nothing to recombine"):
        prepare(None, tmp_path / "other", 1, recombined=1)
