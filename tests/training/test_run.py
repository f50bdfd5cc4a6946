import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training.toys import RECIPE, Boxes, Toy, make_recipe_with_auxiliaries, train_toy

from pointfill import PointfillError, load_model
from pointfill.models.checkpoint import read_info
from pointfill.training import train, trainer
from pointfill.training.run_directory import RunDirectory
from pointfill.training.settings import apply_overrides


def read_summary(run):
    return json.loads((run / "summary.json").read_text())


def assert_same_files(first, second, names=("model", "state")):
    for name in names:
        a, b = (load_file(run / f"{name}.safetensors") for run in (first, second))
        torch.testing.assert_close(a, b, rtol=0, atol=0)


def run_python(*arguments, **environment):
    environment = (
        os.environ
        | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
        | environment
    )
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert train_toy(run, max_steps=70)
    return run


def test_train_lowers_score_and_logs_curves_and_previews(uninterrupted_run):
    events = EventAccumulator(str(uninterrupted_run / "tensorboard")).Reload()
    scores = [event.value for event in events.Scalars("validation/score")]
    assert len(scores) == 4 and min(scores) < scores[0]
    assert read_summary(uninterrupted_run)["best_score"] == pytest.approx(min(scores))
    assert {"train/loss", "speed/loading_fraction"} <= set(events.Tags()["scalars"])
    assert events.Images("validation")
    assert isinstance(load_model(uninterrupted_run), Toy)


def test_killed_run_resumes_to_uninterrupted_weights(tmp_path, uninterrupted_run, capsys):
    code = f"from training.toys import *; train_toy({str(tmp_path)!r}, max_steps=70)"
    assert run_python("-c", code, TOY_KILLED_AT="0.7").returncode == -signal.SIGKILL
    assert 35 < read_summary(tmp_path)["step"] < 50
    (tmp_path / ".partial-0.safetensors").write_bytes(b"half a checkpoint")
    assert train_toy(tmp_path, max_steps=70)
    assert "resumed at step" in capsys.readouterr().out
    assert_same_files(tmp_path, uninterrupted_run)
    assert not list(tmp_path.glob(".partial-*"))


def test_paused_run_keeps_budget_and_matches_uninterrupted_run(tmp_path, uninterrupted_run):
    assert not train_toy(tmp_path, max_steps=70, pause_after=1e-9)
    assert not train_toy(tmp_path, pause_after=1e-9)
    assert read_summary(tmp_path)["step"] == 2
    assert train_toy(tmp_path)
    assert_same_files(tmp_path, uninterrupted_run)


def test_sigint_saves_current_step(tmp_path, monkeypatch):
    loss = Toy.loss

    def interrupting_loss(self, batch, progress):
        if progress == 0.4:
            signal.raise_signal(signal.SIGINT)
        return loss(self, batch, progress)

    monkeypatch.setattr(Toy, "loss", interrupting_loss)
    with pytest.raises(KeyboardInterrupt):
        train_toy(tmp_path, max_steps=10)
    assert read_summary(tmp_path)["step"] == 5


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_run_resumes_exactly_after_full_disk(tmp_path, uninterrupted_run, monkeypatch, writes):
    write_bytes, written = Path.write_bytes, []

    def write_until_full(path, content):
        written.append(path)
        if len(written) > writes + 2:
            write_bytes(path, content[:100])
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_until_full)
        train_toy(tmp_path, max_steps=70)
    assert train_toy(tmp_path, max_steps=70)
    assert_same_files(tmp_path, uninterrupted_run)


def test_max_minutes_accumulates_over_resumes(tmp_path, monkeypatch):
    class Clock:
        """Each step takes ten seconds."""

        now = 0.0
        perf_counter = staticmethod(trainer.time.perf_counter)

        def monotonic(self):
            return self.now

    clock, loss, progress_values = Clock(), Toy.loss, []

    def slow_loss(self, batch, progress):
        if self.training:
            clock.now += 10
            progress_values.append(progress)
        return loss(self, batch, progress)

    monkeypatch.setattr(trainer, "time", clock)
    monkeypatch.setattr(Toy, "loss", slow_loss)
    assert not train_toy(tmp_path, max_minutes=1, pause_after=1e-9)
    clock.now += 1000
    assert train_toy(tmp_path, max_minutes=1)
    assert progress_values == pytest.approx([0, 0, 0.2, 0.4, 0.6, 0.8])


