"""Reading and writing video, through PyAV."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from yolov1_jax.data import limits
from yolov1_jax.errors import UserError, require_extra
from yolov1_jax.paths import replacing

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ts", ".mts", ".ogv")
CAMERA = "camera:"
DRIVERS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
TICK = Fraction(1, 90_000)  # seconds, in written video


class Frame(NamedTuple):
    """One picture of a video, and when it is shown."""

    image: Image.Image  # upright
    seconds: float  # since the first


def is_video(name: str) -> bool:
    """Whether a name is that of a video file or a camera."""
    return name.lower().endswith(SUFFIXES) or name.startswith(CAMERA)


def frames(source: str | os.PathLike[str]) -> Iterator[Frame]:
    """The frames of a file, or of "camera:0"."""
    require_extra("video", name := os.fspath(source), "av")
    import av

    try:
        with _open(name) as container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise UserError(f"{name} holds no video that FFmpeg can decode.")
            stream, start = container.streams.video[0], None
            if stream.codec_context.width * stream.codec_context.height > limits.PIXELS:
                raise UserError(f"{name}: its frames are over the limit of {limits.PIXELS:,} pixels.")
            for index, frame in enumerate(container.decode(stream)):
                seconds = float(index / (stream.guessed_rate or 25)) if frame.time is None else frame.time
                start = seconds if start is None else start
                yield Frame(frame.to_image().rotate(frame.rotation, expand=True), seconds - start)
    except av.FFmpegError as error:
        raise UserError(f"{name}: unreadable video ({error.strerror})") from error


def _open(name: str) -> Any:
    import av

    if name.startswith(CAMERA):
        driver, device = DRIVERS.get(sys.platform, DRIVERS["linux"])
        return av.open(device.format(name.removeprefix(CAMERA)), format=driver)
    # A playlist in disguise cannot send the decoder to the network.
    return av.open(f"file:{name}", options={"protocol_whitelist": "file"})


@contextmanager
def writing(path: Path, comment: str = "") -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame to an H.264 file, at its own time."""
    import av

    with replacing(path) as partial, av.open(f"file:{partial}", "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264", options={"preset": "veryfast"}, time_base=TICK)
        container.metadata["comment"], last = comment, -1

        def add(frame: Frame) -> None:
            nonlocal last
            if last < 0:
                codec = stream.codec_context
                codec.width, codec.height = (side + side % 2 for side in frame.image.size)  # H.264 needs even sides
            picture = av.VideoFrame.from_image(frame.image)
            last = max(last + 1, round(frame.seconds / TICK))
            picture.pts, picture.time_base = last, TICK
            container.mux(stream.encode(picture))

        yield add
        container.mux(stream.encode(None))
