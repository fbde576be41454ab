"""The preset, the Python API and the wheel."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from PIL import Image

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery
from reid_keras.models import load_model
from reid_keras.zoo import DEFAULT_PRESET, PRESETS
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture(scope="module")
def preset():
    return reid_keras.load(precision="float32")


@pytest.fixture
def photos(tmp_path):
    for person in range(10):
        (tmp_path / "photos" / f"p{person}").mkdir(parents=True)
        for shot in range(2):
            (tmp_path / "photos" / f"p{person}" / f"{shot}.jpg").write_bytes(draw_pedestrian(700 + person, 1, shot))
    return tmp_path / "photos"


@pytest.mark.parametrize("record", reid_keras.presets(), ids=lambda record: record.name)
def test_a_preset_is_the_one_in_its_record_and_on_its_card(record):
    (file,) = record.folder.iterdir()  # No threshold travels with it.
    assert (file.stat().st_size, hashlib.sha256(file.read_bytes()).hexdigest()) == (record.size, record.sha256)
    assert record.size <= 45e6
    card, model = (ROOT / "docs" / "model_card.md").read_text(), reid_keras.load(record.name)
    assert all(f"{fact}" in card for fact in (model.model_id, record.recipe, *record.scores.values()))
    assert model.lineage.benchmarks == {"market1501"}


def test_the_command_lists_the_presets_with_the_default_first(command):
    listed = json.loads(command("models", "--json"))
    assert listed["default"] == listed["presets"][0]["name"] == DEFAULT_PRESET == "gsrw_vits_general"
    assert all(name in command("models") for name in PRESETS)


def test_every_kind_of_picture_gives_the_same_embedding(preset, photos):
    file = photos / "p0" / "0.jpg"
    picture = Image.open(file).crop((1, 2, 42, 101))
    picture.save(encoded := io.BytesIO(), "PNG")
    vectors = preset.embed([encoded.getvalue(), picture, picture.convert("RGBA"), np.asarray(picture), file, str(file)])
    assert_allclose(vectors[:4], [vectors[0]] * 4, atol=1e-5)
    assert_allclose(vectors[4:], [preset.embed(file)[0], preset.embed(photos / "p0")[0]], atol=1e-5)
    assert preset.embed([]).shape == (0, 768)
    with ThreadPoolExecutor(4) as threads:
        assert_allclose(np.concatenate(list(threads.map(preset.embed, [file] * 4))), [vectors[4]] * 4, atol=1e-5)


def test_a_first_call_later_ones_and_a_batch_agree(photos):
    model, file = reid_keras.load(precision="float32"), photos / "p0" / "0.jpg"
    vectors = np.concatenate([model.embed(file), model.embed(file), model.embed([file] * 3)])
    expected = model.model(np.asarray(Image.open(file))[None])
    assert_allclose(vectors, np.repeat(expected, 5, axis=0), atol=1e-5)


def test_no_convolution_of_a_lone_picture_takes_onednns_reference_kernel(photos, fresh_python):
    code = "import sys, reid_keras; reid_keras.load('gsrw_fast_general', 'float32').embed(sys.argv[1])"
    printed = fresh_python(code, photos / "p0" / "0.jpg", ONEDNN_VERBOSE="1")
    if ",convolution," not in printed:
        pytest.skip("oneDNN does not convolve here")
    slow = [line for line in printed.splitlines() if ",convolution,ref" in line]
    assert not slow or "avx512f" in Path("/proc/cpuinfo").read_text()


def test_bad_pictures_are_all_named(preset):
    with pytest.raises(ReidError, match=r"(?s)3 images.*nowhere.jpg.*picture 1: float64.*picture 2: empty"):
        preset.embed(["nowhere.jpg", np.zeros((9, 9, 3)), b"text"])


def test_compare(preset):
    same = preset.compare(*[draw_pedestrian(700, 1, 0)] * 2)
    other = preset.compare(draw_pedestrian(700, 1, 0), draw_pedestrian(703, 2, 0), false_match_rate=1e-4)
    assert (same.match, other.match, same.similarity) == (None, None, pytest.approx(1, abs=1e-5))
    assert "calibrate" in same.note
    assert same.probability > max(0.99, other.probability)


def test_a_sites_calibration_outlives_indexing_with_a_preset(photos, tmp_path, command, refusal):
    index = [f"--model={DEFAULT_PRESET}", f"--images={photos}", f"--gallery={tmp_path}/g"]
    assert "never changed" in refusal("calibrate", f"--model={DEFAULT_PRESET}", f"--data={photos}")
    command("index", *index)
    command("calibrate", f"--model={tmp_path}/g", f"--data={photos}")
    command("index", *index)
    assert json.loads((tmp_path / "g" / "calibration.json").read_text())["people"] == 10


@pytest.mark.parametrize("builder", ["dcsl_googlenet_general", DEFAULT_PRESET])
def test_the_dcsl_preset_searches_its_own_gallery_and_its_teachers(builder, photos, tmp_path):
    with Gallery.create(tmp_path / "g", builder, "float32") as gallery:
        gallery.add(sorted(photos.glob("p[0-3]/*.jpg")), person=[f"p{number // 2}" for number in range(8)])
    with Gallery(tmp_path / "g", "float32", "dcsl_googlenet_general") as gallery:
        assert gallery.search(photos / "p3" / "0.jpg").hits[0].person == "p3"


def test_a_student_of_the_dcsl_preset_searches_its_gallery_by_embeddings(photos, tmp_path):
    with Gallery.create(tmp_path / "g", "dcsl_googlenet_general", "float32") as gallery:
        gallery.add(sorted(photos.glob("p[0-3]/*.jpg")), person=[f"p{number // 2}" for number in range(8)])
        student = load_model("gsrw_fast_general")  # The two presets share one space.
        student.teacher_id = gallery.model_id
    student.save(tmp_path / "model.keras")
    with Gallery(tmp_path / "g", "float32", tmp_path) as gallery:
        assert gallery.search(photos / "p3" / "0.jpg").hits[0].person == "p3"


def test_the_wheel_holds_the_configs_the_builders_and_the_preset(tmp_path, photos, fresh_python):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
        names = set(wheel.namelist())
    assert next(tmp_path.glob("*.whl")).stat().st_size < 100e6
    assert {f"reid_keras/{path.relative_to(ROOT)}" for path in ROOT.glob("configs/**/*.cfg")} < names
    assert {"tfds_builders/viper/builder.py", "reid_keras/reports/page.html"} < names
    code = """
