"""YOLO VGG-16, Table 1: 66.4 mAP. No configuration was released; this puts the paper's head on VGG-16."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper` on VGG-16."""
    config = paper.get_config()
    config.model.trunk = "vgg16"
    return config
