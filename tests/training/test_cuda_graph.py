from dataclasses import replace
from functools import partial
from itertools import islice

import pytest
import torch
from training.toys import RECIPE, Boxes, Toy, ToyConfig

from pointfill.training.batches import iterate_batches
from pointfill.training.hardware import Hardware
from pointfill.training.learner import Learner

STEPS = 30


class StaticToy(Toy):
    static_loss = True

    def loss_phase(self, progress):
        return progress >= 0.5


def train_and_export_state(architecture):
    recipe = replace(RECIPE, config=ToyConfig(noisy=False))
    torch.manual_seed(0)
    learner = Learner(architecture(recipe.config).cuda(), recipe, Hardware())
    stream = iterate_batches(learner.model, partial(Boxes, "train", recipe.views, "scan"), recipe)
    for step, batch in enumerate(islice(stream, STEPS)):
        is_nan = step in (1, 9)
        batch["scan"] = batch["scan"] * (torch.nan if is_nan else 1)
        assert (learner.step(batch, step, step / STEPS) is None) == is_nan
    return learner.export_state()


def test_learner_does_not_capture_loss_that_is_no_longer_static():
    """As pocketfield's does when it gets a teacher."""
    learner = Learner(StaticToy(RECIPE.config), RECIPE, Hardware(cpu=True))
    learner._can_replay, learner.model.static_loss = True, False
    batch = next(
        iterate_batches(learner.model, partial(Boxes, "train", RECIPE.views, "scan"), RECIPE)
    )
    assert learner.step(batch, 0, 0.0) and learner._captured_step is None


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_cuda_graph_steps_match_eager_steps_across_nan_batches_and_phases():
    torch.testing.assert_close(
        train_and_export_state(StaticToy), train_and_export_state(Toy), rtol=1e-3, atol=1e-5
    )
