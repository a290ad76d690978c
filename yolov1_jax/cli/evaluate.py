"""yolov1 evaluate"""

from argparse import Namespace

from yolov1_jax.cli.output import print_scores
from yolov1_jax.evaluation.scoring import evaluate

OPTIONS = ("detections", "metric", "report", "out", "cfg", "precision", "nms_iou")


def run(flags: Namespace) -> None:
    """Scores a model or result files, and writes the report if one is asked for."""
    print_scores(evaluate(flags.model, flags.data, **{name: getattr(flags, name) for name in OPTIONS}), flags.json)