import reid_keras
from reid_keras.cli.main import run_command
from reid_keras.settings.flagfile import find_flagfile
assert all("/site/" in str(path) for path in (reid_keras.__file__, find_flagfile("configs/quickstart.cfg")))
run_command("index", ["--images=photos", "--gallery=g"])
run_command("search", ["--gallery=g", "--query=photos/p3/0.jpg", "--top=1"])
"""
    assert "(p3)" in fresh_python(code, PYTHONPATH=str(tmp_path / "site"))


def test_help_and_a_flag_error_import_no_framework(fresh_python):
    code = """
import sys
from reid_keras.cli.main import COMMANDS, run_command
assert {(run_command(name, ["--help"]), run_command(name, ["--typo"])) for name in COMMANDS} == {(0, 1)}
print("imported:", {"tensorflow", "keras", "tensorflow_datasets"} & set(sys.modules))
"""
    assert "imported: set()" in fresh_python(code)


def test_a_gallery_keeps_its_own_model_when_none_is_named(new_gallery, photos, command):
    gallery = new_gallery()
    assert "Added 20" in command("index", f"--gallery={gallery.folder}", f"--images={photos}")
    with Gallery.create(gallery.folder) as again:
        assert again.engine.model_id == gallery.engine.model_id


def test_a_command_starts_quietly_as_users_run_it(trained_run, photos, tmp_path):
    """The other tests set TensorFlow's log level, which switches that start-up off."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "KERAS_"))}
    flags = [f"--model={trained_run}", f"--images={photos}", f"--gallery={tmp_path}/g"]
    words = [sys.executable, ROOT / "tools" / "index.py", *flags]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "Added 20 pictures. The gallery holds 20.\n"
    assert [line.partition(": ")[2][:22] for line in done.stderr.splitlines()] == ["20 pictures; 10 people"]
