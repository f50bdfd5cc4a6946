"""The page's 3D view: points, meshes, grasps, the grid, the selected box, and the camera."""

from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfill.drawing.colors import get_object_colors
from pointfill.geometry.local_frame import LocalFrame
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.grasping import get_hand_lines
from pointfill.viewer.completion import DisplayedCompletion
from pointfill.viewer.legend import compute_point_colors
from pointfill.viewer.settings import ViewerSettings
from pointfill.viewer.state import FileState, get_visible_mask

if TYPE_CHECKING:
    from trimesh import Trimesh

_LIGHT_DIRECTION = np.array([-0.3, -0.5, 0.81])
_CAMERA_DIRECTION = np.array([0.5, -0.76, 0.42])
"""Where the camera starts: to the sensor's right, so that some of the added side shows."""
_FIELD_OF_VIEW = np.radians(40)
_CAMERA_DISTANCE = 2.6
"""In sizes of what is framed."""
_POINT_SIZE = 0.8
"""In point spacings. At this field of view, viser's points then leave no gaps in a surface."""
_ENVELOPE_OPACITY = 0.3
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
_SLOW_LAYERS = "solid", "envelope", "grasp"
"""Each is named after the setting that shows it."""


class Layers:
    """Each layer is sent again only when its cache key has changed."""

    def __init__(self, server: Any) -> None:
        self._server, self._keys = server, dict[str, object]()
        self._nodes: dict[str, list[Any]] = {}
        self._camera_target: object = None
        self._floor_offset = 0.0
        server.scene.set_up_direction("+z")
        server.initial_camera.fov = _FIELD_OF_VIEW

    def draw_points(
        self, state: FileState, settings: ViewerSettings, displayed: DisplayedCompletion
    ) -> None:
        """Update the layers that are quick to build, and remove the others if they are stale."""
        frame, index = state.get_display_frame(settings.up).frame, state.get_object_index(settings)
        is_scene = state.source.layout is not None

        def add_grid() -> list[Any]:
            ticks, height = np.linspace(-0.8, 0.8, 9), -settings.floor_offset
            lines = np.array([[[tick, end, height] for end in (-0.8, 0.8)] for tick in ticks])
            lines = np.concatenate([lines, lines[..., [1, 0, 2]]])
            return [] if is_scene else [self._add_lines("/grid", lines, 185)]

        def add_box() -> list[Any]:
            if index is None or not is_scene:
                return []
            box = displayed.get_box(index, frame.axes[2])
            corners = frame.to_local(box.centre + _CORNERS * box.sides @ box.axes)
            return [self._add_lines("/box", corners[_EDGES], 40)]

        filters = settings.scanned, settings.added, settings.confidence, settings.color_mode
        with self._server.atomic():
            self._update_layer(
                "points",
                (displayed, settings.up, filters),
                lambda: [self._add_points(frame, settings, displayed)],
            )
            self._update_layer("grid", (is_scene, settings.floor_offset), add_grid)
            self._update_layer("box", (displayed, settings.up, index), add_box)
            self._update_camera(state, settings, displayed)
            for name in _SLOW_LAYERS:
                if self._keys.get(name) != (displayed, settings.up, getattr(settings, name)):
                    self._update_layer(name, None, list)

    def draw_slow_layers(
        self, state: FileState, settings: ViewerSettings, displayed: DisplayedCompletion
    ) -> None:
        """Build and draw the solids, the envelopes and each object's best grasp."""
        frame = state.get_display_frame(settings.up).frame

        def add_solids() -> list[Any]:
            solids = [displayed.get_solid(i) for i in range(len(state.source.labels) or 1)]
            return self._add_meshes("solid", frame, solids, None)

        def add_envelopes() -> list[Any]:
            return self._add_meshes("envelope", frame, displayed.envelopes, _ENVELOPE_OPACITY)

        def add_grasps() -> list[Any]:
            scale = displayed.cloud.meters_per_unit or 1.0
            hands = [get_hand_lines(grasps[0], scale) for grasps in displayed.grasps if grasps]
            lines = [frame.to_local(hand.reshape(-1, 3)).reshape(-1, 2, 3) for hand in hands]
            return [self._add_lines(f"/grasp-{i}", each, 20, 4) for i, each in enumerate(lines)]

        disabled = state.get_disabled_reasons(settings, displayed)
        for name, add in zip(_SLOW_LAYERS, (add_solids, add_envelopes, add_grasps), strict=True):
            is_checked = getattr(settings, name)
            draw = add if is_checked and name not in disabled else list
            self._update_layer(name, (displayed, settings.up, is_checked), draw)

    def _update_layer(self, name: str, key: object, draw: Callable[[], list[Any]]) -> None:
        if self._keys.get(name) != key:
            self._keys[name] = None
            for node in self._nodes.pop(name, []):
                node.remove()
            self._nodes[name], self._keys[name] = draw(), key

    def _add_points(
        self, frame: LocalFrame, settings: ViewerSettings, displayed: DisplayedCompletion
    ) -> Any:
        indices = displayed.drawn_indices
        points = frame.to_local(displayed.cloud.points[indices])
        light = 0.55 + 0.55 * np.abs(displayed.normals @ (_LIGHT_DIRECTION @ frame.axes))
        rgb = compute_point_colors(displayed, settings.color_mode)[indices] * light[:, None]
        visible = get_visible_mask(displayed, settings)[indices]
        return self._server.scene.add_point_cloud(
            "/points",
            points[visible],
            (255 * rgb[visible].clip(0, 1)).astype(np.uint8),
            point_size=float(np.clip(_POINT_SIZE * estimate_point_spacing(points), 4e-4, 0.012)),
            point_shape="circle",
            precision="float32",
            point_shading="flat",
        )

    def _add_meshes(
        self, name: str, frame: LocalFrame, meshes: "list[Trimesh]", opacity: float | None
    ) -> list[Any]:
        return [
            self._server.scene.add_mesh_simple(
                f"/{name}-{index}",
                frame.to_local(mesh.vertices),
                np.asarray(mesh.faces),
                color=get_object_colors(index),
                opacity=opacity,
                flat_shading=True,
                cast_shadow=False,
                receive_shadow=False,
            )
            for index, mesh in enumerate(meshes)
        ]

    def _add_lines(self, name: str, ends: np.ndarray, gray: int, thickness: float = 1.5) -> Any:
        return self._server.scene.add_line_segments(
            name, ends, (gray,) * 3, thickness=thickness, thickness_units="screen"
        )

    def _update_camera(
        self, state: FileState, settings: ViewerSettings, displayed: DisplayedCompletion
    ) -> None:
        """Frame a new file or object. After the floor has moved, keep the viewing direction."""
        display_frame, index = (
            state.get_display_frame(settings.up),
            state.get_object_index(settings),
        )
        is_same_target = self._camera_target == (state, index)
        if is_same_target and self._floor_offset == settings.floor_offset:
            return
        self._camera_target, self._floor_offset = (state, index), settings.floor_offset
        frame, top, bottom = display_frame.frame, display_frame.height, -settings.floor_offset
        center, size = np.array([0, 0, (top + bottom) / 2]), max(1.0, top - bottom)
        if state.source.layout is not None and index is not None:
            box = displayed.get_box(index, frame.axes[2])
            center, size = frame.to_local(box.centre), 1.25 * box.size / frame.size
        cameras = [client.camera for client in self._server.get_clients().values()]
        for camera in (self._server.initial_camera, *cameras):
            offset = camera.position - camera.look_at if is_same_target else _CAMERA_DIRECTION
            position = center + _CAMERA_DISTANCE * size * offset / np.linalg.norm(offset)
            camera.position, camera.look_at = position, center
