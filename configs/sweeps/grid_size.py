"""How many cells, and how many boxes in each?"""

from yolov1_jax.sweeps import Sweep, grid


def get_sweep() -> Sweep:
    """Three grids by three numbers of boxes."""
    return Sweep("resnet18", grid({"model.grid": [5, 7, 14], "model.boxes": [1, 2, 3]}), base={"model.grid": 7})
