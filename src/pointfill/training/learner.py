"""A model with its optimizers and the exponential moving average (EMA) of its weights."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pointfill.models.base import Batch, Model
from pointfill.training.cuda_graph import GraphedCallable
from pointfill.training.hardware import Hardware
from pointfill.training.muon import Muon
from pointfill.training.recipe import Optimizer, Recipe

_MIN_MUON_MATRIX_SIDE = 16


def build_optimizers(model: Model, settings: Optimizer) -> dict[str, torch.optim.Optimizer]:
    adam_only = set(model.adam_parameters())
    vectors, matrices, orthogonal = [], [], []
    for weight in model.parameters():
        if weight.ndim < 2:
            vectors.append(weight)
        elif (
            settings.kind == "muon"
            and weight not in adam_only
            and min(len(weight), weight[0].numel()) >= _MIN_MUON_MATRIX_SIDE
        ):
            orthogonal.append(weight)
        else:
            matrices.append(weight)
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
    optimizers: dict[str, torch.optim.Optimizer] = {
        "adam": torch.optim.AdamW(
            groups,
            lr=settings.learning_rate,
            betas=settings.betas,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=model.device.type == "cuda",
        )
    }
    if orthogonal:
        optimizers["muon"] = Muon(
            orthogonal,
            settings.muon_rate,
            settings.muon_momentum,
            settings.muon_iterations,
            settings.weight_decay,
        )
    return optimizers


class _Objective(nn.Module):
    """`Model.loss` as a forward pass, the only method that DDP synchronizes."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        terms = self.model.loss(batch, progress)
        # DDP would wait for the gradient of a weight that only a logged term uses.
        return {name: term if name == "loss" else term.detach() for name, term in terms.items()}


type _GradientFunction = Callable[[], tuple[list[str], Tensor]]


class _CapturedStep(NamedTuple):
    """The two parts of a step as CUDA graphs, with the static tensors of their batch."""

    phase: object
    batch: Batch
    compute_gradients: _GradientFunction
    update_weights: Callable[[], None]


