"""Table 1: accuracy and speed of each network."""

from argparse import Namespace

import jax
import numpy as np

from experiments import common
from yolov1_jax import devices, load
from yolov1_jax.benchmark.timing import median_seconds
from yolov1_jax.data.formats import voc
from yolov1_jax.figures import markdown
from yolov1_jax.inference.detector import Detector
from yolov1_jax.inference.evaluation import detect_dataset
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment

# mAP, and images/s on a Titan X.
PAPER = {"fast_yolo": ("52.7", "155"), "yolo_small": ("–", "–"), "paper": ("63.4", "45"), "vgg16": ("66.4", "21")}


def untrained(config: str) -> Detector:
    blueprint = Experiment.of(load_config(config)).blueprint(voc.CLASSES)
    return Detector(blueprint, blueprint.init(jax.random.key(0)))


def images_per_second(detector: Detector, seconds: float) -> float:
    picture = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    return 1 / median_seconds(lambda: detector(picture), seconds)


def experiment(flags: Namespace) -> str:
    models, rows = dict(flags.model), []
    dataset = common.labelled(flags.data) if models else None
    for name in dict.fromkeys([*flags.networks, *models]):
        detector = load(models[name]) if name in models else untrained(name)
        ours = score(detect_dataset(detector, dataset), dataset).map if dataset and name in models else None
        accuracy, speed = PAPER.get(name, ("–", "–"))
        rows.append([name, common.percent(ours), accuracy, f"{images_per_second(detector, flags.seconds):.1f}", speed])
    return (
        markdown.table(["Network", "mAP", "Paper's mAP", "Images/s", "Paper's images/s (Titan X)"], rows)
        + f"\nmAP is 11-point, on {markdown.escape(flags.data)}. {common.PROTOCOL}"
        + '"Not run" needs the authors\' weights or a finished run of that config, given as `--model NAME=PATH`; '
        + "its speed is that of random weights.\n"
        + f"Speed is one 500 × 375 array at a time, from pixels to detections: {devices.describe()}.\n"
    )


parser = common.flags_for("table1", __doc__)
parser.add_argument("--model", type=common.named, action="append", default=[], metavar="NAME=PATH")
parser.add_argument("--data", default=common.VOC2007_TEST)
parser.add_argument("--networks", nargs="*", default=list(PAPER), help="configs to time even without weights")
parser.add_argument("--seconds", type=float, default=3, help="spent timing each network")
common.main(parser, experiment)
