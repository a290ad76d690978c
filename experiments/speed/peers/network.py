"""The same networks in PyTorch. Each returns the boxes, confidences and classes of our `Prediction`."""

from typing import Any

import torch
import torchvision
from torch import Tensor, nn

Outputs = tuple[Tensor, Tensor, Tensor]
BOXES, CLASSES = 2, 20


class Paper(nn.Module):
    """From our layer table. Pooling goes before the activation, as in ours."""

    def __init__(self, table: list[dict[str, Any]]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for row in table:
            match row["kind"]:
                case "Conv":
                    layers.append(nn.Conv2d(channels, row["filters"], row["size"], row["stride"], row["size"] // 2))
                    channels = row["filters"]
                case "Pool":
                    layers.insert(-1, nn.MaxPool2d(2))
                case "Dense":
                    layers += [Flatten(), nn.LazyLinear(row["units"])]
                case "Dropout":
                    layers.append(nn.Dropout(row["rate"]))
            if row.get("activation") == "leaky":
                layers.append(nn.LeakyReLU(0.1, inplace=True))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Outputs:
        return _split(self.layers(x).float().view(-1, 7, 7, 5 * BOXES + CLASSES))


class Flatten(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x  # no copy, in channels-last


class Modern(nn.Module):
    def __init__(self, width: int = 512) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*list(torchvision.models.resnet18().children())[:-2])
        self.trunk[:2].requires_grad_(False)
        self.reduce = nn.Sequential(_block(512, width, 1), _block(width, width // 2, 1))
        self.merge = _block(2 * width, width, 1)
        self.where, self.what = (
            nn.Sequential(_block(width, width, 3), _block(width, width, 3), nn.Conv2d(width, outputs, 1))
            for outputs in (5 * BOXES, CLASSES)
        )

    def train(self, mode: bool = True) -> "Modern":
        super().train(mode)
        self.trunk.eval()
        return self

    def forward(self, x: Tensor) -> Outputs:
        pyramid = [self.reduce(self.trunk(x))]
        for _ in range(3):
            pyramid.append(nn.functional.max_pool2d(pyramid[-1], 5, 1, 2))
        x = self.merge(torch.cat(pyramid, 1))
        return _split(torch.cat([self.where(x), self.what(x)], 1).float().permute(0, 2, 3, 1))


def build(settings: dict[str, Any], device: str) -> nn.Module:
    network = Paper(settings["table"]) if settings["config"] == "paper" else Modern()
    with torch.no_grad():
        network(torch.zeros(1, 3, settings["side"], settings["side"]))  # sizes the lazy layers
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and settings["config"] == "paper":
            nn.init.kaiming_uniform_(layer.weight, 0.1)  # the default would fade into slow subnormal numbers
    return network.to(device, memory_format=torch.channels_last)


def _block(inputs: int, outputs: int, size: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))


def _split(x: Tensor) -> Outputs:
    return x[..., : 4 * BOXES].unflatten(-1, (BOXES, 4)), x[..., 4 * BOXES : 5 * BOXES], x[..., 5 * BOXES :]
