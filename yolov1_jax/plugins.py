"""Every kind of part that a config can replace. docs/extending.md has an example of each.

Register a function under a name, in the config's file, and give that name to the key. A function may take a last
parameter `options`, annotated with a frozen dataclass, whose fields then become config keys beside that key.
"""

from yolov1_jax.augment import AugmentOptions
from yolov1_jax.data.order import SAMPLERS
from yolov1_jax.loss import LossOptions
from yolov1_jax.metrics.parts import METRICS
from yolov1_jax.models.parts import HEADS, TRUNKS, ConvOptions, HeadOptions
from yolov1_jax.models.postprocess import DECODERS, SUPPRESSIONS
from yolov1_jax.nms import NmsOptions
from yolov1_jax.training.augmentation import BATCH_AUGMENTATIONS, IMAGE_AUGMENTATIONS, VIEWS
from yolov1_jax.training.objective import ASSIGNERS, LOSSES, STATES, TERMS, Sample, StepState
from yolov1_jax.training.optimizer import OPTIMIZERS, SCHEDULES, MomentumOptions, WarmupOptions, kernels

# What parts are written with, and the built-in parts' options, to inherit from.
__all__ = ["Sample", "StepState", "kernels"]
__all__ += [
    "AugmentOptions",
    "ConvOptions",
    "HeadOptions",
    "LossOptions",
    "MomentumOptions",
    "NmsOptions",
    "WarmupOptions",
]

register_trunk = TRUNKS.register
"""For `model.trunk`: `(options)` → a Flax module from scaled images [N, H, W, 3] to features."""

register_head = HEADS.register
"""For `model.head`: `(options, classes)` → a module from features to a `Prediction`, which may have more fields."""

register_assigner = ASSIGNERS.register
"""For `loss.assigner`: `(prediction, coding, objects)` → one image's `Targets`."""

register_loss = LOSSES.register
"""For `loss.name`: `(prediction, targets, options)` → one image's `Loss`."""

register_term = TERMS.register
"""For `loss.terms`: `(sample)` → a scalar that is added to one image's loss, and optionally a dict of more to log."""

register_state = STATES.register
"""For `loss.states`: `(blueprint)` → a `StepState`, which the step carries and checkpoints."""

register_view = VIEWS.register
"""For `augment.name`: `(keys, canvases, objects, side, rule, progress)` → a device's images and their objects."""

register_image_augmentation = IMAGE_AUGMENTATIONS.register
"""For `augment.image`: `(key, image, objects, progress)` → one image and its objects."""

register_batch_augmentation = BATCH_AUGMENTATIONS.register
"""For `augment.batch`: `(key, images, objects, progress)` → the whole batch's images and objects."""

register_sampler = SAMPLERS.register
"""For `data.sampler`: `(dataset, seed, batch_size)` → a function from a step to the indices of its examples."""

register_optimizer = OPTIMIZERS.register
"""For `optimizer.name`: `(schedule)` → an Optax transformation."""

register_schedule = SCHEDULES.register
"""For `optimizer.schedule`: `(rate, steps)` → an Optax schedule."""

register_decoder = DECODERS.register
"""For `nms.decoder`: `(prediction, coding)` → one image's boxes, their scores and, optionally, a dict of extras."""

register_nms = SUPPRESSIONS.register
"""For `nms.name`: `(boxes, scores, threshold)` → the scores, with 0 wherever there is no detection."""

register_metric = METRICS.register
"""For `data.metric`: `(detections, dataset)` → a score, or one for each class, whose mean is reported as `map`."""
