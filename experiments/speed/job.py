"""Each contender is timed in a process of its own, on the inputs in a folder."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    folder: Path
    settings: dict[str, Any]

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return dict(np.load(self.folder / f"{name}.npz"))


class Timing(NamedTuple):
    seconds: float  # for each image, or for the whole where the row has no images
    check: float | None = None  # a result that all contenders must agree on


def serve(jobs: dict[str, Callable[[Case], dict[str, Timing]]]) -> None:
    """Runs the job that the arguments name, and prints the timing of each row that it measures."""
    name, folder, settings = sys.argv[1:]
    print(json.dumps(jobs[name](Case(Path(folder), json.loads(settings)))))
