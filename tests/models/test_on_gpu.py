"""The papers' models take other paths on a GPU, which must never wait for the host."""

import pytest
import torch

from benchmarks.models import make_hyperpocket_batch, make_mspcn_batch
from pointfill.models.hyperpocket import HyperPocket
from pointfill.models.mspcn import Mspcn
from pointfill.ops import inputs, torch_backend
from pointfill.training.recipes import get_builtin_recipes

MODELS = {"hyperpocket": (HyperPocket, make_hyperpocket_batch), "mspcn": (Mspcn, make_mspcn_batch)}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def make_model_and_batch(name, device):
    torch.manual_seed(0)
    (architecture, make_batch), config = MODELS[name], get_builtin_recipes()[name].config
    batch = {key: values.to(device) for key, values in make_batch(config, 4).items()}
    return architecture(config).to(device), batch


@pytest.mark.parametrize("name", MODELS)
def test_loss_does_not_synchronize_with_host(name):
    """A tensor on the meta device has a shape and no values."""
    model, batch = make_model_and_batch(name, "meta")
    assert inputs.select_backend("meta") is torch_backend
    for progress in 0.1, 1.0:
        model.loss(batch, progress)["loss"].backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("name", MODELS)
def test_loss_is_constant_within_phase(name):
    (model, batch), losses = make_model_and_batch(name, "cpu"), {}
    for progress in 0.001, 0.002, 0.016, 0.017, 0.5, 0.51:
        torch.manual_seed(0)
        with torch.no_grad():
            loss = model.loss(batch, progress)["loss"].item()
        assert losses.setdefault(model.loss_phase(progress), loss) == loss
    assert 1 < len(set(losses.values())) <= 3


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_training_step_replays_as_cuda_graph(name):
    model, batch = make_model_and_batch(name, "cuda")

    def run_step():
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = model.loss(batch, 1.0)["loss"]
        loss.backward()
        return loss.detach()

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        expected = run_step()
    with torch.cuda.graph(graph, stream=stream):
        loss = run_step()
    graph.replay()
    torch.testing.assert_close(loss, expected, rtol=0.05, atol=0)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_sample_on_gpu_matches_cpu(name):
    completions = []
    for device in "cpu", "cuda":
        model, batch = make_model_and_batch(name, device)
        generator = torch.Generator().manual_seed(0)
        completions.append(model.eval().sample(batch["scan"], 512, generator=generator).cpu())
    torch.testing.assert_close(*completions, rtol=0, atol=1e-3)
