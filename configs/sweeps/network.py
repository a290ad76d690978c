"""Do dropout, the leaky slope, batch norm and pretraining matter to the paper's head?"""

from yolov1_jax.sweeps import Sweep


def get_sweep() -> Sweep:
    """One change to the network at a time."""
    variants: dict[str, dict] = {
        "no dropout": {"model.dropout": 0},
        "ReLU": {"model.slope": 0},
        "batch norm": {"model.batch_norm": True},
        "no pretraining": {"model.pretrained": "none"},
        "frozen trunk": {"model.frozen": "*", "model.frozen_statistics": True},
        "ResNet-34": {"model.trunk": "resnet34"},
        "ResNet-50": {"model.trunk": "resnet50"},
    }
    return Sweep("paper", variants, base={"model.trunk": "resnet18"})
