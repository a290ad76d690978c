"""From a padded canvas to the network's input. Training, evaluation and prediction all come through here."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

# Both rules are bilinear. Darknet aligns the corner pixels and samples; "smooth" aligns the outer
# edges and averages when it shrinks, as Pillow does.
Rule = Literal["darknet", "smooth"]
HALF = 0.5001  # Pillow rounds halves up, and sums in float32 can fall just short of one


class Canvas(NamedTuple):
    """An upright image in the top left corner of a fixed square, and its (width, height) there."""

    pixels: UInt8[Array, "K K 3"]
    size: Int[Array, "2"]


def resample(
    canvas: Canvas,
    side: int,
    rule: Rule,
    *,
    window: Float[Array, "4"] | None = None,
    mirror: Bool[Array, ""] | bool = False,
) -> Float[Array, "side side 3"]:
    """Stretches a window (corners in pixels; by default the whole image) to a square of RGB in [0, 1].

    What the window takes from outside the image is black. Two matrix products do all the work.
    """
    width, height = canvas.size
    x1, y1, x2, y2 = (0, 0, width, height) if window is None else window
    rows = _weights(y1, y2, height, canvas.pixels.shape[0], side, rule) / 255
    columns = _weights(x1, x2, width, canvas.pixels.shape[1], side, rule)
    columns = jnp.where(mirror, columns[::-1], columns)
    image = jnp.einsum("yh,hwc->ywc", rows, canvas.pixels.astype(jnp.float32))
    return jnp.einsum("xw,ywc->yxc", columns, image)


def to_canvas(image: UInt8[Array, "H W 3"], side: int) -> Canvas:
    """What `data.images.to_canvas` does with Pillow, for exported models. H and W may be symbolic."""
    height, width = (jnp.asarray(length, jnp.float32) for length in image.shape[:2])
    size = jnp.minimum(jnp.stack([width, height]), side)
    columns = _weights(0, width / size[0] * side, width, image.shape[1], side, "smooth")
    rows = _weights(0, height / size[1] * side, height, image.shape[0], side, "smooth")
    pixels = jnp.floor(jnp.einsum("xw,hwc->hxc", columns, image.astype(jnp.float32)) + HALF)
    pixels = jnp.floor(jnp.einsum("yh,hxc->yxc", rows, pixels) + HALF)
    return Canvas(pixels.astype(jnp.uint8), size.astype(jnp.int32))


def _weights(
    start: Array | int, stop: Array | int, length: Array, padded: int, side: int, rule: Rule
) -> Float[Array, "side padded"]:
    """How much each source pixel along one axis gives to each output pixel."""
    source, output = jnp.arange(padded), jnp.arange(side)[:, None]
    if rule == "darknet":
        position = start + output * ((stop - start - 1) / max(side - 1, 1))
        return jnp.maximum(1 - jnp.abs(source - position), 0) * (source < length)
    scale = (stop - start) / side
    position = start + (output + 0.5) * scale
    weights = jnp.maximum(1 - jnp.abs(source + 0.5 - position) / jnp.maximum(scale, 1), 0) * (source < length)
    inside = (position > 0) & (position < length)
    return weights * (inside / jnp.maximum(weights.sum(1, keepdims=True), 1e-6))
