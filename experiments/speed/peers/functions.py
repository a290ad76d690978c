"""The paper's loss, vectorised, and its decoding with torchvision's NMS."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms


def origins(like: Tensor) -> Tensor:
    cells = torch.arange(like.shape[1], device=like.device)
    return torch.stack(torch.meshgrid(cells, cells, indexing="xy"), -1)[:, :, None]


def corners(boxes: Tensor) -> Tensor:
    centre, half = (origins(boxes) + boxes[..., :2]) / boxes.shape[1], boxes[..., 2:] ** 2 / 2
    return torch.cat([centre - half, centre + half], -1)


def loss(boxes: Tensor, confidence: Tensor, classes: Tensor, truth: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """The mean over images, from padded objects."""
    count, grid = boxes.shape[:2]
    cell = ((truth[..., :2] + truth[..., 2:]) / 2 * grid).long().clamp(0, grid - 1)
    claims = (
        (cell[..., 1] * grid + cell[..., 0])[:, None] == torch.arange(grid**2, device=cell.device)[:, None]
    ) & mask[:, None]
    present, first = claims.any(-1), claims.float().argmax(-1)
    target = truth.gather(1, first[..., None].expand(-1, -1, 4)).view(count, grid, grid, 1, 4)
    label, present = (
        labels.long().gather(1, first).view(count, grid, grid, 1),
        present.view(count, grid, grid, 1),
    )

    own = corners(boxes.detach())
    (centre, size), (own_centre, own_size) = (
        ((b[..., :2] + b[..., 2:]) / 2, b[..., 2:] - b[..., :2]) for b in (target, own)
    )
    shared = (
        (torch.minimum(own[..., 2:], target[..., 2:]) - torch.maximum(own[..., :2], target[..., :2])).clamp(0).prod(-1)
    )
    iou = shared / (size.prod(-1) + own_size.prod(-1) - shared).clamp(1e-12)
    distance = ((centre - own_centre) ** 2 + (size - own_size) ** 2).sum(-1)
    chosen = torch.where(iou.amax(-1, True) > 0, iou.argmax(-1, True), distance.argmin(-1, True))
    responsible = present & (chosen == torch.arange(boxes.shape[3], device=cell.device))

    wanted = torch.cat([centre * grid - origins(boxes), size.sqrt()], -1)
    by_box = torch.where(
        responsible, 5 * ((boxes - wanted) ** 2).sum(-1) + (confidence - iou) ** 2, 0.5 * confidence**2
    )
    by_class = present * (classes - (label == torch.arange(classes.shape[-1], device=cell.device)).float()) ** 2
    return (by_box.sum() + by_class.sum()) / count


def detect(outputs: Iterable[Tensor], threshold: float, candidates: int = 0) -> list[Tensor]:
    """Each image's rows of corners, score and class."""
    boxes, confidence, classes = outputs
    all_boxes, all_scores = corners(boxes).flatten(1, 3), (confidence[..., None] * classes[..., None, :]).flatten(1, 3)
    if candidates:
        top = all_scores.amax(-1).topk(candidates).indices[..., None]
        all_boxes, all_scores = (x.take_along_dim(top, 1) for x in (all_boxes, all_scores))
    found = []
    for own, scores in zip(all_boxes, all_scores, strict=True):
        row, label = (scores > threshold).nonzero(as_tuple=True)
        own, scores = own[row], scores[row, label]
        # One call on boxes moved apart by class is the quicker for few boxes; torchvision's own choice for many.
        kept = nms(own + 4 * label[:, None], scores, 0.5) if len(own) < 500 else batched_nms(own, scores, label, 0.5)
        found.append(torch.column_stack([own[kept], scores[kept], label[kept]]))
    return found
