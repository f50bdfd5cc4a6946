import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A prepared set of procedural shapes: 8 train, 4 val and 4 test, in two categories."""
    import numpy as np
    import trimesh

    from pointfill.data import prepare
    from pointfill.data.generated import generate_shape

    root, rng = tmp_path_factory.mktemp("dataset"), np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 2), ("test", 2)):
        for kind in ("chair", "table"):
            directory = root / "meshes" / split / kind
            directory.mkdir(parents=True)
            for n in range(count):
                mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(generate_shape(kind, rng)))
                mesh.export(directory / f"{n}.ply")
    prepare(root / "meshes", root / "data")
    return root / "data"
