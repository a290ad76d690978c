"""From `paper` to `modern`, one change at a time. Name the base's trunk with --config.model.pretrained=."""

from yolov1_jax.sweeps import Sweep, cumulative


def get_sweep() -> Sweep:
    """Each rung keeps the changes below it."""
    steps: dict[str, dict] = {
        "ResNet-18": {"model.trunk": "resnet18", "model.pretrained": "auto", "model.resize": "smooth"},
        "batch norm": {"model.batch_norm": True},
        "convolutional head": {"model.head": "conv", "model.grid": 0, "model.width": 512},
        "AdamW": {
            "optimizer.name": "adamw",
            "optimizer.rate": 1e-3,
            "optimizer.trunk_scale": 0.1,
            "optimizer.weight_decay": 0.05,
            "optimizer.clip_norm": 10,
        },
        "cosine schedule": {
            "optimizer.schedule": "cosine",
            "optimizer.warmup_steps": 0,
            "optimizer.warmup_share": 0.05,
        },
        "100 epochs": {"epochs": 100, "min_steps": 1800},
        "weight average": {"optimizer.average": True},
        "GIoU": {"loss.box": "giou", "loss.size": "log"},
        "cross-entropy": {
            "loss.confidence": "cross_entropy",
            "loss.classes": "cross_entropy",
            "loss.lambda_noobj": 1,
            "loss.per": "object",
        },
        "zoom": {"augment.zoom": (0.5, 1.65), "augment.jitter": 0.14, "augment.hue": 0.05, "augment.min_visible": 0.2},
        "mosaic": {"augment.mosaic": 0.75},
        "neighbouring cells": {"loss.radius": 1},
        "576 px": {"image_size": 576, "nms.candidates": 300},
        "gentler fine-tuning": {
            "batch_size": 32,
            "model.frozen": "conv1",
            "model.frozen_statistics": True,
            "optimizer.trunk_scale": 0.05,
        },
    }
    return Sweep("paper", cumulative(steps))
