"""Darknet's yolo-small.cfg: the paper's convolutions, with a narrow dense layer first."""

from ml_collections import ConfigDict

from yolov1_jax.configs import darknet_2015


def get_config() -> ConfigDict:
    """`darknet_2015` with a narrow dense layer."""
    config = darknet_2015.get_config()
    config.model.hidden = (512, 4096)
    return config
