import dataclasses
import json
import shutil

import keras
import layouts
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import reid_keras
from reid_keras.adaptation import pipeline, rounds
from reid_keras.adaptation.folding import foldable
from reid_keras.adaptation.site_pictures import SitePictures
from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.people import People
from reid_keras.clustering.site_fit import SiteFit
from reid_keras.data.decoding import decode_batch
from reid_keras.data.pictures import Picture
from reid_keras.data.reader import read_pictures
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model
from reid_keras.runs import Run
from reid_keras.settings import AdaptSettings, ModelSettings
from reid_keras.vectors import unit


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return layouts.write_site(tmp_path_factory.mktemp("site"), people=40, shots=2)


@pytest.fixture(scope="module")
def adapted(site, trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    reid_keras.adapt(site[0], folder, model=trained_run, epochs=0, precision="float32")
    return folder


@pytest.fixture
def named_site(site):
    """With names on three pictures in four, so that even the tiny model has clusters to train on."""
    manifest, truth = site
    pictures = read_pictures(manifest)
    return [each.replace(person=f"p{truth[f'crop{row}.jpg']}" if row % 4 else "") for row, each in enumerate(pictures)]


@pytest.fixture
def quick_adapt(monkeypatch, trained_run):
    """Adapts without the exports, and returns the summary and the model."""
    exported = []
    monkeypatch.setattr(rounds, "MIN_CLUSTERS", 8)
    monkeypatch.setattr(pipeline, "export_run", lambda model, run: exported.append(model))

    def run(pictures, folder, **settings):
        usual = {
            "model": trained_run,
            "epochs": 2,
            "epochs_per_round": 1,
            "people_per_batch": 8,
            "precision": "float32",
        }
        return reid_keras.adapt(pictures, folder, **(usual | settings))["adaptation"], exported[-1]

    return run


def test_the_folded_model_computes_the_site_fit(adapted, site, trained_run):
    pictures = read_pictures(site[0])
    cameras = np.array([picture.camera for picture in pictures])
    before = reid_keras.load(trained_run, "float32").embed(pictures)
    expected = SiteFit.fit(before, Constraints.of(cameras)).apply(before, cameras)
    model = reid_keras.load(adapted, "float32")
    found = model.embed(pictures)
    plain = model.embed([picture.path for picture in pictures])
    assert np.vecdot(found, expected).mean() > 0.97
    assert np.vecdot(found, expected).mean() > np.vecdot(plain, expected).mean() > np.vecdot(before, expected).mean()
    pixels = decode_batch([(site[0].parent / "crop0.jpg").read_bytes()], model.size)
    assert_allclose(keras.saving.load_model(adapted / "embedder.keras")(pixels), plain[:1], atol=1e-4)
    assert model.compare(pictures[0].path, pictures[9].path).match is not None


def test_the_correction_applies_wherever_a_camera_is_named(adapted, site, trained_run, tmp_path, command, caplog):
    from serving_double import serving

    picture = read_pictures(site[0])[0]
    model = reid_keras.load(adapted, "float32")
    expected, plain = model.embed([picture, picture.path])
    assert expected @ plain < 0.999
    command("export", f"--model={adapted}", "--format=onnx", f"--output={tmp_path}/site.onnx")
    assert reid_keras.load(tmp_path / "site.onnx").embed(picture)[0] @ expected > 0.9995
    with serving(Run(adapted).saved_model) as server:
        assert_allclose(reid_keras.load(server.urls["rest"]).embed(picture)[0], expected, atol=1e-3)
    signature = tf.saved_model.load(str(Run(adapted).saved_model)).signatures["embed_at_camera"]
    content = (site[0].parent / "crop0.jpg").read_bytes()
    served = signature(images=tf.constant([content] * 2), camera=tf.constant(["gate", "roof"]))
    assert_allclose(served["embedding"], [expected, plain], atol=1e-3)
    assert served["corrected"].numpy().tolist() == [True, False]

    with Gallery.create(tmp_path / "gallery", trained_run, "float32") as gallery:
        gallery.add([picture])
        gallery.move(adapted)
        assert gallery.search(picture.path, camera="gate").hits[0].similarity > 0.9999
        assert gallery.search(picture.path).hits[0].similarity < 0.999


def test_a_features_file_gets_one_correction(adapted, site, tmp_path, command, refusal):
    path = site[0].parent / "crop0.jpg"
    model = [f"--model={adapted}", "--precision=float32"]
    for name, flags in {"unnamed": [], "named": ["--camera=gate"]}.items():
        command("embed", *model, f"--images={path}", f"--output={tmp_path}/{name}.npz", *flags)
        index = [*model, f"--features={tmp_path}/{name}.npz", f"--gallery={tmp_path}/{name}"]
        command("index", *index, "--camera=gate")
        with Gallery(tmp_path / name, "float32") as gallery:
            assert gallery.search(path, camera="gate").hits[0].similarity > 0.9999
    assert "corrected for the camera gate" in refusal("index", *index, "--camera=roof")


def test_evaluate_labels_a_site_model(trained_run, cache, command):
    flags = [f"--model={trained_run}", f"--cache_dir={cache}", "--precision=float32", "--json"]
    plain = json.loads(command("evaluate", *flags, "--score=cosine"))
    fitted = json.loads(command("evaluate", *flags, "--fit_site=train"))
    assert "site model fitted without labels" in fitted["protocol"]
    assert fitted["site_model_pictures"] > fitted["unlabelled_test_pictures"] == 0
    assert fitted["mAP"] != plain["mAP"]


def test_an_interrupted_adaptation_continues_to_the_same_model(named_site, quick_adapt, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_KEPT_STRUCTURE", 0)
    summary, whole = quick_adapt(named_site, tmp_path / "whole")
    assert summary["verdict"] == "trained"
    assert len(whole.lineage.pictures) == 120
    assert len(whole.lineage.unlabelled) == 40

    fit_learner = rounds.fit_learner

    def stop_in_second_round(learner, batches, cluster, run, *arguments, **options):
        if run.folder.name == "2":
            raise KeyboardInterrupt
        fit_learner(learner, batches, cluster, run, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rounds, "fit_learner", stop_in_second_round)
        quick_adapt(named_site, tmp_path / "broken")
    with pytest.raises(ReidError, match="--epochs was 2 and is now 4"):
        quick_adapt(named_site, tmp_path / "broken", epochs=4)
    with pytest.raises(ReidError, match="pictures have changed"):
        quick_adapt(named_site[1:], tmp_path / "broken")
    _, resumed = quick_adapt(named_site, tmp_path / "broken")
    assert np.vecdot(Engine(resumed).embed(named_site), Engine(whole).embed(named_site)).min() > 0.9999
    with pytest.raises(ReidError, match="finished run"):
        quick_adapt(named_site, tmp_path / "broken")


def test_it_trains_on_several_devices(site, trained_run, fresh_python):
    code = """
import logging, sys
import reid_keras
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
from reid_keras.adaptation import pipeline, rounds
from reid_keras.data.reader import read_pictures
logging.getLogger("reid_keras").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("reid_keras").setLevel("INFO")
rounds.MIN_CLUSTERS, pipeline._KEPT_STRUCTURE, pipeline.export_run = 8, 0, lambda *_: None
pictures = [picture.replace(person=row // 4) for row, picture in enumerate(read_pictures(sys.argv[1]))]
print(reid_keras.adapt(pictures, "run", model=sys.argv[2], epochs=2, epochs_per_round=1, precision="float32"))
"""
    printed = fresh_python(code, site[0], trained_run)
    assert printed.count("on 2 CPUs") == 2
    assert "'verdict': 'trained'" in printed


def pictures_to_train_on(rng, cosine, cameras=("",), stands_out=True, from_backbone=False):
    """Of 100 clusters of two pictures, which are about that much alike."""
    labels = np.arange(200) // 2
    embeddings = unit(
        cosine**0.5 * rng.normal(size=(100, 256))[labels] + (1 - cosine) ** 0.5 * rng.normal(size=(200, 256))
    )
    site = SitePictures(None, Constraints.of(np.resize(cameras, 200)))
    fit = dataclasses.replace(SiteFit.fit(embeddings, site.constraints), people=People(labels, 1.0, stands_out))
    return np.count_nonzero(rounds.Round.plan(0, site, embeddings, fit, from_backbone).labels >= 0)


def test_clusters_of_near_copies_are_trained_on_only_if_they_span_cameras(rng):
    assert pictures_to_train_on(rng, cosine=0.5) == 140
    assert pictures_to_train_on(rng, cosine=0.85) == 0
    assert pictures_to_train_on(rng, cosine=0.85, cameras=("gate", "hall")) == 140


def test_a_bare_backbone_trains_longer_and_before_any_people_stand_out(rng):
    assert pictures_to_train_on(rng, cosine=0.85, stands_out=False) == 0
    assert pictures_to_train_on(rng, cosine=0.85, stands_out=False, from_backbone=True) == 200
    assert AdaptSettings(model="resnet18").epochs > AdaptSettings().epochs > AdaptSettings(epochs=0).epochs


def test_harmful_training_is_undone(named_site, quick_adapt, trained_run, tmp_path, monkeypatch, rng):
    def wreck(self, first, others):
        self.model.backbone.set_weights([0 * weight for weight in self.model.backbone.get_weights()])
        return np.full((len(self.site) + len(others), self.model.embedding_size), np.nan, np.float32)

    monkeypatch.setattr(rounds.SelfTraining, "train", wreck)
    summary, model = quick_adapt(named_site, tmp_path)
    assert summary["verdict"] == "site model only"
    assert "undone" in summary["reason"]
    start = reid_keras.load(trained_run, "float32").model
    assert all(map(np.array_equal, model.backbone.get_weights(), start.backbone.get_weights()))


def test_with_too_little_structure_the_network_is_kept_and_the_command_says_so(
    trained_run, tmp_path, command, monkeypatch
):
    monkeypatch.setattr(pipeline, "export_run", lambda *_: None)
    monkeypatch.setattr(rounds, "fit_learner", lambda *_, **__: pytest.fail("It trained."))
    manifest, _ = layouts.write_site(tmp_path / "site", people=70, shots=1, cameras=["<b>gate"])
    printed = command("adapt", f"--model={trained_run}", f"--images={manifest}", f"--output_dir={tmp_path}/run")
    assert "Kept the starting model's network" in printed
    assert "too little structure" in printed
    page = (tmp_path / "run" / "report.html").read_text()
    assert "Estimated number of people" in page
    assert "<b>gate" not in page


def test_bad_input_is_refused_before_anything_is_written(site, trained_run, tmp_path, refusal):
    for number in range(30):
        shutil.copy(site[0].parent / f"crop{number % 5}.jpg", tmp_path / f"{number}.jpg")
    flags = [f"--model={trained_run}", f"--output_dir={tmp_path}/out/run"]
    assert "20 different crops of people, not 5" in refusal("adapt", *flags, f"--images={tmp_path}")
    assert not any((tmp_path / "out" / "run").iterdir())
    assert "--images is missing" in refusal("adapt", *flags)
    with pytest.raises(ReidError, match="epoch is no setting"):
        reid_keras.adapt(site[0], tmp_path / "run", epoch=1)


def test_folders_of_cameras_are_not_taken_for_people(site, tmp_path, rng):
    pictures = read_pictures(site[0])
    people = np.arange(len(pictures)) // 4
    embeddings = unit(rng.normal(size=(40, 64))[people] + 0.7 * rng.normal(size=(len(people), 64)))
    for names, expected in ((people, True), (np.arange(len(people)) % 2, False)):
        named = [Picture(picture.path, name) for picture, name in zip(pictures, names, strict=True)]
        assert SitePictures.load(named, Spool(tmp_path)).names_are_people(embeddings) == expected


@pytest.mark.parametrize("changes", [{"neck": False}, {"architecture": "dcsl", "head_channels": 8}, {"projection": 32}])
def test_any_single_model_can_take_a_site(changes, rng):
    source = build_model(ModelSettings(height=32, width=32, **changes))
    pixels = rng.uniform(0, 255, (2, 32, 32, 3))
    before, after = (unit(model(pixels)[:, : source.embedding_size]) for model in (source, foldable(source, "float32")))
    assert_allclose(after, before, atol=1e-5)
