import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from scipy.special import softmax
from scipy.stats import entropy
from test_flags import recipe_of

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery
from reid_keras.inference.engine import Engine
from reid_keras.layers import Blend
from reid_keras.losses import DistillationLoss, teacher_ranking_loss
from reid_keras.models.registry import copy_model
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings
from reid_keras.training.checkpoints import training_state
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


def test_a_blend_takes_each_half_from_its_own_picture_and_turns_hues_about_grey(rng):
    images, partners = rng.uniform(100, 150, (2, 4, 40, 8, 3)).astype(np.float32)
    draws = np.array([[0, 0, 0, 0, 0], [0, 0.9, 0.5, 0, 0], [0.5, 0.5, 0, 0, 0], [0, 0, 0, 0.6, 0]], np.float32)
    same, spliced, mixed, turned = Blend()(images, partners, draws).numpy()
    assert_array_equal(same, images[0])
    assert_allclose(spliced[:12], images[1, :12], atol=0.01)
    assert_allclose(spliced[28:], partners[1, 28:], atol=0.01)
    assert_allclose(mixed, (images[2] + partners[2]) / 2, atol=0.01)
    fifth_of_a_turn = Rotation.from_rotvec(np.full(3, -0.4 * np.pi / 3**0.5))
    assert_allclose(turned.reshape(-1, 3), fifth_of_a_turn.apply(images[3].reshape(-1, 3)), atol=0.01)


def test_with_blends_the_teacher_embeds_what_the_student_sees_and_never_changes(trained_run, cache, tmp_path):
    teacher = reid_keras.load(trained_run, "float32", flip_average=False)
    height, width = teacher.size
    flags = [f"--teacher={trained_run}", "--blends_per_batch=8", "--people_per_batch=2", "--epochs=1"]
    flags.append("--ranking_weight=1")
    plain = ["--erase_probability=0", "--flip_probability=0", "--shift=0", f"--height={height}", f"--width={width}"]
    training = prepare(recipe_of(*STUDENT, *flags, *plain, "--last_stride=2"), MachineSettings("float32", str(cache)))
    learner = training.learner

    inputs, labels = training.batches.at_step(0)
    assert_array_equal(labels < 0, np.arange(16) >= 8)
    shares = [training.batches.at_step(0, replica, 2)[0] for replica in range(2)]
    for whole, *halves in zip(inputs, *shares, strict=True):
        assert_array_equal(np.concatenate(halves), whole)
    agreement = np.vecdot(learner(inputs)["targets"].numpy(), teacher.embed(inputs[0]))
    assert agreement[:8].min() > 0.999
    assert agreement[8:].mean() < 0.9

    fit(training, Run(tmp_path))
    assert learner.teacher.fingerprint() == teacher.model_id == learner.model.teacher_id
    assert not set(map(id, training_state(learner).values())) & set(map(id, learner.teacher.weights))


def test_the_ranking_loss_is_the_divergence_from_the_teachers_softmax(rng):
    logits = rng.normal(size=(2, 3, 5)).astype(np.float32)
    cosines = rng.uniform(0, 0.3, (3, 5)).astype(np.float32)
    expected = [entropy(softmax(20 * cosines[row]), softmax(group[row])) for group in logits for row in range(3)]
    assert float(teacher_ranking_loss(logits, cosines)) == pytest.approx(np.mean(expected), rel=1e-4)
    assert float(teacher_ranking_loss(20 * cosines - 7, cosines)) == pytest.approx(0, abs=1e-5)


def test_distillation_needs_a_teacher():
    with pytest.raises(ReidError, match="--ranking_weight needs"):
        recipe_of("--ranking_weight=1")
    with pytest.raises(ReidError, match="--blends_per_batch needs"):
        recipe_of("--blends_per_batch=8")
    with pytest.raises(ReidError, match="--distil needs"):
        recipe_of("--distil")
    with pytest.raises(ReidError, match="--unlabelled needs"):
        recipe_of("--unlabelled=crops")
