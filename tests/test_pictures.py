"""Single images of every kind, and pictures that show no person."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import reid_keras
from reid_keras.data import image_files
from reid_keras.data.decoding import decode
from reid_keras.errors import ReidError
from reid_keras.inference import engine
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture(scope="module")
def model(trained_run):
    return reid_keras.load(trained_run, "float32")


@pytest.fixture
def picture():
    return Image.open(io.BytesIO(draw_pedestrian(1, 1, 1)))


def saved(image, format="PNG"):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def test_one_picture_or_many_of_any_kind_are_embedded(model, picture, tmp_path):
    picture.save(tmp_path / "a.png")
    pixels, expected = np.asarray(picture), model.embed([tmp_path / "a.png"])
    for given in (pixels, picture, saved(picture), tmp_path.glob("*.png"), pixels[None], iter([pixels])):
        assert_allclose(model.embed(given), expected, atol=1e-5)
    grey = picture.convert("L")
    for given in (np.asarray(grey), np.asarray(grey)[..., None], np.asarray(grey)[None]):
        assert_allclose(model.embed(given), model.embed(grey), atol=1e-5)
    for given in (7, None, [None], pixels / 255):
        with pytest.raises(ReidError) as caught:
            model.embed(given)
        assert len(str(caught.value).splitlines()) <= 2


@pytest.mark.parametrize("format", ["TIFF", "GIF", "AVIF", "PPM", "JPEG2000", "TGA"])
def test_what_pillow_reads_is_read(picture, format):
    encoded = saved(picture, format)
    expected = np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB"))
    assert (decode(image_files.read_image(encoded)).numpy() == expected).all()


@pytest.mark.parametrize(
    ("scale", "offset", "dtype", "is_read"),
    [
        (257, 0, np.uint16, True),
        (256, 0, np.uint16, True),
        (1, 0, np.int32, True),
        (1, 0, np.float32, True),
        (16, 0, np.uint16, False),
        (4, 40_000, np.uint16, False),
        (1 / 255, 0, np.float32, False),
    ],
)
def test_deep_grey_is_the_same_picture_or_is_refused(picture, scale, offset, dtype, is_read, server):
    grey = np.asarray(picture.convert("L"))
    deep = Image.fromarray((grey.astype(float) * scale + offset).astype(dtype))
    encoded = saved(deep, "PNG" if dtype == np.uint16 else "TIFF")
    for given in (deep, encoded):
        if is_read:
            assert (decode(image_files.read_image(given)).numpy() == grey[..., None]).all()
        else:
            with pytest.raises(ValueError, match="save it with 8 bits"):
                image_files.read_image(given)
    if dtype == np.uint16:
        assert server.served.run("serving_default", {"images": [encoded]})["valid"].tolist() == [is_read]


def test_each_file_is_decoded_once_and_damage_in_the_middle_is_still_named(model, tmp_path, monkeypatch):
    decoded, decode_batch = [], engine.decode_batch
    monkeypatch.setattr(image_files, "_CHUNK_FILES", 2)
    monkeypatch.setattr(
        engine, "decode_batch", lambda images, *how: decoded.extend(images) or decode_batch(images, *how)
    )
    for shot in range(5):
        (tmp_path / f"{shot}.jpg").write_bytes(draw_pedestrian(1, 1, shot))
    with monkeypatch.context() as patch:
        patch.setattr(engine, "undecodable", None)
        assert len(model.embed(tmp_path)) == len(decoded) == 5
    damaged = bytearray(saved(Image.open(tmp_path / "0.jpg")))
    damaged[200:260] = bytes(60)
    for name in ("3.png", "9.png"):
        (tmp_path / name).write_bytes(damaged)
    with pytest.raises(ReidError, match=r"(?s)2 images.*3\.png.*9\.png"):
        model.embed(tmp_path)


def test_threads_leave_the_hosts_warnings_alone(picture):
    before, encoded = list(warnings.filters), saved(picture, "BMP")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(image_files.read_image, [encoded] * 200))
    assert warnings.filters == before


def test_what_is_no_crop_of_a_person_never_matches(model, picture, rng):
    frame = picture.resize((1280, 720))
    pairs = {
        "blank": [np.full((128, 64, 3), level, np.uint8) for level in (0, 255)],
        "only noise": list(rng.integers(256, size=(2, 128, 64, 3), dtype=np.uint8)),
        "a whole frame": [frame, frame],
    }
    for flaw, pair in pairs.items():
        found = model.compare(*pair)
        assert (found.match, found.probability) == (False, 0)
        assert f"The second picture is {flaw}" in found.note
    assert model.compare(picture, picture).match is None


def test_an_unknown_precision_lists_the_valid_ones(trained_run):
    with pytest.raises(ReidError, match="auto, float32, bfloat16, float16"):
        reid_keras.load(trained_run, precision="fp32")


def test_the_rerankers_are_importable_as_the_manual_says(rng):
    from reid_keras.ranking import graph_walk, k_reciprocal

    for rerank in (graph_walk, k_reciprocal):
        assert next(rerank(rng.normal(size=(5, 8)), rng.normal(size=(30, 8)))).shape == (5, 30)
