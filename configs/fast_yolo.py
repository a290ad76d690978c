"""Fast YOLO, Table 1: 52.7 mAP."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper` with nine convolutions."""
    config = paper.get_config()
    config.model.update(trunk="fast", head="fast")
    return config
