import numpy as np
import pytest
from PIL import ExifTags, Image

from yolov1_jax.data import files, images
from yolov1_jax.errors import UserError

CLEAN = Image.fromarray(np.random.default_rng(0).integers(0, 6, (12, 20, 3), np.uint8) * 51)
GREY = CLEAN.convert("L")
T = Image.Transpose
STORED_AS = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


def read(path):
    return np.asarray(images.read(images.ImageFile(str(path))))


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".webp"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_rotation(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    CLEAN.transpose(STORED_AS[orientation]).save(path, exif=exif, lossless=True)
    assert np.array_equal(read(path), CLEAN)
    assert images.upright_size(images.ImageFile(str(path))) == CLEAN.size


@pytest.mark.parametrize(
    ("name", "saved", "clean"),
    [
        ("grey.png", GREY, GREY),
        ("palette.png", CLEAN.convert("P"), CLEAN),
        ("cmyk.tiff", CLEAN.convert("CMYK"), CLEAN),
        ("rgba.PNG", CLEAN.convert("RGBA"), CLEAN),
        ("clear.png", Image.new("RGBA", (3, 3)), Image.new("RGB", (3, 3), "white")),
        ("deep.png", Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), GREY),
    ],
)
def test_every_mode_reads_as_the_clean_picture(tmp_path, name, saved, clean):
    saved.save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name), clean.convert("RGB"))


@pytest.mark.parametrize("keep", [0, 20, 700])
def test_a_damaged_file_is_named(tmp_path, keep):
    CLEAN.resize((200, 200)).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UserError, match="cut.jpg"):
        read(path)


def test_a_canvas_shrinks_only_what_does_not_fit():
    pixels, size = images.to_canvas(CLEAN, 32)
    assert size.tolist() == [20, 12] and np.array_equal(pixels[:12, :20], CLEAN) and pixels.sum() == np.sum(CLEAN)
    assert images.to_canvas(CLEAN, 16)[1].tolist() == [16, 12]


def test_folders_give_pictures_of_any_case_and_no_hidden_files(tmp_path):
    for name in ["b.JPG", "a.png", "sub/c.jpeg", "._b.JPG", ".git/d.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert files.image_names(tmp_path) == ["a.png", "b.JPG", "sub/c.jpeg"]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_limit_on_pixels_is_read_from_the_header(tmp_path):
    for name, side in (("phone.pgm", 15_000), ("huge.pgm", 16_000)):
        (tmp_path / name).write_text(f"P5 {side} {side} 255 ")
    assert images.upright_size(images.ImageFile(str(tmp_path / "phone.pgm"))) == (15_000, 15_000)
    with pytest.raises(UserError, match="huge.pgm.* limit of 250000000 pixels"):
        read(tmp_path / "huge.pgm")
