"""Pretraining in miniature: the paper's trunk classifies VOC's objects, then starts `paper`."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

import jax
import numpy as np

from experiments import common
from yolov1_jax.data import images
from yolov1_jax.data.formats import voc
from yolov1_jax.figures import markdown
from yolov1_jax.storage.loading import load_model
from yolov1_jax.storage.starting_weights import starting_variables
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.run import train_and_evaluate

# Few steps on small pictures: AdamW gets a deep plain network moving sooner than the config's SGD.
RECIPE = {
    **{"image_size": 72, "data.canvas": 80, "batch_size": 32, "augment.jitter": 0.1, "logging.eval_every": 0},
    **{"optimizer.name": "adamw", "optimizer.rate": 2e-4, "optimizer.weight_decay": 0.05, "optimizer.average": True},
}


def write_crops(spec: str, folder: Path, each: int | None) -> int:
    """`each` crops of every class, repeating those of rare ones; by default as many as the rarest has."""
    objects = defaultdict(list)
    for example in common.labelled(spec).examples:
        for i in np.flatnonzero(~example.difficult).tolist():
            objects[example.labels[i]].append((example.image, tuple(example.boxes[i].round().astype(int))))
    each = each or min(map(len, objects.values()))
    for name, found in objects.items():
        (own := folder / quote(name, safe=" ")).mkdir(parents=True, exist_ok=True)
        for i in range(each):
            source, box = found[i % len(found)]
            images.read(source).crop(box).resize((80, 80)).save(own / f"{i}.bmp")
    return len(objects)


def experiment(flags: Namespace) -> str:
    crops = flags.workdir / "crops"
    classes = write_crops(flags.train, crops / "train", flags.each)
    write_crops(flags.eval, crops / "val", None)
    settings = RECIPE | {"data.train": str(crops), "data.eval": str(crops), "epochs": flags.epochs}
    result = train_and_evaluate(load_config("pretrain", settings), flags.workdir)

    paper = Experiment.of(load_config("paper", {"model.pretrained": str(flags.workdir)}))
    trunks = (
        v["params"]["trunk"]
        for v in (load_model(flags.workdir)[1], starting_variables(paper.blueprint(voc.CLASSES), 0))
    )
    unchanged = jax.tree.all(jax.tree.map(np.array_equal, *trunks))
    rows = [
        [
            f"{result['images']} held-out crops, balanced by class",
            *map(common.percent, (result["top1"], result["top5"])),
        ],
        ["Chance", *(common.percent(min(k / classes, 1)) for k in (1, 5))],
        ["ImageNet", "not run", "not run"],
        ["Paper: ImageNet", "–", "88"],
    ]
    return (
        markdown.table(["Accuracy", "Top-1", "Top-5"], rows)
        + f"\nThe trunk arrives in `paper` {'unchanged' if unchanged else 'CHANGED'}.\n"
        + "The ImageNet row needs ImageNet and `yolov1 train --config pretrain`.\n"
    )


parser = common.flags_for("pretrain_crops", __doc__)
parser.add_argument("--train", default="tfds:voc/2007:train")
parser.add_argument("--eval", default="tfds:voc/2007:validation")
parser.add_argument("--each", type=int, default=300, help="training crops of each class")
parser.add_argument("--epochs", type=float, default=3)
parser.add_argument("--workdir", type=Path, default=Path("runs/pretrain_crops"))
common.main(parser, experiment)
