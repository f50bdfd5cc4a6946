"""Plan grasps on a depth frame, and lift each completed object in MuJoCo with a simple gripper.

    python examples/lift_objects.py DIRECTORY

DIRECTORY contains depth.png, camera.json and masks.png, as examples/make_frame.py writes them.
It needs MuJoCo and the extra `sim`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

import pointfill
from pointfill.grasping import Grasp, hand
from pointfill.meshing import DENSITY, Mesh
from pointfill.meshing.collision import decompose_convex, from_manifold

GRIP_FORCE = 40.0  # Newtons on each finger.
LIFT_HEIGHT = 0.1


def compute_convex_parts(mesh: Trimesh) -> list[np.ndarray]:
    """Return the vertices of each convex part, since MuJoCo collides a mesh as its convex hull."""
    parts = decompose_convex(Mesh(np.array(mesh.vertices), np.array(mesh.faces)), 48)
    return [from_manifold(part).vertices for part in parts]


def add_gripper(spec: mujoco.MjSpec, grasp: Grasp, up: np.ndarray) -> None:
    """Add the planner's hand at the start of its approach, with a servo on each joint."""
    rotation = grasp.pose[:3, :3]
    body = spec.worldbody.add_body(
        pos=grasp.pose[:3, 3] - hand.APPROACH_DISTANCE * rotation[:, 2],
        quat=Rotation.from_matrix(rotation).as_quat(scalar_first=True),
        gravcomp=1,
    )
    box = mujoco.mjtGeom.mjGEOM_BOX
    palm_half_width = hand.DEFAULT_GRIPPER_WIDTH / 2 + hand.PALM_OVERHANG
    body.add_geom(
        type=box,
        pos=[0, 0, hand.PALM_FRONT - hand.PALM_LENGTH / 2],
        size=[palm_half_width, hand.PALM_HALF_THICKNESS, hand.PALM_LENGTH / 2],
    )
    joints = [("approach", body, [0, 0, 1], 100), ("lift", body, up @ rotation, 100)]
    for name, sign in ("left", -1), ("right", 1):
        x = sign * (grasp.width + hand.FINGER_THICKNESS) / 2
        finger = body.add_body(pos=[x, 0, hand.PALM_FRONT + hand.FINGER_LENGTH / 2], gravcomp=1)
        size = [hand.FINGER_THICKNESS / 2, hand.PAD_HALF_SIDE, hand.FINGER_LENGTH / 2]
        finger.add_geom(type=box, size=size, condim=4)
        joints.append((name, finger, [-sign, 0, 0], GRIP_FORCE))
    for name, parent, axis, max_force in joints:
        slide = mujoco.mjtJoint.mjJNT_SLIDE
        parent.add_joint(name=name, type=slide, axis=axis, armature=1, damping=200)
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=20_000)
        servo.forcerange = [-max_force, max_force]
    # The fingers are coupled, as in a parallel-jaw gripper.
    coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left", name2="right")
    coupling.data[:5] = [0, 1, 0, 0, 0]


def lift_object(
    objects: Sequence[list[np.ndarray]], index: int, grasp: Grasp, floor: np.ndarray
) -> bool:
    """Approach, close and lift, and return whether `objects[index]` rose with the hand.

    Args:
        objects: The convex parts of each object, in meters.
        floor: (a, b, c, d) with a unit normal that points up.
    """
    spec, up = mujoco.MjSpec(), floor[:3]
    spec.option.gravity = -9.81 * up
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.default.geom.friction = [hand.FRICTION_COEFFICIENT, 0.005, 0.0001]
    spec.default.geom.solref = [0.004, 1]
    plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, pos=-floor[3] * up)
    plane.size, plane.alt.type, plane.alt.zaxis = (
        [0, 0, 1],
        mujoco.mjtOrientation.mjORIENTATION_ZAXIS,
        up,
    )
    for object_index, parts in enumerate(objects):
        body = spec.worldbody.add_body(name=f"object-{object_index}")
        body.add_freejoint()
        for part_index, vertices in enumerate(parts):
            mesh = spec.add_mesh(name=f"{object_index}-{part_index}", uservert=vertices.ravel())
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, density=DENSITY)
    add_gripper(spec, grasp, up)

    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    start_height = data.body(f"object-{index}").xipos @ up
    closed = grasp.width / 2 + GRIP_FORCE / 20_000
    # Each phase moves one set of servos to its target in half a second; the last one holds.
    for servos, target in (0, hand.APPROACH_DISTANCE), ([2, 3], closed), (1, LIFT_HEIGHT), ([], 0):
        for fraction in np.linspace(0, 1.25, 312).clip(max=1):
            data.ctrl[servos] = fraction * target
            mujoco.mj_step(model, data)
    return bool(data.body(f"object-{index}").xipos @ up - start_height > LIFT_HEIGHT / 2)


def main(directory: Path) -> None:
    frame = pointfill.read(directory / "depth.png", intrinsics=directory / "camera.json")
    scene = pointfill.complete_scene(frame, masks=directory / "masks.png")
    objects = [compute_convex_parts(mesh) for mesh in scene.meshes]
    for index, grasps in enumerate(scene.plan_grasps(count=1)):
        outcome = grasps.reason
        if grasps:
            outcome = (
                "lifted" if lift_object(objects, index, grasps[0], scene.ground) else "dropped"
            )
        print(f"object {scene.labels[index]}: {outcome}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
