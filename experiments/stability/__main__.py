"""The paper's family in miniature, at the paper's rates, from our output biases and from 0."""

from argparse import Namespace
from typing import Any

import jax
import numpy as np

from experiments import common
from yolov1_jax import Run, devices, load_config
from yolov1_jax.figures import markdown
from yolov1_jax.storage.starting_weights import starting_variables

# Whole networks on few pixels. The smaller batch and the warm-up of 100 steps are harsher than the real ones.
SMALL = {"image_size": 128, "batch_size": 16, "model.pretrained": "none"}
WARMING = SMALL | {"optimizer.warmup_steps": 100}
MINIATURES: dict[str, dict[str, Any]] = {
    "paper": WARMING,
    "fast_yolo": WARMING | {"image_size": 224},
    "yolo_small": SMALL | {"image_size": 64, "optimizer.milestones": (33, 66, 100, 20_000, 30_000)},
    "vgg16": WARMING | {"image_size": 64, "model.pretrained": "auto"},
    "large_batch": WARMING | {"image_size": 64, "batch_size": 32, "optimizer.base_batch": 4},
}


def outcome(run: Run, variables: Any, steps: int) -> str:
    """The loss over the last quarter of the steps, or where it stopped being finite."""
    state, losses = run.first_state(variables), []
    for step, batch in enumerate(run.batches(range(steps)), 1):
        state, metrics = run.step(state, batch)
        losses.append(float(metrics["loss"]))
        if not np.isfinite(losses[-1]):
            return f"not finite at step {step}"
    return f"{np.mean(losses[3 * steps // 4 :]):.1f}, and {max(losses):.1f} at worst"


def experiment(flags: Namespace) -> str:
    rows = []
    for name in flags.configs:
        data = {"data.train": flags.data, "data.eval": f"{flags.data}[:1]", "data.allow_overlap": True}
        run = Run(load_config(name, MINIATURES[name] | data))
        ours = starting_variables(run.blueprint, 0)
        from_zero = jax.tree.map_with_path(lambda path, x: x * (path[1].key != "head" or path[-1].key != "bias"), ours)
        size = f"{run.experiment.image_size} px, batch {run.experiment.batch_size}"
        outcomes = [outcome(run, variables, flags.steps) for variables in (ours, from_zero)]
        rows.append([name, size, f"{run.schedule(flags.steps - 1):.2g}", *outcomes])
    return markdown.table(["Config", "Miniature", "Last rate", "Loss: ours", "Loss: biases from 0"], rows) + (
        f"\nThe loss is the mean of the last quarter of {flags.steps} steps: one seed, on {devices.describe()}.\n"
        "`vgg16` starts from its ImageNet weights, and the others from scratch. This shows stability, not accuracy.\n"
    )


parser = common.flags_for("stability", __doc__)
parser.add_argument("--data", default="tfds:voc/2007:train", help="with its split")
parser.add_argument("--configs", nargs="+", default=list(MINIATURES), choices=list(MINIATURES))
parser.add_argument("--steps", type=int, default=120)
common.main(parser, experiment)
