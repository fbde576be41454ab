import io
import shutil

import numpy as np
import pytest
from layouts import write_market
from PIL import Image

from reid_keras.data.decoding import decode
from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.settings import DataSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture
def market(tmp_path):
    return write_market(tmp_path / "data")


@pytest.fixture
def load(tmp_path):
    return lambda path, **settings: load_dataset(DataSettings(str(path), **settings), tmp_path / "cache")


def test_market_from_its_folder_its_parent_or_a_zip(market, load, tmp_path):
    for path in (market, market.parent, shutil.make_archive(tmp_path / "copy", "zip", market.parent)):
        dataset = load(path)
        assert dataset.gallery.identities.tolist() == ["0000", "0000", "0001", "0001", "0003", "0003"]
        assert dataset.query.cameras.tolist() == ["1", "2", "1", "2"]
        assert dataset.train.images[0] == (market / dataset.train.names[0]).read_bytes()
        assert dataset.protocol == "unofficial copy of market1501/standard"


def test_a_changed_source_is_prepared_again(market, load):
    first = market / load(market).train.names[0]
    first.write_bytes(draw_pedestrian(99, 1, 1))
    assert load(market).train.images[0] == draw_pedestrian(99, 1, 1)
    first.unlink()
    assert len(load(market).train) == 5


def test_preparing_never_asks_cloud_storage(market, load, monkeypatch):
    asked = []
    for function in ("gcs_path", "gcs_listdir", "is_dataset_on_gcs", "gcs_dataset_info_files"):
        monkeypatch.setattr(f"tensorflow_datasets.core.utils.gcs_utils.{function}", asked.append)
    assert len(load(market).train) == 6
    assert not asked


def test_wrong_sources_are_explained(market, load, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "copy.tar").write_bytes(b"x" * 100)
    for path, message in [
        ("nowhere", "does not exist"),
        ("copy.tar", "Unpack it"),
        (tmp_path / "empty", "holds no images"),
    ]:
        with pytest.raises(ReidError, match=message):
            load(tmp_path / path)
    with pytest.raises(ReidError, match="Choose from standard"):
        load(market, protocol="classic")
    (market / "query" / "holiday.jpg").touch()
    with pytest.raises(ReidError, match=r"query/holiday\.jpg is not named like"):
        load(market)
    shutil.rmtree(market / "query")
    with pytest.raises(ReidError, match="no query images"):
        load(market)


def test_all_broken_images_are_named_at_once(market, load):
    empty, cut = sorted(market.glob("bounding_box_train/*.jpg"))[1:3]
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:1500])
    with pytest.raises(ReidError) as caught:
        load(market)
    assert [line.split(":")[0] for line in str(caught.value).splitlines()[1:]] == [
        f"  bounding_box_train/{path.name}" for path in (empty, cut)
    ]


def test_jpeg_decodes_as_in_pillow():
    encoded = draw_pedestrian(1, 1, 1)
    assert (decode(encoded).numpy() == np.asarray(Image.open(io.BytesIO(encoded)))).all()


def test_synthetic_people_are_labelled_and_kept_apart(tiny_dataset):
    kept, held = tiny_dataset.train.hold_out(4)
    people = [set(part.identities) for part in (kept, held, tiny_dataset.gallery)]
    assert tiny_dataset.synthetic
    assert [len(part) for part in people] == [12, 4, 8]
    assert len(set.union(*people)) == 24
