"""yolov1 inspect"""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from yolov1_jax.augment import SMALLEST_SIDE
from yolov1_jax.cli.output import plain, print_json, print_rows
from yolov1_jax.data import cache
from yolov1_jax.data.dataset import Dataset, brief
from yolov1_jax.data.order import training_batch
from yolov1_jax.data.summary import summarise
from yolov1_jax.errors import UserError
from yolov1_jax.figures.samples import contact_sheet, training_samples
from yolov1_jax.grid import Objects
from yolov1_jax.resample import Canvas
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.validation import validate

log = logging.getLogger(__name__)

SAMPLES = 16


def run(flags: Namespace) -> None:
    experiment = validate(load_config(flags.config, flags.overrides).to_dict())
    if experiment.model.head == "classifier":
        raise UserError("inspect reads detection data. Pretraining checks its own before the first step.")
    grid = experiment.model.grid or experiment.blueprint(("any",)).shapes()[0].boxes.shape[1]
    summary, readable = summarise(flags.data, grid, SMALLEST_SIDE)
    if flags.out and readable.examples:
        _draw(readable, experiment, grid, flags.out)
    print_json(summary) if flags.json else _print(summary)


def _draw(dataset: Dataset, experiment: Experiment, grid: int, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    contact_sheet(dataset).save(out / "contact_sheet.png")
    chosen = training_batch(experiment.seed, 0, SAMPLES, len(dataset))
    dataset = replace(dataset, examples=[dataset.examples[i] for i in chosen])
    canvases = cache.streamed(dataset.images, experiment.blueprint(dataset.classes).canvas)(np.arange(len(dataset)))
    batch = Canvas._make(canvases), Objects._make(dataset.padded_objects())
    keys = jax.random.split(jax.random.key(np.uint32(experiment.seed)), len(dataset))
    images, objects = jax.jit(experiment.objective().prepare, static_argnums=2)(keys, batch, experiment.image_size, 0)
    training_samples(images, objects, grid, dataset.classes).save(out / "samples.png")
    log.info("contact_sheet.png and the augmented samples.png are in %s.", out)


def _print(summary: dict[str, Any]) -> None:
    print(f"{summary['images']} images, {summary['objects']} objects ({summary['difficult']} difficult or skipped)")
    print_rows([(name, str(count)) for name, count in summary["classes"].items()])
    print(f"{summary['background_images']} images have no objects, and the fullest has {summary['most_objects']}.")
    for title, key, form in (
        ("Images", "image_sizes", "{:.0f} × {:.0f}"),
        ("Objects", "object_sizes", "{:.1%} × {:.1%}"),
    ):
        print(f"{title}: " + ", ".join(f"{name} {form.format(*sides)}" for name, sides in summary[key].items()))
    if summary["too_small"]:
        print(
            f"{summary['too_small']} objects are under {SMALLEST_SIDE:.0%} of their image's side, too small to learn."
        )
    print(f"{summary['lost_to_shared_cells']:.2%} of objects are lost to a shared cell at S = {summary['grid']}.")
    problems = [plain(problem) for problem in summary["problems"]]
    print(f"{len(problems)} problems:{brief(problems, 20)}" if problems else "No problems.")
