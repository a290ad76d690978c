"""Changes in HSV, as arithmetic on RGB. Like the 2015 Darknet's, they do not clip."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def recolour(image: Float[Array, "... 3"], saturation: Array | float, exposure: Array | float) -> Float[Array, "... 3"]:
    """Multiplies saturation and value."""
    value = jnp.maximum(jnp.maximum(image[..., 0], image[..., 1]), image[..., 2])[..., None]
    return exposure * (value - saturation * (value - image))


def shift_hue(image: Float[Array, "... 3"], turns: Array | float) -> Float[Array, "... 3"]:
    """Turns the hue by a share of the colour wheel."""
    red, green, blue = jnp.split(image, 3, axis=-1)
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    lean = jnp.where(value == red, green - blue, jnp.where(value == green, blue - red, red - green))
    sixths = jnp.where(value == red, 0, jnp.where(value == green, 2, 4)) + lean / jnp.where(chroma > 0, chroma, 1)
    phase = sixths + 6 * turns + jnp.array([5, 3, 1])
    phase -= 6 * jnp.floor(phase / 6)  # faster than %
    return value - chroma * jnp.minimum(phase, 4 - phase).clip(0, 1)
