"""The files of a work directory."""

import json
import platform
import subprocess
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from yolov1_jax import __version__
from yolov1_jax.errors import UserError
from yolov1_jax.paths import as_path, read_text, write_text

FORMAT_VERSION = 1
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")


class Workdir:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = as_path(path)
        self.checkpoints = self.path / "checkpoints"
        self.detections = self.path / "detections"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self._figures = self.path / "figures"
        self._record = self.path / "config.json"
        self._result = self.path / "result.json"
        self._diverged = self.path / "diverged.txt"

    def figure(self, name: str) -> Path:
        return self._figures / f"{name}.png"

    def record(self) -> dict[str, Any] | None:
        """config.json, or None if a run may begin here."""
        if not self._record.exists():
            for path in (self.checkpoints, self.detections, self.metrics, self._figures, self._result):
                if path.exists():
                    raise UserError(f"{self.path} is not a work directory: it has {path.name} but no config.json.")
            return None
        record = _read_json(self._record)
        if not isinstance(record, dict) or not {"format_version", "model", "config"} <= record.keys():
            raise UserError(f"{self.path} is not a work directory: its config.json is another program's.")
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a later yolov1-jax; upgrade to open it.")
        return record

    def begin(self, config: dict[str, Any], model: dict[str, Any], data: dict[str, Any]) -> None:
        versions = {"yolov1-jax": __version__, "python": platform.python_version()}
        record = {
            "format_version": FORMAT_VERSION,
            "config": config,
            "classes": model["classes"],
            "model": model,
            **data,
            "versions": versions | {name: metadata.version(name) for name in LIBRARIES},
            "git_commit": _git_commit(),
        }
        write_text(self._record, json.dumps(record, indent=2) + "\n")

    def history(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in read_text(self.metrics).splitlines()] if self.metrics.exists() else []

    def result(self) -> dict[str, Any] | None:
        """The final evaluation. It is written last, so it also says that the run is finished."""
        return _read_json(self._result) if self._result.exists() else None

    def ended(self) -> bool:
        """Whether the run has finished or diverged."""
        return self._result.exists() or self._diverged.exists()

    def give_up(self, reason: str) -> None:
        write_text(self._diverged, reason + "\n")

    def finish(self, result: dict[str, Any]) -> None:
        write_text(self._result, json.dumps(result, indent=2) + "\n")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def _git_commit() -> str | None:
    """Of this package: from its checkout, or as pip noted it when installing from a git URL."""
    checkout = Path(__file__).parents[2]
    try:
        if (checkout / ".git").exists():
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
        origin = metadata.distribution("yolov1-jax").read_text("direct_url.json")
    except (OSError, metadata.PackageNotFoundError):
        return None
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
