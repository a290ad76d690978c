"""VOC2007 in under an hour on two CPU cores: a small head on a frozen DINOv2."""

from ml_collections import ConfigDict

from yolov1_jax.configs import modern_dinov2


def get_config() -> ConfigDict:
    """`modern_dinov2`, frozen and small."""
    config = modern_dinov2.get_config()
    config.update(epochs=6, image_size=224, batch_size=8)
    config.data.update(train="tfds:voc/2007:train", eval="tfds:voc/2007:validation")
    config.model.update(width=192, frozen=("*",))
    config.augment.update(zoom=(0.6, 1.2), jitter=0.1, hue=0, mosaic=0)
    config.optimizer.update(rate=2e-3, trunk_scale=1)
    config.logging.eval_every = 0
    return config
