"""Another order of examples: each class is drawn equally often, however few images it has."""

from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from yolov1_jax import plugins
from yolov1_jax.configs import shapes
from yolov1_jax.data.dataset import Dataset


def balanced(dataset: Dataset, seed: int, batch_size: int) -> Callable[[int], np.ndarray]:
    """Draws a class, and then an image that has it. A batch follows from the seed and its step, so runs resume."""
    holding = [[i for i, example in enumerate(dataset.examples) if name in example.labels] for name in dataset.classes]
    holding = [images for images in holding if images]

    def batch(step: int) -> np.ndarray:
        random = np.random.default_rng([seed, step])
        chosen = [holding[label] for label in random.integers(len(holding), size=batch_size)]
        return np.array([images[random.integers(len(images))] for images in chosen])

    return batch


plugins.register_sampler("balanced", balanced)


def get_config() -> ConfigDict:
    """`shapes`, with balanced classes."""
    config = shapes.get_config()
    config.data.sampler = "balanced"
    return config
