"""`paper` for pods. The rate follows batch_size, and the 600 steps of warm-up cover more images with it."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper` at batch 512."""
    config = paper.get_config()
    config.batch_size = 512
    config.optimizer.base_batch = 64
    config.logging.every = 10
    return config
