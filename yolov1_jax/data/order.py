"""Which examples make up each batch."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from jaxtyping import Int

from yolov1_jax.parts import Kind

SAMPLERS = Kind("sampler", "dataset, seed, batch_size, options")


@lru_cache(maxsize=4)
def _permutation(seed: int, epoch: int, examples: int) -> Int[np.ndarray, "examples"]:
    # RandomState's stream is frozen, so a run resumes in the same order under any NumPy.
    return np.random.RandomState([seed, epoch]).permutation(examples)


def training_batch(seed: int, step: int, batch_size: int, examples: int) -> Int[np.ndarray, "batch_size"]:
    """A step's indices: consecutive ones in an endless chain of shuffled epochs, so no example is ever dropped."""
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), examples)
    return np.concatenate([_permutation(seed, e, examples)[places[epochs == e]] for e in np.unique(epochs).tolist()])


def _shuffled(dataset: Any, seed: int, batch_size: int) -> Callable[[int], np.ndarray]:
    return partial(training_batch, seed, batch_size=batch_size, examples=len(dataset.images))


SAMPLERS.built_in("shuffled", _shuffled)


def pick(seed: int, step: int, choices: int) -> int:
    """A random choice that depends on nothing but the seed and the step."""
    return np.random.RandomState([seed, step, 1]).randint(choices) if choices > 1 else 0


def evaluation_batches(examples: int, batch_size: int) -> Iterator[Int[np.ndarray, "up_to_batch_size"]]:
    """Every index once, in order."""
    for start in range(0, examples, batch_size):
        yield np.arange(start, min(start + batch_size, examples))
