"""The paper's first 20 convolutions as an ImageNet classifier (88% top-5). The paper gives no recipe."""

from ml_collections import ConfigDict

from yolov1_jax.configs import paper


def get_config() -> ConfigDict:
    """`paper`'s trunk under a classifier's head."""
    config = paper.get_config()
    config.update(epochs=90, batch_size=256, image_size=224)
    config.data.update(train="tfds:imagenet2012:train", eval="tfds:imagenet2012:validation", canvas=256)
    config.model.update(head="classifier", pretrained="none")
    config.optimizer.update(schedule="cosine", warmup_steps=0, warmup_share=0.05, clip_norm=10)
    config.logging.update(every=100, eval_every=5)
    return config