def test_finished_run_is_unchanged_until_budget_grows(tmp_path, capsys):
    train_toy(tmp_path, max_steps=3)
    before = (tmp_path / "state.safetensors").read_bytes()
    assert train_toy(tmp_path, max_steps=3)
    assert "already finished" in capsys.readouterr().out
    assert (tmp_path / "state.safetensors").read_bytes() == before
    changed = apply_overrides(RECIPE, {"views": {"noise": 2}, "optimizer": {"kind": "adam"}})
    assert train_toy(tmp_path, changed, partial(Boxes, count=9), max_steps=6)
    stdout = capsys.readouterr().out
    assert "budget is now 6 steps" in stdout
    assert "views.noise changed from 1.0 to 2.0" in stdout
    assert "data changed from 12 shapes" in stdout
    assert read_summary(tmp_path)["step"] == 6
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_train_keeps_best_weights(tmp_path, monkeypatch):
    scores = iter([3.0, 1.0, torch.nan, 2.0])
    monkeypatch.setattr(Toy, "validate", lambda *_: {"score": next(scores)})
    train_toy(tmp_path, max_steps=70)
    assert "for 38 steps" in read_info(tmp_path / "model.safetensors").origin
    assert "for 70 steps" in read_info(tmp_path / "latest.safetensors").origin


def test_train_skips_non_finite_steps(tmp_path, capsys):
    train_toy(
        tmp_path,
        apply_overrides(RECIPE, {"config": {"bad_from": 0.3, "bad_until": 0.6}}),
        max_steps=10,
    )
    assert "step 4 is skipped" in capsys.readouterr().out
    assert all(t.isfinite().all() for t in load_file(tmp_path / "state.safetensors").values())


def test_persistent_nan_loss_stops_run_with_finite_weights(tmp_path):
    with pytest.raises(PointfillError, match="not finite for 20 steps"):
        train_toy(tmp_path, apply_overrides(RECIPE, {"config": {"bad_from": 0.2}}), max_steps=50)
    assert all(t.isfinite().all() for t in load_model(tmp_path).state_dict().values())


def test_auxiliary_models_train_first_and_only_once(tmp_path):
    recipe = make_recipe_with_auxiliaries(
        make_recipe_with_auxiliaries(RECIPE, inner=0.5), outer=0.4
    )
    assert not train_toy(tmp_path, recipe, max_steps=20, pause_after=1e-9)
    assert train_toy(tmp_path, recipe, max_steps=20)
    outer = tmp_path / "helpers/outer"
    directories = [outer / "helpers/inner", outer, tmp_path]
    assert [read_summary(directory)["step"] for directory in directories] == [4, 8, 20]
    assert next(tmp_path.glob("cache/*/helpers.txt")).read_text() == "outer"
    assert train_toy(tmp_path, recipe, max_steps=30)
    assert [read_summary(directory)["step"] for directory in directories] == [4, 8, 30]


def test_start_from_loads_given_weights(tmp_path, uninterrupted_run):
    zero_rate_recipe = apply_overrides(RECIPE, {"optimizer": {"learning_rate": 0, "muon_rate": 0}})
    train_toy(tmp_path, zero_rate_recipe, max_steps=2, start_from=uninterrupted_run)
    assert torch.equal(load_model(tmp_path).head.weight, load_model(uninterrupted_run).head.weight)
    assert "Started from: Trained for" in read_info(tmp_path / "model.safetensors").origin


def test_train_refuses_to_overwrite_other_runs(tmp_path, uninterrupted_run):
    wider = apply_overrides(RECIPE, {"config": {"width": 32}})
    before = (uninterrupted_run / "state.safetensors").read_bytes()
    with pytest.raises(PointfillError, match="do not fit this recipe"):
        train_toy(uninterrupted_run, wider)
    with pytest.raises(PointfillError, match="another model"):
        train_toy(
            uninterrupted_run, replace(RECIPE, config=replace(RECIPE.config, frame="dataset"))
        )
    with pytest.raises(PointfillError, match="do not fit the recipe's config"):
        train_toy(tmp_path, wider, start_from=uninterrupted_run)
    with (
        RunDirectory(uninterrupted_run).acquire_lock(),
        pytest.raises(PointfillError, match="another process"),
    ):
        train_toy(uninterrupted_run)
    assert (uninterrupted_run / "state.safetensors").read_bytes() == before
    (tmp_path / "model.safetensors").write_bytes(b"precious")
    with pytest.raises(PointfillError, match="would be overwritten"):
        train_toy(tmp_path)
    (tmp_path / "state.safetensors").write_bytes(before[:-9])
    with pytest.raises(PointfillError, match=r"state\.safetensors: damaged"):
        train_toy(tmp_path)


