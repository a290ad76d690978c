"""`shapes` with a dense head and dropout: a quick model for `yolov1 verify`."""

from ml_collections import ConfigDict

from yolov1_jax.configs import shapes


def get_config() -> ConfigDict:
    """`shapes` with a dense head."""
    config = shapes.get_config()
    config.update(epochs=6, image_size=80)
    config.model.update(head="dense", grid=5, width=32, hidden=(), dropout=0.1)
    # A dense head learns each cell apart, so in so few steps it needs the richer targets.
    config.loss.update(box="giou", size="log", lambda_coord=2, classes="cross_entropy", radius=1)
    config.augment.jitter = 0.15
    config.optimizer.rate = 4e-3
    config.checkpoints.every = 0
    config.logging.eval_every = 0
    return config
