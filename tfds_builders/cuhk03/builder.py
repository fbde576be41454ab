import io
from collections.abc import Iterator

import h5py
from scipy.io.matlab import MatReadError

from reid_keras.source import Source, SourceError
from tfds_builders.base import BenchmarkBuilder, Protocol, Record
from tfds_builders.cuhk03 import mat_files

_IMAGES = "cuhk-03.mat"
_NEW_PROTOCOL_IMAGES = {"labeled": (7_368, 1_400, 5_328), "detected": (7_365, 1_400, 5_332)}
_CLASSIC_TRAINING_PAIRS = "123"


def _protocols() -> Iterator[Protocol]:
    for boxes, images in _NEW_PROTOCOL_IMAGES.items():
        for split in range(20):
            people = (1_260, 100, 100)
            yield Protocol(name=f"{boxes}_{split}", family=boxes, split=split, single_shot=True, official_people=people)
        yield Protocol(name=f"{boxes}_767", family=f"{boxes}_767", official_images=images)


class Cuhk03(BenchmarkBuilder):
    """CUHK03 (Li et al., CVPR 2014): 1,467 people, in boxes labeled by hand or detected. For research only.

    The 20 classic splits test 100 people single-shot and train on the other 1,260 of camera pairs 1 to 3.
    The 767/700 protocol (Zhong et al., CVPR 2017) also needs its authors' cuhk03_new_protocol_config files.
    """

    BUILDER_CONFIGS = tuple(_protocols())
    LAYOUT = f"the file {_IMAGES}"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        return source.locate(_IMAGES)

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        config = self.builder_config
        boxes = config.family.removesuffix("_767")
        listed = {} if config.single_shot else _read_protocol(source, f"cuhk03_new_protocol_config_{boxes}.mat")
        try:
            with h5py.File(io.BytesIO(source.read(root + _IMAGES))) as file:
                test_people = mat_files.classic_test_people(file, config.split)
                for name, stored in mat_files.shots(file, boxes):
                    pair, person, view, _ = name.split("_")
                    identity = f"{pair}_{person}"
                    if not config.single_shot:
                        split = listed.get(name)
                    elif identity in test_people:
                        split = "query" if view == "1" else "gallery"
                    else:
                        split = "train" if pair in _CLASSIC_TRAINING_PAIRS else None
                    if split:
                        yield split, Record(mat_files.as_png(stored), name, identity, view)
        except (OSError, KeyError, IndexError) as error:
            raise SourceError(f"Cannot read {_IMAGES} in {source.path} ({error}). Restore that file.") from error


def _read_protocol(source: Source, name: str) -> dict[str, str]:
    folder = source.locate(name)
    if folder is None:
        raise SourceError(f"The 767/700 protocol needs {name}. Put it in a folder with {_IMAGES}, and give that.")
    try:
        return mat_files.new_protocol_splits(source.read(folder + name))
    except (MatReadError, OSError, ValueError, KeyError) as error:
        raise SourceError(f"Cannot read {name} in {source.path} ({error}). Restore that file.") from error
