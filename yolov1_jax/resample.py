"""From a padded canvas to the network's input. Training, evaluation and prediction all come through here."""

import math
from functools import reduce
from typing import Literal, NamedTuple

import jax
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


class Span(NamedTuple):
    """A window along one axis, in source pixels."""

    start: Array | float
    stop: Array | float
    length: Array  # of the image
    mirror: Bool[Array, ""] | bool = False


def resample(
    canvas: Canvas,
    side: int,
    rule: Rule,
    *,
    window: Float[Array, "4"] | None = None,
    mirror: Bool[Array, ""] | bool = False,
) -> Float[Array, "side side 3"]:
    """Stretches a window (corners in pixels; by default the whole image) to a square of RGB in [0, 1].

    What the window takes from outside the image is black. Accelerators do it in two matrix products. The CPU
    gathers each pixel's sources instead, where they are known to be few.
    """
    (width, height), padded = canvas.size, canvas.pixels.shape[:2]
    x1, y1, x2, y2 = (0, 0, width, height) if window is None else window
    rows, columns = Span(y1, y2, height), Span(x1, x2, width, mirror)

    def by_products(pixels: Array) -> Array:
        image = jnp.einsum("yh,hwc->ywc", _matrix(rows, padded[0], side, rule) / 255, pixels.astype(jnp.float32))
        return jnp.einsum("xw,ywc->yxc", _matrix(columns, padded[1], side, rule), image)

    def by_gathering(pixels: Array) -> Array:
        taps = math.ceil(2 * max(max(padded) / side, 1)) if rule == "smooth" else 2
        return _gathered(_gathered(pixels, 0, rows, side, rule, taps), 1, columns, side, rule, taps) / 255

    if rule == "smooth" and window is not None:
        return by_products(canvas.pixels)
    return jax.lax.platform_dependent(canvas.pixels, cpu=by_gathering, default=by_products)


def to_canvas(image: UInt8[Array, "H W 3"], side: int) -> Canvas:
    """What `data.images.to_canvas` does with Pillow, for exported models. H and W may be symbolic."""
    height, width = (jnp.asarray(length, jnp.float32) for length in image.shape[:2])
    size = jnp.minimum(jnp.stack([width, height]), side)
    columns = _matrix(Span(0, width / size[0] * side, width), image.shape[1], side, "smooth")
    rows = _matrix(Span(0, height / size[1] * side, height), image.shape[0], side, "smooth")
    pixels = jnp.floor(jnp.einsum("xw,hwc->hxc", columns, image.astype(jnp.float32)) + HALF)
    pixels = jnp.floor(jnp.einsum("yh,hxc->yxc", rows, pixels) + HALF)
    return Canvas(pixels.astype(jnp.uint8), size.astype(jnp.int32))


def _matrix(span: Span, padded: int, side: int, rule: Rule) -> Float[Array, "side padded"]:
    return _weights(span, jnp.arange(padded), side, rule)


def _gathered(image: Array, axis: int, span: Span, side: int, rule: Rule, taps: int) -> Array:
    position, reach = _footprints(span, side, rule)
    sources = jnp.floor(position - reach).astype(jnp.int32) + 1 + jnp.arange(taps)
    weights = _weights(span, sources, side, rule).T.reshape(taps, side, *[1] * (2 - axis))
    return reduce(jnp.add, (w * jnp.take(image, i, axis, mode="clip") for i, w in zip(sources.T, weights, strict=True)))


def _footprints(span: Span, side: int, rule: Rule) -> tuple[Float[Array, "side 1"], Array | float]:
    """Where each output pixel lies, with source pixels at whole numbers, and how far from there it reads."""
    output = jnp.arange(side)[:, None]
    output, extent = jnp.where(span.mirror, side - 1 - output, output), span.stop - span.start
    if rule == "darknet":
        return span.start + output * ((extent - 1) / max(side - 1, 1)), 1
    return span.start + (output + 0.5) * (extent / side) - 0.5, jnp.maximum(extent / side, 1)


def _weights(span: Span, sources: Int[Array, "*side n"], side: int, rule: Rule) -> Float[Array, "side n"]:
    """How much each of these source pixels gives to each output pixel."""
    position, reach = _footprints(span, side, rule)
    weights = jnp.maximum(1 - jnp.abs(sources - position) / reach, 0) * ((sources >= 0) & (sources < span.length))
    if rule == "darknet":
        return weights
    inside = (position > -0.5) & (position < span.length - 0.5)
    return weights * (inside / jnp.maximum(weights.sum(1, keepdims=True), 1e-6))
