"""Triangle rasterization with a depth buffer."""

import numpy as np

from pointfill.ops.jit import kernel

_float64 = np.float64


@kernel
def rasterize_into_buffers(
    triangles: np.ndarray, depth_buffer: np.ndarray, face_buffer: np.ndarray
) -> None:
    """Draw triangles into two images, in place. Pixel centers have integer coordinates.

    Args:
        triangles: (T, 3, 3) float32 corners as (row, column, z). z is linear across the image
            and grows toward the camera: inverse depth in perspective, or else negated depth.
        depth_buffer: (H, W) float32, which keeps the maximum z at each pixel.
        face_buffer: (H, W) int32, which keeps the triangle that drew it.
    """
    height, width = depth_buffer.shape
    for t in range(len(triangles)):
        # From top to bottom, so that two triangles compute a shared edge alike and leave no crack.
        a, b, c = 0, 1, 2
        if triangles[t, a, 0] > triangles[t, b, 0]:
            a, b = b, a
        if triangles[t, b, 0] > triangles[t, c, 0]:
            b, c = c, b
        if triangles[t, a, 0] > triangles[t, b, 0]:
            a, b = b, a
        r0, r1, r2 = (
            _float64(triangles[t, a, 0]),
            _float64(triangles[t, b, 0]),
            _float64(triangles[t, c, 0]),
        )
        top, bottom = max(np.ceil(r0), 0.0), min(np.floor(r2), height - 1.0)
        if top > bottom:
            continue
        c0, c1, c2 = (
            _float64(triangles[t, a, 1]),
            _float64(triangles[t, b, 1]),
            _float64(triangles[t, c, 1]),
        )
        area = (r1 - r0) * (c2 - c0) - (r2 - r0) * (c1 - c0)
        if not 1e-9 < abs(area) < np.inf:
            continue
        z0 = triangles[t, a, 2]
        z1, z2 = triangles[t, b, 2] - z0, triangles[t, c, 2] - z0
        per_row = (z1 * (c2 - c0) - z2 * (c1 - c0)) / area
        per_column = (z2 * (r1 - r0) - z1 * (r2 - r0)) / area
        long_edge = (c2 - c0) / (r2 - r0)
        upper_edge, lower_edge = (c1 - c0) / max(r1 - r0, 1e-30), (c2 - c1) / max(r2 - r1, 1e-30)
        for row in range(np.uint32(top), np.uint32(bottom + 1)):
            one = c0 + (row - r0) * long_edge
            other = c0 + (row - r0) * upper_edge if row < r1 else c1 + (row - r1) * lower_edge
            left = max(np.ceil(min(one, other)), 0.0)
            right = min(np.floor(max(one, other)), width - 1.0)
            if left > right:
                continue
            start = np.float32(z0 + (row - r0) * per_row + (left - c0) * per_column)
            first, slope = np.uint64(left), np.float32(per_column)
            for step in range(np.int32(right - left + 1)):
                z, column = start + np.float32(step) * slope, first + np.uint64(step)
                if z > depth_buffer[row, column]:
                    depth_buffer[row, column] = z
                    face_buffer[row, column] = t


def rasterize_triangles(
    triangles: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum z and its triangle at each pixel; -inf and -1 where there is none."""
    depth_buffer = np.full((height, width), -np.inf, np.float32)
    face_buffer = np.full((height, width), -1, np.int32)
    rasterize_into_buffers(np.ascontiguousarray(triangles, np.float32), depth_buffer, face_buffer)
    return depth_buffer, face_buffer
