"""A small network on generated shapes: no download, and minutes on a laptop."""

from ml_collections import ConfigDict

from yolov1_jax.configs import resnet18


def get_config() -> ConfigDict:
    """`resnet18`'s recipe on a tiny trunk."""
    config = resnet18.get_config()
    config.update(epochs=4, min_steps=0, batch_size=16, image_size=96)
    config.data.update(train="shapes:train", eval="shapes:val", canvas=128)
    config.model.update(trunk="tiny", pretrained="none", width=48)
    config.augment.jitter = 0.1
    config.optimizer.update(rate=5e-3, trunk_scale=1)
    config.logging.update(every=50, eval_every=2)
    config.checkpoints.every = 500
    return config
