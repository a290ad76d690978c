"""What the experiments share: flags, getting detections, and writing the result."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

import jax

from yolov1_jax import devices, load
from yolov1_jax.cli.main import reporting
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown
from yolov1_jax.inference.evaluation import detect_dataset
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import require_shared_class
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.paths import write_text
from yolov1_jax.user_code import run_file

VOC2007_TEST = "tfds:voc/2007:test"
PROTOCOL = (
    "The paper trained on VOC2007 + VOC2012 trainval and tested on VOC2007 test. "
    "A figure from other data cannot be compared with its own.\n"
)


def flags_for(name: str, about: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=about, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("runs", name), help="for result.md (default: %(default)s)")
    parser.add_argument("--plugin", type=Path, help="the Python file that registers a model's own parts")
    return parser


def named(text: str) -> tuple[str, str]:
    """NAME=VALUE; a bare value names itself."""
    name, _, value = text.partition("=")
    return (name, value) if value and not Path(text).exists() else (text, text)


def labelled(spec: str) -> Dataset:
    def ambiguous(path: Path, _: Dataset) -> bool:
        raise UserError(f"{path} has no val split. Add :val for its hold-out, or :all.")

    dataset = open_dataset(spec, "val", divides=ambiguous).checked()
    if not (dataset.labelled and dataset.classes):
        raise UserError(f"{spec} has no labels.")
    return dataset


def detections_of(subject: str, dataset: Dataset) -> Detections:
    """From a model, or from a folder of result files."""
    path = Path(subject)
    if path.is_dir() and not (path / "config.json").exists() and path.parent.name != "checkpoints":
        detections = result_files.read(path, dataset)
    else:
        detections = detect_dataset(load(subject), dataset)
    require_shared_class(detections.classes, dataset)
    return detections


def percent(value: float | None, missing: str = "not run") -> str:
    return missing if value is None else f"{100 * value:.1f}"


def main(parser: argparse.ArgumentParser, experiment: Callable[[argparse.Namespace], str]) -> None:
    """Writes and prints result.md: the experiment's title, the command, and the text that it returns."""
    flags = parser.parse_args()

    def job() -> None:
        if flags.plugin:
            run_file(flags.plugin)
        devices.keep_compiled_programs()
        flags.out.mkdir(parents=True, exist_ok=True)
        title, command = (
            str(parser.description).splitlines()[0].rstrip("."),
            f"{parser.prog} {shlex.join(sys.argv[1:])}",
        )
        page = f"# {title}\n\n{markdown.code_block(command)}\n{experiment(flags)}"
        write_text(flags.out / "result.md", page)
        print(page, end="")

    raise SystemExit(reporting(job))


def simulate(count: int) -> None:
    """Divides the CPU into so many devices. Call it before JAX starts; real accelerators are unaffected."""
    jax.config.update("jax_num_cpu_devices", count)
