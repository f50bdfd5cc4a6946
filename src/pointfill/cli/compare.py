import sys
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointfill.errors import PointfillError

_METRIC_DESCRIPTIONS = {
    "cd_l1": "Chamfer: the mean of the two mean distances",
    "cd_l2": "Chamfer: the sum of the two mean squared distances",
    "hausdorff": "the maximum distance either way",
    "emd": "the mean distance between {emd_points:,} points of each, matched one to one",
    "mean_a_to_b": "the mean distance from A to B",
    "mean_b_to_a": "the mean distance from B to A",
    "uhd_a_to_b": "the maximum distance from A to B",
    "uhd_b_to_a": "the maximum distance from B to A",
    "fidelity": "the mean squared distance from A to B",
    "f_score": "the harmonic mean of precision and recall",
    "precision": "the fraction of A's {points_a:,} points within {threshold:.3g} of B",
    "recall": "the fraction of B's {points_b:,} points within {threshold:.3g} of A",
    "dcd": "density-aware Chamfer",
    "jsd": "the Jensen-Shannon divergence of the two densities, in bits",
}
_MAX_COORDINATE = 1e100  # Sums of squares stay far from overflowing.


def compare(
    a: Annotated[Path, Argument(help="The cloud to evaluate.")],
    b: Annotated[Path, Argument(help="The reference, in the same pose and unit.")],
    json: Annotated[Path | None, Option(help="Write the metrics to this file.")] = None,
    threshold: Annotated[
        float | None,
        Option(help="The F-score's distance. By default, 1% of B's longest side."),
    ] = None,
    errors: Annotated[
        Path | None,
        Option(help="Write A with each point's distance to B, as `error` and as color."),
    ] = None,
    preview: Annotated[
        Path | None, Option(help="Draw both clouds, colored by distance, as a PNG.")
    ] = None,
) -> None:
    """Print every distance between two clouds, in their own unit."""
    from pointfill import io
    from pointfill.drawing.comparison import color_by_error, draw_errors
    from pointfill.io.atomic import atomic_path
    from pointfill.io.error_context import prefix_errors
    from pointfill.io.outputs import OutputValidator
    from pointfill.metrics.comparison import compare_clouds

    OutputValidator([a, b]).check(json, errors, image=preview)
    evaluated, reference = io.read(a).finite(), io.read(b).finite()
    for path, cloud in (a, evaluated), (b, reference):
        with prefix_errors(path):
            if not len(cloud):
                raise PointfillError("it holds no finite points")
            if abs(cloud.points).max() > _MAX_COORDINATE:
                raise PointfillError(f"its coordinates exceed {_MAX_COORDINATE:g}")
            io.require_lengths(cloud)
    result = compare_clouds(evaluated.points, reference.points, threshold)
    threshold = result.metrics["threshold"]
    for key, description in _METRIC_DESCRIPTIONS.items():
        print(f"{key:<12} {result.metrics[key]:<12.6g} {description.format_map(result.metrics)}")
    if json:
        with atomic_path(json) as temporary:
            temporary.write_text(dumps({"version": 1, **result.metrics}, indent=2) + "\n")
    if errors:
        added = {"error": result.a_errors, "color": color_by_error(result.a_errors, threshold)}
        if lost := io.write(errors, replace(evaluated, attributes=evaluated.attributes | added)):
            print(f"{errors}: this format cannot hold {', '.join(lost)}", file=sys.stderr)
    if preview:
        clouds_and_errors = evaluated.points, result.a_errors, reference.points, result.b_errors
        draw_errors(preview, *clouds_and_errors, threshold)
