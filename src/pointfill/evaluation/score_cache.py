"""An append-only cache of scores, from which an interrupted evaluation resumes."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from pointfill.evaluation.evaluators import Score

_FILE_PATTERN = "pointfill-scores-v1-{}.jsonl"


def compute_digest(*parts: object) -> str:
    """Return a hash of `parts`, which may include arrays."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode())
    return digest.hexdigest()[:24]


class ScoreCache:
    """One JSON line per score. Each process appends to its own file, and reads all files."""

    def __init__(self, directory: Path, rank: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path, self._lock = directory / _FILE_PATTERN.format(rank), threading.Lock()
        self.scores: dict[str, Score] = {}
        for path in directory.glob(_FILE_PATTERN.format("*")):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A killed process may truncate a line.
                    key, metrics, distances, empty = json.loads(line)
                    self.scores[key] = Score(metrics, distances and np.array(distances), empty)

    def add_score(self, key: str, score: Score) -> None:
        distances = None if score.distances is None else score.distances.tolist()
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([key, score.metrics, distances, score.empty]))
