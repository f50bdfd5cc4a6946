import pytest
import torch
from training.toys import RECIPE, Toy

from pointfill.training.learner import build_optimizers
from pointfill.training.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(24, 24), (16, 144), (80, 20)])
@pytest.mark.parametrize("rank", [2, 80])
def test_orthogonalize_matches_svd(shape, rank):
    torch.manual_seed(0)
    matrices = torch.randn(3, shape[0], rank) @ torch.randn(3, rank, shape[1])
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = left @ (values[..., None] * right)
    torch.testing.assert_close(orthogonalize(matrices, 5), expected.float(), atol=5e-3, rtol=0)


def test_muon_matches_torch_on_flattened_convolutions():
    torch.manual_seed(0)
    weights = [
        torch.ones(shape, requires_grad=True) for shape in [(16, 4, 3, 3), (16, 36), (40, 16)]
    ]
    reference_weights = [weight.detach().flatten(1).clone().requires_grad_() for weight in weights]
    idle = torch.ones(16, 16, requires_grad=True)
    optimizers = (
        Muon([*weights, idle], 0.1, 0.95, 5, 0.1),
        torch.optim.Muon(reference_weights, 0.1, 0.1),
    )
    for _ in range(3):
        for one, other in zip(weights, reference_weights, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    # Torch's own computes in bfloat16.
    torch.testing.assert_close(
        [w.flatten(1) for w in weights], reference_weights, atol=6e-3, rtol=0
    )
    assert (idle == 1).all()


def test_build_optimizers_leaves_small_and_marked_tensors_to_adam():
    model = Toy(RECIPE.config)
    model.adam_parameters = model.late.parameters
    muon_weights = set(build_optimizers(model, RECIPE.optimizer)["muon"].param_groups[0]["params"])
    names = {name for name, weight in model.named_parameters() if weight in muon_weights}
    assert names == {"body.0.weight", "body.4.weight"}