class Learner:
    """Takes training steps. `export_state` and `load_state` preserve it across a resume.

    Args:
        lr_scale: Multiplies the recipe's learning rates.
    """

    def __init__(
        self, model: Model, recipe: Recipe, hardware: Hardware, lr_scale: float = 1.0
    ) -> None:
        self.model, self.recipe, self.hardware = model.train(), recipe, hardware
        self.optimizers = build_optimizers(model, recipe.optimizer)
        self.objective = hardware.wrap_distributed(_Objective(model))
        on_gpu = hardware.device.type == "cuda"
        if recipe.compile and on_gpu:
            self.objective = torch.compile(self.objective, dynamic=False)  # type: ignore[assignment]
        self.bfloat16 = recipe.precision == "auto" and hardware.has_bfloat16
        self.ema_weights = {name: value.clone() for name, value in model.state_dict().items()}
        self._weights = dict(model.named_parameters(remove_duplicate=False))
        self._buffer_names = [name for name in self.ema_weights if name not in self._weights]
        # Values that change between steps are tensors, so that a CUDA graph reads them.
        self._rate_scale, self._ema_blend = torch.zeros(2, device=hardware.device)
        self._can_replay = on_gpu and hardware.world_size == 1
        self._lr_scale = lr_scale
        self._captured_step: _CapturedStep | None = None

    def step(self, batch: Batch, step: int, progress: float) -> dict[str, float] | None:
        """Return the loss terms, or None if the gradient is not finite and the step is skipped."""
        compute_gradients, update_weights = self._get_step_functions(batch, progress)
        names, values = compute_gradients()
        logged = dict(zip(names, values.tolist(), strict=True))
        if not math.isfinite(logged["gradient_norm"]):
            # The forward pass may have corrupted running statistics.
            for name in self._buffer_names:
                self.model.get_buffer(name).copy_(self.ema_weights[name])
            return None
        scale = self._lr_scale * self.recipe.schedule.scale(progress)
        self._rate_scale.fill_(scale)
        # The EMA decay starts low, so that the initial weights lose their influence quickly.
        self._ema_blend.fill_(1 - min(self.recipe.average, step / (step + 10)))
        update_weights()
        return {**logged, "rate_scale": scale}

    def _get_step_functions(
        self, batch: Batch, progress: float
    ) -> tuple[_GradientFunction, Callable[[], None]]:
        """Return the functions that compute the gradients of `batch` and update the weights."""
        # Checked at each step, since `before_training` may change it.
        if not (self._can_replay and self.model.static_loss):
            return partial(self._compute_gradients, batch, progress), self._update_weights
        phase = self.model.loss_phase(progress), [values.shape for values in batch.values()]
        if self._captured_step is None or self._captured_step.phase != phase:
            static_batch = {name: torch.empty_like(values) for name, values in batch.items()}
            compute_gradients = GraphedCallable(
                partial(self._compute_gradients, static_batch, progress)
            )
            self._captured_step = _CapturedStep(
                phase, static_batch, compute_gradients, GraphedCallable(self._update_weights)
            )
        for name, values in batch.items():
            self._captured_step.batch[name].copy_(values)
        return self._captured_step.compute_gradients, self._captured_step.update_weights

    def _compute_gradients(self, batch: Batch, progress: float) -> tuple[list[str], Tensor]:
        self.model.zero_grad()
        device = self.hardware.device
        batch = self.model.augment(batch)
        with torch.autocast(device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            terms = self.objective(batch, progress)
        # 1, or NaN for a non-finite loss, which the gradients then propagate to every process.
        terms["loss"].backward(terms["loss"].detach() * 0 + 1)
        weights = list(self.model.parameters())
        norm = nn.utils.get_total_norm([w.grad for w in weights if w.grad is not None])
        if self.recipe.optimizer.clip:
            nn.utils.clip_grads_with_norm_(weights, self.recipe.optimizer.clip, norm)
        # Only the loss is sure to be among every process's terms.
        loss = self.hardware.reduce_mean(terms["loss"].detach().clone())
        terms = {**terms, "loss": loss, "gradient_norm": norm}
        return list(terms), torch.stack([t.detach().float().to(device) for t in terms.values()])

    @torch.no_grad()
    def _update_weights(self) -> None:
        for optimizer in self.optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * self._rate_scale
            optimizer.step()
        ema_weights = [self.ema_weights[name] for name in self._weights]
        deltas = torch._foreach_sub(list(self._weights.values()), ema_weights)
        torch._foreach_mul_(deltas, self._ema_blend)
        torch._foreach_add_(ema_weights, deltas)
        for name in self._buffer_names:
            self.ema_weights[name].copy_(self.model.get_buffer(name))

    @contextmanager
    def swap_weights(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        """Temporarily load `weights`, in evaluation mode and without gradients."""
        original_weights = {name: value.clone() for name, value in self.model.state_dict().items()}
        self.model.load_state_dict(weights)
        self.model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.model.load_state_dict(original_weights)
            self.model.train()

    def export_state(self) -> dict[str, Tensor]:
        tensors = {f"weights/{name}": value for name, value in self.model.state_dict().items()}
        tensors |= {f"average/{name}": value for name, value in self.ema_weights.items()}
        for kind, optimizer in self.optimizers.items():
            for name, weight in self.model.named_parameters():
                for key, value in optimizer.state.get(weight, {}).items():
                    tensors[f"{kind}/{name}/{key}"] = value
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the result of `export_state`. A weight that has changed optimizer gets no state."""
        self.model.load_state_dict(select_prefixed(tensors, "weights"))
        for name, value in select_prefixed(tensors, "average").items():
            self.ema_weights[name].copy_(value)
        for kind, optimizer in self.optimizers.items():
            optimized_weights = {
                weight for group in optimizer.param_groups for weight in group["params"]
            }
            for name, weight in self.model.named_parameters():
                if weight in optimized_weights:
                    # Fused Adam pairs values by memory offset, so the layouts must agree.
                    optimizer.state[weight] = {
                        key: torch.empty_like(weight).copy_(value)
                        if value.shape == weight.shape
                        else value.to(weight.device, copy=True)
                        for key, value in select_prefixed(tensors, f"{kind}/{name}").items()
                    }


def select_prefixed(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors named `prefix/...`, without that prefix."""
    start = f"{prefix}/"
    return {key.removeprefix(start): t for key, t in tensors.items() if key.startswith(start)}
