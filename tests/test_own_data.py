import io
import itertools
import json
import shutil
import struct
import zipfile
import zlib

import layouts
import numpy as np
import pytest
from PIL import Image

from reid_keras.data.lineage import Lineage
from reid_keras.data.manifest import write_manifest
from reid_keras.data.pictures import Picture
from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.evaluation import evaluate
from reid_keras.settings import DataSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

PEOPLE = ["007", "7", "0", "-1", "1500", "José K", "=1+1", "<b>x"]


def load(path, lineage=None, **settings):
    return load_dataset(DataSettings(str(path), **settings), lineage=lineage)


@pytest.fixture
def crops(tmp_path):
    """A folder a person, three images each, of mixed formats and sizes, among the files that systems leave."""
    root = tmp_path / "my crops é"
    for (number, person), (shot, suffix) in itertools.product(
        enumerate(PEOPLE), enumerate([".JPG", ".jpg.jpg", ".webp"])
    ):
        (root / person).mkdir(parents=True, exist_ok=True)
        image = Image.open(io.BytesIO(draw_pedestrian(number, 1, shot))).resize((40 + 9 * shot, 100 + number))
        image.save(root / person / f"shot {shot}{suffix}")
    (root / "__MACOSX" / "7").mkdir(parents=True)
    for name in ("Thumbs.db", ".DS_Store", "7/._x.jpg", "__MACOSX/7/x.jpg"):
        (root / name).write_bytes(b"not an image")
    return root


def manifest(crops, rows):
    """Rows are (person's folder, shot, camera, split)."""
    suffixes = [".JPG", ".jpg.jpg", ".webp"]
    write_manifest(
        crops / "m.csv",
        [Picture(f"{who}/shot {shot}{suffixes[shot]}", who, camera, split=split) for who, shot, camera, split in rows],
    )
    return crops / "m.csv"


def test_a_folder_a_person_is_split_by_people_from_a_folder_or_an_archive(crops, tmp_path):
    dataset = load(crops)
    people = [set(split.identities) for split in dataset.splits.values()]
    assert people[1] == people[2]
    assert sorted([*people[0], *people[1]]) == sorted(PEOPLE)
    assert [len(split) for split in dataset.splits.values()] == [18, 2, 4]
    archived = load(shutil.make_archive(tmp_path / "copy", "zip", tmp_path, crops.name))
    assert archived.query.pictures.tolist() == dataset.query.pictures.tolist()
    assert set(load(crops, split=1).query.identities) != people[1]


def test_minus_one_is_junk_only_in_the_benchmark(tmp_path):
    dataset = load(layouts.write_market(tmp_path, "shop"))
    assert (dataset.protocol, set(dataset.gallery.identities)) == ("own data", {"-1", "0000", "0001", "0003"})


@pytest.mark.parametrize("camera", ["", "only"])
def test_without_several_cameras_only_the_querys_own_picture_is_ignored(crops, camera):
    shots = [("7", 0), ("7", 1), ("007", 0)]
    dataset = load(manifest(crops, [(*shot, camera, split) for shot in shots for split in ("query", "gallery")]))
    features = np.array(
        [[1.0, 0], [0.9, 0.1], [-1, 0.2]]
    )  # 007, then the two of 7; the first of those is nearer to 007.
    result = evaluate(dataset.query.labels(features), dataset.gallery.labels(features))
    assert (result["queries"], result["skipped_queries"], result["same_camera_matches"]) == (2, 1, "counted")
    assert result["top1"] == 0.5


def test_people_who_cannot_be_matched_are_trained_on(crops):
    rows = [(person, shot, f"cam {shot}", "") for person in PEOPLE[:2] for shot in (0, 1)]
    rows += [("0", 0, "cam 0", ""), ("-1", 0, "cam 0", ""), ("-1", 1, "cam 0", "")]
    dataset = load(manifest(crops, rows))
    assert (set(dataset.train.identities), set(dataset.query.identities)) == ({"0", "-1"}, {"007", "7"})
    with pytest.raises(ReidError, match="Testing needs 2 people"):
        load(manifest(crops, rows[2:]))


def test_leaks_from_train_to_test_are_refused(crops):
    test = [("7", 0, "1", "query"), ("7", 1, "2", "gallery")]
    with pytest.raises(ReidError, match="in both train and the test splits"):
        load(manifest(crops, [*test, ("7", 2, "1", "train")]))
    shutil.copy(crops / "7" / "shot 0.JPG", crops / "0")
    with pytest.raises(ReidError, match=r"one picture under two people(.|\n)*0/shot 0.JPG and .*7/shot 0"):
        load(manifest(crops, [*test, ("0", 0, "1", "train")]))
    with pytest.raises(ReidError, match="no query has another picture"):
        load(manifest(crops, [test[0], ("7", 1, "1", "gallery"), ("1500", 1, "2", "gallery")]))


