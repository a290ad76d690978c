"""yolov1 evaluate"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from yolov1_jax.cli.output import print_scores
from yolov1_jax.data.classified import open_classified
from yolov1_jax.data.sources import open_for_model
from yolov1_jax.errors import UserError
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import require_metric, require_shared_class, score

log = logging.getLogger(__name__)


def run(flags: Namespace) -> None:
    require_metric(flags.metric)
    if flags.detections and (flags.out or flags.nms_iou is not None):
        raise UserError("--out and --nms-iou need --model: result files are scored as they are.")
    if flags.detections:
        dataset = result_files.open_scored(flags.data, flags.detections).checked()
        result = score(result_files.read(flags.detections, dataset), dataset, flags.metric).to_json()
    else:
        result = _evaluate_model(flags)
    print_scores(result, flags.json)


def _evaluate_model(flags: Namespace) -> dict[str, Any]:
    from yolov1_jax import devices, hosts
    from yolov1_jax.inference.classification import accuracy
    from yolov1_jax.inference.detector import Detector
    from yolov1_jax.inference.evaluation import detect_dataset
    from yolov1_jax.storage.loading import describe_model

    devices.keep_compiled_programs()
    blueprint, read, witnesses = describe_model(flags.model, flags.cfg)
    if blueprint.options.head == "classifier":
        return accuracy(blueprint, read(), open_classified(flags.data, "val"), flags.precision)
    detector = Detector(blueprint, read(), precision=flags.precision)
    dataset = open_for_model(flags.data, witnesses).checked()
    require_shared_class(detector.classes, dataset)
    out = (flags.out or (None if dataset.labelled else _unused(Path("detections")))) if hosts.leading() else None
    if out:
        result_files.require_no_others(out, detector.classes)
        out.mkdir(parents=True, exist_ok=True)
    detections = detect_dataset(detector, dataset, nms_iou=flags.nms_iou)
    if out:
        result_files.write(out, detections, dataset)
        log.info("The result files are in %s.", out)
    return score(detections, dataset, flags.metric).to_json()


def _unused(folder: Path) -> Path:
    if folder.exists():
        raise UserError(f"The data has no labels and {folder}/ exists: say with --out where the result files go.")
    return folder
