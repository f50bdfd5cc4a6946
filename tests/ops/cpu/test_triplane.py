import torch

from pointfill.models.pocketfield.field import sample_planes, sample_volume
from pointfill.ops.cpu.triplane import can_sample, sample_triplane


def test_sample_triplane_matches_torch_sampling():
    torch.manual_seed(0)
    planes, volume = torch.randn(1, 3, 9, 9, 32), torch.randn(1, 4, 4, 4, 32)
    queries = 2.4 * torch.rand(1, 500, 3) - 1.2
    expected = torch.cat([sample_planes(planes, queries), sample_volume(volume, queries)], dim=2)
    actual = sample_triplane(planes[0].numpy(), volume[0].numpy(), queries[0].numpy())
    torch.testing.assert_close(torch.from_numpy(actual), expected[0])
    assert can_sample(planes, volume) and not can_sample(planes[..., :8], volume[..., :8])
