"""What do more pixels buy, at the same grid?"""

from yolov1_jax.sweeps import Sweep, grid


def get_sweep() -> Sweep:
    """Three other sizes, and multi-scale training."""
    variants = grid({"image_size": [224, 320, 576]}) | {"multi-scale": {"train_sizes": (320, 384, 448, 512)}}
    return Sweep("resnet18", variants, base={"model.grid": 7})
