"""Folders, zip files and manifests, as users really lay them out."""

import datetime
import itertools
import logging
import unicodedata
import zipfile

import numpy as np
import pytest

from reid_keras.data.folder_labels import Layout
from reid_keras.data.image_files import read_file
from reid_keras.data.labels import parse_time
from reid_keras.data.name_pattern import NamePattern
from reid_keras.data.reader import read_pictures
from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.settings import DataSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture(autouse=True)
def logs_reach_pytest(monkeypatch):
    monkeypatch.setattr(logging.getLogger("reid_keras"), "propagate", True)


def labels(names, pattern=None, needs_people=True):
    labelled = Layout("--data=here", needs_people, pattern and NamePattern(pattern)).label(names)
    return ["/".join(labelled[name].get(key, "") for key in ("person", "camera", "split")) for name in labelled]


def write(root, names):
    for shot, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(draw_pedestrian(shot, 1, shot))
    return str(root)


@pytest.mark.parametrize(
    "expected",
    [
        {"12_c10s1_5.jpg": "12/10/", "000003_C2.png": "000003/2/"},
        {"top/ann/a_c01_1.jpg": "ann/1/", "top/bob/a_c1_1.jpg": "bob/1/"},
        {"x/Train/ann/1.jpg": "ann//train", "x/query/bob/1.jpg": "bob//query", "x/test/bob/2.jpg": "bob//gallery"},
        {"query/-1_c1_0.jpg": "-1/1/query", "bounding_box_test/-1_c2_0.jpg": "-1/2/gallery"},
        {"monday/dan/1.jpg": "dan//", "monday/eve/1.jpg": "eve//"},
        {"0001/0001C1T0001F001.jpg": "0001/1/", "0002/0002C3T0001F001.jpg": "0002/3/"},
        {"cam_a/person_0001.png": "0001/cam_a/", "cam_b/person_0001.png": "0001/cam_b/"},
        {
            "image_train/0002_c002_00030600_0.jpg": "0002/2/train",
            "image_query/0003_c010_00030600_0.jpg": "0003/10/query",
        },
        {"cam1/ann/1.jpg": "ann/cam1/", "cam2/ann/1.jpg": "ann/cam2/"},
        {"ann/Camera 1/1.jpg": "ann/Camera 1/", "bob/Camera 2/1.jpg": "bob/Camera 2/"},
        {"Val/1.jpg": "Val//", "Cami/1.jpg": "Cami//", "cy/1.jpg": "cy//"},
        {"ann/1.jpg": "ann//"},
        {"crops/1_c1_0.jpg": "1/1/", "crops/2_c1_0.jpg": "2/1/"},
    ],
)
def test_labels_come_from_folders_and_names(expected):
    assert labels(list(expected)) == list(expected.values())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1_c1_0.jpg", "2_c1_0.jpg", "holiday.jpg"], r"name no person(.|\n)*holiday"),
        (["monday/ann/1.jpg", "tuesday/ann/1.jpg"], "not directly in a person's folder"),
        (["ann/1.jpg", "stray.jpg"], "not directly in a person's folder"),
        (["day1/1_c1_0.jpg", "day1/2_c1_0.jpg", "day2/1_c2_0.jpg"], "different people"),
        ([f"{place}/{n:03}_x.jpg" for place in ("gate", "hall") for n in range(6)], "different people"),
        (["train/a/1.jpg", "query/b/1.jpg", "spare/c/1.jpg"], "outside its train, query and gallery"),
        (["probe/0001_1_100.jpeg", "gallery/0001_2_200.jpeg"], "name no person"),
        (["cam1/1.jpg", "cam2/1.jpg"], "name no person"),
        (["cam1/1.jpg", "lobby/1.jpg"], "may stand for cameras"),
        (["ann/train/1.jpg", "bob/test/1.jpg"], "may stand for cameras, splits"),
    ],
)
def test_unclear_layouts_are_refused_with_the_cure(names, message):
    with pytest.raises(ReidError, match=message) as caught:
        labels(names)
    assert "--name_pattern" in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{camera}/{person}_{any}.jpg", "top/gate/7_a_b.PNG", "7/gate/"),
        ("{person}_{camera}_{any}.jpeg", "probe/0001_2_100.jpeg", "0001/2/query"),
        ("{split}\\{person:4}{any}", "Test/0001002.png", "0001//gallery"),
        ("{person}/{person}-{any}.jpg", "a (1)/a (1)-2.jpg.jpg", "a (1)//"),
    ],
)
def test_a_pattern_reads_any_layout(pattern, name, expected):
    assert labels([name], pattern) == [expected]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*.jpg", "is no pattern"),
        ("{persn}.jpg", "unknown field"),
        ("{person}{any}", "does not say where"),
        ("{camera}/{any}", "names no person"),
        ("{person}_{any}", r"do not fit(.|\n)*a/b.jpg"),
    ],
)
def test_a_wrong_pattern_is_explained(pattern, message):
    with pytest.raises(ReidError, match=message):
        labels(["a/b.jpg"], pattern)


def test_one_odd_name_is_named_and_the_cameras_stay(caplog):
    assert labels(["1/1_c1_0.jpg", "1/1_c2_0.jpg", "1/extra.jpg"]) == ["1/1/", "1/2/", "1//"]
    assert "1/extra.jpg" in caplog.text


def test_the_reader_says_what_it_understood_and_passed_over(tmp_path, caplog):
    caplog.set_level(logging.INFO, "reid_keras")
    endings = [".jpg", ".JPEG", ".jfif", ".jpe", ".heic", ".tiff", ".avif", ".gif"]
    assert len(read_pictures(write(tmp_path, [f"p{n}/cam1/a{ending}" for n, ending in enumerate(endings)]))) == 7
    assert all(part in caplog.text for part in ("1 .heic", "7 pictures", "7 people (p0, p1,", "1 cameras (cam1)"))


