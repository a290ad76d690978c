"""ResNet-18 with every later improvement that leaves it YOLOv1: one grid, no anchors, responsibility by IoU."""

from ml_collections import ConfigDict

from yolov1_jax.configs import resnet18


def get_config() -> ConfigDict:
    """`resnet18` with the later losses and augmentations."""
    config = resnet18.get_config()
    config.update(image_size=576, batch_size=32)
    config.model.update(frozen=("conv1",), frozen_statistics=True)
    config.loss.update(box="giou", size="log", radius=1)
    config.loss.update(confidence="cross_entropy", classes="cross_entropy", lambda_noobj=1, per="object")
    config.augment.update(zoom=(0.5, 1.65), jitter=0.14, hue=0.05, min_visible=0.2, mosaic=0.75)
    config.optimizer.trunk_scale = 0.05
    config.nms.candidates = 300
    return config
