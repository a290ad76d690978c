"""The paper's loss and augmentation, on an ImageNet ResNet-18 with a convolutional head and AdamW."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper` with a newer network and optimizer."""
    config = paper.get_config()
    config.update(epochs=100, min_steps=1800)
    config.model.update(trunk="resnet18", head="conv", grid=0, width=512, batch_norm=True, resize="smooth")
    config.optimizer.update(name="adamw", rate=1e-3, trunk_scale=0.1, weight_decay=0.05, clip_norm=10, average=True)
    config.optimizer.update(schedule="cosine", warmup_steps=0, warmup_share=0.05)
    return config
