"""3 × 3 convolution with a quarter of the multiplications (Lavin and Gray, 2016). GPU libraries do this themselves."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

POINTS = np.array([0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)])  # these round less than the usual 0, ±1 and ±2


def _evaluation(terms: int) -> Float[np.ndarray, "6 terms"]:
    """Of a polynomial, at the points and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Each transforms both axes of a tile at once.
TO_TILE, TO_KERNEL, TO_OUTPUT = (
    np.kron(one_axis, one_axis).astype(np.float32)
    for one_axis in (np.linalg.inv(_evaluation(6)).T, _evaluation(3), _evaluation(4).T)
)


def pays(x: Float[Array, "N H W I"]) -> bool:
    """Whether the method helps: it needs many channels and pixels, and bfloat16 is too coarse for it."""
    count, height, width, inputs = x.shape
    return (
        x.dtype == jnp.float32
        and inputs >= 64
        and min(height, width) >= 14
        and isinstance(count, int)
        and count * height * width >= 512
    )


def correlate(x: Float[Array, "N H W I"], kernel: Float[Array, "3 3 I O"]) -> Float[Array, "N H W O"]:
    """Cross-correlates at stride 1, with zero padding. Each 4 × 4 block of the output comes from a 6 × 6 tile."""
    count, height, width, inputs = x.shape
    rows, columns = -(-height // 4), -(-width // 4)
    x = jnp.pad(x, [(0, 0), (1, 4 * rows + 3 - height), (1, 4 * columns + 3 - width), (0, 0)])
    blocks = x.reshape(count, rows + 1, 4, columns + 1, 4, inputs).transpose(2, 4, 0, 1, 3, 5)
    tall = jnp.concatenate([blocks[:, :, :, :-1], blocks[:2, :, :, 1:]], axis=0)
    tiles = jnp.concatenate([tall[:, :, :, :, :-1], tall[:, :2, :, :, 1:]], axis=1).reshape(36, -1, inputs)
    products = jnp.tensordot(TO_TILE, tiles, 1) @ jnp.tensordot(TO_KERNEL, kernel.reshape(9, inputs, -1), 1)
    blocks = jnp.tensordot(TO_OUTPUT, products, 1).reshape(4, 4, count, rows, columns, -1)
    return blocks.transpose(2, 3, 0, 4, 1, 5).reshape(count, 4 * rows, 4 * columns, -1)[:, :height, :width]
