"""ROS's tf tree: the pose of a coordinate frame at any time, from recorded transforms."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io.poses import build_transform

_WORLD_FRAME_NAMES = ("world", "map", "odom", "earth")
_MAX_GAP_NS = 10_000_000_000  # tf2's default cache: no interpolation spans a longer gap.
_MAX_EXTRAPOLATION_NS = 5_000_000  # The first and the last transform also hold this far out.


class MissingTransformError(PointfillError):
    """The transforms do not cover a requested time."""


@dataclass
class _Edge:
    """The transforms from one frame to its parent, packed, since a bag can hold millions."""

    parent: str
    is_static: bool
    times: array = field(default_factory=lambda: array("q"))
    values: array = field(default_factory=lambda: array("d"))  # x y z qx qy qz qw

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """(N,) times in ascending order, and their (N, 7) values."""
        order = np.argsort(self.times, kind="stable")
        return np.array(self.times)[order], np.reshape(self.values, (-1, 7))[order]

    def interpolate_transform(self, time: int) -> np.ndarray | None:
        times, values = self.samples
        if self.is_static:
            return build_transform(values[-1, :3], values[-1, 3:])
        if not times[0] - _MAX_EXTRAPOLATION_NS <= time <= times[-1] + _MAX_EXTRAPOLATION_NS:
            return None
        after = min(int(np.searchsorted(times, time)), len(times) - 1)
        end = build_transform(values[after, :3], values[after, 3:])
        if after == 0 or times[after] <= time:
            return end
        if (gap := times[after] - times[after - 1]) > _MAX_GAP_NS:
            return None
        fraction = (time - times[after - 1]) / gap
        start, stop = values[after - 1], values[after]
        translation = start[:3] + fraction * (stop[:3] - start[:3])
        return build_transform(translation, _slerp(start[3:], stop[3:], fraction))


def _slerp(start: np.ndarray, stop: np.ndarray, fraction: float) -> np.ndarray:
    """Interpolate unit quaternions along the shorter arc."""
    stop = stop if start @ stop >= 0 else -stop
    turns = np.arccos(min(start @ stop, 1.0)) / np.pi
    # sin(a x) / sin(x), in a form that stays finite at x = 0.
    weights = [a * np.sinc(a * turns) / np.sinc(turns) for a in (1 - fraction, fraction)]
    return weights[0] * start + weights[1] * stop


def get_stamp_ns(header: Any) -> int:
    return header.stamp.sec * 1_000_000_000 + header.stamp.nanosec


def get_frame_id(header: Any) -> str:
    return header.frame_id.lstrip("/")  # tf1 allowed a leading slash.


class TransformTree:
    """Transforms by child frame. Add all of them before the first lookup."""

    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}
        self._reparented: dict[str, str] = {}

    def add_transform(self, message: Any, is_static: bool) -> None:
        """Record a `geometry_msgs/TransformStamped`."""
        child, parent = message.child_frame_id.lstrip("/"), get_frame_id(message.header)
        if (edge := self._edges.get(child)) is None:
            edge = self._edges[child] = _Edge(parent, is_static)
        if edge.parent != parent:
            self._reparented[child] = parent
            return
        t, q = message.transform.translation, message.transform.rotation
        edge.is_static &= is_static
        edge.times.append(get_stamp_ns(message.header))
        edge.values.extend((t.x, t.y, t.z, q.x, q.y, q.z, q.w))

    @property
    def is_empty(self) -> bool:
        return not self._edges

    def is_leaf(self, frame: str) -> bool:
        return frame in self._edges and all(edge.parent != frame for edge in self._edges.values())

    def list_ancestors(self, frame: str) -> list[str]:
        """Return the frame, its parent and so on up to its root."""
        chain = [frame]
        while edge := self._edges.get(chain[-1]):
            if edge.parent in chain:
                raise PointfillError(f"tf has a cycle through the frames {chain}")
            chain.append(edge.parent)
        return chain

    def choose_world_frame(self, frame: str) -> str:
        """Return the root above `frame`, unless a link to another tree seems to be missing."""
        root = self.list_ancestors(frame)[-1]
        other_roots = {self.list_ancestors(child)[-1] for child in self._edges} - {root}
        if root in _WORLD_FRAME_NAMES or (root != frame and not other_roots):
            return root
        known = f"the frames {', '.join(sorted(other_roots))}" if other_roots else "any frame"
        raise PointfillError(
            f"no transform on /tf or /tf_static links {frame!r} to {known}; "
            f"give --world-frame {root} if that frame did not move"
        )

    def lookup_transform(self, target: str, source: str, time: int) -> np.ndarray:
        """Return the (4, 4) transform from `source` to `target`, at a time in nanoseconds."""
        source_chain, target_chain = self.list_ancestors(source), self.list_ancestors(target)
        if source_chain[-1] != target_chain[-1]:
            raise PointfillError(
                f"no transform on /tf or /tf_static links {source!r} to {target!r}; "
                f"--world-frame can be one of {', '.join(source_chain[::-1])}"
            )
        poses = []
        for chain, other_chain in ((source_chain, target_chain), (target_chain, source_chain)):
            pose = np.eye(4)
            for frame in chain:
                if frame not in other_chain:
                    pose = self._lookup_parent_transform(frame, time) @ pose
            poses.append(pose)
        return np.linalg.solve(poses[1], poses[0])

    def _lookup_parent_transform(self, frame: str, time: int) -> np.ndarray:
        edge = self._edges[frame]
        if frame in self._reparented:
            raise PointfillError(
                f"tf gives {frame!r} two parents, {edge.parent!r} and {self._reparented[frame]!r}; "
                f"give --world-frame a frame at or below {frame!r}"
            )
        if (transform := edge.interpolate_transform(time)) is None:
            first, last = edge.samples[0][[0, -1]] / 1e9
            raise MissingTransformError(
                f"no transform from {frame!r} to {edge.parent!r} near {time / 1e9:.3f} s; "
                f"/tf has it from {first:.3f} to {last:.3f} s"
            )
        return transform
