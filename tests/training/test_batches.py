import multiprocessing
import subprocess
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice

import pytest
import torch
from training.toys import RECIPE, Boxes, DamagedBoxes, Toy

from pointfill import PointfillError
from pointfill.training.batches import iterate_batches

OPEN_SOURCE = partial(Boxes, "train", RECIPE.views, "scan")


def load_scans(steps, source=OPEN_SOURCE, start_step=0, rank=0, worker_count=0, **changes):
    recipe = replace(RECIPE, **changes)
    stream = iterate_batches(
        Toy(recipe.config),
        source,
        recipe,
        start_step=start_step,
        rank=rank,
        worker_count=worker_count,
    )
    return torch.stack([batch["scan"] for batch in islice(stream, steps)])


@pytest.mark.parametrize("reuse", [1, 3])
def test_iterate_batches_is_invariant_to_resuming_and_sharding(reuse):
    expected = load_scans(60, reuse=reuse, batch_size=6)
    for start_step in 1, 13, 29:
        assert torch.equal(
            load_scans(60 - start_step, start_step=start_step, reuse=reuse, batch_size=6),
            expected[start_step:],
        )
    halves = [load_scans(60, rank=rank, reuse=reuse, batch_size=3) for rank in (0, 1)]
    assert torch.equal(torch.cat(halves, dim=1), expected)
    assert not torch.equal(load_scans(2, seed=1, reuse=reuse, batch_size=6), expected[:2])


def test_iterate_batches_uses_each_sample_in_reuse_steps(monkeypatch):
    draw, drawn = Boxes.draw, []
    monkeypatch.setattr(Boxes, "draw", lambda *given: drawn.append(1) or draw(*given))
    names = [[scan.numpy().tobytes() for scan in batch] for batch in load_scans(150, reuse=3)]
    uses = Counter(name for batch in names for name in batch)
    assert len(drawn) == len(uses)
    # The very first samples start partway through their uses, which staggers the later draws.
    assert {uses[name] for batch in names[30:100] for name in batch} == {3}
    assert all(len(set(batch)) == len(batch) for batch in names)
    assert len(set(map(tuple, names))) == len(names)


def test_iterate_batches_draws_equal_count_per_step():
    seen, new_counts = set(), []
    for batch in load_scans(80, reuse=3, batch_size=6):
        names = {scan.numpy().tobytes() for scan in batch}
        new_counts.append(len(names - seen))
        seen |= names
    assert set(new_counts[16:]) == {2}


@pytest.mark.parametrize("changes", [{}, {"reuse": 5, "batch_size": 2}])
def test_iterate_batches_is_invariant_to_worker_count(changes):
    expected = load_scans(100, start_step=5, **changes)
    assert torch.equal(load_scans(100, start_step=5, worker_count=1, **changes), expected)


def test_worker_error_has_no_traceback():
    with pytest.raises(PointfillError, match=r"^box\.ply: damaged$"):
        load_scans(1, partial(DamagedBoxes, "train", RECIPE.views, "scan"), worker_count=1)


def test_worker_survives_sigterm_to_job():
    others = set(multiprocessing.active_children())
    stream = iterate_batches(Toy(RECIPE.config), OPEN_SOURCE, RECIPE, worker_count=1)
    next(stream)
    (worker,) = set(multiprocessing.active_children()) - others
    subprocess.run(["sh", "-c", f"kill -TERM {worker.pid}"], check=True)
    assert len(list(islice(stream, 100))) == 100
    stream.close()
    assert not worker.is_alive()
