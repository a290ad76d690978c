"""yolov1 evaluate"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from yolov1_jax.cli.output import print_scores
from yolov1_jax.cli.subjects import chosen_metric, grid_and_assignment, run_record
from yolov1_jax.data.classified import open_classified
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.sources import open_for_model
from yolov1_jax.errors import UserError
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import require_shared_class, score
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.paths import as_path

if TYPE_CHECKING:
    from yolov1_jax.report.ceiling import Assign
    from yolov1_jax.storage.loading import Saved

log = logging.getLogger(__name__)


def run(flags: Namespace) -> None:
    """Scores a model or result files, and writes the report if one is asked for."""
    record = run_record(flags.detections or as_path(flags.model))
    metric = chosen_metric(flags.metric, record)
    if flags.detections and (flags.out or flags.nms_iou is not None):
        raise UserError("--out and --nms-iou need --model: result files are scored as they are.")
    if flags.detections:
        dataset = result_files.open_scored(flags.data, flags.detections).checked()
        detections, blueprint = result_files.read(flags.detections, dataset), None
    else:
        saved = _open_model(flags)
        if saved.blueprint.options.head == "classifier":
            return _evaluate_classifier(flags, saved)
        (detections, dataset), blueprint = _detect(flags, saved), saved.blueprint
    print_scores(score(detections, dataset, metric).to_json(), flags.json)
    if flags.report:
        _report(flags, detections, dataset, metric, *grid_and_assignment(record, blueprint))
    return None


def _open_model(flags: Namespace) -> "Saved":
    from yolov1_jax import devices
    from yolov1_jax.storage.loading import describe_model

    devices.keep_compiled_programs()
    return describe_model(flags.model, flags.cfg)


def _evaluate_classifier(flags: Namespace, saved: "Saved") -> None:
    from yolov1_jax.inference.classification import accuracy

    if flags.report:
        raise UserError(f"--report needs a detector, and {flags.model} is a classifier.")
    dataset = open_classified(flags.data, "val")
    print_scores(accuracy(saved.blueprint, saved.read(), dataset, flags.precision), flags.json)


def _detect(flags: Namespace, saved: "Saved") -> tuple[Detections, Dataset]:
    from yolov1_jax import hosts
    from yolov1_jax.inference.detector import Detector
    from yolov1_jax.inference.evaluation import detect_dataset

    detector = Detector(saved.blueprint, saved.read(), precision=flags.precision)
    dataset = open_for_model(flags.data, saved.witnesses).checked()
    require_shared_class(detector.classes, dataset)
    out = (flags.out or (None if dataset.labelled else _unused(Path("detections")))) if hosts.leading() else None
    if out:
        result_files.require_no_others(out, detector.classes)
        out.mkdir(parents=True, exist_ok=True)
    detections = detect_dataset(detector, dataset, nms_iou=flags.nms_iou)
    if out:
        result_files.write(out, detections, dataset)
        log.info("The result files are in %s.", out)
    return detections, dataset


def _report(
    flags: Namespace, detections: Detections, dataset: Dataset, metric: str, grid: int | None, assign: "Assign | None"
) -> None:
    from yolov1_jax import hosts
    from yolov1_jax.report.pages import write_report

    if hosts.leading():
        name = str(flags.model or flags.detections)
        write_report(flags.report, detections, dataset, metric, name=name, grid=grid, assign=assign)
        log.info("The report is %s.", flags.report)


def _unused(folder: Path) -> Path:
    if folder.exists():
        raise UserError(f"The data has no labels and {folder}/ exists: say with --out where the result files go.")
    return folder
