from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointfill.cli import _options as shared
from pointfill.models import DEFAULT_MODEL


def scene(
    frames: Annotated[
        list[Path],
        Argument(metavar="FRAME...", help="Depth images or clouds of one scene, or a ROS bag."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The output directory.")],
    masks: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="An image of labels (0 is background), or a stack of masks; once for each frame.",
        ),
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="NAME", help="An attribute that identifies the objects.")
    ] = None,
    pose: shared.Pose = None,
    workspace: shared.Workspace = None,
    topic: Annotated[
        str | None,
        Option(metavar="NAME", help="A bag's depth or PointCloud2 topic.  [default: the only one]"),
    ] = None,
    world_frame: Annotated[
        str | None, Option(metavar="NAME", help="The tf frame in which a bag's scene is written.")
    ] = None,
    intrinsics: shared.Intrinsics = None,
    depth_scale: shared.DepthScale = None,
    unit: shared.Unit = None,
    color: Annotated[
        list[Path] | None,
        Option(metavar="IMAGE", help="Colors, registered to the depth; once for each frame."),
    ] = None,
    max_depth: shared.MaxDepth = None,
    sensor: shared.Sensor = None,
    up: shared.Up = None,
    plane: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="A B C D", help="The table, as ax + by + cz + d = 0.  [default: estimated]"),
    ] = None,
    mesh: Annotated[
        bool, Option("--mesh", help="Also write each object's solid and its mass properties.")
    ] = False,
    faces: shared.Faces = None,
    sim: Annotated[
        str | None, Option(metavar="mjcf|urdf", help="Also write the scene for a simulator.")
    ] = None,
    density: Annotated[
        float | None,
        Option(metavar="D", help="Of the simulated objects, in kg/m3.  [default: 500]"),
    ] = None,
    coverage: shared.Coverage = None,
    grasps: Annotated[
        int | None, Option(metavar="N", help="Plan up to N parallel-jaw grasps for each object.")
    ] = None,
    gripper_width: shared.GripperWidth = None,
    model: shared.ModelName = DEFAULT_MODEL,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
) -> None:
    """Find the objects in a scene, and complete each in its surroundings."""
    from pointfill.cli._frames import MAX_BAG_FRAMES, read_frames
    from pointfill.io.error_context import prefix_errors
    from pointfill.io.outputs import OutputValidator, ResultTransaction

    shared.require_option("--sim", sim, density=density)
    shared.require_option("--grasps", grasps, gripper_width=gripper_width)
    inputs = [*frames, *(masks or ()), *(color or ()), pose, intrinsics, model]
    ResultTransaction(out, "scene", OutputValidator(inputs)).check(["scene.json", "scene.ply"])
    max_bag_frames = None if masks or pose else MAX_BAG_FRAMES  # Those two cover every frame.
    read_options = {"intrinsics": intrinsics, "depth_scale": depth_scale, "unit": unit}
    clouds = read_frames(frames, color, topic, world_frame, max_bag_frames, **read_options)

    from pointfill.cli._precompile import precompile_kernels

    with precompile_kernels():
        from pointfill.grasping import DEFAULT_GRIPPER_WIDTH, check_grasp_options
        from pointfill.inference.model_loading import resolve_model
        from pointfill.meshing import DENSITY, check_simulation
        from pointfill.meshing.envelope import check_coverage
        from pointfill.scene import complete_scene, write_scene

        density = DENSITY if density is None else density
        if sim is not None:
            check_simulation(sim, density)
        gripper_width = DEFAULT_GRIPPER_WIDTH if gripper_width is None else gripper_width
        if grasps is not None:
            check_grasp_options(grasps, gripper_width)
        network = resolve_model(model, device)
        if coverage is not None:
            check_coverage(coverage, network)
    with prefix_errors(frames[0]) if len(frames) == 1 else nullcontext():
        result = complete_scene(
            clouds,
            network,
            sensor=sensor,
            up=up,
            labels=labels,
            masks=masks or None,
            poses=pose,
            workspace=workspace and (workspace[:3], workspace[3:]),
            plane=plane,
            max_depth=max_depth,
            seed=seed,
        )
    write_scene(
        out,
        result,
        mesh=mesh,
        faces=faces,
        sim=sim,
        density=density,
        coverage=coverage,
        grasps=grasps,
        gripper_width=gripper_width,
        inputs=inputs,
    )
    count, added_count = len(result.objects), len(result.cloud) - len(result.scan)
    skipped = ", ".join(str(each.label) for each in result.skipped)
    print(
        f"{out}: {count} object{'s' * (count != 1)}{skipped and f' (not completed: {skipped})'},"
        f" {len(result.scan):,} scanned and {added_count:,} added points; see {out / 'scene.png'}"
    )
