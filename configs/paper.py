"""YOLO as published: 63.4 mAP on VOC2007 test (Table 1). Each value stands with the paper's section."""

from ml_collections import ConfigDict

from yolov1_jax.training.config_files import default_config


def get_config() -> ConfigDict:
    """The paper's experiment."""
    config = default_config()

    config.data.train = "tfds:voc/2007:train+validation,tfds:voc/2012:train+validation"  # §2.2
    config.data.eval = "tfds:voc/2007:test"  # §4.1
    config.data.metric = "voc07"

    config.image_size = 448  # §2.2
    config.model.trunk = "paper"  # §2.1, Figure 3: the 20 pretrained convolutions
    config.model.update(head="dense", width=1024, hidden=(4096,))  # §2.2: four more, and two dense layers
    config.model.update(grid=7, boxes=2)  # §2: S and B
    config.model.slope = 0.1  # §2.2, equation 2
    config.model.dropout = 0.5  # §2.2

    config.loss.update(lambda_coord=5, lambda_noobj=0.5)  # §2.2, equation 3
    config.loss.size = "sqrt"  # §2.2
    config.loss.responsible = "iou"  # §2.2
    config.loss.confidence_target = "iou"  # §2

    config.augment.jitter = 0.2  # §2.2: scaling and translation by up to 20%
    config.augment.update(saturation=1.5, exposure=1.5)  # §2.2
    config.augment.mirror = 0.5  # Darknet's; the paper is silent

    config.update(epochs=135, batch_size=64)  # §2.2
    config.optimizer.update(name="sgd", momentum=0.9, weight_decay=0.0005)  # §2.2
    config.optimizer.update(schedule="paper", rate=1e-2)  # §2.2: rising from 1e-3...
    config.optimizer.warmup_steps = 600  # ..."for the first epochs", which are Darknet's 600 steps
    config.optimizer.drops = (75 / 135, 105 / 135)  # §2.2: 1e-2 for 75 epochs, 1e-3 for 30 and 1e-4 for 30

    config.nms.update(kind="per_class", iou=0.5)  # §2.3; the limit is Darknet's
    return config
