"""Greedy non-maximum suppression, for one image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt32

from yolov1_jax.boxes import iou
from yolov1_jax.options import Count, Share

WORD = 32


@dataclass(frozen=True)
class NmsOptions:
    """Which boxes may suppress which. The defaults are Darknet's."""

    # "best_class" keeps only each box's best class; "agnostic" also lets classes suppress each other.
    kind: Literal["per_class", "best_class", "agnostic", "none"] = "per_class"
    iou: Share = 0.5
    candidates: Count = 0  # only this many boxes, those with the best scores, are considered; 0 for all


def suppress(
    boxes: Float[Array, "N 4"], scores: Float[Array, "N C"], threshold: float, max_iou: float, options: NmsOptions
) -> Float[Array, "N C"]:
    """`nms`, of the kind and on the candidates that the options name."""
    if 0 < options.candidates < len(boxes):
        top = jnp.sort(jax.lax.top_k(scores.max(1), options.candidates)[1])
        return jnp.zeros_like(scores).at[top].set(suppress(boxes[top], scores[top], threshold, max_iou, options))
    if options.kind == "none":
        return jnp.where(scores > threshold, scores, 0)
    best = jax.nn.one_hot(scores.argmax(1), scores.shape[1])
    if options.kind == "agnostic":
        return best * nms(boxes, scores.max(1, keepdims=True), threshold=threshold, max_iou=max_iou)
    return nms(boxes, scores * best if options.kind == "best_class" else scores, threshold=threshold, max_iou=max_iou)


@jax.jit
def nms(
    boxes: Float[Array, "N 4"], scores: Float[Array, "N C"], *, threshold: float, max_iou: float
) -> Float[Array, "N C"]:
    """The scores, zeroed where they are not above `threshold` or a better survivor of their class overlaps.

    Overlapping means an IoU above `max_iou`. Of equal scores the earlier box is the better.

    The result is exactly that of visiting boxes one by one in falling order, but takes a few parallel rounds:
    each keeps the candidates that no box kept by the last would suppress. Sets of boxes are bits, 32 to a word.
    """
    index, candidates, ranks = jnp.arange(len(boxes)), threshold < scores.T, _ranks(scores.T)
    overlaps, rivals, places = _words(iou(boxes[:, None], boxes) > max_iou), jax.vmap(_words)(ranks), _words(index)
    better = _bits(lambda bit: rivals[:, :, bit, None] + (places[:, bit, None] < index) > ranks[:, None])
    threats: UInt32[Array, "C words N"] = better & _bits(lambda bit: overlaps[:, bit])

    def sift(state: tuple[Bool[Array, "C N"], Bool[Array, ""]]) -> tuple[Array, Array]:
        alive = (jax.vmap(_words)(state[0]) * 2 ** np.arange(WORD, dtype=np.uint32)).sum(-1, dtype=jnp.uint32)
        kept = candidates & ((threats & alive[:, :, None]).max(1, initial=0) == 0)
        return kept, (kept != state[0]).any()

    kept, _ = jax.lax.while_loop(lambda state: state[1], sift, (candidates, jnp.array(True)))
    return jnp.where(kept.T, scores, 0)


def _ranks(scores: Float[Array, "..."]) -> Int[Array, "..."]:
    """Integers in the scores' order, so that adding 1 wins a tie and nothing else."""
    bits = jax.lax.bitcast_convert_type(scores.astype(jnp.float32), jnp.int32)
    return jnp.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


def _words(x: Shaped[Array, "N ..."]) -> Shaped[Array, "words 32 ..."]:
    padded = jnp.pad(x, [(0, -len(x) % WORD)] + [(0, 0)] * (x.ndim - 1))
    return padded.reshape(len(padded) // WORD, WORD, *x.shape[1:])


def _bits(is_set: Callable[[int], Bool[Array, "..."]]) -> UInt32[Array, "..."]:
    """Written out bit by bit, which compiles to one vectorised pass where a sum would not."""
    return reduce(jnp.bitwise_or, (jnp.where(is_set(bit), np.uint32(1 << bit), np.uint32(0)) for bit in range(WORD)))