@pytest.mark.parametrize(
    ("folders", "counts"),
    [
        ({"train": "ab", "test": "cd"}, [4, 2, 2]),
        ({"train": "ab", "val": "cd"}, [4, 2, 2]),
        ({"train": "a", "val": "b", "query": "c", "gallery": "c"}, [4, 2, 2]),
    ],
)
def test_splits_without_a_query_or_with_val(tmp_path, folders, counts):
    names = [f"{split}/{person}/{shot}.jpg" for split, people in folders.items() for person in people for shot in "12"]
    assert [len(split) for split in load_dataset(DataSettings(write(tmp_path, names))).splits.values()] == counts


def test_train_all_is_not_trained_on_twice():
    names = ["train_all/a/1.jpg", "train_all/a/2.jpg", "train/a/1.jpg", "val/a/2.jpg", "gallery/b/1.jpg"]
    assert labels(names) == ["a//train", "a//train", "b//gallery"]


def test_a_list_file_is_read(tmp_path):
    (tmp_path / "list.txt").write_text("my crops/1.jpg 7\r\n\r\nb.png\t007\n")
    found = read_pictures(tmp_path / "list.txt", people="required")
    assert [(each.path, each.person) for each in found] == [
        (f"{tmp_path}/my crops/1.jpg", "7"),
        (f"{tmp_path}/b.png", "007"),
    ]


def test_own_data_in_vipers_folders_keeps_its_third_camera(tmp_path):
    root = write(tmp_path / "shop", [f"cam_{camera}/{person}_1.jpg" for camera in "abc" for person in range(8)])
    with pytest.raises(ReidError, match="--name_pattern"):
        load_dataset(DataSettings(root), tmp_path / "cache")
    dataset = load_dataset(DataSettings(root, name_pattern="{camera}/{person}_{any}.jpg"))
    assert (dataset.own, len(set(dataset.train.cameras))) == (True, 3)


def test_spellings_of_one_name_cannot_leak_between_splits(tmp_path):
    names = ["train/Jose\u0301 K/1.jpg", "train/bob/1.jpg", "query/José\u00a0K/1.jpg", "gallery/José K/2.jpg"]
    with pytest.raises(ReidError, match="in both train and the test"):
        load_dataset(DataSettings(write(tmp_path / "a", names)))
    with pytest.raises(ReidError, match=r"letter case(.|\n)*Ann and ann"):
        read_pictures(write(tmp_path / "b", ["train/Ann/1.jpg", "test/ann/1.jpg"]))


@pytest.mark.parametrize("seed", range(12))
def test_a_folder_a_zip_file_and_a_manifest_agree(seed, tmp_path):
    rng = np.random.default_rng(seed)
    people, cameras, splits = ["José K", "Zoë", "007", "王"], ["cam1", "cam2"], ["train", "query", "gallery"]
    expected = sorted(itertools.product(people, cameras, splits))

    def spelled(text):
        return unicodedata.normalize(rng.choice(["NFC", "NFD"]), text).replace(" ", rng.choice([" ", "\u00a0"]))

    def cased(text):
        return rng.choice([text, text.upper(), text.title()])

    split_folders = {split: cased(split) for split in splits}
    order = rng.permutation(2)
    names = [
        "/".join([split_folders[split], *np.array([spelled(person), camera])[order], f"1.{cased('jpg')}"])
        for person, camera, split in expected
    ]
    for name in names:
        (tmp_path / "crops" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "crops" / name).write_text(name)

    separator, start = rng.choice(["/", "\\"]), rng.choice(["", "./", "crops/"])
    with zipfile.ZipFile(tmp_path / "crops.zip", "w") as archive:
        for name in names:
            archive.writestr((start + name).replace("/", separator), name)
    if seed % 2:  # As `zip -r` writes it: UTF-8, without the flag that says so.
        content = bytearray((tmp_path / "crops.zip").read_bytes())
        for signature, offset in ((b"PK\x03\x04", 7), (b"PK\x01\x02", 9)):
            for place in [index for index in range(len(content)) if content.startswith(signature, index)]:
                content[place + offset] &= ~0x08
        (tmp_path / "crops.zip").write_bytes(content)

    rows = [[cased(heading) for heading in ("path", "identity", "camera", "split")]]
    for name, (person, camera, split) in zip(names, expected, strict=True):
        rows.append([f"crops/{name}".replace("/", separator), spelled(person), camera, cased(split)])
    (tmp_path / "crops.csv").write_text("\n".join(map(str(rng.choice([",", ";", "\t"])).join, rows)))

    for source in ("crops", "crops.zip", "crops.csv"):
        found = read_pictures(tmp_path / source, people="required")
        contents = {(each.person, each.camera, each.split): read_file(each.path).decode() for each in found}
        assert contents == dict(zip(expected, names, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04T16:30",
        "2027/1/4 16:30:00",
        "04.01.2027 16:30",
        "2027-01-04 4:30 pm",
        "20270104T163000",
        "20270104_163000",
    ],
)
def test_times_as_people_write_them(text):
    expected = datetime.datetime(2027, 1, 4, 16, 30).astimezone()
    assert parse_time(text) == parse_time(str(expected.timestamp())) == parse_time(expected.isoformat()) == expected


@pytest.mark.parametrize("text", ["1/4/2027", "1799080979099", "yesterday", "2027-13-01", float("nan")])
def test_a_time_that_could_be_two_is_refused(text):
    with pytest.raises(ReidError, match="year first"):
        parse_time(text)