def test_two_processes_match_one_with_doubled_batch(tmp_path):
    # Batch statistics and dropout are each process's own, so this model has neither.
    changes = {"config": {"noisy": False}}
    script = tmp_path / "shard.py"
    script.write_text(
        "from training.toys import *\n"
        "from pointfill.training.settings import apply_overrides\n"
        f"recipe = apply_overrides(RECIPE, {changes | {'batch_size': 4}})\n"
        f"train_toy({str(tmp_path / 'two')!r}, recipe, max_steps=12)\n"
    )
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    result = run_python(*launch, "--nproc-per-node=2", str(script))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("finished") == 1 and "2 x cpu" in result.stdout
    train_toy(tmp_path / "one", apply_overrides(RECIPE, changes), max_steps=12)
    # The state holds the optimizers' momenta, which are running means of the gradients.
    one, two = (load_file(tmp_path / run / "state.safetensors") for run in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-5)
    one, two = (read_summary(tmp_path / run)["figures"] for run in ("one", "two"))
    for name in "validation/score", "validation/mean", "train/gradient_norm", "train/loss":
        assert one[name] == pytest.approx(two[name], rel=1e-4)


def test_tuning_scales_rates_only_with_start_from(tmp_path):
    recipe = replace(RECIPE, optimizer=replace(RECIPE.optimizer, tuning=0.0))
    train(recipe, Boxes, tmp_path / "first", max_steps=5)
    train(recipe, Boxes, tmp_path / "longer", max_steps=10)
    for steps in 5, 10:  # The second call resumes.
        train(recipe, Boxes, tmp_path / "tuned", max_steps=steps, start_from=tmp_path / "first")
    first, longer, tuned = (
        load_file(tmp_path / run / "latest.safetensors")["head.weight"]
        for run in ("first", "longer", "tuned")
    )
    assert torch.equal(tuned, first) and not torch.equal(longer, first)


def test_epochs_set_run_length_and_validation_steps(tmp_path):
    by_epochs = replace(RECIPE, steps=0, epochs=3, draws_per_shape=2, validation_samples=0)
    train_toy(
        tmp_path,
        replace(
            by_epochs,
            requires=make_recipe_with_auxiliaries(replace(by_epochs, epochs=5), task=0.1).requires,
        ),
    )
    assert [read_summary(run)["step"] for run in (tmp_path, tmp_path / "helpers/task")] == [9, 15]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("validation/score")] == [3, 6, 9]


def test_train_leaves_environment_path_and_rng_unchanged(tmp_path):
    code = f"""
import os, sys, torch
from training.toys import train_toy
torch.optim.Adam([torch.zeros(1)])  # Torch itself sets a variable as it loads its compiler.
changes = []
sys.addaudithook(lambda event, given: event.endswith("env") and changes.append((event, given)))
torch.manual_seed(7)
path, state = sys.path.copy(), torch.get_rng_state()
with torch.inference_mode():
    train_toy({str(tmp_path)!r}, "training.toys:RECIPE", max_steps=2, workers=1)
assert not changes, changes
assert sys.path == path and torch.equal(torch.get_rng_state(), state)
"""
    result = run_python("-c", code)
    assert result.returncode == 0, result.stderr


def test_teacher_is_copy_of_initial_weights(tmp_path, uninterrupted_run):
    recipe, run = replace(RECIPE, teacher=True), tmp_path / "run"
    with pytest.raises(PointfillError, match="give --from"):
        train_toy(run, recipe, max_steps=2)
    train_toy(run, recipe, max_steps=2, start_from=uninterrupted_run)
    assert train_toy(run, recipe, max_steps=4)
    assert next(run.glob("cache/*/helpers.txt")).read_text() == "teacher"
    assert_same_files(run / "helpers/teacher", uninterrupted_run, ["model"])


def test_train_without_tensorboard_logs_and_names_the_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert train_toy(tmp_path, max_steps=3)
    stdout = capsys.readouterr().out
    assert stdout.count('pip install ".[train]"') == 1 and "validation score" in stdout
    assert "train/loss" in read_summary(tmp_path)["figures"]
    assert (tmp_path / "validation.png").exists() and not (tmp_path / "tensorboard").exists()
