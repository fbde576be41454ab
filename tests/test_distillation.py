import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_flags import recipe_of

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery
from reid_keras.inference.engine import Engine
from reid_keras.losses import DistillationLoss
from reid_keras.models.registry import copy_model
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings
from reid_keras.training.stages import fit, prepare
from reid_keras.vectors import unit
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

STUDENT = ["--data=synthetic", "--protocol=tiny", "--backbone_weights=none", "--height=32", "--width=32", "--distil"]


def test_the_loss_is_the_cosine_distance_through_a_map_only_where_widths_differ(rng):
    features, targets = rng.normal(size=(6, 8)).astype(np.float32), unit(rng.normal(size=(6, 8)))
    same_width, wider = DistillationLoss(), DistillationLoss()
    assert_allclose(same_width(features, targets), 1 - np.vecdot(unit(features), targets).mean(), atol=1e-6)
    assert not same_width.weights
    found = wider(features[:, :5], targets)
    assert_allclose(found, 1 - np.vecdot(unit(features[:, :5] @ wider.kernel.numpy()), targets).mean(), atol=1e-6)


def test_a_student_learns_its_teachers_space_and_searches_its_gallery(trained_run, tiny_dataset, cache, tmp_path):
    crops = [draw_pedestrian(5000 + number, number % 3, 0) for number in range(24)]
    for number, content in enumerate(crops):
        (tmp_path / f"{number:02}.jpg").write_bytes(content)
    flags = [f"--teacher={trained_run}", f"--unlabelled={tmp_path}", "--unlabelled_per_batch=8", "--people_per_batch=4"]
    recipe = recipe_of(
        *STUDENT, *flags, "--epochs=2", "--last_stride=2", "--erase_probability=0", "--learning_rate=1e-3"
    )
    training = prepare(recipe, MachineSettings("float32", str(cache)))
    teacher, student = reid_keras.load(trained_run, "float32"), training.learner.model

    (images, _, targets), labels = training.batches.at_step(0)
    assert_array_equal(labels < 0, np.arange(24) >= 16)
    assert np.vecdot(teacher.embed(images), targets).min() > 0.999
    before = np.vecdot(Engine(student).embed(crops), teacher.embed(crops)).mean()
    fit(training, Run(tmp_path / ".run"))
    learned = Engine(copy_model(student))
    assert np.vecdot(learned.embed(crops), teacher.embed(crops)).mean() > before + 0.3
    assert (learned.teacher_id, len(learned.lineage.unlabelled)) == (teacher.model_id, 24)

    student.save(Run(tmp_path / ".run").model)
    with Gallery.create(tmp_path / ".gallery", trained_run, "float32") as gallery:
        gallery.add(crops[:10], person=list(range(10)))
    with Gallery(tmp_path / ".gallery", "float32", tmp_path / ".run") as gallery:
        assert len(gallery.search(crops[0]).hits) == 10
        with pytest.raises(ReidError, match="is not the model of the gallery"):
            gallery.add(crops[10])


def test_distillation_needs_a_teacher():
    with pytest.raises(ReidError, match="--distil needs"):
        recipe_of("--distil")
    with pytest.raises(ReidError, match="--unlabelled needs"):
        recipe_of("--unlabelled=crops")
