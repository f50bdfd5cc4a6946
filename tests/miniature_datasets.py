"""Miniature benchmarks in their real layouts, written without pointfill's own writers."""

import json

import h5py
import numpy as np

CHAIR, TABLE, CAR = "03001627", "04379243", "02958343"
NAMES = [f"{CHAIR}/a", f"{CHAIR}/b-1", f"{TABLE}/c", f"{CAR}/d"]


def make_ellipsoid(seed, count=256):
    """Return points on an ellipsoid whose proportions depend on `seed`."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3))
    points *= rng.uniform(0.15, 0.45, 3) / np.linalg.norm(points, axis=1, keepdims=True)
    return points.astype(np.float32)


def make_partial_scan(seed, view_index=0):
    ground_truth = make_ellipsoid(seed)
    return ground_truth[np.argsort(ground_truth[:, view_index % 3])[: 100 + view_index]]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    count = len(content)
    if path.suffix == ".ply":
        axes = "".join(f"property float {axis}\n" for axis in "xyz")
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{axes}end_header\n"
    elif path.suffix == ".pcd":
        header = (
            "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
            f"WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n"
        )
    elif path.suffix == ".npy":
        return np.save(path, content)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            return file.update({"data": content})
    elif path.suffix == ".json":
        return path.write_text(json.dumps(content))
    else:
        return path.write_text("\n".join(map(str, content)) + "\n")
    return path.write_bytes(header.encode() + np.asarray(content, "<f4").tobytes())


def write_pcn(root):
    for n, name in enumerate(NAMES):
        for split, views in ("train", 8), ("val", 1), ("test", 1):
            write_file(root / split / "complete" / f"{name}.pcd", make_ellipsoid(n))
            for v in range(views):
                write_file(root / split / "partial" / name / f"{v:02}.pcd", make_partial_scan(n, v))
    groups = {CHAIR: ["a", "b-1"], TABLE: ["c"], CAR: ["d"]}
    index = [{"taxonomy_id": s, "train": m, "val": m[:1], "test": m} for s, m in groups.items()]
    write_file(root / "PCN.json", index)


def write_pcn_as_ply(root):
    for n, name in enumerate(NAMES):
        for split, views in ("train", ["_0", "_1"]), ("valid", [""]), ("test", [""]):
            write_file(root / split / "complete" / f"{name}.ply", make_ellipsoid(n))
            for v, ending in enumerate(views):
                write_file(
                    root / split / "partial" / f"{name}{ending}.ply", make_partial_scan(n, v)
                )
    write_file(root / "test.list", NAMES[:3])


def write_completion3d(root):
    for split in "train", "val":
        write_file(root / f"{split}.list", NAMES)
        for n, name in enumerate(NAMES):
            write_file(root / split / "gt" / f"{name}.h5", make_ellipsoid(n))
            write_file(root / split / "partial" / f"{name}.h5", make_partial_scan(n))
    write_file(root / "test.list", ["all/0000", "all/0001"])
    for n in range(2):
        write_file(root / f"test/partial/all/{n:04}.h5", make_partial_scan(n))


def write_epn(root):
    rows = ["id,synsetId,subSynsetId,modelId,split", f"9,{CHAIR},0,absent,test"]
    for n, name in enumerate(NAMES):
        synset, model = name.split("/")
        rows += [f"{n},{synset},0,{model},{split}" for split in ("train", "test")]
        write_file(root / "ShapeNetPointCloud" / f"{name}.ply", make_ellipsoid(n))
        for v in range(8):
            x, y, z = make_partial_scan(n, v).T
            write_file(
                root / "shapenet_dim32_sdf_pc" / f"{name}__{v}__.ply", np.stack([-z, y, x], 1)
            )
    write_file(root / "shapenet-official-split.csv", rows)


def make_part_labels(seed):
    return np.digitize(make_ellipsoid(seed)[:, 1], [-0.08, 0, 0.08])


def write_partnet(root):
    for n in range(3):
        write_file(root / f"{n}/point_sample/ply-10000.ply", 2 * make_ellipsoid(n))
        write_file(root / f"partnet_pc_label/{n}/label-merge-level1-10000.txt", make_part_labels(n))
    for split in "train", "test":
        write_file(root / f"Chair.{split}.json", [{"anno_id": n} for n in ("0", "1", "77")])
        write_file(root / f"Lamp.{split}.json", [{"anno_id": "2"}])


def write_missing_shapenet(root):
    for split in "train", "val", "test":
        write_file(root / f"{split}.list", NAMES)
    for n, name in enumerate(NAMES):
        ground_truth, (synset, model) = make_ellipsoid(n, 2048), name.split("/")
        write_file(root / f"{name}.ply", ground_truth)
        for v in range(4):
            existing, missing = np.split(ground_truth[np.argsort(ground_truth[:, v % 3])], 2)
            write_file(root / f"slices/existing/{synset}/{v}~{model}.ply", existing)
            write_file(root / f"slices/missing/{synset}/{v}~{model}.ply", missing)
        left, right = np.split(ground_truth[np.argsort(ground_truth[:, 1])], 2)
        for side, points in {"left": left, "right": right, "gt": ground_truth}.items():
            write_file(root / f"test_gen/{side}/{name}.ply", points)


def write_shapenet55(root):
    files = [name.replace("/", "-") + ".npy" for name in NAMES]
    for n, file in enumerate(files):
        write_file(root / "shapenet_pc" / file, 3 * make_ellipsoid(n, 8192 if n == 1 else 256) + 1)
    write_file(root / "train.txt", files)
    write_file(root / "test.txt", files[1:2])


def write_mvp(root):
    root.mkdir(parents=True, exist_ok=True)
    for split in "Train", "Test":
        with h5py.File(root / f"MVP_{split}_CP.h5", "w") as file:
            file["complete_pcds"] = [make_ellipsoid(0), make_ellipsoid(1)]
            file["incomplete_pcds"] = [
                make_ellipsoid(n)[v : v + 64] for n in range(2) for v in range(26)
            ]
            file["labels"] = np.repeat([3, 12], 26)


def write_kitti(root):
    """Car 0 drives through three frames. Car 1 is seen once, as five points."""
    cos, sin = np.cos(0.7), np.sin(0.7)
    to_world = 4 * np.array([[cos, sin, 0], [0, 0, 1], [-sin, cos, 0]])
    plan = [(-0.5, -0.2), (-0.5, 0.2), (0.5, 0.2), (0.5, -0.2)]
    box = np.array([(x, y, z) for y in (-0.15, 0.15) for x, z in plan])
    cars = {f"frame_{f}_car_0": make_partial_scan(0, f) for f in (9, 10, 11)} | {
        "frame_9_car_1": make_partial_scan(1)[:5]
    }
    for n, (name, points) in enumerate(cars.items()):
        position = [20.0 + n, -7, 1]
        write_file(root / f"cars/{name}.pcd", points @ to_world + position)
        write_file(
            root / f"bboxes/{name}.txt", [" ".join(map(str, c)) for c in box @ to_world + position]
        )
    write_file(root / "tracklets/tracklet_0.txt", list(cars)[:3])
    write_file(root / "tracklets/tracklet_1.txt", list(cars)[3:])


WRITERS = {
    "pcn": write_pcn,
    "completion3d": write_completion3d,
    "3d-epn": write_epn,
    "partnet": write_partnet,
    "missingshapenet": write_missing_shapenet,
    "shapenet55": write_shapenet55,
    "mvp": write_mvp,
    "kitti": write_kitti,
}
