"""Which parts of the paper's loss matter, and what do the later terms add?"""

from yolov1_jax.sweeps import Sweep


def get_sweep() -> Sweep:
    """One change to the loss at a time."""
    variants: dict[str, dict] = {
        "λcoord = 1": {"loss.lambda_coord": 1},
        "λnoobj = 1": {"loss.lambda_noobj": 1},
        "no square root": {"loss.size": "linear"},
        "confidence target 1": {"loss.confidence_target": "one"},
        "responsible by distance": {"loss.responsible": "distance"},
        "GIoU": {"loss.box": "giou", "loss.size": "log"},
        "cross-entropy": {"loss.confidence": "cross_entropy", "loss.classes": "cross_entropy"},
        "neighbouring cells": {"loss.radius": 1},
    }
    return Sweep("resnet18", variants)
