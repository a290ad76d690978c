"""The paper's network on the schedule that Darknet released in 2015: 40,000 steps on VOC2007 + VOC2012."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper` on Darknet's schedule."""
    config = paper.get_config()
    config.epochs = 40_000 * 64 / 16_551
    config.optimizer.update(schedule="darknet", rate=1e-3)
    return config
