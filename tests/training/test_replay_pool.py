import json
import multiprocessing
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from threading import Event

import pytest
import torch
from training.toys import RECIPE, Boxes, DamagedBoxes, Toy, train_toy

from pointfill import PointfillError
from pointfill.training import replay_pool
from pointfill.training.loader_workers import CHUNK_SIZE
from pointfill.training.packing import unpack_examples
from pointfill.training.replay_pool import ReplayPool, iterate_pool_batches
from pointfill.training.trainer import Trainer

POOL_RECIPE = replace(RECIPE, replay_pool=2 * CHUNK_SIZE)
TIMEOUT_SECONDS = 60


class PairToy(Toy):
    def make_examples(self, sample, rng):
        example = self.example(sample, rng)
        return [example, example | {"scan": -example["scan"]}]


class FlakyBoxes(Boxes):
    def draw(self, rng, shape=None):
        if rng.random() < 0.2:
            raise ZeroDivisionError("degenerate")
        return super().draw(rng, shape)


def open_batches(source_class=Boxes, model_class=Toy, **options):
    """Without worker processes, the loader's thread makes the examples."""
    open_source = partial(source_class, "train", RECIPE.views, "scan")
    model, options = model_class(RECIPE.config), {"worker_count": 0} | options
    return closing(iterate_pool_batches(model, open_source, POOL_RECIPE, **options))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_replay_pool_samples_each_of_its_newest_rows_once_per_pass():
    pool = ReplayPool(2 * CHUNK_SIZE - 5, 1, torch.device("cpu"))
    for rows in torch.arange(3 * CHUNK_SIZE)[:, None].split(CHUNK_SIZE):
        pool.add_chunk(rows)
    sampled = torch.cat([pool.sample_rows(8) for _ in range(4 * CHUNK_SIZE // 8)]).flatten()
    assert Counter(sampled.tolist()) == dict.fromkeys(range(CHUNK_SIZE, 3 * CHUNK_SIZE), 2)


def test_steps_and_loader_do_not_wait_for_each_other():
    is_enabled, draws = Event(), []

    class GatedBoxes(Boxes):
        def draw(self, rng, shape=None):
            draws.append(shape)
            assert len(draws) <= CHUNK_SIZE or is_enabled.wait(TIMEOUT_SECONDS)
            return super().draw(rng, shape)

    with open_batches(GatedBoxes) as batches:
        first_scans = {scan.numpy().tobytes() for _ in range(40) for scan in next(batches)["scan"]}
        assert len(first_scans) == CHUNK_SIZE  # The steps continued while the loader was blocked.
        is_enabled.set()
        wait_until(lambda: len(draws) > 10 * POOL_RECIPE.replay_pool)  # And the reverse.
        assert first_scans.isdisjoint(scan.numpy().tobytes() for scan in next(batches)["scan"])


def test_pool_receives_all_examples_of_a_sample_and_skips_failed_samples(caplog):
    with open_batches(FlakyBoxes, PairToy) as batches:
        scans = torch.cat([next(batches)["scan"] for _ in range(2)])
    assert scans.shape == (16, 16, 3) and caplog.text.count("ZeroDivisionError") == 1
    dataset = replay_pool._ExampleChunks(
        PairToy(RECIPE.config), lambda: Boxes("", RECIPE.views, ""), 0
    )
    chunk = unpack_examples(*dataset[[0]][:2])["scan"]
    assert len(chunk) == CHUNK_SIZE and torch.equal(chunk[::2], -chunk[1::2])


def test_persistent_error_is_raised_at_start_and_later():
    with open_batches(DamagedBoxes) as batches, pytest.raises(PointfillError, match=r"^box\.ply"):
        next(batches)
    draws = count()

    class LaterDamagedBoxes(Boxes):
        def draw(self, rng, shape=None):
            return (Boxes if next(draws) < 3 * CHUNK_SIZE else DamagedBoxes).draw(self, rng)

    with open_batches(LaterDamagedBoxes) as batches, pytest.raises(PointfillError, match=r"^box"):
        wait_until(lambda: not next(batches))


def test_train_with_pool_and_worker_learns_pauses_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "uses_replay_pool", True)
    monkeypatch.setattr(replay_pool, "_WORKER_NICENESS", 0)
    other_processes = set(multiprocessing.active_children())
    assert not train_toy(tmp_path, POOL_RECIPE, max_steps=200, pause_after=1e-9)
    first_loss = json.loads((tmp_path / "summary.json").read_text())["figures"]["train/loss"]
    assert train_toy(tmp_path, POOL_RECIPE, workers=1)
    metrics = json.loads((tmp_path / "summary.json").read_text())["figures"]
    assert (
        metrics["validation/score"] < first_loss / 3 and "speed/new_samples_per_second" in metrics
    )
    assert set(multiprocessing.active_children()) <= other_processes
