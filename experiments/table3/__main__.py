"""Table 3: VOC2012 test, packed for the evaluation server."""

import tarfile
import tempfile
from argparse import Namespace
from pathlib import Path

from experiments import common
from yolov1_jax.data.formats import voc
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import score

# fmt: off
PAPER = [77.0, 67.2, 57.7, 38.3, 22.7, 68.3, 55.9, 81.4, 36.2, 60.8,
         48.5, 77.2, 72.3, 71.3, 63.5, 28.9, 52.2, 54.8, 73.9, 50.8, 57.9]
# fmt: on


def experiment(flags: Namespace) -> str:
    dataset = open_dataset(flags.data, "test").checked()
    detections = common.detections_of(flags.model, dataset)
    if not set(detections.classes) & set(voc.CLASSES):
        raise UserError(f"{flags.model} detects none of VOC's classes.")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(flags.out / "submission.tar.gz", "w:gz") as archive:
        result_files.write(Path(scratch, "VOC2012", "Main"), detections.with_classes(voc.CLASSES), dataset)
        archive.add(scratch, "results")

    scores = score(detections, dataset, "voc12")
    ours = scores.ap | {"mAP": scores.map}
    names = [*voc.CLASSES, "mAP"]
    rows = [[name, common.percent(ours.get(name)), str(paper)] for name, paper in zip(names, PAPER, strict=True)]
    return (
        markdown.table(["All-point AP", flags.data, "Paper: VOC2012 test"], rows)
        + "\nVOC2012 test has private labels, so its score needs `submission.tar.gz`, made from that split, "
        + "to be uploaded to the PASCAL VOC evaluation server (competition 4). "
        + "A figure from other data cannot be compared with the paper's.\n"
    )


parser = common.flags_for("table3", __doc__)
parser.add_argument("--model", required=True, help="a model, or its result files")
parser.add_argument("--data", default="tfds:voc/2012:test")
common.main(parser, experiment)
