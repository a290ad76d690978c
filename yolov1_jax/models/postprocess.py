"""The decoders and kinds of suppression that a config can name."""

from dataclasses import replace
from typing import Annotated, Any

from jaxtyping import Array, Float

from yolov1_jax.errors import UserError
from yolov1_jax.grid import Coding, Prediction, decode
from yolov1_jax.nms import NmsOptions, suppress
from yolov1_jax.parts import Group, Kind

DECODERS = Kind("decoder", "prediction, coding, options")
SUPPRESSIONS = Kind("NMS", "boxes, scores, threshold, options")


def _greedy(boxes: Array, scores: Array, threshold: float, options: NmsOptions) -> Array:
    return suppress(boxes, scores, threshold, options.iou, options)


DECODERS.built_in("yolo", lambda prediction, coding: decode(prediction, coding))
SUPPRESSIONS.built_in("greedy", _greedy)


class NmsConfig(Group):
    """`nms.*`: from a prediction to detections."""

    PREFIX = "nms."
    decoder: Annotated[str, DECODERS] = "yolo"
    name: Annotated[str, SUPPRESSIONS] = "greedy"

    def decode(
        self, prediction: Prediction, coding: Coding
    ) -> tuple[Float[Array, "N 4"], Float[Array, "N C"], dict[str, Array]]:
        """Runs the chosen decoder: boxes, their scores, and any extras, each with a row for every box."""
        boxes, scores, *rest = self.part("decoder")(prediction, coding)
        if boxes.shape[1:] != (4,) or scores.shape[:-1] != boxes.shape[:1]:
            shapes = f"{list(boxes.shape)} and {list(scores.shape)}"
            raise UserError(f"The decoder {self.decoder!r} must give boxes [N, 4] and scores [N, C], not {shapes}.")
        extras = dict(*rest)
        for name, x in extras.items():
            if x.shape[:1] != boxes.shape[:1] or name in ("image", "boxes", "scores", "labels"):
                raise UserError(
                    f"The decoder's extra {name!r} needs a name of its own and {len(boxes)} rows: {x.shape}."
                )
        return boxes, scores, extras

    def suppress(
        self, boxes: Float[Array, "N 4"], scores: Float[Array, "N C"], threshold: float, max_iou: Any
    ) -> Float[Array, "N C"]:
        """Runs the chosen part. `max_iou`, which may be traced, stands in for its `iou` option if it has one."""
        part = self.part("name")
        if hasattr(part.options, "iou"):
            part = replace(part, options=replace(part.options, iou=max_iou))
        if getattr(kept := part(boxes, scores, threshold), "shape", None) != scores.shape:
            raise UserError(f"The NMS {self.name!r} must return scores of the shape that it was given, [N, C].")
        return kept
