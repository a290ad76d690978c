"""Which kind of non-maximum suppression?"""

from yolov1_jax.sweeps import Sweep, grid


def get_sweep() -> Sweep:
    """The other kinds of NMS, and two other limits."""
    return Sweep("resnet18", grid({"nms.kind": ["best_class", "agnostic", "none"]}) | grid({"nms.iou": [0.4, 0.6]}))
