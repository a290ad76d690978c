import json
import sys
import weakref
from fractions import Fraction

import av
import numpy as np
import pytest

import yolov1_jax
from yolov1_jax.data import shapes, video

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")

PICTURES = [example.image.open().resize((127, 101)) for example in shapes.read(["test"]).examples[:11]]
TIMES = [0, 40, 80, 200, 240, 280, 320, 1000, 1040, 1080, 1120]  # uneven, as a phone's are


def write(path, turned=False):
    with av.open(path, "w") as container:
        stream = container.add_stream("png", time_base=Fraction(1, 1000))
        codec = stream.codec_context
        codec.pix_fmt, (codec.width, codec.height) = "rgb24", (101, 127) if turned else (127, 101)
        if turned:
            stream.set_display_rotation(-90)
        for picture, time in zip(PICTURES, TIMES, strict=True):
            frame = av.VideoFrame.from_image(picture.rotate(90 * turned, expand=True))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("turned", [False, True])
def test_frames_give_what_their_pictures_give_and_keep_their_times(turned, shapes_run, tmp_path, yolov1):
    source = write(tmp_path / "clip.MOV", turned)
    status, out, _ = yolov1("predict", "--model", shapes_run, source, "--json", "--out", tmp_path)
    entries, expected = json.loads(out), yolov1_jax.load(shapes_run)(PICTURES)
    assert status == 0 and [(e["frame"], round(1000 * e["seconds"])) for e in entries] == list(enumerate(TIMES))
    assert [e["detections"] for e in entries] == json.loads(
        json.dumps([[f._asdict() for f in own] for own in expected])
    )

    drawn = list(video.frames(tmp_path / "clip_detections.mp4"))
    assert [round(1000 * frame.seconds) for frame in drawn] == TIMES
    for frame, picture in zip(drawn, PICTURES, strict=True):
        assert np.median(np.abs(np.asarray(frame.image.resize(picture.size), int) - np.asarray(picture))) < 12


def test_an_unreadable_video_is_named_and_the_rest_are_done(shapes_run, tmp_path, yolov1, monkeypatch):
    (tmp_path / "a.mp4").write_text("no")
    write(tmp_path / "b.mov")
    status, out, err = yolov1("predict", "--model", shapes_run, tmp_path, "--json")
    assert status == 1 and "a.mp4: unreadable video" in err and len(json.loads(out)) == len(PICTURES)
    monkeypatch.setitem(sys.modules, "av", None)
    assert 'pip install ".[video]"' in yolov1("predict", "--model", shapes_run, tmp_path / "b.mov")[2]


def test_a_camera_runs_until_interrupted_and_its_video_is_kept(shapes_run, tmp_path, yolov1, monkeypatch):
    """FFmpeg's endless test picture stands in for the device."""
    monkeypatch.setitem(video.DRIVERS, sys.platform, ("lavfi", "testsrc=size=64x48:rate={}"))
    endless = video.frames

    def interrupted(source):
        for frame in endless(source):
            if frame.seconds > 1:
                raise KeyboardInterrupt
            yield frame

    monkeypatch.setattr(video, "frames", interrupted)
    status, out, _ = yolov1("predict", "--model", shapes_run, "camera:5", "--json", "--out", tmp_path)
    assert status == 0 and len(json.loads(out)) == len(list(endless(tmp_path / "camera_5_detections.mp4"))) >= 5


def test_a_stream_holds_a_bounded_number_of_pictures(shapes_run):
    read, alive, most = [], [], 0
    source = (read.append(i) or PICTURES[0] for i in range(600))
    for done, result in enumerate(yolov1_jax.load(shapes_run).stream(source)):
        alive.append(weakref.ref(result.image))
        most = max(most, len(read) - done + sum(ref() is not None for ref in alive))
    assert done == 599 and most < 120


def test_a_source_may_reuse_its_buffer(shapes_run):
    detector, buffer = yolov1_jax.load(shapes_run), np.zeros((101, 127, 3), np.uint8)
    source = (np.copyto(buffer, picture) or buffer for picture in PICTURES)
    assert [result.detections for result in detector.stream(source)] == detector(PICTURES)
