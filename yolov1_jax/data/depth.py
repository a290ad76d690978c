"""The one rule that brings 12-bit, 16-bit, 32-bit and float pixels to 8 bits."""

from functools import reduce

import numpy as np
from jaxtyping import Float, Shaped, UInt8

Pixels = Shaped[np.ndarray, "H W *C"]


def to_8_bits(pixels: Pixels) -> UInt8[np.ndarray, "H W *C"]:
    """Scales a picture that fills its range by that range, and stretches any other from its darkest to its brightest.

    Its range is the first of 0 to 1 (floats only), 0 to 255 and 0 to 65,535 that holds it. It fills that range if it
    spans half of it, or is an 8-bit picture that was widened to it. What is not a number is black.
    """
    values = pixels.astype(np.float64)
    if not (finite := np.isfinite(values)).any():
        return np.zeros(pixels.shape, np.uint8)
    if not finite.all():
        darkest, brightest = values[finite].min(), values[finite].max()
        values = np.nan_to_num(values, nan=darkest, neginf=darkest, posinf=brightest)
    low, high = _extremes(values)
    ranges = (1, 255, 65_535) if pixels.dtype.kind == "f" else (255, 65_535)
    full = next((full for full in ranges if 0 <= low <= high <= full), None)
    if full and (high - low >= full / 2 or low == high or (full != 255 and _on_8_bit_levels(values, full))):
        levels = values // 256 if full == 65_535 else values * (255 / full)
    else:
        levels = (values - low) * (255 / (high - low or 1))
    return levels.clip(0, 255).round().astype(np.uint8)


def _extremes(values: Float[np.ndarray, "H W *C"]) -> tuple[float, float]:
    """The darkest and brightest values, without a sensor's dead and hot pixels.

    Those fill no 2 × 2 block, and lie further from the rest than the rest's own span.
    """
    corners = values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:]
    low = reduce(np.maximum, corners).min(initial=np.inf)
    high = reduce(np.minimum, corners).max(initial=-np.inf)
    if (span := high - low) > 0:
        values = values[(low - span <= values) & (values <= high + span)]
    return values.min(), values.max()


def _on_8_bit_levels(values: Float[np.ndarray, "H W *C"], full: int) -> bool:
    levels = values * (255 / full)
    return bool(np.abs(levels - levels.round()).max() < 1e-4 and levels.max() >= 1)
