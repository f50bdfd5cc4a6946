"""Normalization of pooled features."""

from torch import Tensor, nn
from torch.nn.functional import batch_norm

MIN_BATCH_SIZE = 4


class FeatureNorm(nn.BatchNorm1d):
    """Batch normalization without affine parameters; tiny batches use the running statistics.

    A max-pool's channels have a large mean and vary little between shapes. Removing the mean
    speeds up the training of the next layer.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-4, momentum=0.05, affine=False)

    def forward(self, inputs: Tensor) -> Tensor:
        if len(inputs) >= MIN_BATCH_SIZE:
            return super().forward(inputs)
        return batch_norm(inputs, self.running_mean, self.running_var, eps=self.eps)
