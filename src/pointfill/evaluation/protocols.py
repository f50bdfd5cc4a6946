"""How each benchmark asks for completions and scores them."""

from dataclasses import dataclass, replace

from pointfill.data import ViewSettings
from pointfill.evaluation import evaluators, set_evaluators
from pointfill.evaluation.simulated import PLAIN_VIEWS, SCENE_VIEWS


@dataclass(frozen=True)
class Protocol:
    """A way to evaluate.

    Attributes:
        name: A benchmark's protocol has the name of its dataset.
        evaluator: Turns completions into metrics.
        points: The size of a network's output alone; None scores the scan with added points.
        views: How a prepared set's shapes are seen; None shows each one's right half.
    """

    name: str
    evaluator: type[evaluators.Evaluator]
    points: int | None = None
    views: ViewSettings | None = PLAIN_VIEWS


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("scans", evaluators.ScanEvaluator),
        Protocol("occluded", evaluators.ScanEvaluator, views=replace(PLAIN_VIEWS, occluded=1.0)),
        Protocol("scenes", evaluators.ScanEvaluator, views=SCENE_VIEWS),
        Protocol("pcn", evaluators.PcnEvaluator, 16384),
        Protocol("completion3d", evaluators.Completion3DEvaluator, 2048),
        Protocol("3d-epn", set_evaluators.MultimodalEvaluator, 2048),
        Protocol("partnet", set_evaluators.MultimodalEvaluator, 2048),
        Protocol("missingshapenet", set_evaluators.MissingHalfEvaluator, 2048, views=None),
        Protocol("shapenet55", evaluators.ShapeNet55Evaluator, 8192),
        Protocol("mvp", evaluators.MvpEvaluator, 2048),
        Protocol("kitti", set_evaluators.KittiEvaluator, 16384),
    )
}
