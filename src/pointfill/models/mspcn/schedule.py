"""When each stage joins the training, and its loss weight (MSPCN, Eq. 7 and 8)."""

from pointfill.models.mspcn.config import MspcnConfig


def get_stage_weights(config: MspcnConfig, progress: float) -> tuple[float, ...]:
    """The alphas of the stages released so far.

    As in the paper's text, the first stage trains alone for 2n, and one more joins every n.
    The result depends only on `progress`, so a resumed run continues with the same stages.
    """
    numbers = range(1, len(config.stages) + 1)
    released = 1 + sum(progress >= number * config.stage_share for number in numbers[1:])
    return (config.stage_weights or tuple(map(float, numbers)))[:released]
