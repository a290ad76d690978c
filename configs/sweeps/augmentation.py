"""What is each augmentation worth?"""

from yolov1_jax.sweeps import Sweep


def get_sweep() -> Sweep:
    """Each augmentation taken away, or added."""
    variants: dict[str, dict] = {
        "no scale or shift": {"augment.jitter": 0},
        "no mirror": {"augment.mirror": 0},
        "no saturation": {"augment.saturation": 1},
        "no exposure": {"augment.exposure": 1},
        "hue": {"augment.hue": 0.1},
        "zoom": {"augment.zoom": (0.5, 1.65), "augment.min_visible": 0.2},
        "mosaic": {"augment.mosaic": 0.75, "augment.min_visible": 0.2},
    }
    return Sweep("resnet18", variants)
