"""The paper says that starting at the full rate often diverges. Does it?"""

from yolov1_jax.sweeps import Sweep, grid


def get_sweep() -> Sweep:
    """Three other lengths of warm-up."""
    return Sweep(
        "paper",
        grid({"optimizer.warmup_steps": [0, 100, 2000]}),
        base={"model.trunk": "resnet18", "optimizer.warmup_steps": 600, "optimizer.warmup_share": 0},
    )
