"""Loaders in OpenCV, in worker processes."""

import os
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler

cv2.setNumThreads(0)
WORKERS = min(16, len(os.sched_getaffinity(0)))


class Augmented(Dataset):
    """The paper's crop, mirror, saturation and exposure, in uint8. It may keep its pictures decoded."""

    def __init__(self, data: dict[str, np.ndarray], side: int, keep: bool) -> None:
        self.data, self.side = data, side
        self.decoded = [cv2.imread(path) for path in data["paths"]] if keep else None

    def __len__(self) -> int:
        return len(self.data["paths"])

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        image: Any = self.decoded[index] if self.decoded else cv2.imread(self.data["paths"][index])
        window = np.array([0, 0, 1, 1]) + np.random.uniform(-0.2, 0.2, 4)
        if np.random.random() < 0.5:
            window = window[[2, 1, 0, 3]]
        extent = window[2:] - window[:2]
        matrix = np.column_stack([np.diag(self.side / extent / image.shape[1::-1]), -window[:2] / extent * self.side])
        hsv = cv2.cvtColor(cv2.warpAffine(image, matrix, (self.side, self.side)), cv2.COLOR_BGR2HSV)
        gains = [1, *1.5 ** np.random.uniform(-1, 1, 2)]
        table = (np.arange(256)[:, None, None] * gains).clip(0, 255).astype(np.uint8)
        boxes = np.sort((self.data["truth"][index].reshape(-1, 2, 2) - window[:2]) / extent, 1).clip(0, 1)
        pixels = cv2.cvtColor(cv2.LUT(hsv, table), cv2.COLOR_HSV2RGB)
        return pixels, boxes.reshape(-1, 4).astype(np.float32), self.data["labels"][index], self.data["mask"][index]


def training_batches(data: dict[str, np.ndarray], side: int, size: int, keep: bool = False) -> Iterator[Any]:
    dataset = Augmented(data, side, keep)
    sampler = RandomSampler(dataset, num_samples=10**7)
    return iter(DataLoader(dataset, size, sampler=sampler, num_workers=WORKERS, pin_memory=torch.cuda.is_available()))


def resized(path: str, side: int) -> np.ndarray:
    image: Any = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    return cv2.resize(image, (side, side))
