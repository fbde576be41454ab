import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_flags import recipe_of

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery
from reid_keras.inference.engine import Engine
from reid_keras.losses import DistillationLoss, teacher_score_loss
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


def test_the_score_loss_is_the_variance_of_the_errors_over_pairs_of_two_pictures(rng):
    logits = rng.normal(size=(2, 5, 5)).astype(np.float32)
    targets = unit(rng.normal(size=(5, 8)))
    pairs = list(itertools.permutations(range(5), 2))
    errors = [group[left, right] - 20 * targets[left] @ targets[right] for group in logits for left, right in pairs]
    assert float(teacher_score_loss(logits, targets)) == pytest.approx(np.var(errors), rel=1e-4)
    assert float(teacher_score_loss(20 * targets @ targets.T - 7 + np.eye(5), targets)) == pytest.approx(0, abs=1e-5)


def test_a_correspondence_head_learns_its_teachers_scores(trained_run, cache, tmp_path):
    network = ["--architecture=dcsl", "--head=pyramid", "--backbone=alexnet", "--backbone_variants=batch_norm"]
    flags = [f"--teacher={trained_run}", "--score_weight=1", "--optimizer=muon", "--people_per_batch=4", "--epochs=3"]
    flags.append("--learning_rate=0.02")  # The head's last layer starts at 0, and has 72 steps in which to grow.
    recipe = recipe_of(*STUDENT, *network, *flags, "--height=64", "--walk_weight=0", "--erase_probability=0")
    training = prepare(recipe, MachineSettings("float32", str(cache)))
    learner = training.learner
    inputs, labels = training.batches.at_step(1000)

    def score_loss():
        return float(learner.loss_terms(learner(inputs, training=True), labels, True)["score"])

    before = score_loss()
    learner.steps_done.assign(0)
    fit(training, Run(tmp_path))
    assert score_loss() < before / 2


def test_distillation_needs_a_teacher():
    with pytest.raises(ReidError, match="--score_weight needs"):
        recipe_of("--score_weight=1")
    with pytest.raises(ReidError, match="Set --pair_weight above 0"):
        recipe_of("--score_weight=1", "--pair_weight=0")
    with pytest.raises(ReidError, match="--distil needs"):
        recipe_of("--distil")
    with pytest.raises(ReidError, match="--unlabelled needs"):
        recipe_of("--unlabelled=crops")