def test_a_model_is_never_tested_on_people_it_knows(crops):
    first = load(crops)
    lineage = Lineage(pictures=frozenset(first.train.pictures.tolist()))
    assert Lineage.from_config(lineage.get_config()) == lineage
    assert set(load(crops, lineage, split=1).query.identities) == set(first.query.identities)
    known = str(first.train.identities[0])
    with pytest.raises(ReidError, match="trained on them"):
        load(manifest(crops, [(known, 0, "", "query"), (known, 1, "", "gallery")]), lineage)


def test_changed_added_and_moved_files_are_seen_at_once(crops):
    def contents():
        return {
            (image, person)
            for split in load(crops).splits.values()
            for image, person in zip(split.images, split.identities, strict=True)
        }

    assert len(contents()) == 24
    (crops / "7" / "shot 0.JPG").write_bytes(changed := draw_pedestrian(50, 1, 0))
    (crops / "7" / "new.jpg").write_bytes(added := draw_pedestrian(51, 1, 0))
    assert {(changed, "7"), (added, "7")} < contents()
    (crops / "7" / "new.jpg").rename(crops / "0" / "new.jpg")
    assert {(added, "7"), (added, "0")} & contents() == {(added, "0")}


def test_every_broken_or_missing_file_is_named(crops, refusal):
    listed = manifest(crops, [(person, shot, "", "") for person in PEOPLE for shot in range(3)])
    (crops / "7" / "shot 0.JPG").write_bytes(b"")
    (crops / "0" / "shot 0.JPG").write_bytes(draw_pedestrian(1, 1, 1)[:1500])
    (crops / "0" / "shot 2.webp").write_bytes((crops / "0" / "shot 2.webp").read_bytes()[:200])
    (crops / "007" / "shot 0.JPG").unlink()
    message = refusal("prepare_data", f"--data={listed}")
    assert all(
        part in message
        for part in ("4 images", "7/shot 0.JPG: empty", "0/shot 0.JPG: cut", "webp: empty", "No such file")
    )


def test_a_huge_image_is_refused_under_a_memory_cap(tmp_path, fresh_python):
    small = io.BytesIO()
    Image.new("RGBA", (1, 1)).save(small, "PNG")
    header = b"IHDR" + struct.pack(">II", 12_000, 12_000) + small.getvalue()[24:29]
    (tmp_path / "huge.png").write_bytes(
        small.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + small.getvalue()[33:]
    )
    code = """
import resource, pytest
from reid_keras.data.image_files import read_image
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**8,) * 2)
print(pytest.raises(ValueError, read_image, "huge.png").value)
"""
    assert fresh_python(code).strip() == "more than 25,000,000 pixels"


def test_an_archive_writes_nothing(crops, tmp_path, monkeypatch):
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    with zipfile.ZipFile(shutil.make_archive("copy", "zip", crops), "a") as archive:
        archive.writestr("../escaped.jpg", draw_pedestrian(60, 1, 1))
    before = set(tmp_path.rglob("*"))
    assert len(load("copy.zip").train) == 18
    assert set(tmp_path.rglob("*")) == before


def test_prepare_data_counts_and_saves_the_split(crops, tmp_path, command, refusal):
    found = json.loads(command("prepare_data", f"--data={crops}", f"--output={tmp_path}/split.csv", "--json"))
    assert [(split["images"], split["people"]) for split in found["splits"].values()] == [(18, 6), (2, 2), (4, 2)]
    assert list(load(tmp_path / "split.csv").manifest()) == list(load(crops).manifest())
    assert "exists" in refusal("prepare_data", f"--data={crops}", f"--output={tmp_path}/split.csv")


def test_fine_tuning_on_fewer_people_than_a_batch(crops, trained_run, tiny_flags, tmp_path, command, refusal):
    flags = [*tiny_flags, "--protocol=", f"--data={crops}", f"--init_from={trained_run}", "--epochs=1", "--split=1"]
    assert "own data, split 1: 2 queries" in command("train", *flags, f"--output_dir={tmp_path}/run")
    assert list(load(tmp_path / "run" / "split.csv").manifest()) == list(load(crops, split=1).manifest())
    assert "own data, split 1" in command("evaluate", f"--model={tmp_path}/run")
    assert "at least 8 people, not 2" in refusal("calibrate", f"--model={tmp_path}/run")
    copy = shutil.copytree(trained_run, tmp_path / "copy")
    assert "Calibrated on 8 people" in command("calibrate", f"--model={copy}", f"--data={crops}")
