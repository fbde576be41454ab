import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from reid_keras.data import image_files
from reid_keras.data.decoding import decode
from reid_keras.gallery import Gallery
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture
def photos(tmp_path):
    for name, person in [("ann", 1), ("José K", 2), ("<b>x", 3)]:
        (tmp_path / "photos" / name).mkdir(parents=True)
        (tmp_path / "photos" / name / "._1.jpg").write_bytes(b"resource fork")
        for shot in range(3):
            (tmp_path / "photos" / name / f"{shot}.JPG").write_bytes(draw_pedestrian(person, 1, shot))
    return tmp_path / "photos"


def test_index_search_calibrate_and_erase(trained_run, photos, tmp_path, command, refusal, cache, monkeypatch):
    monkeypatch.setattr(image_files, "_CHUNK_FILES", 4)
    run, gallery = shutil.copytree(trained_run, tmp_path / "run"), f"--gallery={tmp_path}/gallery"
    command("calibrate", f"--model={run}", f"--cache_dir={cache}")
    assert "Added 9 " in command("index", gallery, f"--model={run}", f"--images={photos}")
    shutil.rmtree(run)
    assert json.loads(command("index", gallery, f"--images={photos}/ann", "--json")) == {"added": 0, "size": 9}

    search = [gallery, f"--query={photos}/ann", "--json", "--top=3"]
    results = json.loads(command("search", *search))["results"]
    assert [(result["match"], result["hits"][0]["person"]) for result in results] == [(True, "ann")] * 3
    (together,) = json.loads(command("search", *search, "--one_person"))["results"]
    assert [hit["person"] for hit in together["hits"]] == ["ann"] * 3
    assert together["threshold"] > results[0]["threshold"]

    assert "Removed 3 " in command("index", gallery, "--remove", "--person=ann")
    assert ": no match" in command("search", gallery, f"--query={photos}/ann/0.JPG", "--false_match_rate=0.001")
    shutil.rmtree(photos / "<b>x")
    assert "Removed 3 " in command("index", gallery, "--remove", f"--images={photos}/<b>x")
    assert command("index", gallery, "--list").splitlines() == [f"José K\t{photos}/José K/{n}.JPG" for n in range(3)]
    assert "holds no picture of ann" in refusal("index", gallery, "--remove", "--person=ann")
    assert "either --person or --images" in refusal("index", gallery, "--remove")


def test_embed_writes_what_index_takes(trained_run, photos, tmp_path, command, refusal):
    (photos / os.fsdecode(b"caf\xe9.jpg")).write_bytes(draw_pedestrian(4, 1, 1))
    command("embed", f"--model={trained_run}", f"--images={photos}", f"--output={tmp_path}/e.npz")
    with np.load(tmp_path / "e.npz") as saved:
        names, features = saved["names"], saved["features"]
    assert features.shape == (10, 512)
    command("index", f"--gallery={tmp_path}/g", f"--model={trained_run}", f"--features={tmp_path}/e.npz")
    assert "caf\\udce9" in command("index", f"--gallery={tmp_path}/g", "--list")
    with Gallery(tmp_path / "g") as gallery:
        assert {entry.person for entry in gallery.entries()} == {"", "ann", "José K", "<b>x"}
        assert gallery.add(names.tolist()) == 0
        nearest = max(gallery.search(names[4]).hits, key=lambda hit: hit.similarity)
        assert (nearest.name, nearest.similarity) == (names[4], pytest.approx(1, abs=1e-3))

    (tmp_path / "other").mkdir()
    build_model(ModelSettings(height=32, width=32)).save(tmp_path / "other" / "model.keras")
    flags = [f"--model={tmp_path}/other", f"--images={photos}"]
    assert "not the model of the gallery" in refusal("index", f"--gallery={tmp_path}/g", *flags)
    assert "new or empty folder" in refusal("index", f"--gallery={photos}", *flags)


def test_all_broken_files_are_named_and_nothing_is_written(trained_run, photos, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 10_000)
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes(draw_pedestrian(1, 1, 1)[:1500])
    Image.new("RGB", (200, 200)).save(photos / "huge.png")
    message = refusal("embed", f"--model={trained_run}", f"--images={photos}", f"--output={tmp_path}/out/e.npz")
    assert all(part in message for part in ("empty.jpg: empty", "cut.jpg: cut short", "huge.png: more than 10,000"))
    assert not list((tmp_path / "out").iterdir())


def test_wrong_paths_are_refused(trained_run, photos, tmp_path, refusal):
    assert "is no gallery" in refusal("search", f"--gallery={tmp_path}", f"--query={photos}")
    assert "--query=nowhere does not exist" in refusal("search", f"--gallery={tmp_path}", "--query=nowhere")
    assert "holds no images" in refusal("index", f"--gallery={tmp_path}/g", f"--images={trained_run}")
    flags = [f"--model={trained_run}", f"--images={photos}"]
    assert "must end in .npz" in refusal("embed", *flags, f"--output={trained_run}/model.keras")


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("L", "a.jpg"),
        ("CMYK", "a.jpg"),
        ("P", "a.png"),
        ("RGBA", "a.png"),
        ("I;16", "a.png"),
        ("RGB", "a.bmp"),
        ("RGB", "a.webp"),
    ],
)
@pytest.mark.parametrize("turned", [False, True])
def test_images_are_read_as_a_viewer_shows_them(tmp_path, mode, name, turned):
    grey = np.repeat(np.arange(0, 256, 8, dtype=np.uint8)[:, None], 16, axis=1)
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    options = {"quality": 100}
    if turned and name != "a.bmp":
        image, options["exif"] = image.transpose(Image.Transpose.ROTATE_90), Image.Exif()
        options["exif"][0x0112] = 6
    image.save(tmp_path / name, **options)
    pixels = decode(image_files.read_image(tmp_path / name)).numpy()
    assert np.abs(pixels - grey[..., None].astype(int)).max() <= 4
