import io
import json
import shutil
import tempfile
from pathlib import Path

import layouts
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets import testing

from reid_keras.data.lineage import Lineage
from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.inference.engine import Engine
from reid_keras.settings import DataSettings
from tfds_builders import BENCHMARKS, SyntheticPedestrians
from tfds_builders.base import SPLITS

CASES = {
    "market1501/standard": (layouts.write_market, (6, 4, 6)),
    "dukemtmc_reid/standard": (layouts.write_duke, (6, 4, 6)),
    "msmt17/standard": (layouts.write_msmt17, (6, 3, 3)),
    "msmt17/without_val": (layouts.write_msmt17, (3, 3, 3)),
    "cuhk03/labeled_0": (layouts.write_cuhk03, (21, 4, 2)),
    "cuhk03/detected_767": (layouts.write_cuhk03, (30, 2, 4)),
    "cuhk01/test100_0": (layouts.write_cuhk01, (72, 4, 4)),
    "cuhk01/test486_9": (layouts.write_cuhk01, (40, 20, 20)),
    "viper/test316_0": (layouts.write_viper, (10, 5, 5)),
    "grid/test125_0": (layouts.write_grid, (8, 4, 7)),
    "prid2011/test100_3": (layouts.write_prid, (6, 3, 5)),
    "ilids/test60_0": (layouts.write_ilids, (9, 3, 6)),
    "synthetic_pedestrians/tiny": (lambda root: root, (192, 32, 64)),
}


def tfds_test_case(name, write, counts):
    (builder, config), expected = name.split("/"), dict(zip(SPLITS, counts, strict=True))

    class Case(testing.DatasetBuilderTestCase):
        DATASET_CLASS = BENCHMARKS.get(builder, SyntheticPedestrians)
        BUILDER_CONFIG_NAMES_TO_TEST = (config,)
        SPLITS = expected
        SKIP_CHECKSUMS = True

        @classmethod
        def setUpClass(cls):
            super().setUpClass()
            cls.EXAMPLE_DIR = write(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))

    return Case


globals().update({f"Test_{name.replace('/', '_')}": tfds_test_case(name, *case) for name, case in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_tfds_load(name, tmp_path):
    write, counts = CASES[name]
    config = tfds.download.DownloadConfig(manual_dir=write(tmp_path / "copy"))
    splits = tfds.load(name, data_dir=tmp_path / "tfds", download_and_prepare_kwargs={"download_config": config})
    people = {split: [example["identity"].numpy() for example in splits[split]] for split in SPLITS}
    assert tuple(map(len, people.values())) == counts
    assert set(people["query"]) <= set(people["gallery"])
    assert not set(people["train"]) & set(people["gallery"])


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("synthetic")])
def test_layouts_are_recognised_in_a_zip_and_small_copies_are_not_the_benchmark(name, tmp_path):
    write, counts = CASES[name]
    write(tmp_path / "copy" / "extra")
    archive = shutil.make_archive(tmp_path / "copy", "zip", tmp_path / "copy")
    dataset = load_dataset(DataSettings(archive), tmp_path / "cache", Lineage(frozenset({(name, 0)})))
    assert (len(dataset.train), len(dataset.query), len(dataset.gallery)) == counts
    assert dataset.protocol == f"unofficial copy of {name}"


def test_cuhk03_images_stand_upright_and_follow_their_split(tmp_path):
    dataset = load_dataset(DataSettings(str(layouts.write_cuhk03(tmp_path / "copy")), "detected", 4), tmp_path)
    assert dataset.gallery.names.tolist() == ["1_002_2_06.png", "2_002_2_06.png"]
    assert Image.open(io.BytesIO(dataset.gallery.images[0])).tobytes() == layouts._picture(12, 8, 6).tobytes()
    assert dataset.single_shot


def test_msmt17_version_1(tmp_path):
    dataset = load_dataset(DataSettings(str(layouts.write_msmt17(tmp_path / "copy", "{}"))), tmp_path)
    assert (set(dataset.query.cameras), set(dataset.gallery.cameras)) == ({"14"}, {"15"})


def test_random_splits_never_change_and_a_model_keeps_to_its_own(tmp_path):
    campus = str(layouts.write_cuhk01(tmp_path / "copy") / "campus")
    people = [sorted(set(load_dataset(DataSettings(campus, split=s), tmp_path).query.identities)) for s in (0, 1)]
    assert people == [["0005", "0008"], ["0008", "0020"]]
    with pytest.raises(ReidError, match="--protocol=test100 --split=1"):
        load_dataset(DataSettings(campus, split=0), tmp_path, Lineage(frozenset({("cuhk01/test100_1", 0)})))
    with pytest.raises(ReidError, match="splits 0 to 9"):
        load_dataset(DataSettings(campus, split=10), tmp_path)


def test_copies_in_one_folder_split_as_the_official_ones_do(tmp_path):
    official = layouts.write_prid(layouts.write_grid(tmp_path / "official"))
    for name in ("GRID", "PRID"):
        (tmp_path / name).mkdir()
    for file in official.glob("GRID/*/*"):
        shutil.copy(file, tmp_path / "GRID")
    for file in official.glob("single_shot/*/*"):
        shutil.copy(file, tmp_path / "PRID" / f"{file.stem[-4:]}_{file.parent.name[-1]}.png")
    for first, second in ((official / "GRID", "GRID"), (official / "single_shot", "PRID")):
        one, other = (load_dataset(DataSettings(str(path)), tmp_path / "cache") for path in (first, tmp_path / second))
        assert one.config == other.config
        assert all(set(one.splits[split].pictures) == set(other.splits[split].pictures) for split in SPLITS)


def test_one_command_scores_several_unseen_sets_and_embeds_each_picture_once(
    trained_run, tmp_path, command, refusal, monkeypatch
):
    embedded, features = [], Engine.features
    monkeypatch.setattr(
        Engine, "features", lambda self, images, *rest: embedded.extend(images) or features(self, images)
    )
    monkeypatch.setattr(BENCHMARKS["prid2011"], "BUILDER_CONFIGS", BENCHMARKS["prid2011"].BUILDER_CONFIGS[:3])
    monkeypatch.setattr(BENCHMARKS["ilids"], "BUILDER_CONFIGS", BENCHMARKS["ilids"].BUILDER_CONFIGS[:2])
    prid, ilids = layouts.write_prid(tmp_path / "one"), layouts.write_ilids(tmp_path / "two")
    flags = [f"--model={trained_run}", f"--cache_dir={tmp_path}/cache", "--precision=float32"]
    results = json.loads(command("evaluate", *flags, f"--unseen={prid},{ilids}", "--json"))
    assert [len(result["splits"]) for result in results.values()] == [3, 2]
    assert len(embedded) == len(set(embedded))
    alone = json.loads(command("evaluate", *flags, f"--data={prid}", "--split=2", "--json"))
    assert results[str(prid)]["splits"][2]["mAP"] == pytest.approx(alone["mAP"])
    assert "prid2011/test100 (" in command("evaluate", *flags, f"--unseen={prid}")
    assert "was trained on synthetic" in refusal("evaluate", *flags, "--unseen=synthetic")
