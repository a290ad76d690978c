import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, features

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


@pytest.mark.parametrize("picture", [GREY, GREY.point(lambda level: 90 + level // 8)], ids=["full", "dull"])
@pytest.mark.parametrize(("dtype", "factor"), [("<u2", 257), (">u2", 257), ("i4", 257), ("f4", 1 / 255)])
def test_a_widened_picture_reads_as_it_was(tmp_path, picture, dtype, factor):
    Image.fromarray((np.asarray(picture, float) * factor).astype(dtype)).save(tmp_path / "a.tif")
    assert np.array_equal(read(tmp_path / "a.tif"), picture.convert("RGB"))


@pytest.mark.parametrize(
    ("dtype", "stored", "shown"),
    [
        ("f4", [0.1, 0.3, 0.9], [26, 77, 229]),
        ("f4", [10.2, 99.9, 250], [10, 100, 250]),
        ("u2", [1000, 30_000, 60_000], [3, 117, 234]),
        ("u2", [300, 1000, 3800], [0, 51, 255]),  # 12 bits
        ("u2", [51_300, 51_330, 51_450], [0, 51, 255]),  # a thermal camera's counts
        ("i4", [-1000, 0, 4000], [0, 51, 255]),
        ("i4", [0, 200_000, 1_000_000], [0, 51, 255]),
        ("f4", [-20, -10, 30], [0, 51, 255]),
        ("f4", [1e-9, 2e-9, 6e-9], [0, 51, 255]),
        ("f4", [np.nan, 290, 292, 300, np.inf], [0, 0, 51, 255, 255]),
        ("f4", [np.nan], [0]),
        ("u2", [40_000], [156]),
    ],
)
def test_deep_pixels_use_the_8_bit_range(tmp_path, dtype, stored, shown):
    Image.fromarray(np.array([stored], dtype).repeat(4, 0).repeat(4, 1)).save(tmp_path / "a.tif")
    assert read(tmp_path / "a.tif")[0, ::4, 0].tolist() == shown


def test_dead_and_hot_pixels_do_not_flatten_a_picture_and_a_small_object_counts():
    pixels = np.full((64, 64), 8000, np.uint16)
    pixels[:8], pixels[20:22, 20:22], pixels[40, 40], pixels[50, 50] = 8020, 8100, 0, 65_535
    assert np.asarray(images.upright(Image.fromarray(pixels)))[::10, ::10, 0].diagonal().tolist() == [
        51,
        0,
        255,
        0,
        0,
        255,
        0,
    ]


def test_12_bit_colour_is_stretched_as_one(tmp_path):
    pixels, path = np.asarray(CLEAN).astype(">u2") * 16, tmp_path / "a.png"
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = b"IHDR" + struct.pack(">2I5B", *CLEAN.size, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    )
    assert np.array_equal(read(path), CLEAN)
    assert np.array_equal(images.read(images.ImageFile(str(path)), stretch=False), pixels >> 8)


def exif(*entries):
    """Of (tag, type, count, four bytes). Offset 38 holds the fraction -1/0."""
    table = b"".join(struct.pack("<2HI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + struct.pack("<I2i", 0, -1, 0)


@pytest.mark.filterwarnings("error", "ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize(
    ("flawed", "size"),
    [
        (exif((274, 3, 1, b"\6"), (282, 10, 1, b"\x26")), (12, 20)),  # a signed resolution
        (exif((274, 3, 1, b"\6"), (282, 2, 3, b"72")), (12, 20)),  # one in text
        (exif((274, 3, 1, b"\6"), (34665, 4, 1, b"\xff\xff")), (12, 20)),  # a table beyond the end
        (exif((274, 3, 1, b"\x09")), (20, 12)),
        (exif((274, 2, 3, b"up")), (20, 12)),
        (b"Exif\0\0junk", (20, 12)),
    ],
    ids=range(6),
)
def test_of_exif_only_the_orientation_matters(tmp_path, suffix, flawed, size):
    CLEAN.save(path := tmp_path / f"a{suffix}", exif=flawed)
    picture = images.read(source := images.ImageFile(str(path)))
    assert picture.size == images.upright(picture).size == images.upright_size(source) == size


@pytest.mark.parametrize("suffix", [".jfif", ".jpe", ".avif", ".jp2", ".tga", ".qoi", ".pcx", ".pnm", ".dib", ".sgi"])
def test_every_format_that_pillow_opens_is_a_picture(tmp_path, suffix):
    if suffix == ".avif" and not features.check("avif"):
        pytest.skip("this Pillow was built without AVIF")
    Image.new("RGB", (20, 12), (200, 100, 50)).save(tmp_path / f"a{suffix}")
    assert suffix in images.SUFFIXES
    np.testing.assert_allclose(read(tmp_path / f"a{suffix}")[6, 10], (200, 100, 50), atol=3)


def test_a_format_that_pillow_cannot_open_is_named_and_a_raw_files_thumbnail_is_not_taken(tmp_path):
    (tmp_path / "a.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    CLEAN.save(tmp_path / "a.nef", "TIFF")
    for suffix in (".HEIC", ".nef"):
        with pytest.raises(UserError, match=f"a{suffix}.*cannot open {suffix} files; save it as JPEG"):
            read(tmp_path / f"a{suffix}")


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
