"""Draw the manual's image of a generated scene: `python -m benchmarks.pictures`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pointfill
from pointfill.drawing.scene import draw_scene

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(
            [sys.executable, IMAGE_DIRECTORY.parents[1] / "examples/make_frame.py", directory],
            check=True,
        )
        table = pointfill.from_depth(f"{directory}/depth.png", f"{directory}/camera.json")
        scene = pointfill.complete_scene(table, masks=f"{directory}/masks.png")
    parts = scene.scan, scene.objects, scene.indices, scene.floor, scene.meshes
    draw_scene(IMAGE_DIRECTORY / "scene.png", *parts, size=330, labels=scene.labels)


if __name__ == "__main__":
    main()
